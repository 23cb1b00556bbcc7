/* Prints a design: its ports, timers, buffers and handshakes around the signals, and then the modules that it uses. */
#include "verilog/design.h"

#include <inttypes.h>
#include <string.h>

extern const char weft_rtl_streams[], weft_rtl_f32[], weft_rtl_keywords[];

const char *weft_hw_module_name(weft_arena *arena, const char *name)
{
    size_t length = strlen(name);
    for (const char *word = weft_rtl_keywords; *word; word += strcspn(word, " \n") + 1)
        if (strncmp(word, name, length) == 0 && length == strcspn(word, " \n"))
            return weft_format(arena, "\\%s ", name);
    return name;
}

/* A library lists each module before those that it uses. */
void weft_hw_print_library(const hw_design *d, const char *text, weft_text *out)
{
    static const char prefix[] = "weft_", start[] = "module weft_", end[] = "endmodule\n";
    for (const char *stop; (stop = strstr(text, end)); text = stop + strlen(end)) {
        const char *name = strstr(text, start) + strlen(start);
        if (!strstr(out->bytes, weft_format(out->arena, "    %s_%.*s ", d->name, (int)strcspn(name, " "), name)))
            continue;
        weft_append(out, "\n");
        text += *text == '\n';
        for (const char *next; (next = strstr(text, prefix)) && next < stop; text = next + strlen(prefix))
            weft_append(out, "%.*s%s_", (int)(next - text), text, d->name);
        weft_append(out, "%.*s%s", (int)(stop - text), text, end);
    }
}

static void print_port(weft_text *out, const char *direction, int width, const char *prefix, const hw_stream *stream,
                       const char *suffix)
{
    weft_append(out, ",\n    %-6s wire %-8s %s%s_%s", direction,
                width ? weft_format(out->arena, "[%d:0]", width - 1) : "", prefix, stream->tensor->name, suffix);
}

static void print_ports(const hw_design *d, weft_text *out)
{
    weft_append(out, "module %s (\n    input  wire          aclk,\n    input  wire          aresetn",
                weft_hw_module_name(out->arena, d->name));
    WEFT_EACH (stream, d->streams) {
        const char *along = stream->is_output ? "output" : "input", *prefix = stream->is_output ? "m_axis_" : "s_axis_";
        print_port(out, along, weft_hw_beat_bits(stream), stream->node ? prefix : "", stream,
                   stream->node ? "tdata" : "in");
        if (weft_hw_has_keep(stream))
            print_port(out, along, weft_hw_beat_bits(stream) / 8, prefix, stream, "tkeep");
        if (stream->is_output)
            print_port(out, along, 0, prefix, stream, "tlast");
        if (stream->node) {
            print_port(out, along, 0, prefix, stream, "tvalid");
            print_port(out, stream->is_output ? "input" : "output", 0, prefix, stream, "tready");
        }
    }
    weft_append(out, "\n);\n    wire reset = !aresetn;\n    wire advance; // The whole pipeline moves by one tick.\n");
    WEFT_EACH (stream, d->streams) {
        const char *name = stream->tensor->name;
        if (stream->is_output)
            weft_append(out, "    wire %s_blocked;\n", name);
        else if (stream->node)
            weft_append(out, "    wire %s_full;\n    wire [%d:0] %s_held;\n", name, weft_hw_beat_bits(stream) - 1,
                        name);
    }
}

/* ---- Timers ---- */

static int counter_bits(int64_t last)
{
    return weft_hw_bits((hw_range){0, last});
}

static const char *is_at(weft_arena *arena, int timer, int counter, int64_t last, int64_t value)
{
    return weft_format(arena, "%s == %d'd%" PRId64, weft_hw_counter_name(arena, timer, counter), counter_bits(last),
                       value);
}

/* It counts where `steps` holds, and starts again where `wraps` does. Both start with " && " or are empty. */
static void print_counter(weft_text *out, int timer, int counter, int64_t last, const char *steps, const char *wraps)
{
    const char *name = weft_hw_counter_name(out->arena, timer, counter);
    weft_append(out, "    always @(posedge aclk)\n        if (reset || (timer%d_steps%s)) %s <= %d'd0;\n", timer, wraps,
                name, counter_bits(last));
    weft_append(out, "        else if (timer%d_steps%s) %s <= %s + 1'b1;\n", timer, steps, name, name);
}

static void declare_counter(weft_text *out, int timer, int counter, int64_t last)
{
    weft_append(out, "    reg  [%d:0] %s;\n", counter_bits(last) - 1, weft_hw_counter_name(out->arena, timer, counter));
}

