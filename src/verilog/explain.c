/* What `weft explain` says of a design. Its source starts with the same lines. */
#include "verilog/design.h"

#include <inttypes.h>

static const char *counted(weft_arena *arena, int64_t count, const char *thing)
{
    return weft_format(arena, "%" PRId64 " %s%s", count, thing, count == 1 ? "" : "s");
}

static void explain_stream(const hw_design *d, const hw_stream *stream, weft_text *out)
{
    weft_arena *arena = out->arena;
    weft_append(out, "%-10s %s: %d x %s", stream->is_output ? "output" : "input", stream->tensor->name,
                stream->lanes * stream->channels, weft_types[stream->tensor->type].name);
    if (!stream->node) {
        weft_append(out, " on a port, which must stay steady while a frame is in the pipeline\n");
        return;
    }
    weft_append(out, " a beat, %s a frame", counted(arena, stream->rows * weft_hw_row_beats(stream), "beat"));
    if (stream->row_length % stream->lanes)
        weft_append(out, ", with only %" PRId64 " in a row's last",
                    stream->row_length % stream->lanes * stream->channels);
    if (stream == d->lead)
        weft_append(out, "; its first starts the frame, in clock 0\n");
    else
        weft_append(out, "; its first %s in clock %" PRId64 "\n", stream->is_output ? "comes out" : "is needed",
                    stream->time + (stream->is_output ? HW_PORT_CLOCKS : 0));
}

static const char *source_of(const hw_design *d, const hw_node *node)
{
    if (node->kind == HW_ELEMENT)
        return d->layout->tree->tensors[node->index]->name;
    return node->owner ? node->owner->tensor->name : "a port";
}

static void explain_buffer(const hw_design *d, const hw_buffer *buffer, weft_text *out)
{
    const char *previous = NULL;
    weft_append(out, "buffer     %" PRId64 " words of %d bits, for", buffer->length, buffer->width);
    WEFT_EACH (stretch, buffer->stretches) {
        const char *name = source_of(d, (*stretch)->signal->node);
        if (name != previous)
            weft_append(out, "%s %s", previous ? "," : "", name);
        previous = name;
    }
    weft_append(out, "\n");
}

static void explain_storage(const hw_design *d, weft_text *out)
{
    int64_t in_buffers = 0, in_registers = 0, in_weights = 0;
    WEFT_EACH (buffer, d->buffers) {
        explain_buffer(d, buffer, out);
        in_buffers += buffer->length * buffer->width;
    }
    WEFT_EACH (at, d->signals) {
        const hw_signal *signal = *at;
        WEFT_EACH (stretch, signal->stretches)
            in_registers += (*stretch)->is_in_buffer ? 0 : ((*stretch)->to - (*stretch)->from) * signal->width;
        if (signal->node->kind == HW_WRITE)
            in_weights += signal->width * (int64_t)signal->node->value;
    }
    weft_append(out, "storage    %" PRId64 " bits in line buffers, and %" PRId64 " in registers that only delay",
                in_buffers, in_registers);
    weft_append(out, in_weights ? "; %" PRId64 " in memories of weights\n" : "\n", in_weights);
}

static void explain_operators(const hw_design *d, weft_text *out)
{
    static const struct {
        hw_kind first, last;
        const char *name;
    } sorts[] = {{HW_ADD, HW_SUB, "integer adder"},       {HW_MUL, HW_MUL, "integer multiplier"},
                 {HW_F32_ADD, HW_F32_ADD, "f32 adder"},   {HW_F32_MUL, HW_F32_MUL, "f32 multiplier"},
                 {HW_F32_DIV, HW_F32_DIV, "f32 divider"}, {HW_F32_ROUND, HW_F32_TO_INT, "f32 converter"}};
    const char *before = "operators  ";
    for (int k = 0; k < WEFT_COUNT(sorts); k++) {
        int count = 0;
        WEFT_EACH (signal, d->signals)
            count += (*signal)->node->kind >= sorts[k].first && (*signal)->node->kind <= sorts[k].last &&
                     (*signal)->node->latency;
        if (count) {
            weft_append(out, "%s%s", before, counted(out->arena, count, sorts[k].name));
            before = ", ";
        }
    }
    weft_append(out, "%s", *before == ',' ? "\n" : "");
}

const char *weft_hw_explain(weft_arena *arena, const hw_design *d)
{
    weft_text out = {.arena = arena};
    int64_t most_beats = 0;
    WEFT_EACH (stream, d->streams)
        most_beats = WEFT_MAX(most_beats, stream->rows * weft_hw_row_beats(stream));
    weft_append(&out, "latency    %s, until every output has given its first beat\n",
                counted(arena, weft_hw_latency(d), "clock"));
    weft_append(&out, "rate       a frame every %s, back to back: %.3g beat%s a clock on the longest stream, with %s\n",
                counted(arena, d->layout->period, "clock"), (double)most_beats / (double)d->layout->period,
                most_beats == d->layout->period ? "" : "s", counted(arena, d->layout->lanes, "lane"));
    WEFT_EACH (stream, d->streams)
        explain_stream(d, stream, &out);
    WEFT_EACH (array, d->arrays)
        weft_append(&out, "array      systolic, of %s\n", *array);
    explain_storage(d, &out);
    explain_operators(d, &out);
    return out.bytes;
}
