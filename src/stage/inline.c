/* Computes a let where it is read, if that costs no more than storing it. Otherwise stores it as narrowly as it can. */
#include "stage/product.h"
#include "stage/scan.h"
#include "stage/sums.h"

enum {
    CHEAP_OPERATIONS = 6,
    CHEAP_READS = 2,
    MOST_COPIED_READS = 64,
    MOST_CHAINED_GATHERS = 4,
    MOST_RECOMPUTED_NODES = 2048
};

typedef struct {
    weft_ir *ir;
    const weft_stage *stage;
    const weft_store *store;
    const weft_buffer *narrow; /* If set, the let is read from here, not inlined. */
    weft_rewriter rewriter;
} inlining;

static const weft_expr *inline_rule(void *data, const weft_expr *e)
{
    inlining *in = data;
    if (e->buffer != in->store->buffer)
        return e->has_memory ? NULL : e;
    const weft_var *axes[WEFT_MAX_RANK];
    const weft_expr *at[WEFT_MAX_RANK];
    for (int k = 0; k < e->buffer->rank; k++) {
        axes[k] = in->store->subscripts[k]->var;
        at[k] = weft_rewrite(&in->rewriter, e->args[k]);
    }
    if (in->narrow)
        return weft_convert(in->ir, e->type, weft_read(in->ir, in->narrow, at, NULL));
    return weft_substitute(in->ir, in->store->value, e->buffer->rank, axes, at);
}

typedef struct {
    int reads;          /* Distinct ones. */
    double evaluations; /* Of them all. */
    bool is_stale;      /* What the let reads changes before a reader runs. */
    bool is_upset;      /* A reader itself changes that. */
    bool is_in_loop;
    bool is_gathered;  /* A subscript comes from data. */
    bool is_unbounded; /* A subscript has no bound in terms of sizes. */
} usage;

static usage survey(const weft_pipeline *p, int at, const weft_store *store)
{
    usage u = {0};
    weft_exprs sources = weft_collect(p->ir, &store->value, 1, WEFT_EXPR_READ);
    bool changed = false;
    for (int k = at + 1; k < p->stages.count; k++) {
        const weft_stage *stage = p->stages.items[k];
        weft_exprs reads = weft_stage_find(p->ir, stage, WEFT_EXPR_READ);
        weft_exprs loops = weft_stage_find(p->ir, stage, WEFT_EXPR_LOOP);
        bool changes = false;
        WEFT_EACH (source, sources)
            changes |= weft_stage_writes(stage, (*source)->buffer) > 0;
        WEFT_EACH (read, reads) {
            if ((*read)->buffer != store->buffer)
                continue;
            weft_exprs scope = weft_scope(p->ir, stage, loops, *read);
            u.reads++;
            u.evaluations += weft_volume(p, scope);
            u.is_in_loop |= scope.count > stage->axis_count;
            for (int d = 0; d < store->buffer->rank; d++) {
                const weft_expr *subscript = (*read)->args[d];
                u.is_gathered |= subscript->has_memory;
                u.is_unbounded |= store->value->has_loop && (!weft_extreme_of(p->ir, subscript, false) ||
                                                             !weft_extreme_of(p->ir, subscript, true));
            }
            u.is_stale |= changed;
            u.is_upset |= changes;
        }
        changed |= changes;
    }
    return u;
}

/* `quotient` is the cost of a float's division by a constant. */
static bool is_cheap(weft_ir *ir, const weft_expr *value, int quotient)
{
    weft_exprs operations = weft_collect(ir, &value, 1, WEFT_EXPR_OP);
    int cost = 0;
    WEFT_EACH (each, operations) {
        const weft_expr *e = *each;
        bool is_slow = e->op == WEFT_OP_DIV || e->op == WEFT_OP_POW || e->op > WEFT_OP_FMA;
        if (e->op == WEFT_OP_DIV && weft_types[e->type].is_float && weft_is_const(e->args[1]))
            cost += quotient;
        else if (e->type != WEFT_I64 && e->op != WEFT_OP_CAST)
            cost += is_slow ? CHEAP_OPERATIONS + 1 : 1;
    }
    return !value->has_loop && cost <= CHEAP_OPERATIONS &&
           weft_collect(ir, &value, 1, WEFT_EXPR_READ).count <= CHEAP_READS;
}

