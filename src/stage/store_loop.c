#include "stage/store_loop.h"

#include "stage/product.h"

#include <string.h>

enum { ROW_GRANULE = 8 };

const weft_expr **weft_store_results(weft_pipeline *p, int at, const weft_expr *loop, weft_exprs indices, int scanned)
{
    weft_ir *ir = p->ir;
    const weft_expr **reads = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->loop->width);
    weft_spanning span = weft_span_indices(ir, p->stages.items[at], indices);
    weft_insert_stage(p, at, span.stage);
    span.stage->swept = scanned >= 0 ? span.stage->axes[scanned] : NULL;
    const weft_expr *moved = weft_rewrite(&span.forth, loop);
    for (int k = 0; k < loop->loop->width; k++)
        reads[k] = weft_store_spanned(ir, &span, loop->loop->state[k]->name, weft_result(ir, moved, k));
    return reads;
}

static void move_last_to_front(weft_exprs indices)
{
    const weft_expr *last = indices.items[indices.count - 1];
    memmove(indices.items + 1, indices.items, (size_t)(indices.count - 1) * sizeof last);
    indices.items[0] = last;
}

/* An outer reduction's index that both factors use is a batch axis of the product, and must not be its last. */
static void put_batch_first(weft_pipeline *p, const weft_stage *stage, const weft_expr *loop, weft_exprs indices)
{
    const weft_expr *factors[2], *last = indices.count ? indices.items[indices.count - 1] : NULL;
    if (last && weft_axis_of(stage, last) < 0 && weft_has_reuse(p, stage, loop) &&
        weft_find_factors(p->ir, loop->loop, factors) && weft_uses(factors[0], last->var) &&
        weft_uses(factors[1], last->var)) {
        move_last_to_front(indices);
        p->is_staged_anew = true;
    }
}

bool weft_turn_batch(weft_pipeline *p, int at, const weft_expr *loop, weft_exprs indices)
{
    const weft_stage *stage = p->stages.items[at];
    const weft_expr *batch = indices.items[indices.count - 1];
    if (weft_batch_stored_last(p, stage) != loop ||
        batch != stage->stores.items->subscripts[stage->stores.items->buffer->rank - 1] ||
        !weft_decide(p, WEFT_HOIST, at))
        return false;
    move_last_to_front(indices);
    return true;
}

bool weft_store_shifted(weft_pipeline *p, int at, const weft_expr *loop, weft_exprs indices)
{
    weft_ir *ir = p->ir;
    const weft_stage *stage = p->stages.items[at];
    const weft_var *shift = indices.items[indices.count - 1]->var;
    if (weft_axis_of(stage, shift->expr) >= 0 || !weft_is_const(shift->lo) || !weft_is_const(shift->hi) ||
        shift->hi->value.i - shift->lo->value.i < WEFT_LEAST_HOISTED_TRIPS ||
        weft_trips(p, loop) < WEFT_LEAST_HOISTED_TRIPS)
        return false;
    for (int k = 0; k < indices.count - 1; k++) {
        const weft_var *axis = indices.items[k]->var;
        int sign = weft_axis_of(stage, axis->expr) >= 0 && weft_host_knows(axis->hi)
                       ? weft_sign_of_shift(ir, loop, axis, shift)
                       : 0;
        if (!sign || !weft_decide(p, WEFT_HOIST, at))
            continue;
        const weft_expr *first = sign > 0 ? shift->lo : weft_addi(ir, shift->hi, -1);
        const weft_expr *extent = weft_add(ir, axis->hi, weft_addi(ir, weft_sub(ir, shift->hi, shift->lo), -1));
        extent = weft_muli(ir, weft_ceil_div(ir, extent, ROW_GRANULE), ROW_GRANULE); /* So that rows stay aligned. */
        const weft_var *place = weft_new_index(ir, axis->name, WEFT_VAR_INDEX, axis->lo, extent);
        indices.items[k] = place->expr;
        indices.count--;
        const weft_expr **reads = weft_store_results(
            p, at,
            weft_substitute(ir, loop, 2, (const weft_var *[]){axis, shift}, (const weft_expr *[]){place->expr, first}),
            indices, -1);
        for (int each = 0; each < loop->loop->width; each++)
            reads[each] =
                weft_substitute1(ir, reads[each], place,
                                 weft_add(ir, axis->expr, weft_muli(ir, weft_sub(ir, shift->expr, first), sign)));
        weft_replace_results(ir, p->stages.items[at + 1], 1, &loop, reads);
        return true;
    }
    return false;
}

/* A constant by which the loop divides an index of constant extent, which it divides too; or NULL. */
static const weft_expr *find_radix(weft_ir *ir, const weft_expr *loop, const weft_var *index)
{
    bool is_fixed = weft_is_int(index->lo, 0) && weft_is_const(index->hi);
    weft_exprs operations = is_fixed ? weft_collect(ir, &loop, 1, WEFT_EXPR_OP) : (weft_exprs){0};
    WEFT_EACH (e, operations) {
        const weft_expr *by =
            ((*e)->op == WEFT_OP_MOD || (*e)->op == WEFT_OP_DIV) && (*e)->args[0] == index->expr ? (*e)->args[1] : NULL;
        if (by && weft_is_const(by) && by->value.i > 1 && by->value.i < index->hi->value.i &&
            index->hi->value.i % by->value.i == 0)
            return by;
    }
    return NULL;
}

const weft_expr **weft_store_by_digits(weft_pipeline *p, int at, const weft_expr *loop, weft_exprs indices)
{
    weft_ir *ir = p->ir;
    for (int k = 0; k < indices.count && indices.count < WEFT_MAX_RANK; k++) {
        const weft_var *both = indices.items[k]->var;
        const weft_expr *radix = weft_axis_of(p->stages.items[at], both->expr) < 0 ? find_radix(ir, loop, both) : NULL;
        if (!radix)
            continue;
        const weft_var *digits[] = {weft_index_like(ir, both, both->lo, weft_div(ir, both->hi, radix)),
                                    weft_index_like(ir, both, both->lo, radix)};
        const weft_expr *parted =
            weft_substitute1(ir, loop, both, weft_add(ir, weft_mul(ir, digits[0]->expr, radix), digits[1]->expr));
        weft_exprs used = {0};
        for (int each = 0; each < indices.count; each++)
            for (int digit = 0; digit < (each == k ? 2 : 1); digit++)
                if (each != k || weft_uses(parted, digits[digit]))
                    WEFT_PUSH(ir->arena, used, each == k ? digits[digit]->expr : indices.items[each]);
        const weft_expr **reads = weft_store_by_digits(p, at, parted, used);
        const weft_expr *back[] = {weft_div(ir, both->expr, radix), weft_mod(ir, both->expr, radix)};
        for (int each = 0; each < loop->loop->width; each++)
            reads[each] = weft_substitute(ir, reads[each], 2, digits, back);
        p->is_staged_anew = true;
        return reads;
    }
    put_batch_first(p, p->stages.items[at], loop, indices);
    return weft_store_results(p, at, loop, indices, -1);
}