static void print_side_grid(const hw_design *d, weft_text *out, int timer, int side, const char *matrix_ends)
{
    const hw_side_grid *grid = &d->layout->sides.items[side];
    int row = WEFT_MAX_RANK + 2 * side;
    int64_t last_row = (grid->period - 1) / grid->columns, last_column = grid->columns - 1;
    const char *at_end = last_column ? is_at(out->arena, timer, row + 1, last_column, last_column) : "1'b1";
    if (last_column) {
        declare_counter(out, timer, row + 1, last_column);
        print_counter(out, timer, row + 1, last_column, "",
                      weft_format(out->arena, " && (%s || (1'b1%s))", at_end, matrix_ends));
    }
    if (last_row) {
        declare_counter(out, timer, row, last_row);
        print_counter(out, timer, row, last_row, weft_format(out->arena, " && %s", at_end), matrix_ends);
    }
}

/* The tick before a timer's first is one of the timer before. */
static const char *start_of(const hw_design *d, weft_arena *arena, int timer)
{
    const hw_layout *layout = d->layout;
    int64_t position = d->timers.items[timer].time - d->timers.items[timer - 1].time - 1;
    const char *start = weft_format(arena, "timer%d_active", timer - 1);
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->extents[axis] > 1)
            start = weft_format(arena, "%s && %s", start,
                                is_at(arena, timer - 1, axis, layout->extents[axis] - 1,
                                      position / layout->strides[axis] % layout->extents[axis]));
    return start;
}

static void print_timer(const hw_design *d, weft_text *out, int timer)
{
    const hw_layout *layout = d->layout;
    const hw_timer *own = &d->timers.items[timer];
    const char *ends[WEFT_MAX_RANK + 1];
    weft_append(out, "\n    // The position in the frame, for what happens %" PRId64 " ticks after it comes in.\n",
                own->time);
    if (timer)
        weft_append(out, "    reg  timer%d_active;\n", timer);
    else if (d->lead)
        weft_append(out, "    reg  timer0_busy;\n    wire timer0_active = timer0_busy || %s_full;\n",
                    d->lead->tensor->name);
    else
        weft_append(out, "    wire timer0_active = 1'b1;\n");
    weft_append(out, "    wire timer%d_steps = advance && timer%d_active;\n", timer, timer);
    ends[layout->rank] = "";
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        int64_t last = layout->extents[axis] - 1;
        ends[axis] = last ? weft_format(out->arena, " && timer%d_end%d", timer, axis) : ends[axis + 1];
        if (!last)
            continue;
        declare_counter(out, timer, axis, last);
        weft_append(out, "    wire timer%d_end%d = %s%s;\n", timer, axis, is_at(out->arena, timer, axis, last, last),
                    ends[axis + 1]);
        print_counter(out, timer, axis, last, ends[axis + 1], ends[axis]);
    }
    for (int side = 0; side < layout->sides.count; side++)
        if (own->counters >> (WEFT_MAX_RANK + 2 * side) & 3)
            print_side_grid(d, out, timer, side, ends[layout->sides.items[side].tensor->rank - 2]);
    if (own->has_parity)
        weft_append(out,
                    "    reg  timer%d_parity;\n    always @(posedge aclk) timer%d_parity <= !reset && timer%d_parity "
                    "!= (timer%d_steps%s);\n",
                    timer, timer, timer, timer, ends[0]);
    const char *flag = timer ? weft_format(out->arena, "timer%d_active", timer) : "timer0_busy";
    const char *goes_on =
        *ends[0] ? weft_format(out->arena, "timer%d_active && !%s", timer, ends[0] + strlen(" && ")) : "1'b0";
    if (timer)
        goes_on = weft_format(out->arena, "(%s) || (%s)", goes_on, start_of(d, out->arena, timer));
    if (timer || d->lead)
        weft_append(out,
                    "    always @(posedge aclk)\n        if (reset) %s <= 1'b0;\n        else if (advance) %s <= %s;\n",
                    flag, flag, goes_on);
}

/* ---- Buffers and streams ---- */

static void print_buffer(const hw_design *d, weft_text *out, const hw_buffer *buffer)
{
    weft_append(out, "    %s_line_buffer #(.WIDTH(%d), .LENGTH(%" PRId64 ")) buffer%d (aclk, reset, advance", d->name,
                buffer->width, buffer->length, (int)(buffer - d->buffers.items));
    for (int side = 0; side < 2; side++) {
        const char *before = ",\n        {";
        WEFT_EACH (stretch, buffer->stretches) {
            weft_append(
                out, "%s%s", before,
                weft_hw_tap_name(out->arena, (hw_tap){(*stretch)->signal, side ? (*stretch)->to : (*stretch)->from}));
            before = (stretch - buffer->stretches.items) % 4 == 3 ? ",\n         " : ", ";
        }
        weft_append(out, "}");
    }
    weft_append(out, ");\n");
}

