/* Lowers expressions: reads become guarded loads, and loops become statements. */
#include "ir/range.h"
#include "lower/parts.h"

const void *weft_recall(const weft_lowering *l, const weft_expr *e)
{
    for (const weft_frame *frame = l->frame; frame; frame = frame->outer) {
        const void *known = weft_map_get(&frame->known, e);
        if (known)
            return known;
    }
    return NULL;
}

void weft_remember(weft_lowering *l, const weft_expr *e, const void *lowered)
{
    weft_map_put(l->arena, &l->frame->known, e, lowered);
}

const weft_expr *weft_guarded_load(weft_lowering *l, const weft_expr *read, const weft_expr *mask)
{
    weft_ir *ir = l->ir;
    const weft_buffer *buffer = read->buffer;
    const weft_expr *subscripts[WEFT_MAX_RANK], *zero = weft_int(ir, 0);
    const weft_expr *guard = mask = weft_assume(ir, mask, l->frame->facts);
    for (int k = 0; k < buffer->rank; k++) {
        const weft_expr *at = weft_lower(l, read->args[k]), *dim = buffer->dims[k];
        const weft_expr *inside = weft_assume(ir, weft_within(ir, at, zero, dim), l->frame->facts);
        bool bends = buffer->edges[k] > WEFT_EDGE_PAD && !weft_is_int(inside, 1);
        subscripts[k] = bends ? weft_bend(ir, buffer->edges[k], at, dim) : at;
        guard = weft_and(ir, guard, bends ? weft_lt(ir, zero, dim) : inside);
    }
    const weft_expr *outside =
        weft_select(ir, mask, weft_lower(l, read->args[buffer->rank]), weft_zero(ir, read->type));
    return weft_load_if(ir, buffer, weft_offset(ir, buffer, subscripts), guard, outside);
}

/* A stencil's read one place off an aligned run takes all but one of its values from that run. */
static const weft_expr *lower_shifted(weft_lowering *l, const weft_expr *read, const weft_expr *load)
{
    weft_ir *ir = l->ir;
    WEFT_EACH (digit, l->vectors) {
        int64_t count = weft_digit_count(*digit), shift = weft_constant_term(load->args[0]) & (count - 1), step;
        shift -= shift > count / 2 ? count : 0;
        if (!shift || weft_is_open(l, *digit) || !weft_coefficient(load->args[0], (*digit)->var, &step) || step != 1)
            continue;
        const weft_expr *aligned = weft_at(ir, read, *digit, weft_addi(ir, *digit, -shift));
        weft_run run;
        if (aligned->kind != WEFT_EXPR_READ ||
            !weft_find_run(l, weft_guarded_load(l, aligned, weft_truth(ir, true)), &run))
            continue;
        const weft_expr *place = weft_addi(ir, *digit, shift);
        return weft_select(ir, weft_within(ir, place, weft_int(ir, 0), weft_int(ir, count)),
                           weft_at(ir, weft_lower(l, aligned), *digit, weft_modi(ir, place, count)), load);
    }
    return load;
}

/* A read that stays the same for a few neighbours, as of packed values or of a group's scale, is made once for them. */
static const weft_expr *lower_coarse(weft_lowering *l, const weft_expr *load)
{
    weft_ir *ir = l->ir;
    WEFT_EACH (each, l->vectors) {
        const weft_expr *digit = *each;
        for (int64_t by = 2;
             2 * by <= weft_digit_count(digit) && weft_uses(load, digit->var) && !weft_is_open(l, digit); by *= 2) {
            const weft_expr *coarse = weft_new_digit(l, "coarse", weft_digit_count(digit) / by),
                            *fine = weft_new_digit(l, "fine", by);
            const weft_expr *shared = weft_at(ir, load, digit, weft_add(ir, weft_muli(ir, coarse, by), fine));
            if (weft_uses(shared, fine->var))
                break;
            weft_lowering coarser = *l;
            coarser.vectors = (weft_exprs){&coarse, 1, 1};
            const weft_expr *fetched = weft_fetch(&coarser, shared);
            if (fetched != shared)
                return weft_at(ir, fetched, coarse, weft_divi(ir, digit, by));
        }
    }
    return load;
}