/* A long one, whose neighbouring points share most of what they read. */
static bool is_filter(const weft_pipeline *p, const weft_stage *stage, const weft_expr *loop)
{
    const weft_var *last = stage->axis_count ? stage->axes[stage->axis_count - 1] : NULL, *index = loop->loop->index;
    weft_exprs reads = last && weft_trips(p, loop) > WEFT_SHORT_STEPS ? weft_collect(p->ir, &loop, 1, WEFT_EXPR_READ)
                                                                      : (weft_exprs){0};
    WEFT_EACH (read, reads) {
        const weft_expr *column = (*read)->buffer->rank ? (*read)->args[(*read)->buffer->rank - 1] : NULL;
        if (column && !column->has_memory && weft_is_const(index->hi) &&
            weft_coefficient(column, last, &(int64_t){0}) && weft_uses(column, last) && weft_uses(column, index) &&
            weft_stride_along(p, *read, last) == 1)
            return true;
    }
    return false;
}

/* Inside another loop a product of narrow values would lose the matrix units, and a filter its tiles. */
static bool wants_own_stage(weft_pipeline *p, const weft_stage *stage)
{
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    WEFT_EACH (loop, loops) {
        const weft_expr *term = (*loop)->loop->terms ? weft_unwidened_term((*loop)->loop->terms[0]) : NULL;
        bool is_narrow = term && weft_is_op(term, WEFT_OP_MUL) && weft_is_op(term->args[0], WEFT_OP_CAST);
        if (is_filter(p, stage, *loop)) {
            p->is_staged_anew = true;
            return true;
        }
        if (weft_needs_tiles(p, stage, *loop) && (is_narrow || weft_trips(p, *loop) > 64))
            return true;
    }
    return false;
}

static bool pays(weft_pipeline *p, const weft_stage *stage, const weft_expr *value, usage u)
{
    if (is_cheap(p->ir, value, 1) && (u.reads <= 8 || value->depth <= 4))
        return true;
    if (value->has_loop && (stage->stores.count > 1 || (u.is_in_loop && wants_own_stage(p, stage))))
        return false;
    return u.reads == 1 && u.evaluations <= weft_points(p, stage);
}

/* Each copy of a value with two reads doubles those of the let before it, so a chain of such lets must end somewhere.
 */
static bool multiplies_code(weft_ir *ir, const weft_expr *value, usage u)
{
    weft_exprs reads = weft_collect(ir, &value, 1, WEFT_EXPR_READ);
    bool chains_gathers = false;
    int of_lets = 0;
    WEFT_EACH (read, reads) {
        of_lets += (*read)->buffer->place.param == WEFT_IN_WORKSPACE;
        for (int k = 0; k < (*read)->buffer->rank; k++)
            chains_gathers |= u.is_gathered && (*read)->args[k]->has_memory;
    }
    return of_lets > 1 && u.reads * of_lets > (chains_gathers ? MOST_CHAINED_GATHERS : MOST_COPIED_READS);
}

static bool holds_prefix(weft_ir *ir, const weft_expr *value)
{
    weft_exprs loops = weft_collect(ir, &value, 1, WEFT_EXPR_LOOP);
    WEFT_EACH (loop, loops) {
        if (weft_is_prefix(ir, *loop))
            return true;
    }
    return false;
}

typedef struct {
    weft_pipeline *pipeline;
    bool in_order;
    weft_rewriter rewriter;
} pinning;

/* Several copies of a reduction agree to the bit only if none is reordered. */
static const weft_expr *pin_rule(void *data, const weft_expr *e)
{
    pinning *pin = data;
    weft_ir *ir = pin->pipeline->ir;
    if (e->kind != WEFT_EXPR_LOOP)
        return e->has_loop ? NULL : e;
    const weft_expr **args = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, e->count);
    for (int k = 0; k < e->count; k++)
        args[k] = weft_rewrite(&pin->rewriter, e->args[k]);
    WEFT_PUSH(ir->arena, pin->pipeline->recomputed, e->loop->state[0]->expr);
    e = weft_rebuild(ir, e, args);
    return pin->in_order ? weft_in_order(ir, e) : e;
}

