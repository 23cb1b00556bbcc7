/* The stages and arrays of a ranking. They are written in terms of the program's own indices, and a stage gets axes of
 * its own when it is finished. Along each index they span all the values that it can have. */
#include "stage/rank.h"
#include "stage/scan.h"

#include <string.h>

static const weft_expr *origin_of(weft_ir *ir, const weft_var *index)
{
    return weft_extreme_of(ir, index->lo, false);
}

static const weft_expr *extent_of(weft_ir *ir, const weft_var *index)
{
    return weft_max(ir, weft_sub(ir, weft_extreme_of(ir, index->hi, true), origin_of(ir, index)), weft_int(ir, 0));
}

const weft_var *weft_rank_index(const weft_ranking *r, const char *name, const weft_expr *count)
{
    return weft_new_index(r->ir, name, WEFT_VAR_INDEX, weft_int(r->ir, 0), count);
}

weft_stage *weft_begin_rank_stage(const weft_ranking *r, const weft_var *outer, const weft_var *inner)
{
    weft_stage *stage = WEFT_NEW(r->ir->arena, weft_stage);
    for (int k = 0; k < r->row_count; k++)
        stage->axes[stage->axis_count++] = r->rows[k];
    if (outer)
        stage->axes[stage->axis_count++] = outer;
    if (inner)
        stage->axes[stage->axis_count++] = inner;
    return stage;
}

void weft_end_rank_stage(const weft_ranking *r, weft_stage *stage, const char *job)
{
    weft_ir *ir = r->ir;
    const weft_stage written = *stage;
    const weft_expr *values[WEFT_MAX_AXES];
    stage->axis_count = 0;
    for (int k = 0; k < written.axis_count; k++) {
        const weft_var *index = written.axes[k];
        values[k] =
            weft_add(ir, origin_of(ir, index), weft_add_axis(ir, stage, index->name, extent_of(ir, index))->expr);
    }
    weft_substitute_stage(ir, stage, written.axis_count, written.axes, values);
    stage->why = weft_format(ir->arena, "for %s, %s", r->name, job);
    WEFT_PUSH(ir->arena, r->p->stages, stage);
}

const weft_expr *weft_new_rows(const weft_ranking *r, const char *name, weft_type type, const weft_var *index)
{
    weft_ir *ir = r->ir;
    const weft_expr *dims[WEFT_MAX_RANK], *subscripts[WEFT_MAX_RANK];
    int rank = r->row_count + (index != NULL);
    for (int k = 0; k < rank; k++) {
        const weft_var *along = k < r->row_count ? r->rows[k] : index;
        dims[k] = extent_of(ir, along);
        subscripts[k] = weft_sub(ir, along->expr, origin_of(ir, along));
    }
    return weft_read(ir, weft_new_temporary(ir, name, type, rank, dims), subscripts, NULL);
}

weft_records weft_new_records(const weft_ranking *r, const char *name, const weft_expr *count)
{
    const weft_var *index = weft_rank_index(r, "at", count);
    const weft_expr *first = weft_new_rows(r, name, WEFT_I64, index);
    if (weft_key_bits(r) <= 32)
        return (weft_records){index, weft_unpack_record(r, first)};
    return (weft_records){index,
                          {first, weft_convert(r->ir, WEFT_I64, weft_new_rows(r, "tags", WEFT_U32, index)), NULL}};
}

void weft_store_at(const weft_ranking *r, weft_stage *stage, const weft_expr *read, const weft_expr *value,
                   const weft_expr *guard)
{
    weft_ir *ir = r->ir;
    read = weft_is_op(read, WEFT_OP_CAST) ? read->args[0] : read;
    if (read->kind != WEFT_EXPR_READ) /* It is known to lie outside its array. */
        return;
    weft_store store = {.buffer = read->buffer,
                        .value = weft_convert(ir, read->type, value),
                        .guard = guard ? guard : weft_truth(ir, true),
                        .stays = true};
    memcpy(store.subscripts, read->args, (size_t)read->buffer->rank * sizeof(weft_expr *));
    WEFT_PUSH(ir->arena, stage->stores, store);
}

void weft_store_record(const weft_ranking *r, weft_stage *stage, weft_records to, const weft_expr *at,
                       weft_record record, const weft_expr *guard)
{
    weft_record place = weft_record_at(r, to, at);
    weft_store_at(r, stage, record.packed ? place.packed : place.key, record.packed ? record.packed : record.key,
                  guard);
    if (!record.packed)
        weft_store_at(r, stage, place.tag, record.tag, guard);
}

const weft_expr *weft_store_rows(const weft_ranking *r, const char *name, const weft_var *index, const weft_expr *value,
                                 const char *job)
{
    const weft_expr *read = weft_new_rows(r, name, value->type, index);
    weft_stage *stage = weft_begin_rank_stage(r, index, NULL);
    weft_store_at(r, stage, read, value, NULL);
    weft_end_rank_stage(r, stage, job);
    return read;
}

weft_records weft_store_records(const weft_ranking *r, const char *name, weft_records list, const char *job)
{
    weft_records stored = weft_new_records(r, name, list.index->hi);
    weft_stage *stage = weft_begin_rank_stage(r, list.index, NULL);
    weft_store_record(r, stage, stored, list.index->expr, list.each, NULL);
    weft_end_rank_stage(r, stage, job);
    return stored;
}

const weft_expr **weft_sums_until(weft_ir *ir, const weft_var *index, const weft_expr *end, int count,
                                  const weft_expr *const *terms)
{
    const weft_var *step = weft_new_index(ir, index->name, WEFT_VAR_INDEX, index->lo, end);
    const weft_expr **loops = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, count);
    for (int k = 0; k < count; k++)
        loops[k] =
            weft_plain_reduction(ir, "count", WEFT_OP_ADD, step, weft_substitute1(ir, terms[k], index, step->expr));
    return weft_results_of(ir, weft_join_loops(ir, count, loops));
}
