/* Small changes to stages, for the passes. */
#include "stage/scan.h"

#include <string.h>

weft_stage *weft_copy_stage(weft_arena *arena, const weft_stage *stage)
{
    weft_stage *copy = weft_copy(arena, stage, 1, sizeof *stage);
    copy->stores.items = weft_copy(arena, stage->stores.items, (size_t)stage->stores.count, sizeof(weft_store));
    copy->stores.capacity = stage->stores.count;
    return copy;
}

const weft_var *weft_add_axis(weft_ir *ir, weft_stage *stage, const char *name, const weft_expr *extent)
{
    return stage->axes[stage->axis_count++] = weft_new_index(ir, name, WEFT_VAR_INDEX, weft_int(ir, 0), extent);
}

void weft_add_store(weft_ir *ir, weft_stage *stage, const weft_buffer *buffer, const weft_expr *value)
{
    weft_store store = {.buffer = buffer, .value = value, .guard = weft_truth(ir, true), .in_sweep = stage->swept};
    memcpy(store.subscripts, weft_read_at_axes(ir, stage, buffer)->args, (size_t)buffer->rank * sizeof(weft_expr *));
    WEFT_PUSH(ir->arena, stage->stores, store);
}

/* A buffer with fewer axes than the stage has the stage's first ones in its own first. */
const weft_expr *weft_read_at_axes(weft_ir *ir, const weft_stage *stage, const weft_buffer *buffer)
{
    const weft_expr *subscripts[WEFT_MAX_RANK] = {weft_int(ir, 0)};
    int joined = stage->axis_count - buffer->rank;
    for (int k = 0; k < stage->axis_count; k++) {
        const weft_var *axis = stage->axes[k];
        if (k <= joined)
            subscripts[0] = weft_add(ir, weft_mul(ir, subscripts[0], axis->hi), axis->expr);
        else
            subscripts[k - joined] = axis->expr;
    }
    return weft_read(ir, buffer, subscripts, NULL);
}

weft_buffer *weft_new_temporary(weft_ir *ir, const char *name, weft_type type, int rank, const weft_expr *const *dims)
{
    weft_buffer *buffer = WEFT_NEW(ir->arena, weft_buffer);
    *buffer = (weft_buffer){.name = name,
                            .type = type,
                            .rank = rank,
                            .align_bytes = WEFT_FULL_ALIGN_BYTES,
                            .place.param = WEFT_IN_WORKSPACE};
    const weft_expr *stride = weft_int(ir, 1);
    for (int k = rank - 1; k >= 0; k--) {
        buffer->dims[k] = dims[k];
        buffer->strides[k] = stride;
        stride = weft_mul(ir, stride, dims[k]);
    }
    return buffer;
}

weft_buffer *weft_temporary_for(weft_ir *ir, const weft_stage *stage, const char *name, weft_type type)
{
    const weft_expr *dims[WEFT_MAX_RANK] = {weft_int(ir, 1)};
    int rank = WEFT_MIN(stage->axis_count, WEFT_MAX_RANK), joined = stage->axis_count - rank;
    for (int k = 0; k < stage->axis_count; k++)
        dims[WEFT_MAX(k - joined, 0)] = k <= joined ? weft_mul(ir, dims[0], stage->axes[k]->hi) : stage->axes[k]->hi;
    return weft_new_temporary(ir, name, type, rank, dims);
}

void weft_substitute_stage(weft_ir *ir, weft_stage *stage, int count, const weft_var *const *vars,
                           const weft_expr *const *values)
{
    weft_rewriter substitution = weft_substitution(ir, count, vars, values);
    weft_rewrite_stage(stage, &substitution);
}

void weft_rewrite_stage(weft_stage *stage, weft_rewriter *rewriter)
{
    WEFT_EACH (store, stage->stores) {
        for (int k = 0; k < store->buffer->rank; k++)
            store->subscripts[k] = weft_rewrite(rewriter, store->subscripts[k]);
        store->value = weft_rewrite(rewriter, store->value);
        store->guard = weft_rewrite(rewriter, store->guard);
    }
    for (int k = 0; k < stage->axis_count; k++) {
        const weft_var *old = stage->axes[k];
        const weft_expr *extent = weft_rewrite(rewriter, old->hi);
        if (extent == old->hi)
            continue;
        stage->axes[k] = weft_new_index(rewriter->ir, old->name, WEFT_VAR_INDEX, old->lo, extent);
        stage->swept = stage->swept == old ? stage->axes[k] : stage->swept;
        weft_substitute_stage(rewriter->ir, stage, 1, &old, &stage->axes[k]->expr);
    }
}

