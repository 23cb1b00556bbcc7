/* Gives a stage of its own to a costly value that many points or steps would each work out, such as the sines of a
 * table of angles. */
#include "stage/product.h"
#include "stage/scan.h"

enum { LEAST_REPEATS = 16, MOST_TABLES = 8 };

typedef struct {
    const weft_pipeline *p;
    const weft_stage *stage;
    weft_exprs loops, found;
    weft_expr_map seen;
} search;

static bool is_costly(const weft_expr *e)
{
    return e->kind == WEFT_EXPR_OP && weft_types[e->type].is_float &&
           (weft_is_costly_function(e->op) || e->op == WEFT_OP_SQRT || e->op == WEFT_OP_RSQRT ||
            (e->op == WEFT_OP_DIV && !weft_is_const(e->args[1])));
}

/* The indices that e uses. There are none unless a temporary can span them. */
static weft_exprs find_indices(const weft_pipeline *p, const weft_expr *e)
{
    weft_exprs indices = {0};
    WEFT_EACH (var, e->free) {
        if ((*var)->role == WEFT_VAR_STATE ||
            ((*var)->role == WEFT_VAR_INDEX && (!weft_host_knows((*var)->lo) || !weft_host_knows((*var)->hi))))
            return (weft_exprs){0};
        if ((*var)->role == WEFT_VAR_INDEX)
            WEFT_PUSH(p->ir->arena, indices, (*var)->expr);
    }
    return indices.count <= WEFT_MAX_RANK ? indices : (weft_exprs){0};
}

static void order_as_read(const weft_pipeline *p, const weft_expr *e, weft_exprs indices)
{
    for (int k = 1; k < indices.count; k++) {
        const weft_expr *moved = indices.items[k];
        int64_t stride = weft_stride_along(p, e, moved->var), before;
        int at = k;
        for (; at > 0 && (before = weft_stride_along(p, e, indices.items[at - 1]->var)) && before < stride; at--)
            indices.items[at] = indices.items[at - 1];
        indices.items[at] = moved;
    }
}

/* Whether it has a costly part that uses all its indices. Otherwise smaller tables do. */
static bool is_costly_throughout(const weft_expr *e, int free_indices, int depth)
{
    int own = 0;
    WEFT_EACH (var, e->free)
        own += (*var)->role == WEFT_VAR_INDEX;
    if (own < free_indices || e->kind != WEFT_EXPR_OP || !depth)
        return false;
    for (int k = 0; k < e->count && !is_costly(e); k++)
        if (is_costly_throughout(e->args[k], free_indices, depth - 1))
            return true;
    return is_costly(e);
}

static void visit(search *s, const weft_expr *e)
{
    enum { DEEPEST_COSTLY_PART = 6 };
    weft_ir *ir = s->p->ir;
    if (!e->count || weft_map_get(&s->seen, e) || s->found.count == MOST_TABLES)
        return;
    weft_map_put(ir->arena, &s->seen, e, e);
    bool widens = weft_is_op(e, WEFT_OP_CAST) && weft_types[e->args[0]->type].bytes < weft_types[e->type].bytes;
    weft_exprs indices =
        e->has_loop || widens || !weft_types[e->type].is_float ? (weft_exprs){0} : find_indices(s->p, e);
    if (indices.count && is_costly_throughout(e, indices.count, DEEPEST_COSTLY_PART) &&
        weft_volume(s->p, weft_scope(ir, s->stage, s->loops, e)) >= LEAST_REPEATS * weft_volume(s->p, indices)) {
        WEFT_PUSH(ir->arena, s->found, e);
        return;
    }
    for (int k = 0; k < e->count; k++)
        visit(s, e->args[k]);
}

static bool has_costly_part(weft_ir *ir, const weft_stage *stage)
{
    weft_exprs operations = weft_stage_find(ir, stage, WEFT_EXPR_OP);
    WEFT_EACH (e, operations) {
        if (is_costly(*e) && !(*e)->has_loop)
            return true;
    }
    return false;
}

static bool span_the_same(const weft_pipeline *p, const weft_expr *a, const weft_expr *b)
{
    weft_exprs ours = find_indices(p, a), theirs = find_indices(p, b);
    bool do_so = ours.count == theirs.count;
    for (int k = 0; do_so && k < ours.count; k++)
        do_so = ours.items[k] == theirs.items[k];
    return do_so;
}

/* Values with the same indices share a stage. Returns the number of the new stages. */
static int store_tables(weft_pipeline *p, int at, weft_exprs values)
{
    weft_ir *ir = p->ir;
    weft_stage *reader = p->stages.items[at];
    weft_rewriter reading = {.ir = ir, .rule = weft_enter_all};
    int count = 0;
    WEFT_EACH (first, values) {
        if (weft_map_get(&reading.done, *first))
            continue;
        weft_exprs indices = find_indices(p, *first);
        order_as_read(p, *first, indices);
        weft_spanning span = weft_span_indices(ir, reader, indices);
        weft_insert_stage(p, at + count++, span.stage);
        span.stage->why = "works out once what many points would each work out";
        for (const weft_expr **value = first; value < values.items + values.count; value++) {
            if (span_the_same(p, *first, *value))
                weft_map_put(ir->arena, &reading.done, *value,
                             weft_store_spanned(ir, &span, "table", weft_rewrite(&span.forth, *value)));
        }
    }
    weft_rewrite_stage(reader, &reading);
    return count;
}

void weft_precompute_values(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count; at++) {
        weft_stage *stage = p->stages.items[at];
        if (stage->fused || stage->is_time_step || stage->is_serial || stage->only_checks || stage->state_index ||
            !has_costly_part(p->ir, stage) || weft_can_be_absorbed(p, stage))
            continue;
        search s = {p, stage, weft_stage_find(p->ir, stage, WEFT_EXPR_LOOP), {0}, {0}};
        WEFT_EACH (store, stage->stores)
            visit(&s, store->value);
        if (s.found.count && weft_decide(p, WEFT_PRECOMPUTE, at))
            at += store_tables(p, at, s.found);
    }
}
