/* Threads that share a reduction or a scan: shuffles within a warp, and shared memory between warps. Every member
 * joins the same values in the same order, so all of them get the same bits. */
#include "lower/lowering.h"

extern const char weft_support_team[];

/* No block may store to another before that has started. */
void weft_span_cluster(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    const weft_expr *member = weft_add(ir, weft_muli(ir, weft_modi(ir, l->block, c->cluster), c->team), l->pace.member);
    l->pace.member = weft_let_index(l, "in_cluster", WEFT_VAR_THREAD, member, weft_int(ir, c->cluster * c->team));
    weft_support(l, weft_support_team);
    weft_put_cluster_barrier(l);
}

static const weft_expr **shuffled(weft_lowering *l, const weft_loop *loop, weft_state state, const char *how,
                                  int distance)
{
    const weft_expr **values = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++)
        values[k] = weft_let(l, "theirs",
                             weft_invoke(l->ir, state[k]->type, how, WEFT_ARGS(state[k], weft_int(l->ir, distance))));
    return values;
}

static const weft_expr **each_at(weft_lowering *l, const weft_loop *loop, const weft_expr *const *values,
                                 const weft_expr *digit, const weft_expr *place)
{
    const weft_expr **moved = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++)
        moved[k] = weft_at(l->ir, values[k], digit, place);
    return moved;
}

/* LOADs of shared memory, with room for the state of each `from` in each team. */
static weft_state new_places(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *from)
{
    weft_ir *ir = l->ir;
    weft_exprs order = weft_digits_of(l, 1, state);
    int64_t count;
    WEFT_PUSH(l->arena, order, from);
    WEFT_PUSH(l->arena, order, l->colleague);
    const weft_expr *offset = weft_flat_index(ir, order, &count);
    weft_state published = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++)
        published[k] = weft_load(ir, weft_new_shared(l, "partial", state[k]->type, count, WEFT_VECTOR_BYTES), offset);
    return published;
}

/* The last member of each warp publishes its state. Returns LOADs of the state that the warp `from` published. */
static weft_state publish(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *from)
{
    weft_ir *ir = l->ir;
    weft_exprs digits = weft_digits_of(l, 1, state);
    weft_state published = new_places(l, loop, state, from);
    const weft_expr *warp = weft_divi(ir, weft_modi(ir, l->pace.member, l->choice->team), l->shuffle_width);
    if (l->frame->repeats)
        weft_put_barrier(l);
    weft_frame *outer =
        weft_open_if(l, weft_eqi(ir, weft_modi(ir, l->pace.member, l->shuffle_width), l->shuffle_width - 1));
    weft_open_digits(l, digits, false);
    for (int k = 0; k < loop->width; k++)
        weft_assign(l, weft_at(ir, published[k], from, warp), state[k]);
    weft_close(l, outer);
    weft_put_barrier(l);
    return published;
}

static bool is_symmetric(const weft_loop *loop)
{
    for (int k = 0; k < loop->width; k++) {
        const weft_expr *next = loop->next[k];
        bool commutes = weft_is_op(next, WEFT_OP_ADD) || weft_is_op(next, WEFT_OP_MUL) ||
                        weft_is_op(next, WEFT_OP_MIN) || weft_is_op(next, WEFT_OP_MAX);
        if (!commutes || next->args[0] != loop->state[k]->expr || next->args[1] != loop->other[k]->expr)
            return false;
    }
    return true;
}

void weft_join_lanes(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *lane, int lanes)
{
    weft_ir *ir = l->ir;
    weft_exprs digits = weft_digits_of(l, 1, state);
    const weft_expr *always = weft_truth(ir, true);
    const weft_expr **low = WEFT_NEW_ARRAY(l->arena, const weft_expr *, 2 * loop->width), **high = low + loop->width;
    weft_frame *outer = weft_open_digits(l, digits, false);
    for (int distance = 1; distance < lanes; distance *= 2) {
        const weft_expr **theirs = shuffled(l, loop, state, "weft_shuffle_xor", distance);
        const weft_expr *is_low =
            is_symmetric(loop) ? always : weft_lti(ir, weft_modi(ir, lane, 2 * distance), distance);
        for (int k = 0; k < loop->width; k++) {
            low[k] = weft_select(ir, is_low, state[k], theirs[k]);
            high[k] = weft_select(ir, is_low, theirs[k], state[k]);
        }
        weft_merge(l, loop, state, low, high, always);
    }
    weft_close(l, outer);
}

/* Each block gives its state to every block of the cluster. */
static weft_state publish_in_cluster(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *from)
{
    weft_ir *ir = l->ir;
    const weft_expr *to = weft_modi(ir, l->pace.member, l->choice->team);
    weft_state published = new_places(l, loop, state, from);
    if (l->frame->repeats) { /* The last turn's states have been read. */
        weft_put_call(l, "weft_fence_cluster", 0, NULL);
        weft_put_cluster_barrier(l);
    }
    weft_frame *outer = weft_open_if(l, weft_lti(ir, to, l->choice->cluster));
    weft_frame *writers = weft_open_digits(l, weft_digits_of(l, 1, state), false);
    for (int k = 0; k < loop->width; k++) {
        const weft_expr *place = weft_at(ir, published[k], from, weft_divi(ir, l->pace.member, l->choice->team));
        weft_put_call(l, "weft_store_in_block",
                      WEFT_ARGS(weft_address(ir, place->buffer, place->args[0]), to, state[k]));
    }
    weft_close(l, writers);
    weft_put_call(l, "weft_fence_cluster", 0, NULL);
    weft_close(l, outer);
    weft_put_cluster_barrier(l);
    return published;
}

