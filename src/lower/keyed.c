/* The sweep of a stage that counts by key (see stage/keyed.h). A lone thread has the counters to itself, and a team has
 * them in shared memory. A team that ranks takes its points in the order of their keys, so that neighbouring threads
 * store to neighbouring places. */
#include "stage/keyed.h"
#include "lower/lowering.h"

extern const char weft_support_keys[];

typedef struct {
    const weft_stage *placed;
    weft_keyed keyed;
    const weft_buffer *counters;
} counting;

static const weft_expr *key_at(weft_lowering *l, const counting *c, const weft_expr *step)
{
    return weft_lower(l, weft_substitute1(l->ir, c->keyed.key, c->keyed.loop->loop->index, step));
}

static const weft_expr *counter_of(weft_ir *ir, const weft_buffer *counters, const weft_expr *key)
{
    return weft_load(ir, counters, weft_convert(ir, WEFT_I64, key));
}

static void clear_step(weft_lowering *l, void *data, const weft_expr *index, const weft_expr *mask)
{
    const weft_expr *zero = weft_i32(l->ir, 0);
    weft_put_store(l, weft_load_if(l->ir, ((counting *)data)->counters, index, mask, zero), zero);
}

static void count_step(weft_lowering *l, void *data, const weft_expr *index, const weft_expr *mask)
{
    const counting *c = data;
    const weft_expr *counter = counter_of(l->ir, c->counters, weft_keep(l, "key", key_at(l, c, index)));
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(index, counter)), false);
    weft_open_if(l, mask);
    if (l->pace.member->var)
        weft_put(l, (weft_stmt){.kind = WEFT_STMT_ADD,
                                .buffer = c->counters,
                                .offset = counter->args[0],
                                .value = weft_i32(l->ir, 1)});
    else
        weft_assign(l, counter, weft_add(l->ir, counter, weft_i32(l->ir, 1)));
    weft_close(l, outer);
}

static void store_step(weft_lowering *l, void *data, const weft_expr *index, const weft_expr *mask)
{
    const counting *c = data;
    weft_ir *ir = l->ir;
    const weft_expr *result = weft_load_if(ir, c->counters, index, mask, weft_i32(ir, 0));
    if (c->keyed.ranks) {
        const weft_expr *counter = counter_of(ir, c->counters, weft_let(l, "key", key_at(l, c, index)));
        result = weft_let(l, "rank", counter);
        weft_assign(l, counter, weft_add(ir, result, weft_i32(ir, 1)));
    }
    weft_stage *here = weft_copy_stage(l->arena, c->placed);
    weft_replace_results(ir, here, 1, &c->keyed.loop, &result);
    weft_substitute_stage(ir, here, 1, &c->placed->swept, &index);
    weft_put_stores(l, here, true, mask);
}

static void count_in_order(weft_lowering *l, counting *c)
{
    const weft_expr *zero = weft_int(l->ir, 0), *keys = weft_int(l->ir, WEFT_KEYS);
    weft_pace single = {zero, l->pace.member, zero, 1, NULL, false};
    bool is_shared = l->pace.member->var;
    c->counters = is_shared ? weft_new_shared(l, "counters", WEFT_I32, WEFT_KEYS, WEFT_VECTOR_BYTES)
                            : weft_fragment(l, "counters", WEFT_I32,
                                            weft_digits_of(l, WEFT_ARGS(weft_new_digit(l, "key", WEFT_KEYS))))
                                  ->buffer;
    weft_put_steps(l, zero, keys, single, clear_step, c);
    if (is_shared)
        weft_put_barrier(l);
    if (!c->keyed.ranks)
        weft_put_steps(l, zero, c->keyed.loop->loop->hi, l->pace, count_step, c);
    if (is_shared)
        weft_put_barrier(l);
    weft_pace pace = l->pace;
    l->pace = single; /* A store that adds is made once for each of the pace's steps. */
    weft_put_steps(l, zero, c->placed->swept->hi, single, store_step, c);
    l->pace = pace;
}

typedef struct {
    weft_lowering *l;
    const weft_var *swept;
    const weft_expr *own, *place, *taken; /* A thread's points; their sorted places; the places that it takes. */
} reordering;

