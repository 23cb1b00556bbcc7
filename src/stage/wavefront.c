#include "stage/wavefront.h"

#include "stage/keep.h"
#include "stage/region.h"

enum { FARTHEST = 8 };

/* Whether the subscript is the axis plus an offset, as it is, clamped or wrapped. */
static bool find_offset(weft_ir *ir, const weft_var *axis, const weft_expr *subscript, const weft_expr *dim,
                        int *offset, weft_edge *edge)
{
    const weft_expr *plain = weft_unwrapped(ir, subscript, dim);
    while (weft_is_op(plain, WEFT_OP_MIN) || weft_is_op(plain, WEFT_OP_MAX))
        plain = plain->args[!weft_uses(plain->args[0], axis)];
    const weft_expr *distance = weft_sub(ir, plain, axis->expr);
    if (!weft_is_const(distance))
        return false;
    *edge = plain == subscript ? WEFT_EDGE_NONE : weft_is_op(subscript, WEFT_OP_MOD) ? WEFT_EDGE_WRAP : WEFT_EDGE_CLAMP;
    int64_t shift = distance->value.i;
    *offset = (int)shift;
    return shift >= -FARTHEST && shift <= FARTHEST &&
           (!*edge || (axis->hi == dim && weft_bend(ir, *edge, plain, dim) == subscript));
}

static bool describe_read(weft_ir *ir, const weft_stage *stage, const weft_expr *read, weft_wave_read *out, bool *wraps)
{
    *out = (weft_wave_read){.read = read};
    for (int d = 0; d < read->buffer->rank; d++) {
        weft_edge edge;
        if (read->buffer->rank != stage->axis_count ||
            !find_offset(ir, stage->axes[d], read->args[d], read->buffer->dims[d], &out->offsets[d], &edge))
            return false;
        out->is_clamped[d] = edge == WEFT_EDGE_CLAMP;
        wraps[d] |= edge == WEFT_EDGE_WRAP;
    }
    return read->buffer->rank;
}

static bool stores_at_axes(weft_ir *ir, const weft_stage *stage, int rank)
{
    bool does = stage->axis_count == rank && !stage->swept && !stage->serial_axis &&
                !weft_stage_find(ir, stage, WEFT_EXPR_LOOP).count;
    WEFT_EACH (store, stage->stores) {
        does = does && store->buffer->rank == rank && !store->adds && weft_is_int(store->guard, 1) &&
               !weft_stage_reads(ir, stage, store->buffer);
        for (int d = 0; does && d < rank; d++)
            does = store->subscripts[d] == stage->axes[d]->expr;
    }
    return does;
}

static bool is_written(weft_stages stages, const weft_buffer *buffer)
{
    WEFT_EACH (stage, stages)
        if (weft_stage_writes(*stage, buffer))
            return true;
    return false;
}

/* An array in memory that is read only at offsets, if one of those is not 0 or it need not be held for long. */
static bool is_worth_holding(weft_ir *ir, weft_stages stages, const weft_buffer *buffer)
{
    int readers = 0;
    bool shifts = false;
    WEFT_EACH (stage, stages) {
        weft_exprs reads = weft_stage_find(ir, *stage, WEFT_EXPR_READ);
        readers += weft_stage_reads(ir, *stage, buffer);
        WEFT_EACH (read, reads) {
            weft_wave_read own;
            if ((*read)->buffer != buffer)
                continue;
            if (!describe_read(ir, *stage, *read, &own, (bool[WEFT_WAVE_RANK]){0}))
                return false;
            for (int d = 0; d < buffer->rank; d++) {
                shifts |= own.offsets[d] != 0;
                if (buffer->edges[d] == WEFT_EDGE_MIRROR ||
                    (buffer->edges[d] > WEFT_EDGE_PAD && buffer->dims[d] != (*stage)->axes[d]->hi))
                    return false;
            }
        }
    }
    return buffer->space == WEFT_SPACE_GLOBAL && (shifts || readers <= 2);
}

/* Puts a stage that copies each such array in front of the others, which then read the copy. */
static void add_loads(weft_ir *ir, weft_wavefront *wave, weft_stages stages)
{
    weft_exprs seen = {0};
    WEFT_EACH (stage, stages) {
        weft_exprs reads = weft_stage_find(ir, *stage, WEFT_EXPR_READ);
        WEFT_EACH (read, reads) {
            const weft_buffer *buffer = (*read)->buffer;
            bool is_new = !is_written(stages, buffer);
            WEFT_EACH (other, seen)
                is_new &= (*other)->buffer != buffer;
            if (!is_new)
                continue;
            WEFT_PUSH(ir->arena, seen, *read);
            if (!is_worth_holding(ir, stages, buffer))
                continue;
            const weft_buffer *copy = weft_new_temporary(ir, buffer->name, buffer->type, buffer->rank, buffer->dims);
            WEFT_PUSH(ir->arena, seen, weft_address(ir, copy, weft_int(ir, 0)));
            WEFT_PUSH(ir->arena, wave->stages,
                      (weft_wave_stage){weft_copying_stage(ir, copy, buffer, NULL), .loads = true});
            WEFT_EACH (reader, stages)
                weft_read_from(ir, *reader, buffer, copy);
        }
    }
}

