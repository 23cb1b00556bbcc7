/* A graph with a time for each node: registers, delay lines and counters, ready to be printed.
 *
 * The whole pipeline moves by one tick in each clock in which every input that is due has a beat, and every output has
 * room. A signal with the time t has its value for position p in tick p + t of the frame. Between frames the ticks go
 * on without input, and so drain the pipeline. */
#ifndef WEFT_VERILOG_DESIGN_H
#define WEFT_VERILOG_DESIGN_H

#include "verilog/graph.h"
#include "verilog/layout.h"
#include "verilog/verilog.h"

typedef struct hw_tap { /* What a signal was so many ticks ago. */
    const struct hw_signal *signal;
    int64_t delay;
} hw_tap;

typedef struct hw_stretch { /* Of a delay line: registers, or else a part of a buffer's word. */
    const struct hw_signal *signal;
    int64_t from, to;
    bool is_in_buffer;
} hw_stretch;

typedef struct hw_signal {
    const hw_node *node;
    const char *name;
    int width;
    int timer; /* Whose counters a positional one uses. */
    int64_t time;
    hw_tap *operands;
    WEFT_LIST(int64_t) delays; /* Of its taps. */
    WEFT_LIST(hw_stretch *) stretches;
} hw_signal;

typedef struct hw_buffer { /* Stretches of one length share a memory. */
    int64_t length;
    int width;
    WEFT_LIST(hw_stretch *) stretches;
} hw_buffer;

typedef struct hw_timer { /* Counts the positions that have one time. Each is started by the one before. */
    int64_t time;
    uint64_t counters; /* A bit for each that is used. */
    bool has_parity;
} hw_timer;

/* A parameter as a stream, or as a port that holds all of it. One that is updated in place has two. */
typedef struct hw_stream {
    const weft_tensor *tensor;
    bool is_output;
    const hw_node *node; /* The INPUT or OUTPUT; NULL for a port. */
    int lanes, channels;
    int64_t rows, row_length; /* A row has so many elements along the grid's last axis, and starts with a new beat. */
    int64_t time;             /* The tick of its first beat. */
} hw_stream;

typedef struct hw_design {
    const char *name;
    const hw_layout *layout;
    hw_graph graph;
    WEFT_LIST(hw_stream) streams;
    const hw_stream *lead; /* The input whose first beat starts a frame. Without one, frames follow each other. */
    WEFT_LIST(hw_signal *) signals;
    WEFT_LIST(hw_timer) timers;
    WEFT_LIST(hw_buffer) buffers;
    weft_strings arrays; /* The sizes of its systolic arrays. */
} hw_design;

enum { HW_PORT_CLOCKS = 2 }; /* An input's register, and an output's. */

/* The node that an operand is, once shifts and feedback are seen through, and how many positions later. */
const hw_node *weft_hw_source(const hw_node *operand, int64_t *offset);

/* retime.c: by node, the times at which the delay lines have the fewest bits. Widths are 0 for unused nodes. */
const int64_t *weft_hw_retime(hw_design *d, const int *widths);
void weft_hw_make_netlist(hw_design *d);

const char *weft_hw_explain(weft_arena *arena, const hw_design *d);

/* bench.c */
const char *weft_hw_print_bench(weft_arena *arena, const hw_design *d);
int64_t weft_hw_latency(const hw_design *d); /* In clocks, until the last output's first beat. */
int64_t weft_hw_test_frames(const hw_design *d);

/* print.c, print_signal.c */
const char *weft_hw_print(weft_arena *arena, const hw_design *d, const char *explanation);
void weft_hw_print_signals(const hw_design *d, weft_text *out);
const char *weft_hw_tap_name(weft_arena *arena, hw_tap tap);
const char *weft_hw_bits_of(weft_arena *arena, hw_tap tap, int low, int width); /* Extended by its sign. */
const char *weft_hw_counter_name(weft_arena *arena, int timer, int64_t counter);
const char *weft_hw_module_name(weft_arena *arena, const char *name);             /* Escaped if it is a keyword. */
void weft_hw_print_library(const hw_design *d, const char *text, weft_text *out); /* weft_X becomes NAME_X. */

static inline int weft_hw_value_bits(const hw_stream *stream)
{
    return 8 * weft_types[stream->tensor->type].bytes;
}

static inline int weft_hw_beat_bits(const hw_stream *stream)
{
    return stream->lanes * stream->channels * weft_hw_value_bits(stream);
}

static inline int64_t weft_hw_row_beats(const hw_stream *stream)
{
    return (stream->row_length + stream->lanes - 1) / stream->lanes;
}

static inline bool weft_hw_has_keep(const hw_stream *stream)
{
    return stream->is_output && stream->row_length % stream->lanes;
}

#endif