/* What a point reads, and its number, move to its sorted place. */
static const weft_expr *reorder_rule(void *data, const weft_expr *e)
{
    const reordering *r = data;
    weft_lowering *l = r->l;
    bool is_number = e == r->swept->expr, moves = is_number || e->kind == WEFT_EXPR_READ;
    if (!weft_uses(e, r->swept))
        return e;
    for (int k = 0; k < e->count; k++)
        moves &= !e->args[k]->has_memory;
    if (!moves)
        return NULL;
    const weft_expr *value = weft_lower(l, weft_substitute1(l->ir, e, r->swept, r->own));
    value = is_number ? weft_convert(l->ir, WEFT_U16, value) : value;
    const weft_buffer *sorted = weft_new_shared(l, "sorted", value->type, r->swept->hi->value.i, WEFT_VECTOR_BYTES);
    weft_assign_all(l, weft_load(l->ir, sorted, r->place), value);
    return weft_convert(l->ir, e->type, weft_load(l->ir, sorted, r->taken));
}

static void rank_in_team(weft_lowering *l, const counting *c)
{
    weft_ir *ir = l->ir;
    const weft_expr *member = l->pace.member, *turn = l->pace.unroll, *zero = weft_int(ir, 0);
    int team = l->choice->team, warps = team / WEFT_WARP_THREADS, own = l->choice->unroll;
    const weft_expr *row = weft_add(ir, weft_muli(ir, weft_divi(ir, member, WEFT_WARP_THREADS), own), turn);
    reordering r = {l, c->placed->swept,
                    weft_add(ir, weft_muli(ir, row, WEFT_WARP_THREADS), weft_modi(ir, member, WEFT_WARP_THREADS)),
                    .taken = weft_add(ir, weft_muli(ir, turn, team), member)};
    const weft_buffer *counts = weft_new_shared(l, "counts", WEFT_I32, (int64_t)warps * WEFT_KEYS, WEFT_VECTOR_BYTES);
    const weft_buffer *firsts = weft_new_shared(l, "firsts", WEFT_I32, WEFT_KEYS, WEFT_VECTOR_BYTES);
    const weft_expr *key = weft_substitute1(ir, c->keyed.key, c->keyed.loop->loop->index, r.swept->expr);
    const weft_expr *own_key = weft_substitute1(ir, key, r.swept, r.own);
    weft_exprs reads = weft_collect(ir, &own_key, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads)
        weft_remember(l, *read, weft_keep(l, "record", weft_lower(l, *read)));
    const weft_expr *places = weft_fragment(l, "places", WEFT_I32, weft_digits_of(l, 1, &turn));
    weft_assign_all(l, places, weft_lower(l, own_key));
    weft_support(l, weft_support_keys);
    weft_put_call(l, weft_format(l->arena, "weft_place_by_key<%d, %d>", own, warps),
                  WEFT_ARGS(weft_address(ir, places->buffer, zero), weft_address(ir, counts, zero),
                            weft_address(ir, firsts, zero)));
    r.place = weft_convert(ir, WEFT_I64, places);

    weft_stage *here = weft_copy_stage(l->arena, c->placed);
    weft_rewriter reorderer = {.ir = ir, .rule = reorder_rule, .data = &r};
    key = weft_lower(l, weft_rewrite(&reorderer, key));
    const weft_expr *rank = weft_sub(ir, weft_convert(ir, WEFT_I32, r.taken), counter_of(ir, firsts, key));
    weft_replace_results(ir, here, 1, &c->keyed.loop, &rank);
    weft_rewrite_stage(here, &reorderer);
    weft_put_barrier(l);
    weft_put_stores(l, here, true, weft_truth(ir, true));
}

bool weft_sweep_keyed(weft_lowering *l, const weft_stage *placed)
{
    counting c = {placed, weft_find_keyed(l->ir, placed), NULL};
    if (!c.keyed.loop)
        return false;
    if (l->frame->repeats && l->pace.member->var)
        weft_put_barrier(l);
    if (c.keyed.ranks && l->pace.member->var)
        rank_in_team(l, &c);
    else
        count_in_order(l, &c);
    return true;
}
