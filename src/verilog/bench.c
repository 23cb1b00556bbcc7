/* Prints the test bench: a source for each input and a sink for each output, which do the checking. */
#include "verilog/design.h"

#include <inttypes.h>

extern const char weft_rtl_bench[];

int64_t weft_hw_latency(const hw_design *d)
{
    int64_t latest = 0;
    WEFT_EACH (stream, d->streams)
        latest = stream->is_output ? WEFT_MAX(latest, stream->time) : latest;
    return latest + HW_PORT_CLOCKS;
}

/* Two come out before the stalls begin, and three more go in after that. */
int64_t weft_hw_test_frames(const hw_design *d)
{
    return 5 + weft_hw_latency(d) / d->layout->period;
}

static void print_port(const hw_stream *stream, weft_text *out, weft_text *ports)
{
    const char *name = stream->tensor->name;
    weft_append(
        out,
        "    reg [%d:0] %s_in [0:0];\n    initial if ($test$plusargs(\"files\")) $readmemh(\"%s_in.hex\", %s_in);\n",
        weft_hw_beat_bits(stream) - 1, name, name, name);
    weft_append(out, "            else %s_in[0] = {%d{8'h3d}};\n", name, weft_hw_beat_bits(stream) / 8);
    weft_append(ports, ",\n        .%s_in(%s_in[0])", name, name);
}

static void print_stream(const hw_design *d, const hw_stream *stream, weft_text *out, weft_text *ports)
{
    const char *name = stream->tensor->name,
               *wire = weft_format(out->arena, "%c_axis_%s", stream->is_output ? 'm' : 's', name);
    int bits = weft_hw_beat_bits(stream);
    int64_t row_beats = weft_hw_row_beats(stream), last_lanes = (stream->row_length - 1) % stream->lanes + 1;
    weft_append(out, "    wire [%d:0] %s_tdata;\n    wire %s_tvalid, %s_tready;\n    wire [31:0] %s_frame;\n", bits - 1,
                wire, wire, wire, wire);
    weft_append(ports, ",\n        .%s_tdata(%s_tdata), .%s_tvalid(%s_tvalid), .%s_tready(%s_tready)", wire, wire, wire,
                wire, wire, wire);
    if (!stream->is_output) {
        weft_append(out, "    %s_tb_source #(.WIDTH(%d), .BEATS(%" PRId64 "), .FILE(\"%s_in.hex\")) %s_source (\n",
                    d->name, bits, stream->rows * row_beats, name, name);
        weft_append(out, "        clk, reset, stalls, frames, %s_tdata, %s_tvalid, %s_tready, %s_frame);\n", wire, wire,
                    wire, wire);
        return;
    }
    weft_append(out, "    wire %s_tlast;\n    wire [%d:0] %s_tkeep%s;\n", wire, bits / 8 - 1, wire,
                weft_hw_has_keep(stream) ? "" : weft_format(out->arena, " = {%d{1'b1}}", bits / 8));
    weft_append(ports, ", .%s_tlast(%s_tlast)", wire, wire);
    if (weft_hw_has_keep(stream))
        weft_append(ports, ", .%s_tkeep(%s_tkeep)", wire, wire);
    weft_append(out,
                "    %s_tb_sink #(.WIDTH(%d), .BEATS(%" PRId64 "), .ROW_BEATS(%" PRId64 "), .KEPT_BYTES(%" PRId64
                "), .FILE(\"%s_out.hex\"),\n",
                d->name, bits, stream->rows * row_beats, row_beats, last_lanes * (bits / 8 / stream->lanes), name);
    /* A source offers its first beat in clock 1. Without one, the pipeline starts in clock 0. */
    weft_append(out, "        .FIRST_CLOCK(64'd%" PRId64 "), .PERIOD(64'd%" PRId64 ")) %s_sink (\n",
                stream->time + (d->lead ? 1 + HW_PORT_CLOCKS : 1), d->layout->period, name);
    weft_append(
        out,
        "        clk, reset, stalls, clock, frames, %s_tdata, %s_tkeep, %s_tlast, %s_tvalid, %s_tready, %s_frame);\n",
        wire, wire, wire, wire, wire, wire);
}

const char *weft_hw_print_bench(weft_arena *arena, const hw_design *d)
{
    weft_text out = {.arena = arena}, ports = out, done = out;
    int64_t period = d->layout->period, latency = weft_hw_latency(d);
    weft_append(&out,
                "// A test bench for %s. Weft generated it.\n//\n"
                "// It sends frames back to back, and checks the latency and the rate. Then every stream stalls at "
                "random, and the\n"
                "// results must stay the same. It prints PASSED, or stops with $fatal. It does not know the right "
                "values, which\n"
                "// `weft run --target verilog --check` tests.\n//\n"
                "//   +files     reads each input from NAME_in.hex, a beat on each line, and writes each output to "
                "NAME_out.hex\n"
                "//   +frames=N  sends so many frames\n\n"
                "module %s_tb;\n    reg clk = 1'b0, reset = 1'b1;\n    reg [63:0] clock = 0;\n    reg [31:0] frames;\n"
                "    wire stalls = clock >= 64'd%" PRId64 ";\n"
                "    initial if (!$value$plusargs(\"frames=%%d\", frames)) frames = %" PRId64
                ";\n    always #1 clk = !clk;\n",
                d->name, d->name, latency + 2 * period, weft_hw_test_frames(d));
    WEFT_EACH (stream, d->streams) {
        weft_append(&out, "\n");
        if (stream->node)
            print_stream(d, stream, &out, &ports);
        else
            print_port(stream, &out, &ports);
        if (stream->node)
            weft_append(&done, " && %c_axis_%s_frame == frames", stream->is_output ? 'm' : 's', stream->tensor->name);
    }
    weft_append(&out,
                "\n    %s tested (\n        .aclk(clk), .aresetn(!reset)%s);\n\n"
                "    always @(posedge clk) begin\n        reset <= 1'b0;\n        clock <= reset ? 0 : clock + 1;\n"
                "        if (!reset%s) begin\n"
                "            $display(\"PASSED: %%0d frames in %%0d clocks\", frames, clock);\n            $finish;\n  "
                "      end\n"
                "        if (clock > 64'd%d * (64'd%" PRId64 " + 64'd%" PRId64
                " * frames)) $fatal(1, \"FAILED: the pipeline hangs\");\n"
                "    end\nendmodule\n",
                weft_hw_module_name(arena, d->name), weft_text_string(&ports), weft_text_string(&done),
                100 * d->streams.count, latency + 100, period);
    weft_hw_print_library(d, weft_rtl_bench, &out);
    return out.bytes;
}
