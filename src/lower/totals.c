/* Long sums are added in blocks. At the end of a block, an accumulator is flushed into a running total. For a float
 * that is a compensated addition, so the error does not grow with the number of blocks. A 64-bit sum of small integers
 * has accumulators of 32 bits, and blocks that are too short for those to wrap. */
#include "lower/lowering.h"
#include "stage/sums.h"

/* On an H200, blocks cost an f32 product 5 %, and an f64 one its spare registers. So the first has them only past the
 * usual sizes of matrices, and the second, which drifts by 1e-9 in 1e8 equal terms, has none. */
enum {
    F64_BLOCK_ADDITIONS = 4096,
    PRODUCT_BLOCK_ADDITIONS = 512,
    WHOLE_PRODUCT_ADDITIONS = 32768,
    MOST_TOTALS_IN_REGISTERS = 16
};

static bool has_total(const weft_lowering *l, const weft_sum_blocks *b, int k)
{
    weft_type type = b->whole->state[k]->type;
    return b->turns && (type != b->loop->state[k]->type ||
                        (weft_types[type].is_float && weft_reduces_by(l->ir, b->whole, k, WEFT_OP_ADD)));
}

weft_sum_blocks weft_plan_sum_blocks(weft_lowering *l, const weft_loop *loop, weft_turns turns)
{
    weft_sum_blocks b = {.whole = loop, .loop = loop, .turns = INT64_MAX};
    int64_t most_unblocked = INT64_MAX;
    for (int k = 0; k < loop->width && !l->is_repairing; k++) {
        weft_type type = loop->state[k]->type;
        int64_t block = turns.terms ? weft_narrow_block_steps(l->ir, loop, k) / turns.terms - 1 : 0, unblocked = block;
        if (block > 0) { /* One turn is left for a ragged end. */
            b.loop = weft_with_term(l->ir, b.loop, k, WEFT_OP_ADD, weft_convert(l->ir, WEFT_I32, loop->terms[k]));
        } else if (!weft_types[type].is_float || !weft_reduces_by(l->ir, loop, k, WEFT_OP_ADD)) {
            continue;
        } else if (!turns.is_product) {
            block = unblocked = (type == WEFT_F64 ? F64_BLOCK_ADDITIONS : WEFT_BLOCK_ADDITIONS) / turns.additions;
        } else if (type == WEFT_F32) {
            block = PRODUCT_BLOCK_ADDITIONS / turns.additions;
            unblocked = (l->stage->has_parts || turns.is_shared ? WEFT_PRODUCT_ADDITIONS : WHOLE_PRODUCT_ADDITIONS) /
                        turns.additions;
        } else {
            continue;
        }
        b.turns = WEFT_MIN(b.turns, (int64_t)1 << (63 - __builtin_clzll((uint64_t)block | 1)));
        most_unblocked = WEFT_MIN(most_unblocked, WEFT_MAX(unblocked, 1));
    }
    b.is_long = turns.count->most > most_unblocked ? weft_lt(l->ir, weft_int(l->ir, most_unblocked), turns.count)
                                                   : weft_truth(l->ir, false);
    b.turns = weft_is_int(b.is_long, 0) ? 0 : b.turns;
    b.totals = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    return b;
}

void weft_park_totals(weft_lowering *l, weft_sum_blocks *b, int64_t count, const weft_expr *offset)
{
    for (int k = 0; k < b->loop->width; k++)
        if (has_total(l, b, k))
            b->totals[k] = weft_load(
                l->ir, weft_new_shared(l, "total", b->whole->state[k]->type, count, WEFT_CACHE_LINE_BYTES), offset);
}

void weft_clear_totals(weft_lowering *l, const weft_sum_blocks *b)
{
    weft_frame *outer = weft_open_if(l, b->is_long);
    for (int k = 0; k < b->loop->width; k++)
        if (b->totals[k])
            weft_assign_all(l, b->totals[k], weft_zero(l->ir, b->totals[k]->type));
    weft_close(l, outer);
}

weft_state weft_open_sum_blocks(weft_lowering *l, weft_sum_blocks *b, weft_exprs digits, const weft_expr *const *first)
{
    b->accumulators = weft_new_state(l, b->loop, digits, first ? first : b->loop->first);
    for (int k = 0; k < b->loop->width; k++) {
        if (!has_total(l, b, k))
            continue;
        b->totals[k] = weft_fragment(l, "total", b->whole->state[k]->type, digits);
        weft_buffer *buffer = (weft_buffer *)b->totals[k]->buffer;
        buffer->is_volatile = l->machine->warp > 1 && buffer->count > MOST_TOTALS_IN_REGISTERS;
    }
    weft_clear_totals(l, b);
    return b->accumulators;
}

weft_frame *weft_open_flush(weft_lowering *l, const weft_sum_blocks *b, const weft_expr *turns_done)
{
    weft_ir *ir = l->ir;
    const weft_expr *is_full = weft_eqi(ir, weft_modi(ir, turns_done, WEFT_MAX(b->turns, 1)), 0);
    return weft_open_if(l, weft_and(ir, b->is_long, weft_and(ir, weft_lt(ir, weft_int(ir, 0), turns_done), is_full)));
}

void weft_flush(weft_lowering *l, const weft_sum_blocks *b)
{
    weft_ir *ir = l->ir;
    for (int k = 0; k < b->loop->width; k++) {
        if (!b->totals[k])
            continue;
        weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &b->accumulators[k]), true);
        const weft_expr *total = weft_let(l, "before", b->totals[k]), *rest = b->accumulators[k];
        if (weft_types[total->type].is_float) {
            weft_add_compensated(ir, &total, &rest);
        } else {
            total = weft_add(ir, total, weft_convert(ir, total->type, rest));
            rest = weft_zero(ir, rest->type);
        }
        weft_assign(l, b->totals[k], total);
        weft_assign(l, b->accumulators[k], rest);
        weft_close(l, outer);
    }
}

void weft_flush_if_full(weft_lowering *l, const weft_sum_blocks *b, const weft_expr *turns_done)
{
    weft_frame *outer = weft_open_flush(l, b, turns_done);
    weft_flush(l, b);
    weft_close(l, outer);
}

weft_state weft_add_totals(weft_lowering *l, const weft_sum_blocks *b, weft_state partial)
{
    weft_ir *ir = l->ir;
    weft_state results = weft_copy(l->arena, partial, (size_t)b->loop->width, sizeof(weft_expr *));
    for (int k = 0; k < b->loop->width; k++) {
        const weft_expr *total = b->totals[k];
        weft_type type = b->whole->state[k]->type;
        if (type != partial[k]->type) {
            results[k] = weft_convert(ir, type, partial[k]);
            if (total)
                results[k] = weft_add(ir, results[k],
                                      weft_load_if(ir, total->buffer, total->args[0], b->is_long, weft_zero(ir, type)));
        } else if (total) {
            weft_frame *outer = weft_open_if(l, b->is_long);
            weft_assign_all(l, partial[k], weft_add(ir, total, partial[k]));
            weft_close(l, outer);
        }
    }
    return results;
}