static const weft_expr *lower_read(weft_lowering *l, const weft_expr *read)
{
    const weft_expr *load = weft_guarded_load(l, read, weft_truth(l->ir, true));
    if (l->is_cpu || load->kind != WEFT_EXPR_LOAD || load->buffer != read->buffer)
        return load;
    const weft_expr *fetched = weft_fetch(l, load);
    fetched = fetched == load ? weft_fetch_part(l, read, load) : fetched;
    if (fetched != load || load->args[0]->has_memory)
        return fetched;
    fetched = lower_coarse(l, load);
    fetched = fetched != load ? fetched : lower_shifted(l, read, load);
    return fetched != load ? fetched : weft_fetch_span(l, read, load);
}

static const weft_expr *lower_operands(weft_lowering *l, const weft_expr *e)
{
    const weft_expr **args = WEFT_NEW_ARRAY(l->arena, const weft_expr *, e->count);
    for (int k = 0; k < e->count; k++)
        args[k] = weft_lower(l, e->args[k]);
    return weft_rebuild(l->ir, e, args);
}

const weft_expr *weft_lower(weft_lowering *l, const weft_expr *e)
{
    if (!e->has_memory && !e->has_loop)
        return e;
    const weft_expr *lowered = weft_recall(l, e);
    if (lowered)
        return lowered;
    switch (e->kind) {
    case WEFT_EXPR_READ: lowered = lower_read(l, e); break;
    case WEFT_EXPR_LOAD: lowered = e->buffer->space == WEFT_SPACE_SHARED ? weft_fetch(l, e) : e; break;
    case WEFT_EXPR_RESULT: lowered = weft_lower_loop(l, e->args[0])[e->value.i]; break;
    default: lowered = lower_operands(l, e);
    }
    weft_remember(l, e, lowered);
    return lowered;
}

static void hoist(weft_lowering *l, const weft_expr *e, weft_expr_map *seen)
{
    if ((!e->has_memory && !e->has_loop) || weft_map_get(seen, e))
        return;
    weft_map_put(l->arena, seen, e, e);
    if (e->kind != WEFT_EXPR_LOOP && !weft_uses_role(e, WEFT_VAR_INDEX) && !weft_uses_role(e, WEFT_VAR_STATE)) {
        weft_lower(l, e);
        return;
    }
    for (int k = 0; k < e->count; k++)
        hoist(l, e->args[k], seen);
}

void weft_hoist(weft_lowering *l, const weft_expr *e)
{
    hoist(l, e, &(weft_expr_map){0});
}

static void name_places(weft_lowering *l, const weft_expr *e, weft_expr_map *seen)
{
    if (!e->has_memory || weft_map_get(seen, e))
        return;
    weft_map_put(l->arena, seen, e, e);
    bool is_fixed =
        !weft_uses_role(e, WEFT_VAR_INDEX) && !weft_uses_role(e, WEFT_VAR_STATE) && !weft_digits_of(l, 1, &e).count;
    if (!is_fixed || e->has_loop || e->type != WEFT_I64 || e->least < -WEFT_SIZE_LIMIT || e->most > WEFT_SIZE_LIMIT ||
        weft_known_divisor(e) > 1 || weft_is_op(e, WEFT_OP_ADD)) { /* A sum is taken apart when a step joins it. */
        for (int k = 0; k < e->count && !(is_fixed && e->has_loop); k++)
            name_places(l, e->args[k], seen);
        return;
    }
    const weft_expr *value = weft_lower(l, e);
    if (!value->has_memory || weft_glance(l->ir, &e, 1, WEFT_EXPR_LOAD).count) /* A loop's state may change. */
        return;
    const weft_var *var =
        weft_new_index(l->ir, "place", weft_uses_role(e, WEFT_VAR_THREAD) ? WEFT_VAR_THREAD : WEFT_VAR_LOCAL,
                       weft_int(l->ir, value->least), weft_int(l->ir, value->most + 1));
    weft_put(l, (weft_stmt){.kind = WEFT_STMT_LET, .var = var, .value = value});
    weft_remember(l, e, var->expr);
}

void weft_name_places(weft_lowering *l, const weft_expr *loop)
{
    weft_expr_map seen = {0};
    for (int k = 0; k < loop->count; k++)
        name_places(l, loop->args[k], &seen);
}
