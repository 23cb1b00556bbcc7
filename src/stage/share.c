/* Of two stages that store the same values in temporaries, drops the later. Passes that add stages need not know of
 * each other for that, as where one table chooses the factors of two products. */
#include "stage/stage.h"

#include <string.h>

typedef struct {
    weft_arena *arena;
    weft_expr_map forth, back; /* Parts of the earlier stage that are known to equal parts of the later. */
} comparison;

static bool pair(comparison *c, const weft_var *a, const weft_var *b)
{
    if (weft_map_get(&c->forth, a->expr) || weft_map_get(&c->back, b->expr))
        return weft_map_get(&c->forth, a->expr) == b->expr;
    weft_map_put(c->arena, &c->forth, a->expr, b->expr);
    weft_map_put(c->arena, &c->back, b->expr, a->expr);
    return a->type == b->type && a->breaks_ties == b->breaks_ties && a->reducer == b->reducer && a->rate == b->rate;
}

static bool pair_loops(comparison *c, const weft_loop *a, const weft_loop *b)
{
    bool pairs = a->width == b->width && !a->terms == !b->terms && pair(c, a->index, b->index);
    for (int k = 0; pairs && k < a->width; k++)
        pairs = pair(c, a->state[k], b->state[k]) && (!a->terms || pair(c, a->other[k], b->other[k]));
    return pairs;
}

static bool are_equal(comparison *c, const weft_expr *a, const weft_expr *b)
{
    if (weft_map_get(&c->forth, a) == b)
        return true;
    if (a->kind != b->kind || a->type != b->type || a->op != b->op || a->count != b->count || a->depth != b->depth ||
        a->value.i != b->value.i || a->buffer != b->buffer || (a->loop && !pair_loops(c, a->loop, b->loop)))
        return false;
    if (a->var)
        return a == b && a->var->role <= WEFT_VAR_SCALAR;
    for (int k = 0; k < a->count; k++)
        if (!are_equal(c, a->args[k], b->args[k]))
            return false;
    weft_map_put(c->arena, &c->forth, a, b);
    return true;
}

static bool store_alike(comparison *c, const weft_store *a, const weft_store *b)
{
    const weft_buffer *ours = a->buffer, *theirs = b->buffer;
    bool alike = ours->type == theirs->type && ours->rank == theirs->rank && a->in_sweep == b->in_sweep &&
                 memcmp(ours->edges, theirs->edges, sizeof ours->edges) == 0;
    for (int k = 0; alike && k < ours->rank; k++)
        alike = ours->dims[k] == theirs->dims[k] && are_equal(c, a->subscripts[k], b->subscripts[k]);
    return alike && are_equal(c, a->value, b->value) && are_equal(c, a->guard, b->guard);
}

static bool do_the_same(weft_arena *arena, const weft_stage *a, const weft_stage *b)
{
    comparison c = {.arena = arena};
    bool same = a->axis_count == b->axis_count && a->stores.count == b->stores.count && !a->state_index &&
                !b->state_index && !a->is_time_step && !b->is_time_step;
    for (int k = 0; same && k < a->axis_count; k++)
        same = a->axes[k]->hi == b->axes[k]->hi && (a->axes[k] == a->swept) == (b->axes[k] == b->swept);
    for (int k = 0; same && k < a->axis_count; k++)
        same = pair(&c, a->axes[k], b->axes[k]);
    for (int k = 0; same && k < a->stores.count; k++) {
        const weft_store *ours = &a->stores.items[k], *theirs = &b->stores.items[k];
        same = store_alike(&c, ours, theirs);
        for (int other = 0; other < k; other++)
            same &=
                (a->stores.items[other].buffer == ours->buffer) == (b->stores.items[other].buffer == theirs->buffer);
    }
    return same;
}

static bool can_stand_in(const weft_pipeline *p, int early, int late)
{
    const weft_stage *a = p->stages.items[early], *b = p->stages.items[late];
    bool may = a->stores.count && b->stores.count && a->stores.items->value->depth == b->stores.items->value->depth;
    return may && do_the_same(p->ir->arena, a, b) && weft_owns_its_stores(p, a) && weft_owns_its_stores(p, b) &&
           !weft_is_overwritten(p, a, early, late);
}

void weft_share_stages(weft_pipeline *p)
{
    for (int late = 1; late < p->stages.count; late++) {
        int early = 0;
        while (early < late && !can_stand_in(p, early, late))
            early++;
        if (early == late)
            continue;
        const weft_stage *kept = p->stages.items[early], *dropped = p->stages.items[late];
        weft_remove_stage(p, late);
        for (int at = late; at < p->stages.count; at++)
            for (int k = 0; k < kept->stores.count; k++)
                weft_redirect_reads(p->ir, p->stages.items[at], dropped->stores.items[k].buffer,
                                    kept->stores.items[k].buffer);
        p->is_staged_anew = true;
        late--;
    }
}
