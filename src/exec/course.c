/* Takes a plan's steps in the order that its slabs and regions give. */
#include "exec/course.h"

#include "ir/range.h"
#include "runtime/watch.h"

#include <string.h>

/* It lasts until the next is fetched. */
static weft_status fetch(weft_course *c, int position, const weft_step **step)
{
    *step = c->list->loaded[position].step ? c->list->loaded[position].step : &c->room;
    return *step == &c->room ? c->list->resolve(c->list, position, c->call->sizes, &c->room, c->diag) : WEFT_OK;
}

static int64_t count_turns(const weft_course *c, const weft_step_region *region)
{
    weft_number stack[WEFT_MAX_COUNT_TERMS + 1] = {0}, *top = stack;
    for (const weft_count_term *term = region->count; term < region->count + region->term_count; term++, top++) {
        top -= term->kind == WEFT_TERM_OP ? weft_ops[term->op].arity : 0;
        if (term->kind == WEFT_TERM_SCALAR)
            *top = c->call->params[term->number].number;
        else if (term->kind != WEFT_TERM_OP)
            top->i = term->kind == WEFT_TERM_TURN ? c->turns[term->number] : term->number;
        else if (term->op == WEFT_OP_SELECT)
            *top = top[top->i ? 1 : 2];
        else
            weft_fold(term->op, WEFT_I64, WEFT_I64, top[0], top[1], top);
    }
    return stack->i;
}

static void swap(weft_course *c, int position, const weft_step *step)
{
    weft_swap made = {.position = position};
    for (int k = 0, found = 0; k < step->arg_count; k++)
        if (step->args[k].kind == WEFT_ARG_POINTER)
            made.places[found++] = weft_step_address(&step->args[k], c->call);
    for (weft_swap *old = c->swaps; old < c->swaps + c->swap_count; old++) {
        if (memcmp(old->places, made.places, sizeof made.places) == 0) {
            memmove(old, old + 1, (size_t)(c->swaps + --c->swap_count - old) * sizeof *old);
            return;
        }
    }
    c->swaps[c->swap_count++] = made;
}

weft_status weft_undo_swaps(weft_course *c, int kept)
{
    weft_status status = WEFT_OK;
    while (!status && c->swap_count > kept) {
        int position = c->swaps[--c->swap_count].position;
        const weft_step *step;
        if (!(status = fetch(c, position, &step)))
            status = weft_step_launch(c, &c->list->loaded[position], step);
    }
    return status;
}

/* After a fault the program is over, as in the interpreter; its data might never end the loop. */
static weft_status read_flag(weft_course *c, const weft_step_region *region, bool *goes_on)
{
    const weft_exec_call *call = c->call;
    weft_device *device = c->list->device;
    int32_t flag = 0, fault = 0;
    if (weft_device_is_capturing(device, call->stream))
        return weft_fail(c->diag, WEFT_ERR_DEVICE,
                         "data decides this kernel's course, so only CUDA 12.4 or later can capture it in a graph");
    weft_status status = weft_device_download(device, &flag, (char *)call->workspace + region->flag_bytes, sizeof flag,
                                              call->stream, c->diag);
    if (!status && flag && region->repeats && c->list->has_faults)
        status = weft_device_download(device, &fault, call->fault, sizeof fault, call->stream, c->diag);
    *goes_on = !status && flag && !fault &&
               !(region->is_while && call->max_iterations && c->iterations++ >= call->max_iterations);
    return status;
}

static weft_status run_region(weft_course *c, int first, const weft_step_region *region, int depth)
{
    bool has_flag = !region->term_count, is_done = false;
    if (has_flag && c->recording)
        return weft_record_region(c, first, region, depth);
    c->iterations = depth ? c->iterations : 0;
    weft_status status =
        has_flag && !depth && c->list->graphs ? weft_run_as_graph(c, first, region, &is_done) : WEFT_OK;
    int kept = c->swap_count;
    int64_t count = is_done ? 0 : !has_flag ? count_turns(c, region) : region->repeats ? INT64_MAX : 1;
    for (c->turns[depth] = 0; !status && c->turns[depth] < count; c->turns[depth]++) {
        bool goes_on = true;
        if ((has_flag && (status = read_flag(c, region, &goes_on))) || !goes_on)
            break;
        if (!(status = weft_check_watch(weft_thread_watch(), c->diag)))
            status = weft_run_range(c, first, region->end, depth + 1);
    }
    return status ? status : weft_undo_swaps(c, kept);
}

weft_status weft_run_range(weft_course *c, int first, int end, int depth)
{
    weft_status status = WEFT_OK;
    const weft_step *step;
    for (int k = first; !status && k < end && !(status = fetch(c, k, &step));) {
        if (step->opens >> depth & 1) {
            const weft_step_region region = step->regions[depth];
            status = run_region(c, k, &region, depth);
            k = region.end;
            continue;
        }
        if (step->swaps && step->blocks > 0)
            swap(c, k, step);
        else
            status = weft_step_launch(c, &c->list->loaded[k], step);
        if (step->slab_steps)
            c->slab = c->slab + 1 < step->slabs ? c->slab + 1 : 0;
        k += step->slab_steps && c->slab ? 1 - step->slab_steps : 1;
    }
    return status;
}

weft_status weft_run_steps(const weft_step_list *list, const weft_exec_call *call, weft_diag *diag)
{
    weft_course c; /* Most of it is large, and is filled as it is needed. */
    c.list = list;
    c.call = call;
    c.diag = diag;
    c.slab = c.swap_count = 0;
    c.recording = NULL;
    return weft_run_range(&c, 0, list->count, 0);
}
