#include "stage/stencil.h"

#include <stdlib.h>

enum { MAX_WRITTEN_STEPS = 128, MAX_READS = 512, MAX_DISTANCE = 16 };

static const weft_stage *write_out_loops(weft_ir *ir, const weft_stage *stage)
{
    weft_stage *written = weft_copy_stage(ir->arena, stage);
    int64_t room = MAX_WRITTEN_STEPS;
    for (weft_exprs loops; (loops = weft_outer_loops(ir, written)).count;) {
        const weft_loop *loop = loops.items[0]->loop;
        const weft_expr *length = weft_sub(ir, loop->hi, loop->lo);
        if (!loop->terms || !weft_is_const(length) || length->value.i > room || length->value.i < 1)
            return NULL;
        room -= length->value.i;
        const weft_expr **state = weft_copy(ir->arena, loop->first, (size_t)loop->width, sizeof(weft_expr *));
        for (int64_t step = 0; step < length->value.i; step++) {
            const weft_expr **next = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->width);
            for (int k = 0; k < loop->width; k++)
                next[k] = weft_substitute1(ir, loop->terms[k], loop->index, weft_addi(ir, loop->lo, step));
            weft_accumulate(ir, loop, state, next, next);
            state = next;
        }
        weft_replace_results(ir, written, 1, loops.items, state);
    }
    return written;
}

/* The one subscript that uses the axis, if it steps with it and the read needs no other; else -1. */
static int stepping_subscript(const weft_expr *read, const weft_var *axis)
{
    int found = -1;
    for (int k = 0; k < read->count; k++) {
        int64_t step = 0;
        bool uses = weft_uses(read->args[k], axis);
        if (read->args[k]->has_memory || (uses && (found >= 0 || k == read->buffer->rank ||
                                                   !weft_coefficient(read->args[k], axis, &step) || step != 1)))
            return -1;
        found = uses ? k : found;
    }
    return found;
}

/* How far apart the reads are, if they differ in that subscript alone, and by little; else 0. */
static int distance_between(weft_ir *ir, const weft_expr *read, const weft_expr *other, int subscript)
{
    if (other == read || other->buffer != read->buffer)
        return 0;
    for (int k = 0; k < read->count; k++)
        if (k != subscript && other->args[k] != read->args[k])
            return 0;
    const weft_expr *distance = weft_sub(ir, other->args[subscript], read->args[subscript]);
    bool is_near = weft_is_const(distance) && distance->value.i >= -MAX_DISTANCE && distance->value.i <= MAX_DISTANCE;
    return is_near ? abs((int)distance->value.i) : 0;
}

weft_stencil weft_find_stencil(const weft_pipeline *p, const weft_stage *stage)
{
    weft_ir *ir = p->ir;
    weft_stencil found = {.stage = stage->swept || stage->is_serial ? NULL : write_out_loops(ir, stage), .axis = -1};
    weft_exprs reads = found.stage ? weft_stage_find(ir, found.stage, WEFT_EXPR_READ) : (weft_exprs){0};
    for (int axis = 0; axis < stage->axis_count && reads.count <= MAX_READS && found.axis < 0; axis++) {
        WEFT_EACH (read, reads) {
            int subscript = stepping_subscript(*read, stage->axes[axis]), reach = 0;
            if (subscript < 0 || !weft_host_knows(stage->axes[axis]->hi) || weft_stage_writes(stage, (*read)->buffer) ||
                (*read)->buffer->space != WEFT_SPACE_GLOBAL)
                continue;
            WEFT_EACH (other, reads) {
                int distance = distance_between(ir, *read, *other, subscript);
                reach = WEFT_MAX(reach, distance);
            }
            if (reach)
                WEFT_PUSH(ir->arena, found.reads, (weft_shared_read){*read, subscript});
            found.reach = WEFT_MAX(found.reach, reach);
        }
        found.axis = found.reach ? axis : -1;
    }
    return found;
}
