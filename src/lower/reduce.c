/* Reductions and folds, with their state in registers. */
#include "lower/lowering.h"
#include "stage/scan.h"

enum { INNER_RUN = 4, SHORT_INNER_TRIPS = 32, MAX_UNROLLED_NESTING = 2, MOST_SCALARS_APART = 4 };

static const weft_expr *length_between(weft_ir *ir, const weft_expr *lo, const weft_expr *hi)
{
    const weft_expr *length = weft_sub(ir, hi, lo);
    if (!length->exact && length->count && lo != weft_int(ir, 0))
        length = weft_select(ir, weft_lt(ir, lo, hi), length, weft_int(ir, 0));
    return length;
}

const weft_expr *weft_count_turns(weft_lowering *l, const weft_expr *lo, const weft_expr *hi, weft_pace pace)
{
    return weft_divi(l->ir, length_between(l->ir, lo, hi),
                     weft_digit_count(pace.unroll) * weft_digit_count(pace.member) * weft_digit_count(pace.run));
}

/* Opens a loop over the turns, inside one over blocks of them if the sums need that. */
static const weft_expr *open_turns(weft_lowering *l, const weft_expr *count, weft_pace pace)
{
    weft_ir *ir = l->ir;
    const weft_expr *block, *step;
    int64_t turns = pace.blocks ? pace.blocks->turns : 0;
    if (!turns) {
        weft_open_for(l, "step", count, pace.hint, &step);
        return step;
    }
    weft_open_for(l, "sum_block", weft_addi(ir, weft_divi(ir, weft_addi(ir, count, -1), turns), 1), 1, &block);
    const weft_expr *done = weft_muli(ir, block, turns);
    weft_flush_if_full(l, pace.blocks, done);
    weft_open_for(l, "turn", weft_min(ir, weft_int(ir, turns), weft_sub(ir, count, done)), pace.hint, &step);
    return weft_let_index(l, "step", WEFT_VAR_LOCAL, weft_add(ir, done, step), count);
}

void weft_put_steps(weft_lowering *l, const weft_expr *lo, const weft_expr *hi, weft_pace pace, weft_step_body *body,
                    void *data)
{
    weft_ir *ir = l->ir;
    int64_t chunk;
    const weft_expr *digits[] = {pace.unroll, pace.member, pace.run};
    const weft_expr *place = weft_flat_index(ir, (weft_exprs){digits, 3, 3}, &chunk);
    const weft_expr *length = length_between(ir, lo, hi), *whole = weft_count_turns(l, lo, hi, pace);
    weft_frame *outer = l->frame;
    l->nesting++;
    if (length->most <= chunk) { /* No loop, so what the step loads stays at hand for later ones. */
        const weft_expr *counts = weft_lt(ir, place, length);
        if (chunk == 1 && !weft_digits_of(l, 1, &counts).count) /* No guard keeps a staged operand's read inside. */
            weft_open_if(l, counts);
        body(l, data, weft_add(ir, lo, place), counts);
        weft_close(l, outer);
    } else if (pace.is_ragged) {
        /* Ragged rows are mostly short, so every turn has a mask. */
        place = weft_add(ir, weft_muli(ir, open_turns(l, weft_ceil_div(ir, length, chunk), pace), chunk), place);
        body(l, data, weft_add(ir, lo, place), weft_lt(ir, place, length));
        weft_close(l, outer);
    } else {
        const weft_expr *step = open_turns(l, whole, pace);
        body(l, data, weft_add(ir, lo, weft_add(ir, weft_muli(ir, step, chunk), place)), weft_truth(ir, true));
        weft_close(l, outer);
        const weft_expr *done = weft_muli(ir, weft_max(ir, whole, weft_int(ir, 0)), chunk);
        if (chunk > 1 && !weft_is_int(weft_lt(ir, done, length), 0)) {
            weft_open_if(l, weft_lt(ir, done, length));
            place = weft_add(ir, done, place);
            body(l, data, weft_add(ir, lo, place), weft_lt(ir, place, length));
            weft_close(l, outer);
        }
    }
    l->nesting--;
}

