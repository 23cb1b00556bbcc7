/* The values that several stores have in common, or the scalars of a loop's state. Each is a statement of its own, and
 * spells them out again. A backend merges a few such copies, but with many it is slow, and may give up. */
#include "lower/lowering.h"

enum { MOST_REPEATED_NODES = 500 };

typedef struct {
    weft_lowering *l;
    weft_expr_map owners; /* From a node to the first value that has it. */
    weft_expr_map common; /* The nodes at which a later value meets an earlier one's. */
    weft_expr_map kept;
} search;

static void find_common(search *s, const weft_expr *e, const weft_expr *const *value)
{
    if (!e->has_memory || (e->kind != WEFT_EXPR_OP && e->buffer && e->buffer->space == WEFT_SPACE_REGISTER))
        return;
    const void *owner = weft_map_get(&s->owners, e);
    if (owner && owner != value && weft_types[e->type].is_float) /* An integer would lose its range in a register. */
        weft_map_put(s->l->arena, &s->common, e, e);
    if (owner)
        return;
    weft_map_put(s->l->arena, &s->owners, e, value);
    for (int k = 0; e->kind == WEFT_EXPR_OP && k < e->count; k++)
        find_common(s, e->args[k], value);
}

static const weft_expr *keep_common(search *s, const weft_expr *e)
{
    if (!weft_map_get(&s->owners, e))
        return e;
    const weft_expr *kept = weft_map_get(&s->kept, e), *args[3];
    if (kept)
        return kept;
    for (int k = 0; e->kind == WEFT_EXPR_OP && k < e->count; k++)
        args[k] = keep_common(s, e->args[k]);
    kept = e->kind == WEFT_EXPR_OP ? weft_rebuild(s->l->ir, e, args) : e;
    if (weft_map_get(&s->common, e)) /* No fragment can be declared inside a CPU's vector loop. */
        kept = (weft_digits_of(s->l, 1, &kept).count ? weft_keep : weft_let)(s->l, "common", kept);
    weft_map_put(s->l->arena, &s->kept, e, kept);
    return kept;
}

void weft_keep_common(weft_lowering *l, int count, const weft_expr **values)
{
    if (count < 2)
        return;
    search s = {.l = l};
    int repeated = -weft_count_nodes(l->ir, values, count);
    for (int k = 0; k < count; k++)
        repeated += weft_count_nodes(l->ir, &values[k], 1);
    if (repeated <= MOST_REPEATED_NODES)
        return;
    for (int k = 0; k < count; k++)
        find_common(&s, values[k], &values[k]);
    for (int k = 0; k < count; k++)
        values[k] = keep_common(&s, values[k]);
}
