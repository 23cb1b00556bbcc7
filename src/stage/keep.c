#include "stage/keep.h"

#include "ir/affine.h"
#include "stage/interleave.h"
#include "stage/product.h"

#include <string.h>

enum {
    WIDEST_HALO = 32,
    MOST_WHOLE_POINTS = 4096,
    LONGEST_LOOP = 64,
    LARGEST_STEP = 8,
    MOST_KEPT = 16,
    MOST_KEPT_STEPS = 48,
    FAR = 1 << 30
};

int weft_last_reader(weft_ir *ir, const weft_stage *consumer, const weft_buffer *array)
{
    weft_stage own = *consumer;
    own.kept.count = 0;
    int number = consumer->kept.count;
    while (number > 0 &&
           !weft_stage_reads(ir, number < consumer->kept.count ? consumer->kept.items[number] : &own, array))
        number--;
    return number;
}

int64_t weft_window_length(const weft_window *window, const int *tile)
{
    return (window->axis < 0 ? 0 : window->step * (tile[window->axis] - 1)) + window->most - window->least + 1;
}

const weft_expr *weft_unwrapped(weft_ir *ir, const weft_expr *subscript, const weft_expr *dim)
{
    if (!weft_is_op(subscript, WEFT_OP_MOD) || subscript->args[1] != dim)
        return subscript;
    const weft_expr *inner = subscript->args[0];
    bool was_negative = weft_is_const(dim) && weft_affine_of(inner).constant > dim->value.i / 2; /* As x + N - 1. */
    return was_negative ? weft_sub(ir, inner, dim) : inner;
}

typedef struct {
    weft_ir *ir;
    const weft_stage *reader;
    const weft_window *windows; /* The reader's own. */
    const weft_expr *dim;
} reading;

static bool moves(const reading *r, const weft_expr *e)
{
    for (int k = 0; k < r->reader->axis_count; k++)
        if (r->windows[k].axis >= 0 && weft_uses(e, r->reader->axes[k]))
            return true;
    return false;
}

/* The subscript as a multiple of one axis of the reader, which `axis` then numbers, and a bounded rest. */
static bool find_offsets(const reading *r, const weft_expr *e, weft_window *out)
{
    bool is_clamp = weft_is_op(e, WEFT_OP_MIN) || weft_is_op(e, WEFT_OP_MAX);
    if (is_clamp && moves(r, e->args[0]) != moves(r, e->args[1])) {
        const weft_expr *limit = e->args[moves(r, e->args[0])];
        if (!find_offsets(r, e->args[!moves(r, e->args[0])], out) || r->windows[out->axis].wraps)
            return false;
        const weft_expr *last = weft_muli(r->ir, weft_addi(r->ir, r->reader->axes[out->axis]->hi, -1), out->step);
        out->most = e->op == WEFT_OP_MAX ? WEFT_MAX(out->most, limit->most) : out->most;
        out->least = e->op == WEFT_OP_MIN ? WEFT_MIN(out->least, weft_sub(r->ir, limit, last)->least) : out->least;
        return out->least > -FAR && out->most < FAR;
    }
    weft_affine sum = weft_affine_of(e);
    const weft_expr *rest = e;
    *out = (weft_window){.axis = -1};
    for (int k = 0; k < sum.count; k++) {
        int axis = weft_axis_of(r->reader, sum.terms[k].atom);
        if (axis < 0 || r->windows[axis].axis < 0 || out->axis >= 0)
            continue;
        *out = (weft_window){.axis = axis, .step = sum.terms[k].factor};
        rest = weft_substitute1(r->ir, e, r->reader->axes[axis], weft_int(r->ir, 0));
        if (!weft_coefficient(e, r->reader->axes[axis], &out->step) || out->step < 1 || out->step > LARGEST_STEP)
            return false;
    }
    out->least = rest->least;
    out->most = rest->most;
    return !moves(r, rest) && out->least > -FAR && out->most < FAR;
}

/* The whole axis, if nothing less is known. */
static weft_window find_window(const reading *r, const weft_expr *subscript)
{
    const weft_window whole = {.axis = -1, .most = WEFT_MIN(r->dim->most, FAR) - 1};
    const weft_expr *inner = weft_unwrapped(r->ir, subscript, r->dim);
    weft_window own;
    if (!find_offsets(r, inner, &own) || own.axis < 0)
        return whole;
    const weft_window *outer = &r->windows[own.axis];
    if (outer->wraps && (own.step != 1 || r->reader->axes[own.axis]->hi != r->dim))
        return whole;
    return (weft_window){outer->axis, own.step * outer->step, own.step * outer->least + own.least,
                         own.step * outer->most + own.most, outer->wraps || inner != subscript};
}