typedef weft_state publisher(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *from);

/* Joins the states of so many warps or blocks. */
static void join_parts(weft_lowering *l, const weft_loop *loop, weft_state state, const char *name, int count,
                       publisher *publish_all)
{
    weft_ir *ir = l->ir;
    if (count == 1)
        return;
    const weft_expr *from = weft_new_index(ir, name, WEFT_VAR_INDEX, weft_int(ir, 0), weft_int(ir, count))->expr, *step;
    weft_state published = publish_all(l, loop, state, from);
    for (int k = 0; k < loop->width; k++)
        weft_assign_all(l, state[k], weft_at(ir, published[k], from, weft_int(ir, 0)));
    weft_frame *outer = weft_open_for(l, name, weft_int(ir, count - 1), 0, &step);
    weft_open_digits(l, weft_digits_of(l, 1, state), false);
    weft_merge(l, loop, state, state, each_at(l, loop, published, from, weft_addi(ir, step, 1)), weft_truth(ir, true));
    weft_close(l, outer);
}

void weft_join_team(weft_lowering *l, const weft_loop *loop, weft_state state)
{
    weft_join_lanes(l, loop, state, l->pace.member, l->shuffle_width);
    join_parts(l, loop, state, "warp", l->choice->team / l->shuffle_width, publish);
    join_parts(l, loop, state, "part", l->choice->cluster, publish_in_cluster);
}

/* Moves the state through the thread's own run, in order, and notes it in results after each point. */
static void scan_own(weft_lowering *l, const weft_loop *loop, weft_state state, weft_state results,
                     const weft_expr *index)
{
    weft_ir *ir = l->ir;
    const weft_expr **next = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    const weft_expr *mask = weft_lower(l, weft_le(ir, loop->lo, index));
    for (int k = 0; k < loop->width; k++) {
        next[k] = weft_substitute1(ir, loop->terms ? loop->terms[k] : loop->next[k], loop->index, index);
        weft_hoist(l, next[k]);
        next[k] = loop->terms ? weft_lower(l, next[k]) : weft_substitute(ir, next[k], loop->width, loop->state, state);
    }
    if (loop->terms)
        weft_combine(ir, loop, state, next, next);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(l->pace.unroll, l->pace.run)), false);
    weft_open_digits(l, weft_digits_of(l, 1, results), weft_step_is_flat(loop));
    weft_set_state(l, loop, state, next, mask);
    for (int k = 0; k < loop->width; k++)
        weft_assign(l, results[k], state[k]);
    weft_close(l, outer);
}

/* Makes `own` the total of the warp's runs up to this one, and returns the total of those before it. */
static weft_state scan_warp(weft_lowering *l, const weft_loop *loop, weft_state own)
{
    weft_ir *ir = l->ir;
    weft_exprs digits = weft_digits_of(l, 1, own);
    weft_state before = weft_new_state(l, loop, digits, loop->first);
    const weft_expr *lane = weft_modi(ir, l->pace.member, l->shuffle_width);
    weft_frame *outer = weft_open_digits(l, digits, false);
    for (int distance = 1; distance < l->shuffle_width; distance *= 2)
        weft_merge(l, loop, own, shuffled(l, loop, own, "weft_shuffle_up", distance), own,
                   weft_le(ir, weft_int(ir, distance), lane));
    if (l->shuffle_width > 1)
        weft_set_state(l, loop, before, shuffled(l, loop, own, "weft_shuffle_up", 1),
                       weft_lt(ir, weft_int(ir, 0), lane));
    weft_close(l, outer);
    return before;
}

weft_state weft_scan_step(weft_lowering *l, const weft_loop *loop, weft_state carry, const weft_expr *index)
{
    weft_ir *ir = l->ir;
    weft_exprs kept = weft_digits_of(l, 1, carry), runs = weft_digits_of(l, WEFT_ARGS(l->pace.unroll, carry[0]));
    weft_exprs all = weft_digits_of(l, WEFT_ARGS(l->pace.unroll, carry[0], l->pace.run));
    weft_state results = weft_new_state(l, loop, all, NULL);
    if (!l->pace.member->var || l->stage->state_index) {
        scan_own(l, loop, carry, results, index);
        return results;
    }
    weft_state own = weft_new_state(l, loop, runs, loop->first);
    scan_own(l, loop, own, results, index);
    weft_state before = scan_warp(l, loop, own);

    const weft_expr *warps = weft_int(ir, weft_digit_count(l->pace.member) / l->shuffle_width), *step;
    const weft_expr *from = weft_new_index(ir, "warp", WEFT_VAR_INDEX, weft_int(ir, 0), warps)->expr;
    const weft_expr *always = weft_truth(ir, true);
    weft_state published = publish(l, loop, own, from);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &l->pace.unroll), false);
    weft_open_for(l, "warp", warps, 0, &step);
    weft_open_digits(l, kept, false);
    weft_merge(l, loop, before, carry, before, weft_eq(ir, step, weft_divi(ir, l->pace.member, l->shuffle_width)));
    weft_merge(l, loop, carry, carry, each_at(l, loop, published, from, step), always);
    weft_close(l, outer);
    weft_open_digits(l, all, false);
    weft_merge(l, loop, results, before, results, always);
    weft_close(l, outer);
    return results;
}
