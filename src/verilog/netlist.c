/* Turns the nodes that the outputs need into signals, with their widths, counters and delay lines. */
#include "verilog/design.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    TIMER_REACH = 32, /* Ticks that a counter's tests are delayed by, before another counter is the cheaper. */
    SHORTEST_BUFFER = 16,
    FEWEST_BUFFER_BITS = 128,
    SHALLOWEST_BLOCK_RAM = 512,
    MOST_SPARE_TICKS = 12 /* That a stretch leaves to registers, so as to fit a buffer. */
};

static const int64_t most_buffer_bits = (int64_t)1 << 30;

typedef WEFT_LIST(int64_t) tick_list;

typedef struct wiring {
    hw_design *d;
    weft_arena *arena;
    int *widths;
    const int64_t *times;
    WEFT_LIST(hw_signal *) * copies; /* By node. Only a positional one has several. */
} wiring;

/* ---- Widths ---- */

/* The low bits of an operand that so many of the node's depend on. */
static int bits_needed(const hw_node *node, int k, int width)
{
    const int all = 128;
    switch (node->kind) {
    case HW_OUTPUT: return k < 3 ? 1 : width;
    case HW_MUL: return k || node->latency ? width : WEFT_MAX(width + 1 - weft_hw_bits(node->args[1]->range), 1);
    case HW_SHL: return k ? all : width;
    case HW_SHR: return k || node->args[1]->kind != HW_CONST ? all : width + (int)node->args[1]->value;
    case HW_LOOKUP: return k ? width : all;
    case HW_WRITE: return k == 2 ? width : all;
    case HW_READ: return k ? all : width;
    default: return (node->kind >= HW_LT && node->kind <= HW_MAX) || node->kind >= HW_F32_LT ? all : width;
    }
}

static int width_for(const hw_node *node, int needed)
{
    if (node->kind == HW_SHR && node->args[1]->kind != HW_CONST)
        return weft_hw_bits(node->args[0]->range);
    bool is_fixed = node->kind == HW_COORDINATE || node->kind >= HW_F32_LT;
    return is_fixed ? weft_hw_bits(node->range) : WEFT_MIN(weft_hw_bits(node->range), needed);
}

static void find_widths(wiring *w)
{
    const hw_nodes *nodes = &w->d->graph.nodes;
    WEFT_EACH (stream, w->d->streams)
        if (stream->node)
            w->widths[stream->node->id] = stream->is_output ? weft_hw_value_bits(stream) : 1;
    for (bool changed = true; changed;) {
        changed = false;
        for (int id = nodes->count - 1; id >= 0; id--) {
            const hw_node *node = nodes->items[id];
            for (int k = 0; w->widths[id] && k < node->count; k++) {
                const hw_node *source = weft_hw_source(node->args[k], &(int64_t){0});
                int width = width_for(source, bits_needed(node, k, w->widths[id]));
                changed |= width > w->widths[source->id] && source->id >= id;
                w->widths[source->id] = WEFT_MAX(w->widths[source->id], width);
            }
        }
    }
}

/* ---- Timers ---- */

/* The time at which an operand's source must have the value that the node takes. */
static int64_t time_of_use(const hw_node *node, int k, int64_t time, const hw_node **source)
{
    int64_t offset;
    *source = weft_hw_source(node->args[k], &offset);
    return time - node->latency - offset;
}