static weft_window unite(weft_window a, weft_window b, const weft_expr *dim)
{
    a.least = WEFT_MIN(a.least, b.least);
    a.most = WEFT_MAX(a.most, b.most);
    a.wraps |= b.wraps;
    bool slides = a.axis >= 0 && a.axis == b.axis && a.step == b.step && a.most - a.least <= WIDEST_HALO &&
                  a.most - a.least + 1 < dim->most && a.step <= LARGEST_STEP;
    return slides ? a : (weft_window){.axis = -1, .most = WEFT_MIN(dim->most, FAR) - 1};
}

/* Widens the producer's windows by what one stage reads of it. Returns the number of reads, or -1 for a gather. */
static int add_reads(reading r, const weft_stage *producer, weft_window *windows, int known)
{
    weft_exprs reads = weft_stage_find(r.ir, r.reader, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        WEFT_EACH (store, producer->stores) {
            for (int d = 0; store->buffer == (*read)->buffer && d < store->buffer->rank; d++) {
                int axis = weft_axis_of(producer, store->subscripts[d]);
                if ((*read)->args[d]->has_memory || known < 0)
                    return -1;
                r.dim = producer->axes[axis]->hi;
                weft_window own = find_window(&r, (*read)->args[d]);
                windows[axis] = unite(known ? windows[axis] : own, own, r.dim);
            }
            known += store->buffer == (*read)->buffer;
        }
    }
    return known;
}

static bool is_plain(const weft_stage *stage)
{
    for (int k = 0; k < stage->axis_count; k++)
        if (!weft_host_knows(stage->axes[k]->hi) || stage->axes[k]->hi->most < 1)
            return false;
    return stage->axis_count && !stage->swept && !stage->is_serial;
}

/* That is cheap only if its factors are staged. */
static bool has_stacked_product(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_expr *loop = weft_main_loop(p, stage);
    return loop && weft_has_reuse(p, stage, loop) && weft_chooses_by(p->ir, loop, loop->loop->index);
}

/* Its points are cheap, and what they read is still there when the consumer runs. */
static bool can_move(const weft_pipeline *p, int at, int consumer)
{
    const weft_stage *producer = p->stages.items[at];
    weft_exprs loops = weft_stage_find(p->ir, producer, WEFT_EXPR_LOOP);
    WEFT_EACH (loop, loops) {
        if (weft_sub(p->ir, (*loop)->loop->hi, (*loop)->loop->lo)->most > LONGEST_LOOP)
            return false;
    }
    WEFT_EACH (store, producer->stores) {
        if (!weft_defines_temporary(p, producer, store) || store->buffer->rank != producer->axis_count)
            return false;
        for (int k = at + 1; k < p->stages.count; k++)
            if (k != consumer && weft_stage_touches(p->ir, p->stages.items[k], store->buffer))
                return false;
    }
    return is_plain(producer) && !producer->kept.count && !has_stacked_product(p, producer) &&
           !has_stacked_product(p, p->stages.items[consumer]) &&
           !weft_is_overwritten(p, producer, at + 1, consumer + 1);
}

static weft_window *find_windows(weft_ir *ir, const weft_stage *producer, const weft_stage *consumer)
{
    weft_window *windows = WEFT_NEW_ARRAY(ir->arena, weft_window, WEFT_MAX_AXES), own[WEFT_MAX_AXES];
    for (int k = 0; k < consumer->axis_count; k++)
        own[k] = (weft_window){.axis = k, .step = 1};
    int reads = add_reads((reading){ir, consumer, own, NULL}, producer, windows, 0);
    WEFT_EACH (kept, consumer->kept)
        reads = add_reads((reading){ir, *kept, (*kept)->windows, NULL}, producer, windows, reads);
    double whole = 1;
    for (int k = 0; k < producer->axis_count; k++)
        whole *= windows[k].axis < 0 ? (double)windows[k].most + 1 : 1;
    return reads > 0 && whole <= MOST_WHOLE_POINTS ? windows : NULL;
}

void weft_keep_producers(weft_pipeline *p)
{
    for (int last = p->stages.count - 1; last > 0; last--) {
        weft_stage *consumer = p->stages.items[last];
        int most = p->stages.items[last - 1]->is_time_step ? MOST_KEPT_STEPS : MOST_KEPT;
        for (int at = last - 1; at >= WEFT_MAX(last - most, 0) && is_plain(consumer) && consumer->kept.count < most;
             at--) {
            weft_stage *producer = p->stages.items[at];
            const weft_window *windows = can_move(p, at, last) ? find_windows(p->ir, producer, consumer) : NULL;
            if (!windows || !(producer->is_time_step || weft_decide(p, WEFT_KEEP, at)))
                continue;
            weft_forget_fusion(p, at);
            weft_forget_fusion(p, last);
            producer->windows = windows;
            WEFT_PUSH(p->ir->arena, consumer->kept, producer);
            memmove(consumer->kept.items + 1, consumer->kept.items,
                    (size_t)(consumer->kept.count - 1) * sizeof producer);
            consumer->kept.items[0] = producer;
            weft_remove_stage(p, at);
            last--;
        }
    }
}
