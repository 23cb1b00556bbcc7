/* An unfolded reduction (see stage/unfold.c): a thread reduces its points along the last axis, and stores one part. */
#include "lower/lowering.h"

enum { LANES_IN_A_ROW = 4 };

#define ONE_TILED_AXIS "with unfold=on, the last axis must be the only one of its side with a tile"

static int64_t weight_in(weft_lowering *l, const weft_expr *place, const weft_expr *digit)
{
    int64_t weight;
    if (!weft_coefficient(place, digit->var, &weight))
        WEFT_ILLEGAL(l, ONE_TILED_AXIS);
    return weight;
}

/* The register digits of a place, the most significant first. */
static weft_exprs digits_in_order(weft_lowering *l, const weft_expr *place)
{
    weft_exprs digits = weft_digits_of(l, 1, &place);
    for (int k = 1; k < digits.count; k++) {
        for (const weft_expr **at = digits.items + k;
             at > digits.items && weight_in(l, place, at[0]) > weight_in(l, place, at[-1]); at--) {
            const weft_expr *lesser = at[-1];
            at[-1] = at[0];
            at[0] = lesser;
        }
    }
    return digits;
}

/* On the matrix units, neighbouring lanes share each row. They join their states, and make one part. */
static int joined_lanes(const weft_lowering *l)
{
    return l->choice->unit == WEFT_UNIT_SCALAR ? 1 : LANES_IN_A_ROW;
}

/* The thread's number among all that share the row: its place, with the register digits struck out. */
static const weft_expr *part_in_row(weft_lowering *l, int axis, weft_exprs digits)
{
    weft_ir *ir = l->ir;
    const weft_expr *place = l->places[axis], *number = place;
    int64_t sharers = l->choice->tile[axis];
    WEFT_EACH (digit, digits)
        number = weft_at(ir, number, *digit, weft_int(ir, 0));
    WEFT_EACH (digit, digits) {
        int64_t weight = weight_in(l, place, *digit), count = weft_digit_count(*digit);
        number =
            weft_add(ir, weft_muli(ir, weft_divi(ir, number, weight * count), weight), weft_modi(ir, number, weight));
        sharers /= count;
    }
    int parts = weft_parts_of_a_tile(l->choice, axis);
    if (sharers != parts * joined_lanes(l))
        WEFT_ILLEGAL(l, ONE_TILED_AXIS);
    return weft_add(ir, weft_muli(ir, weft_divi(ir, l->origins[axis], l->choice->tile[axis]), parts),
                    weft_divi(ir, number, joined_lanes(l)));
}

static const weft_expr *is_inside(weft_lowering *l, int axis)
{
    const weft_var *var = l->stage->axes[axis];
    return weft_lt(l->ir, weft_in_thread(l, weft_in_tile(l, var->expr)), var->hi);
}

void weft_gather_points(weft_lowering *l, weft_stage *placed)
{
    weft_ir *ir = l->ir;
    const weft_loop *loop = l->stage->reduction->loop;
    int last = placed->axis_count - 1;
    weft_exprs own = digits_in_order(l, l->places[last]), rows = {0};
    const weft_expr *is_row = weft_truth(ir, true);
    for (int k = 0; k < last; k++) {
        is_row = weft_and(ir, is_row, is_inside(l, k));
        if (l->locals[k])
            weft_add_digits(l, l->places[k], &rows);
    }
    const weft_expr **next = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++)
        next[k] = weft_lower(l, placed->stores.items[k].value);
    for (int k = 0; k < loop->width && l->is_cpu; k++) /* The terms are worked out in vectors, and taken one by one. */
        next[k] = next[k]->has_memory ? weft_keep(l, "term", next[k]) : next[k];
    weft_state state = weft_new_state(l, loop, rows, loop->first);
    weft_accumulate(ir, loop, state, next, next);
    weft_frame *outer = weft_open_digits(l, own, false);
    weft_open_digits(l, rows, false);
    weft_set_state(l, loop, state, next, weft_assume(ir, is_inside(l, last), l->frame->facts));
    weft_close(l, outer);
    if (joined_lanes(l) > 1)
        weft_join_lanes(l, loop, state, l->thread, joined_lanes(l));
    is_row = weft_and(ir, is_row, weft_eqi(ir, weft_modi(ir, l->thread, joined_lanes(l)), 0));
    const weft_expr *part = part_in_row(l, last, own);
    for (int k = 0; k < loop->width; k++) {
        weft_store *store = &placed->stores.items[k];
        store->subscripts[0] = weft_add(ir, store->subscripts[0], part);
        store->guard = is_row;
        store->value = state[k];
    }
}