weft_state weft_new_state(weft_lowering *l, const weft_loop *loop, weft_exprs digits, const weft_expr *const *first)
{
    weft_state state = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++) {
        state[k] = weft_fragment(l, loop->state[k]->name, loop->state[k]->type, digits);
        if (first)
            weft_assign_all(l, state[k], weft_lower(l, first[k]));
    }
    return state;
}

void weft_set_state(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *const *next,
                    const weft_expr *mask)
{
    const weft_expr **values = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    weft_frame *outer = l->frame, own = {outer, outer->block, {0}, NULL, outer->facts, outer->repeats};
    l->frame = &own; /* What is computed from the state must not be remembered past its change. */
    l->nesting++;
    bool has_lowered = loop->width > MOST_SCALARS_APART && weft_is_int(mask, 1);
    for (int k = 0; k < loop->width && has_lowered; k++)
        values[k] = weft_lower(l, next[k]);
    if (has_lowered)
        weft_keep_common(l, loop->width, values);
    for (int k = 0; k < loop->width; k++) {
        values[k] = has_lowered ? values[k] : weft_select(l->ir, mask, weft_lower(l, next[k]), state[k]);
        values[k] = loop->width > 1 ? weft_let(l, "next", values[k]) : values[k];
    }
    for (int k = 0; k < loop->width; k++)
        weft_assign(l, state[k], values[k]);
    l->nesting--;
    l->frame = outer;
}

void weft_merge(weft_lowering *l, const weft_loop *loop, weft_state into, const weft_expr *const *a,
                const weft_expr *const *b, const weft_expr *mask)
{
    const weft_expr **next = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    weft_combine(l->ir, loop, a, b, next);
    weft_set_state(l, loop, into, next, mask);
}

bool weft_step_is_flat(const weft_loop *loop)
{
    for (int k = 0; k < loop->width; k++)
        if (loop->next[k]->has_loop)
            return false;
    return true;
}

typedef struct {
    const weft_loop *loop;
    weft_state state;
    weft_pace pace;
} stepping;

/* A GPU's compiler would branch around each step of a run. One branch does, unless it would hold loads back. */
static bool has_one_mask(weft_lowering *l, const stepping *s, const weft_expr *const *next, const weft_expr *mask)
{
    if (l->is_cpu || weft_is_const(mask) || !s->pace.run->var || weft_uses(mask, s->pace.run->var))
        return false;
    weft_exprs loads = weft_collect(l->ir, next, s->loop->width, WEFT_EXPR_LOAD);
    WEFT_EACH (load, loads) {
        if ((*load)->buffer->space == WEFT_SPACE_GLOBAL && weft_uses((*load), s->pace.run->var))
            return false;
    }
    return true;
}

/* A masked step loads nothing. The loads of the others then go ahead together, without a branch between them. */
static void mask_reads(weft_lowering *l, const weft_loop *loop, weft_rewriter *at_index, const weft_expr *mask)
{
    weft_exprs reads = weft_collect(l->ir, loop->terms, loop->width, WEFT_EXPR_READ);
    WEFT_EACH (each, reads) {
        const weft_expr *read = weft_rewrite(at_index, *each);
        if (read != *each && read->kind == WEFT_EXPR_READ && !read->has_loop && !weft_uses_role(read, WEFT_VAR_INDEX) &&
            !weft_uses_role(read, WEFT_VAR_STATE))
            weft_remember(l, read, weft_keep(l, read->buffer->name, weft_fetch(l, weft_guarded_load(l, read, mask))));
    }
}

