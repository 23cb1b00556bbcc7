/* Where data masks a softmax's scores, as the numbers of documents or a padding mask do, a stage first finds each row's
 * first and last step that counts. The row's reductions then skip what lies outside. */
#include "stage/product.h"
#include "stage/range.h"
#include "stage/scan.h"

enum { LEAST_STEPS = 128, LEAST_SHARERS = 4 };

typedef struct {
    const weft_stage *stage; /* It stores how far the steps that count reach from each end. */
    const weft_expr *search; /* The LOOP for the first of those. */
} table;

typedef WEFT_LIST(table) tables;

static const weft_expr *reach_of(weft_ir *ir, const weft_loop *loop, const weft_expr *counts, bool is_from_end)
{
    const weft_expr *step = loop->index->expr;
    const weft_expr *reach =
        is_from_end ? weft_sub(ir, loop->hi, step) : weft_addi(ir, weft_sub(ir, step, loop->lo), 1);
    const weft_var *index = weft_index_like(ir, loop->index, loop->lo, loop->hi);
    reach = weft_select(ir, counts, weft_convert(ir, WEFT_I32, reach), weft_zero(ir, WEFT_I32));
    return weft_plain_reduction(ir, "reach", WEFT_OP_MAX, index, weft_substitute1(ir, reach, loop->index, index->expr));
}

/* A mask that is the same along an axis is searched once for all its points, though their ranges differ. */
static weft_loop widest_needed(weft_ir *ir, const weft_stage *stage, const weft_loop *loop, const weft_expr *counts)
{
    weft_loop widest = {loop->index, weft_extreme_of(ir, loop->lo, false), weft_extreme_of(ir, loop->hi, true),
                        .width = 0};
    for (int k = 0; k < stage->axis_count && widest.lo && widest.hi; k++)
        if (weft_bounds_use(loop, stage->axes[k]) && !weft_uses(counts, stage->axes[k]) &&
            weft_fits_i32(weft_sub(ir, widest.hi, widest.lo)))
            return widest;
    return *loop;
}

/* Those of the stage's axes that e uses. Returns false if it uses any other index. */
static bool find_axes(weft_ir *ir, const weft_stage *stage, const weft_expr *e, weft_exprs *axes)
{
    WEFT_EACH (var, e->free) {
        if ((*var)->role != WEFT_VAR_SIZE && (*var)->role != WEFT_VAR_SCALAR && weft_axis_of(stage, (*var)->expr) < 0)
            return false;
    }
    for (int k = 0; k < stage->axis_count; k++)
        if (weft_uses(e, stage->axes[k]))
            WEFT_PUSH(ir->arena, *axes, stage->axes[k]->expr);
    for (int k = 0; k < axes->count; k++)
        if (!weft_host_knows(axes->items[k]->var->hi))
            return false;
    return axes->count <= WEFT_MAX_RANK;
}

static bool answers(weft_pipeline *p, int at, const table *t, const weft_expr *search, weft_exprs axes)
{
    int from = 0;
    while (p->stages.items[from] != t->stage)
        from++;
    bool fits = t->stage->axis_count == axes.count && !weft_is_overwritten(p, t->stage, from, at);
    for (int k = 0; fits && k < axes.count; k++)
        fits = t->stage->axes[k]->hi == axes.items[k]->var->hi;
    const weft_loop *ours = search->loop;
    const weft_loop *theirs =
        fits ? weft_substitute(p->ir, t->search, axes.count, t->stage->axes, axes.items)->loop : NULL;
    return fits && ours->lo == theirs->lo && ours->hi == theirs->hi &&
           weft_substitute1(p->ir, theirs->terms[0], theirs->index, ours->index->expr) == ours->terms[0];
}

static table add_table(weft_pipeline *p, int at, const weft_expr *const searches[2], weft_exprs axes)
{
    weft_spanning span = weft_span_indices(p->ir, p->stages.items[at], axes);
    weft_insert_stage(p, at, span.stage);
    for (int k = 0; k < 2; k++) {
        weft_store_spanned(p->ir, &span, "reach", weft_result(p->ir, weft_rewrite(&span.forth, searches[k]), 0));
        span.stage->stores.items[k].stays = true;
    }
    span.stage->why = "finds the steps of each row that its mask lets through, so that the others are skipped";
    return (table){span.stage, span.stage->stores.items->value->args[0]};
}

/* Returns whether it has changed the stage, which may then be the next. */
static bool trim(weft_pipeline *p, int *at, const weft_expr *loop, tables *known)
{
    weft_ir *ir = p->ir;
    weft_stage *stage = p->stages.items[*at];
    const weft_loop *own = loop->loop;
    const weft_expr *level = NULL, *counts = NULL, *reaches[2];
    weft_exprs axes = {0};
    if (weft_trips(p, loop) < LEAST_STEPS || own->lo->has_memory || own->hi->has_memory ||
        !weft_fits_i32(weft_sub(ir, own->hi, own->lo)) || !(counts = weft_find_score_mask(p, *at, own, &level)))
        return false;
    const weft_loop searched = widest_needed(ir, stage, own, counts);
    const weft_expr *searches[] = {reach_of(ir, &searched, counts, false), reach_of(ir, &searched, counts, true)};
    if (!find_axes(ir, stage, searches[0], &axes))
        return false;
    const table *found = NULL;
    WEFT_EACH (each, *known)
        found = answers(p, *at, each, searches[0], axes) ? each : found;
    if (!found) {
        if (level || weft_points(p, stage) < LEAST_SHARERS * weft_volume(p, axes) || !weft_decide(p, WEFT_TRIM, *at))
            return false;
        WEFT_PUSH(ir->arena, *known, add_table(p, (*at)++, searches, axes));
        found = &known->items[known->count - 1];
    }
    for (int k = 0; k < 2; k++)
        reaches[k] = weft_convert(ir, WEFT_I64, weft_read(ir, found->stage->stores.items[k].buffer, axes.items, NULL));
    const weft_expr *lo = weft_max(ir, own->lo, weft_sub(ir, searched.hi, reaches[1]));
    const weft_expr *result =
        weft_narrow_loop(p, loop, lo, weft_min(ir, own->hi, weft_add(ir, searched.lo, reaches[0])), own->terms[0],
                         level, &p->expects_long_ranges);
    weft_replace_results(ir, stage, 1, &loop, &result);
    return true;
}

void weft_trim_ranges(weft_pipeline *p)
{
    tables known = {0};
    for (int at = 0; at < p->stages.count; at++) {
        for (bool changes = true; changes;) {
            weft_exprs loops = weft_stage_find(p->ir, p->stages.items[at], WEFT_EXPR_LOOP);
            changes = false;
            for (int k = 0; k < loops.count && !changes; k++)
                changes = trim(p, &at, loops.items[k], &known);
        }
    }
}