static bool is_across(const weft_wavefront *wave, const weft_wave_read *read)
{
    return read->offsets[1] || (wave->rank > 2 && read->offsets[2]);
}

/* What other threads hold of a row arrives one step after the row is made. */
static bool find_lag(weft_ir *ir, weft_wavefront *wave, weft_wave_stage *own)
{
    weft_exprs reads = weft_stage_find(ir, own->stage, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        for (int a = 0; a < wave->arrays.count; a++) {
            weft_wave_read made;
            if (wave->arrays.items[a].store->buffer != (*read)->buffer)
                continue;
            if (!describe_read(ir, own->stage, *read, &made, wave->wraps))
                return false;
            made.array = a;
            WEFT_PUSH(ir->arena, own->reads, made);
            int lag = wave->stages.items[wave->arrays.items[a].producer].lag + WEFT_MAX(made.offsets[0], 0) +
                      is_across(wave, &made);
            own->lag = WEFT_MAX(own->lag, lag);
        }
    }
    return true;
}

static void note_needs(weft_wavefront *wave, const weft_wave_stage *reader)
{
    WEFT_EACH (read, reader->reads) {
        weft_wave_array *array = &wave->arrays.items[read->array];
        weft_wave_stage *producer = &wave->stages.items[array->producer];
        array->rows = WEFT_MAX(array->rows, reader->lag - WEFT_MIN(read->offsets[0], 0) - producer->lag + 1);
        array->is_exchanged |= is_across(wave, read);
        for (int d = 0; d < wave->rank; d++) {
            array->least[d] = WEFT_MIN(array->least[d], read->offsets[d]);
            array->most[d] = WEFT_MAX(array->most[d], read->offsets[d]);
            producer->before[d] = WEFT_MAX(producer->before[d], reader->before[d] - WEFT_MIN(read->offsets[d], 0));
            producer->after[d] = WEFT_MAX(producer->after[d], reader->after[d] + WEFT_MAX(read->offsets[d], 0));
        }
    }
    for (int d = 0; d < wave->rank; d++) {
        wave->before[d] = WEFT_MAX(wave->before[d], reader->before[d] - (d ? 0 : reader->lag));
        wave->after[d] = WEFT_MAX(wave->after[d], reader->after[d] + (d ? 0 : reader->lag));
    }
}

const weft_wavefront *weft_find_wavefront(weft_ir *ir, const weft_stage *stage)
{
    if (!stage->kept.count || stage->axis_count < 2 || stage->axis_count > WEFT_WAVE_RANK)
        return NULL;
    weft_wavefront *wave = WEFT_NEW(ir->arena, weft_wavefront);
    weft_stages stages = {0};
    wave->rank = stage->axis_count;
    for (int k = 0; k <= stage->kept.count; k++) {
        weft_stage *copy = weft_copy_stage(ir->arena, k < stage->kept.count ? stage->kept.items[k] : stage);
        if (!stores_at_axes(ir, copy, wave->rank))
            return NULL;
        WEFT_PUSH(ir->arena, stages, copy);
    }
    add_loads(ir, wave, stages);
    WEFT_EACH (each, stages)
        WEFT_PUSH(ir->arena, wave->stages, (weft_wave_stage){.stage = *each});
    for (int k = 0; k < wave->stages.count; k++) {
        weft_wave_stage *own = &wave->stages.items[k];
        if (!find_lag(ir, wave, own))
            return NULL;
        for (int s = 0; k < wave->stages.count - 1 && s < own->stage->stores.count; s++)
            WEFT_PUSH(ir->arena, wave->arrays, (weft_wave_array){&own->stage->stores.items[s], k, .rows = 1});
    }
    for (int k = wave->stages.count - 1; k >= 0; k--) {
        note_needs(wave, &wave->stages.items[k]);
        for (int d = 0; d < wave->rank; d++)
            if (wave->wraps[d] && wave->stages.items[k].stage->axes[d]->hi != stage->axes[d]->hi)
                return NULL;
    }
    return wave;
}

int weft_wave_width(const weft_wavefront *wave, int axis, int tile, int vector, int *start)
{
    *start = (wave->before[axis] + vector - 1) / vector * vector;
    return (tile - *start - wave->after[axis]) / vector * vector;
}

int weft_wave_bytes(const weft_wavefront *wave)
{
    int bytes = 0;
    WEFT_EACH (array, wave->arrays)
        bytes += (array->rows - 1) * WEFT_MAX(weft_types[array->store->buffer->type].bytes, 4);
    return bytes;
}