static void print_input(const hw_design *d, weft_text *out, const hw_stream *stream, const hw_signal *signal)
{
    const char *name = stream->tensor->name;
    weft_append(out, "    wire %s_due = %s;\n", name, weft_hw_bits_of(out->arena, signal->operands[0], 0, 1));
    weft_append(out, "    %s_input #(.WIDTH(%d)) %s_source (\n", d->name, weft_hw_beat_bits(stream), name);
    weft_append(out, "        .clk(aclk), .reset(reset), .take(advance && %s_due), .held(%s_held), .full(%s_full),\n",
                name, name, name);
    weft_append(out, "        .tdata(s_axis_%s_tdata), .tvalid(s_axis_%s_tvalid), .tready(s_axis_%s_tready));\n", name,
                name, name);
}

static void print_output(const hw_design *d, weft_text *out, const hw_stream *stream, const hw_signal *signal)
{
    enum { VALID, LAST, WHOLE, VALUES };
    weft_arena *arena = out->arena;
    const char *name = stream->tensor->name, *whole = "";
    bool has_keep = weft_hw_has_keep(stream);
    if (has_keep) {
        int kept = (int)(stream->row_length % stream->lanes) * stream->channels * weft_hw_value_bits(stream) / 8;
        weft_append(out, "    wire %s_whole;\n    assign m_axis_%s_tkeep = {{%d{%s_whole}}, {%d{1'b1}}};\n", name, name,
                    weft_hw_beat_bits(stream) / 8 - kept, name, kept);
        whole = weft_format(arena, "%s_whole, ", name);
    }
    weft_append(out, "    %s_output #(.WIDTH(%d)) %s_sink (\n", d->name, weft_hw_beat_bits(stream) + 1 + has_keep,
                name);
    weft_append(out, "        .clk(aclk), .reset(reset), .give(advance && %s), .blocked(%s_blocked),\n        .beat({",
                weft_hw_bits_of(arena, signal->operands[VALID], 0, 1), name);
    for (int k = has_keep ? WHOLE : LAST; k >= LAST; k--)
        weft_append(out, "%s%s", weft_hw_bits_of(arena, signal->operands[k], 0, 1), k > LAST ? ", " : "");
    for (int k = signal->node->count - 1; k >= VALUES; k--)
        weft_append(out, ",\n               %s",
                    weft_hw_bits_of(arena, signal->operands[k], 0, weft_hw_value_bits(stream)));
    weft_append(out,
                "}),\n        .tdata({%sm_axis_%s_tlast, m_axis_%s_tdata}), .tvalid(m_axis_%s_tvalid), "
                ".tready(m_axis_%s_tready));\n",
                whole, name, name, name, name);
}

static void print_streams(const hw_design *d, weft_text *out)
{
    weft_text advance = {.arena = out->arena};
    weft_append(out, "\n    // The streams. No path leads from an input to an output within a clock.\n");
    WEFT_EACH (stream, d->streams) {
        WEFT_EACH (signal, d->signals)
            if ((*signal)->node == stream->node)
                (stream->is_output ? print_output : print_input)(d, out, stream, *signal);
        const char *before = advance.length ? " && " : "", *name = stream->tensor->name;
        if (stream->is_output)
            weft_append(&advance, "%s!%s_blocked", before, name);
        else if (stream->node)
            weft_append(&advance, "%s(%s_full || !%s_due)", before, name, name);
    }
    weft_append(out, "    assign advance = %s;\n", advance.length ? advance.bytes : "1'b1");
}

const char *weft_hw_print(weft_arena *arena, const hw_design *d, const char *explanation)
{
    weft_text out = {.arena = arena};
    weft_append(&out, "// %s, as a streaming pipeline with AXI4-Stream ports. Weft generated it.\n//\n", d->name);
    for (const char *line = explanation; *line; line += strcspn(line, "\n") + 1)
        weft_append(&out, "// %.*s\n", (int)strcspn(line, "\n"), line);
    weft_append(&out,
                "\n// The file holds several modules, and some operators use only part of an operand.\n"
                "/* verilator lint_off DECLFILENAME */\n/* verilator lint_off UNUSED */\n`default_nettype none\n\n");
    print_ports(d, &out);
    for (int timer = 0; timer < d->timers.count; timer++)
        print_timer(d, &out, timer);
    weft_hw_print_signals(d, &out);
    if (d->buffers.count)
        weft_append(&out, "\n    // The line buffers.\n");
    WEFT_EACH (buffer, d->buffers)
        print_buffer(d, &out, buffer);
    print_streams(d, &out);
    weft_append(&out, "endmodule\n");
    weft_hw_print_library(d, weft_rtl_streams, &out);
    weft_hw_print_library(d, weft_rtl_f32, &out);
    weft_append(&out, "\n`default_nettype wire\n");
    return out.bytes;
}