static void take_step(weft_lowering *l, void *data, const weft_expr *index, const weft_expr *mask)
{
    const stepping *s = data;
    const weft_loop *loop = s->loop;
    const weft_expr **next = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    weft_rewriter at_index = weft_substitution(l->ir, 1, &loop->index, &index);
    weft_rewriter at_state = weft_substitution(l->ir, loop->width, loop->state, s->state);
    if (s->pace.is_ragged)
        mask_reads(l, loop, &at_index, mask);
    for (int k = 0; k < loop->width; k++) {
        next[k] = weft_rewrite(&at_index, loop->terms ? loop->terms[k] : loop->next[k]);
        next[k] = weft_lower(l, weft_rewrite(&at_state, next[k]));
        next[k] = loop->terms && weft_is_int(mask, 1) ? weft_share_divisors(l, next[k]) : next[k];
    }
    if (loop->terms)
        weft_accumulate(l->ir, loop, s->state, next, next);
    weft_exprs digits = weft_digits_of(l, WEFT_ARGS(s->pace.unroll, s->pace.run, s->state[0]));
    weft_frame *outer = l->frame;
    if (has_one_mask(l, s, next, mask)) {
        weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(s->pace.unroll, mask)), false);
        weft_open_if(l, mask);
        mask = weft_truth(l->ir, true);
    }
    weft_open_digits(l, digits, !loop->terms || weft_step_is_flat(loop));
    weft_set_state(l, loop, s->state, next, mask);
    weft_close(l, outer);
}

void weft_take_steps(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *lo,
                     const weft_expr *hi, weft_pace pace)
{
    weft_put_steps(l, lo, hi, pace, take_step, &(stepping){loop, state, pace});
}

static weft_pace pace_of(weft_lowering *l, const weft_loop *loop, const weft_expr *length)
{
    const weft_expr *zero = weft_int(l->ir, 0);
    weft_pace pace = {zero, zero, zero, 0, NULL, false};
    if (!l->nesting && loop->terms) {
        pace = l->pace;
        pace.is_ragged =
            !l->is_cpu && weft_sub(l->ir, loop->hi, loop->lo)->has_memory && pace.member->var && !pace.run->var;
        pace.hint = pace.is_ragged ? 1 : pace.hint;
        return pace;
    }
    if (!l->nesting && !l->choice->tile_k)
        pace.hint = l->choice->unroll;
    if (!weft_is_const(length) || length->value.i <= 0 || !l->nesting || l->nesting > MAX_UNROLLED_NESTING)
        return pace;
    if (loop->terms && !l->is_cpu && length->value.i % INNER_RUN == 0) {
        pace.run = weft_new_digit(l, "run", INNER_RUN);
        WEFT_PUSH(l->arena, l->vectors, pace.run);
    }
    pace.hint = length->value.i <= SHORT_INNER_TRIPS && l->nesting == 1 ? SHORT_INNER_TRIPS : 0;
    return pace;
}

/* The CPU keeps a state for each lane of its vector; this joins them along one digit. */
static weft_state join_digit(weft_lowering *l, const weft_loop *loop, weft_state parts, const weft_expr *digit)
{
    if (!digit->var)
        return parts;
    weft_exprs rest = weft_without(l, weft_digits_of(l, 1, parts), digit);
    weft_state state = weft_new_state(l, loop, rest, loop->first);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &digit), false);
    weft_open_digits(l, rest, weft_step_is_flat(loop));
    weft_merge(l, loop, state, state, parts, weft_truth(l->ir, true));
    weft_close(l, outer);
    return state;
}

const weft_expr *weft_lower_end(weft_lowering *l, const weft_loop *loop, const weft_expr *lo, const weft_expr *hi)
{
    const weft_expr *length = weft_sub(l->ir, loop->hi, loop->lo);
    for (int k = 0; length->has_memory && k < loop->width; k++) {
        const weft_expr *dim = weft_dim_walked(loop->terms ? loop->terms[k] : loop->next[k], loop->index);
        if (dim && length->most - 1 > dim->most)
            return weft_min(l->ir, weft_lower(l, hi), weft_add(l->ir, lo, weft_addi(l->ir, weft_lower(l, dim), 1)));
    }
    return weft_lower(l, hi);
}

