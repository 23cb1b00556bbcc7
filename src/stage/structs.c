/* An array of structs: several stores of one point fill a stretch of it, as the components of a particle do. */
#include "stage/stage.h"

enum { LEAST_STRUCT_ELEMENTS = 3, MOST_STRUCT_ELEMENTS = 64 };

static const weft_expr *condition_of(weft_ir *ir, const weft_store *store)
{
    return weft_and(ir, store->guard, weft_inside(ir, store->buffer, store->subscripts));
}

weft_struct weft_find_struct(weft_ir *ir, const weft_stage *stage, const weft_store *store)
{
    int length = weft_stage_writes(stage, store->buffer), place = 0;
    if (length < LEAST_STRUCT_ELEMENTS || length > MOST_STRUCT_ELEMENTS || stage->swept || stage->serial_axis ||
        stage->reduction || !stage->axis_count)
        return (weft_struct){0};
    const weft_expr *offset = weft_offset(ir, store->buffer, store->subscripts), *condition = condition_of(ir, store);
    int64_t distances[MOST_STRUCT_ELEMENTS], *next = distances;
    WEFT_EACH (other, stage->stores) {
        if (other->buffer != store->buffer)
            continue;
        const weft_expr *distance = weft_sub(ir, weft_offset(ir, other->buffer, other->subscripts), offset);
        if (other->adds || other->pads || !weft_is_const(distance) || condition_of(ir, other) != condition)
            return (weft_struct){0};
        place += distance->value.i < 0;
        *next++ = distance->value.i;
    }
    uint64_t filled = 0;
    while (next-- > distances)
        filled |= *next >= -place && *next < length - place ? (uint64_t)1 << (*next + place) : 0;
    bool is_plain = !offset->has_memory && !offset->has_loop && !condition->has_memory && !condition->has_loop;
    return is_plain && __builtin_popcountll(filled) == length
               ? (weft_struct){length, place, weft_addi(ir, offset, -place), condition}
               : (weft_struct){0};
}

bool weft_stores_structs(weft_ir *ir, const weft_stage *stage)
{
    WEFT_EACH (store, stage->stores) {
        if (weft_find_struct(ir, stage, store).length)
            return true;
    }
    return false;
}