/* Offers to compute a let at each read, though that is more work. Its short loops are written out, so that all copies
 * agree to the bit. Of a long one, regroup.c checks that only one copy is left. */
static bool recompute(weft_pipeline *p, const char *name, weft_store *store, usage u)
{
    weft_ir *ir = p->ir;
    const weft_expr *value = u.reads ? weft_write_out_short_loops(ir, store->value) : NULL;
    if (!value || u.reads * weft_count_nodes(ir, &value, 1) > MOST_RECOMPUTED_NODES)
        store->why = "a copy for each of its reads would be too much code";
    if (store->why || !weft_decide_value(p, WEFT_RECOMPUTE, name, 1)) {
        if (!store->why && value->has_loop && u.reads > 1)
            store->why = "it has several readers, and copies of its reduction could round differently";
        return false;
    }
    weft_exprs loops = weft_collect(ir, &value, 1, WEFT_EXPR_LOOP);
    WEFT_EACH (loop, loops) {
        if ((*loop)->loop->terms)
            WEFT_PUSH(ir->arena, p->copied, (weft_copied_loop){(*loop)->loop->state[0], name, 0});
    }
    store->value = value;
    return true;
}

/* Returns whether the store has gone. */
static bool place_let(weft_pipeline *p, int at, const char *name, weft_store *store)
{
    const weft_stage *stage = p->stages.items[at];
    usage u = survey(p, at, store);
    inlining in = {p->ir, stage, store, NULL, {.ir = p->ir, .rule = inline_rule, .data = &in}};
    const weft_expr *value = store->value;
    bool is_scan = holds_prefix(p->ir, value), is_pinned = stage->is_inline_let && !is_scan; /* Else it is quadratic. */
    bool inlines = !u.is_stale && (is_pinned || (!u.is_upset && pays(p, stage, value, u)));
    bool is_refused = inlines && !is_pinned && ((is_scan && u.is_unbounded) || multiplies_code(p->ir, value, u));
    p->is_staged_anew |= is_refused || is_pinned != stage->is_inline_let;
    p->is_staged_anew |=
        !inlines && is_cheap(p->ir, value, 0) != is_cheap(p->ir, value, 1); /* It was part of an FMA. */
    inlines &= !is_refused;
    store->why = u.is_stale || u.is_upset ? "what it reads is overwritten before its readers have finished"
                 : is_scan                ? "it is a scan, which would be quadratic if it were recomputed"
                                          : NULL;
    if (!inlines && !store->why)
        inlines = recompute(p, name, store, u);
    bool narrows = (weft_is_op(value, WEFT_OP_CAST) && weft_types[value->args[0]->type].wide == value->type) ||
                   weft_unwidened_term(value) != value;
    if (!inlines && !narrows)
        return false;
    if (!inlines) {
        const weft_buffer *wide = store->buffer;
        in.narrow = weft_new_temporary(p->ir, wide->name, value->args[0]->type, wide->rank, wide->dims);
    } else if (is_pinned) {
        pinning pin = {p, u.reads > 1, {.ir = p->ir, .rule = pin_rule, .data = &pin}};
        store->value = weft_rewrite(&pin.rewriter, value);
    }
    for (int k = at + 1; k < p->stages.count; k++)
        weft_rewrite_stage(p->stages.items[k], &in.rewriter);
    if (!inlines) {
        store->buffer = in.narrow;
        store->value = value->args[0];
    }
    return inlines;
}

void weft_inline_lets(weft_pipeline *p)
{
    for (int at = p->stages.count - 1; at >= 0; at--) {
        weft_stage *stage = p->stages.items[at];
        const char *name = weft_stage_name(p, at);
        int kept = 0;
        WEFT_EACH (store, stage->stores) {
            if (!weft_stores_temporary(p, stage, store) || store->stays || !place_let(p, at, name, store))
                stage->stores.items[kept++] = *store;
        }
        stage->stores.count = kept;
    }
}