static weft_state lower_loop(weft_lowering *l, const weft_expr *e)
{
    const weft_loop *loop = e->loop;
    bool is_ragged = weft_sub(l->ir, loop->hi, loop->lo)->has_memory;
    if (is_ragged)
        weft_name_places(l, e);
    weft_hoist(l, e);
    const weft_expr *lo = weft_lower(l, loop->lo), *hi = weft_lower_end(l, loop, lo, loop->hi);
    weft_exprs digits = weft_digits_of(l, 1, &e), of_bounds = weft_digits_of(l, WEFT_ARGS(lo, hi));
    if (of_bounds.count) { /* Points whose loops differ in length take turns. */
        weft_state results = weft_new_state(l, loop, digits, NULL);
        weft_frame *outer = weft_open_digits(l, of_bounds, false);
        weft_state turn = lower_loop(l, e);
        for (int k = 0; k < loop->width; k++)
            weft_assign_all(l, results[k], turn[k]);
        weft_close(l, outer);
        return results;
    }
    weft_pace pace = pace_of(l, loop, weft_sub(l->ir, hi, lo));
    bool by_lanes = l->is_cpu && pace.run->var;
    if (by_lanes) {
        weft_add_digits(l, pace.unroll, &digits);
        weft_add_digits(l, pace.run, &digits);
    }
    int64_t terms = by_lanes ? 1 : weft_digit_count(pace.unroll) * weft_digit_count(pace.run);
    const weft_expr *main = l->nesting ? NULL : weft_main_loop(l->pipeline, l->stage);
    bool is_product = main && weft_has_reuse(l->pipeline, l->stage, main);
    weft_sum_blocks blocks = weft_plan_sum_blocks(
        l, loop, (weft_turns){weft_count_turns(l, lo, hi, pace), terms, terms, is_product, pace.member->var});
    weft_open_sum_blocks(l, &blocks, digits, NULL);
    weft_frame *outer = l->frame;
    const weft_expr *is_short = is_ragged && !l->nesting ? weft_not(l->ir, blocks.is_long) : NULL;
    if (is_short && !weft_is_const(is_short)) { /* Ragged rows are mostly short. */
        weft_open_if(l, is_short);
        weft_take_steps(l, blocks.loop, blocks.accumulators, lo, hi, pace);
        weft_open_else(l);
    }
    pace.blocks = &blocks;
    /* The reductions in such a fold's steps are shared as if they were the stage's own. */
    bool shares_steps = !l->nesting && !l->choice->tile_k && !l->stage->swept && weft_reduction_in_fold(l->pipeline, e);
    pace.hint = shares_steps ? 1 : pace.hint;
    l->nesting -= shares_steps;
    weft_take_steps(l, blocks.loop, blocks.accumulators, lo, hi, pace);
    l->nesting += shares_steps;
    weft_close(l, outer);
    weft_state state = weft_add_totals(l, &blocks, blocks.accumulators);
    for (int k = 0; k < loop->width; k++) {
        if (state[k] == blocks.accumulators[k])
            continue;
        const weft_expr *wide = weft_fragment(l, loop->state[k]->name, state[k]->type, digits);
        weft_assign_all(l, wide, state[k]);
        state[k] = wide;
    }
    if (by_lanes)
        return join_digit(l, loop, join_digit(l, loop, state, pace.unroll), pace.run);
    if (pace.member->var)
        weft_join_team(l, loop, state);
    return state;
}

weft_state weft_lower_loop(weft_lowering *l, const weft_expr *loop)
{
    weft_state results = (weft_state)weft_recall(l, loop);
    if (!results) {
        results = lower_loop(l, loop);
        weft_remember(l, loop, results);
    }
    return results;
}