static int by_ticks(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void sort_ticks(int64_t *ticks, int count)
{
    if (count)
        qsort(ticks, (size_t)count, sizeof *ticks, by_ticks);
}

/* A counter runs a tick ahead of what it serves, so that its tests have a register. */
static int64_t ideal_timer(const hw_node *source, int64_t use)
{
    return WEFT_MAX(use - source->depth - 1, 0);
}

static void place_timers(wiring *w)
{
    hw_design *d = w->d;
    tick_list wanted = {0};
    WEFT_EACH (node, d->graph.nodes) {
        for (int k = 0; w->widths[(*node)->id] && (*node)->variation == HW_DATA && k < (*node)->count; k++) {
            const hw_node *source;
            int64_t use = time_of_use(*node, k, w->times[(*node)->id], &source);
            if (source->variation == HW_POSITIONAL)
                WEFT_PUSH(w->arena, wanted, ideal_timer(source, use));
        }
    }
    sort_ticks(wanted.items, wanted.count);
    int64_t latest = 0;
    WEFT_PUSH(w->arena, d->timers, (hw_timer){0});
    WEFT_EACH (time, wanted) {
        while (d->layout->period > TIMER_REACH && *time > latest + TIMER_REACH) {
            latest = WEFT_MIN(*time, latest + d->layout->period); /* A timer can wait for one frame at most. */
            WEFT_PUSH(w->arena, d->timers, (hw_timer){.time = latest});
        }
    }
}

static int timer_for(const wiring *w, const hw_node *source, int64_t use)
{
    int timer = w->d->timers.count - 1;
    while (w->d->timers.items[timer].time > ideal_timer(source, use))
        timer--;
    return timer;
}

/* ---- Signals ---- */

static const char *name_of(const wiring *w, const hw_node *node, int timer)
{
    const weft_tree *tree = w->d->layout->tree;
    const char *kind = weft_hw_kind_name(node->kind);
    int number = w->d->signals.count;
    if (node->kind == HW_COORDINATE)
        return weft_hw_counter_name(w->arena, timer, node->index);
    if (node->kind == HW_ACTIVE || node->kind == HW_PARITY)
        return weft_format(w->arena, "timer%d_%s", timer, kind);
    if (node->kind == HW_PORT || node->kind == HW_ELEMENT)
        return weft_format(w->arena, "%s_in%d", tree->tensors[node->index]->name, (int)node->value);
    if (node->variation == HW_POSITIONAL)
        return weft_format(w->arena, "timer%d_%s%d", timer, kind, number);
    if (node->kind == HW_SELECT && weft_hw_source(node->args[2], &(int64_t){0}) == node)
        kind = "hold";
    if (node->label)
        kind = weft_format(w->arena, "%s_%s", node->label, kind);
    return weft_format(w->arena, "%s_%s%d", node->owner ? node->owner->tensor->name : "port", kind, number);
}

static hw_signal *signal_of(wiring *w, const hw_node *node, int timer);

static void connect(wiring *w, hw_signal *signal)
{
    const hw_node *node = signal->node;
    for (int k = 0; k < node->count; k++) {
        const hw_node *source;
        int64_t use = time_of_use(node, k, signal->time, &source);
        int timer = source->variation != HW_POSITIONAL ? 0
                    : node->variation == HW_DATA       ? timer_for(w, source, use)
                                                       : signal->timer;
        hw_signal *operand = signal_of(w, source, timer);
        bool is_timed = source->variation != HW_STEADY && source->kind != HW_INPUT && source->kind != HW_WRITE;
        signal->operands[k] = (hw_tap){operand, is_timed ? use - operand->time : 0};
        if (signal->operands[k].delay)
            WEFT_PUSH(w->arena, operand->delays, signal->operands[k].delay);
    }
}

static hw_signal *signal_of(wiring *w, const hw_node *node, int timer)
{
    WEFT_EACH (known, w->copies[node->id])
        if ((*known)->timer == timer)
            return *known;
    hw_signal *signal = WEFT_NEW(w->arena, hw_signal);
    hw_timer *own = &w->d->timers.items[timer];
    *signal = (hw_signal){.node = node,
                          .width = w->widths[node->id],
                          .timer = timer,
                          .time = node->variation == HW_DATA ? w->times[node->id] : own->time + node->depth,
                          .operands = WEFT_NEW_ARRAY(w->arena, hw_tap, node->count)};
    WEFT_PUSH(w->arena, w->copies[node->id], signal);
    own->counters |= node->kind == HW_COORDINATE ? node->counters : 0;
    own->has_parity |= node->kind == HW_PARITY;
    if (node->variation != HW_DATA)
        connect(w, signal);
    return signal;
}

/* ---- Delay lines ---- */

static hw_stretch *add_stretch(weft_arena *arena, hw_signal *signal, int64_t from, int64_t to)
{
    hw_stretch *stretch = weft_copy(arena, &(hw_stretch){signal, from, to, false}, 1, sizeof *stretch);
    WEFT_PUSH(arena, signal->stretches, stretch);
    return stretch;
}

static int by_length(const void *left, const void *right)
{
    const hw_stretch *a = *(hw_stretch *const *)left, *b = *(hw_stretch *const *)right;
    const int64_t keys[][2] = {
        {a->to - a->from, b->to - b->from}, {a->signal->node->id, b->signal->node->id}, {a->from, b->from}};
    int order = 0;
    for (int k = 0; k < WEFT_COUNT(keys) && !order; k++)
        order = by_ticks(&keys[k][0], &keys[k][1]);
    return order;
}

/* A memory's output comes late in the clock, so a register takes the last tick. Block RAMs are a power of two deep, so
 * registers also take a few ticks past one. */
static int64_t buffer_length(int64_t ticks)
{
    int64_t power = (int64_t)1 << (weft_hw_bits((hw_range){0, ticks - 1}) - 1);
    return power >= SHALLOWEST_BLOCK_RAM && ticks - power <= MOST_SPARE_TICKS ? power : ticks - 1;
}

static void make_delay_lines(hw_design *d, weft_arena *arena)
{
    WEFT_LIST(hw_stretch *) long_ones = {0};
    WEFT_EACH (at, d->signals) {
        hw_signal *signal = *at;
        int64_t from = 0;
        sort_ticks(signal->delays.items, signal->delays.count);
        WEFT_EACH (to, signal->delays) {
            int64_t length = *to - from;
            hw_stretch *stretch = length ? add_stretch(arena, signal, from, *to) : NULL;
            if (signal->node->variation == HW_DATA && length >= SHORTEST_BUFFER &&
                length * signal->width >= FEWEST_BUFFER_BITS)
                WEFT_PUSH(arena, long_ones, stretch);
            from = *to;
        }
    }
    if (long_ones.count)
        qsort(long_ones.items, (size_t)long_ones.count, sizeof *long_ones.items, by_length);
    int64_t bits = 0;
    WEFT_EACH (at, long_ones) {
        hw_stretch *stretch = *at;
        int64_t length = stretch->to - stretch->from;
        if (!d->buffers.count || length > d->buffers.items[d->buffers.count - 1].length + MOST_SPARE_TICKS)
            WEFT_PUSH(arena, d->buffers, (hw_buffer){.length = buffer_length(length)});
        hw_buffer *buffer = &d->buffers.items[d->buffers.count - 1];
        add_stretch(arena, (hw_signal *)stretch->signal, stretch->from + buffer->length, stretch->to);
        *stretch = (hw_stretch){stretch->signal, stretch->from, stretch->from + buffer->length, true};
        buffer->width += stretch->signal->width;
        WEFT_PUSH(arena, buffer->stretches, stretch);
        if ((bits += length * stretch->signal->width) > most_buffer_bits)
            weft_hw_refuse(d->layout, d->layout->tree->loc, "buffers of more than %" PRId64 " bits", most_buffer_bits);
    }
}

void weft_hw_make_netlist(hw_design *d)
{
    weft_arena *arena = d->graph.arena;
    int count = d->graph.nodes.count;
    wiring w = {d, arena, WEFT_NEW_ARRAY(arena, int, count), NULL, weft_alloc(arena, (size_t)count, sizeof *w.copies)};
    find_widths(&w);
    w.times = weft_hw_retime(d, w.widths);
    place_timers(&w);
    WEFT_EACH (node, d->graph.nodes)
        if (w.widths[(*node)->id] && (*node)->variation == HW_DATA)
            connect(&w, signal_of(&w, *node, 0));
    for (int id = 0; id < count; id++) {
        WEFT_EACH (signal, w.copies[id]) {
            if ((*signal)->node->kind == HW_CONST)
                continue;
            (*signal)->name = name_of(&w, (*signal)->node, (*signal)->timer);
            WEFT_PUSH(arena, d->signals, *signal);
        }
    }
    WEFT_EACH (stream, d->streams)
        stream->time = stream->node ? w.times[stream->node->id] : 0;
    make_delay_lines(d, arena);
}
