/* Where each thread stores a struct, one store of a warp would touch 32 sectors and fill none. So the structs go to
 * shared memory, and the block then stores their elements in order. */
#include "lower/lowering.h"

/* An odd pitch spreads the threads over the banks. */
static const weft_expr *element_at(weft_lowering *l, const weft_buffer *buffer, weft_struct whole,
                                   const weft_expr *point, const weft_expr *place)
{
    const weft_expr *key = weft_address(l->ir, buffer, weft_int(l->ir, 0));
    int pitch = whole.length | 1;
    const weft_buffer *held = weft_map_get(&l->structs, key);
    if (!held) {
        held = weft_new_shared(l, "structs", buffer->type, (int64_t)weft_tile_points(l->stage, l->choice) * pitch,
                               WEFT_VECTOR_BYTES);
        weft_map_put(l->arena, &l->structs, key, held);
    }
    return weft_load(l->ir, held, weft_add(l->ir, weft_muli(l->ir, point, pitch), place));
}

static bool holds_structs(const weft_lowering *l)
{
    return l->choice->unit == WEFT_UNIT_SCALAR && l->choice->epilogue == WEFT_EPILOGUE_ROWS;
}

void weft_begin_structs(weft_lowering *l)
{
    l->structs = (weft_expr_map){0};
    if (holds_structs(l) && l->frame->repeats) /* The last tile's have been read. */
        weft_put_barrier(l);
}

const weft_expr *weft_place_in_struct(weft_lowering *l, int number)
{
    weft_ir *ir = l->ir;
    const weft_store *store = holds_structs(l) ? &l->stage->stores.items[number] : NULL;
    weft_struct whole = store ? weft_find_struct(ir, l->stage, store) : (weft_struct){0};
    const weft_expr *point = weft_int(ir, 0);
    if (!whole.length)
        return NULL;
    for (int k = 0; k < l->stage->axis_count; k++)
        point = weft_add(ir, weft_muli(ir, point, l->choice->tile[k]), l->locals[k] ? l->places[k] : weft_int(ir, 0));
    return element_at(l, store->buffer, whole, point, weft_int(ir, whole.place));
}

static void put_elements(weft_lowering *l, const weft_buffer *buffer, weft_struct whole)
{
    weft_ir *ir = l->ir;
    int threads = l->function->threads, elements = (int)weft_tile_points(l->stage, l->choice) * whole.length;
    const weft_expr *turn, *condition = weft_in_tile(l, whole.condition);
    weft_frame *outer = weft_open_for(l, "turn", weft_int(ir, (elements + threads - 1) / threads), whole.length, &turn);
    const weft_expr *element = weft_add(ir, weft_muli(ir, turn, threads), l->thread);
    const weft_expr *point = weft_divi(ir, element, whole.length), *rest = point;
    for (int k = 0; k < l->stage->axis_count; k++)
        condition =
            weft_and(ir, condition, weft_lt(ir, weft_in_tile(l, l->stage->axes[k]->expr), l->stage->axes[k]->hi));
    const weft_expr *start = weft_in_tile(l, whole.start);
    for (int k = l->stage->axis_count - 1; k >= 0; k--) {
        if (!l->locals[k])
            continue;
        const weft_expr *local = weft_modi(ir, rest, l->choice->tile[k]);
        start = weft_substitute1(ir, start, l->locals[k], local);
        condition = weft_substitute1(ir, condition, l->locals[k], local);
        rest = weft_divi(ir, rest, l->choice->tile[k]);
    }
    const weft_expr *place = weft_modi(ir, element, whole.length);
    weft_open_if(
        l, weft_and(ir, weft_lti(ir, element, elements), weft_assume(ir, weft_lower(l, condition), l->frame->facts)));
    weft_assign(l, weft_load(ir, buffer, weft_add(ir, start, place)), element_at(l, buffer, whole, point, place));
    weft_close(l, outer);
}

void weft_put_structs(weft_lowering *l)
{
    if (!holds_structs(l))
        return;
    weft_put_barrier(l);
    WEFT_EACH (store, l->stage->stores) {
        weft_struct whole = weft_find_struct(l->ir, l->stage, store);
        if (whole.length && !whole.place)
            put_elements(l, store->buffer, whole);
    }
}