typedef struct {
    const weft_buffer *old, *fresh;
    weft_rewriter rewriter;
} redirection;

static const weft_expr *redirect_rule(void *data, const weft_expr *e)
{
    redirection *r = data;
    const weft_expr *args[WEFT_MAX_RANK + 1];
    if (e->buffer != r->old)
        return NULL;
    for (int k = 0; k < e->count; k++)
        args[k] = weft_rewrite(&r->rewriter, e->args[k]);
    return weft_read(r->rewriter.ir, r->fresh, args, args[e->count - 1]);
}

void weft_redirect_reads(weft_ir *ir, weft_stage *stage, const weft_buffer *old, const weft_buffer *fresh)
{
    redirection r = {old, fresh, {.ir = ir, .rule = redirect_rule, .data = &r}};
    weft_rewrite_stage(stage, &r.rewriter);
}

static const weft_expr *keep_plain_rule(void *data, const weft_expr *e)
{
    (void)data;
    return e->has_loop ? NULL : e;
}

void weft_replace_results(weft_ir *ir, weft_stage *stage, int count, const weft_expr *const *loops,
                          const weft_expr *const *values)
{
    weft_rewriter rewriter = {.ir = ir, .rule = keep_plain_rule};
    for (int k = 0; k < count; k++)
        for (int position = 0; position < loops[k]->loop->width; position++)
            weft_map_put(ir->arena, &rewriter.done, weft_result(ir, loops[k], position), *values++);
    weft_rewrite_stage(stage, &rewriter);
}

weft_stage *weft_copying_stage(weft_ir *ir, const weft_buffer *to, const weft_buffer *from, const char *why)
{
    weft_stage *stage = WEFT_NEW(ir->arena, weft_stage);
    for (int k = 0; k < to->rank; k++)
        weft_add_axis(ir, stage, weft_format(ir->arena, "i%d", k), to->dims[k]);
    weft_add_store(ir, stage, to, weft_convert(ir, to->type, weft_read_at_axes(ir, stage, from)));
    stage->why = why;
    return stage;
}

weft_spanning weft_span_indices(weft_ir *ir, const weft_stage *reader, weft_exprs indices)
{
    weft_stage *stage = WEFT_NEW(ir->arena, weft_stage);
    const weft_var **old = WEFT_NEW_ARRAY(ir->arena, const weft_var *, indices.count);
    const weft_expr **forth = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, 2 * indices.count),
                    **back = forth + indices.count;
    for (int k = 0; k < indices.count; k++) {
        old[k] = indices.items[k]->var;
        const weft_expr *lo = weft_extreme_of(ir, old[k]->lo, false), *hi = weft_extreme_of(ir, old[k]->hi, true);
        bool is_axis = weft_axis_of(reader, old[k]->expr) >= 0;
        const weft_expr *extent = is_axis ? hi : weft_max(ir, weft_sub(ir, hi, lo), weft_int(ir, 0));
        forth[k] = weft_add(ir, lo, weft_add_axis(ir, stage, old[k]->name, extent)->expr);
        back[k] = weft_sub(ir, old[k]->expr, lo);
    }
    stage->only_checks = reader->only_checks;
    stage->loc = reader->loc;
    return (weft_spanning){stage, weft_substitution(ir, indices.count, old, forth),
                           weft_substitution(ir, indices.count, stage->axes, back)};
}

const weft_expr *weft_store_spanned(weft_ir *ir, weft_spanning *span, const char *name, const weft_expr *value)
{
    const weft_buffer *buffer = weft_temporary_for(ir, span->stage, name, value->type);
    weft_add_store(ir, span->stage, buffer, value);
    return weft_rewrite(&span->back, weft_read_at_axes(ir, span->stage, buffer));
}

void weft_insert_stage(weft_pipeline *p, int at, weft_stage *stage)
{
    stage->loc = p->stages.items[WEFT_MIN(at, p->stages.count - 1)]->loc;
    WEFT_PUSH(p->ir->arena, p->stages, stage);
    memmove(p->stages.items + at + 1, p->stages.items + at, (size_t)(p->stages.count - 1 - at) * sizeof stage);
    p->stages.items[at] = stage;
}

void weft_remove_stage(weft_pipeline *p, int at)
{
    memmove(p->stages.items + at, p->stages.items + at + 1, (size_t)(--p->stages.count - at) * sizeof(weft_stage *));
}

const weft_var *weft_new_slab_number(weft_ir *ir, const weft_expr *count)
{
    weft_var *number = (weft_var *)weft_new_index(ir, "slab", WEFT_VAR_SCALAR, weft_int(ir, 0), count);
    number->position = -1;
    return number;
}
