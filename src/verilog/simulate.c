/* Runs a design's test bench in Icarus Verilog or Verilator, with the arrays as files of beats. */
#include "verilog/design.h"

#include "runtime/system.h"
#include "runtime/watch.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Work counts signals times clocks. Icarus starts at once, and Verilator takes seconds but then runs far faster. */
static const double most_work_to_stall = 2e6, most_work_for_icarus = 1e7;

enum { F32_UNIT_WORK = 40, MOST_BEATS = 1 << 26, QUOTED_BYTES = 600 };

typedef struct simulation {
    const weft_hardware *hardware;
    void *const *arrays;
    weft_arena *arena;
    char folder[PATH_MAX];
    FILE *file; /* NULL, or one that is to be closed. */
    int logs;
} simulation;

static bool is_installed(const char *name)
{
    char path[PATH_MAX];
    return weft_find_program(name, path);
}

static const char *choose_simulator(bool wants_speed, weft_diag *diag)
{
    static const char *const names[] = {"iverilog", "verilator"};
    const char *chosen = weft_environment("WEFT_SIMULATOR");
    if (chosen && strcmp(chosen, names[0]) != 0 && strcmp(chosen, names[1]) != 0) {
        weft_fail(diag, WEFT_ERR_ARGUMENT, "WEFT_SIMULATOR takes iverilog or verilator, not '%s'", chosen);
        return NULL;
    }
    for (int k = 0; k < WEFT_COUNT(names); k++) {
        const char *name = chosen ? chosen : names[k != wants_speed];
        if (is_installed(name))
            return name;
    }
    weft_fail(diag, WEFT_ERR_DEVICE, "there is no Verilog simulator on the PATH: install %s",
              chosen ? chosen : "Icarus Verilog (iverilog), or Verilator 5");
    return NULL;
}

const char *weft_simulator_name(weft_diag *diag)
{
    return choose_simulator(false, diag);
}

static void check_watch(const simulation *s)
{
    if (weft_should_stop(weft_thread_watch()))
        weft_throw(s->arena, WEFT_ERR_INTERRUPTED, "interrupted");
}

static void open_file(simulation *s, const char *name, const char *mode)
{
    char path[PATH_MAX];
    if (!weft_join_path(path, s->folder, name) || !(s->file = fopen(path, mode)))
        weft_throw(s->arena, WEFT_ERR_FILE, "cannot open %s in %s: %s", name, s->folder, strerror(errno));
}

static void close_file(simulation *s)
{
    bool has_failed = ferror(s->file);
    has_failed |= fclose(s->file) != 0;
    s->file = NULL;
    if (has_failed)
        weft_throw(s->arena, WEFT_ERR_FILE, "cannot use the simulation's files in %s: %s", s->folder, strerror(errno));
}

static void write_text(simulation *s, const char *name, const char *text)
{
    open_file(s, name, "we");
    fputs(text, s->file);
    close_file(s);
}

static void write_beat(simulation *s, const unsigned char *bytes, int count, int beat_bytes)
{
    static const char digits[] = "0123456789abcdef";
    for (int k = beat_bytes - 1; k >= 0; k--) {
        unsigned byte = k < count ? bytes[k] : 0xA5; /* What pads a row must not matter. */
        putc_unlocked(digits[byte >> 4], s->file);
        putc_unlocked(digits[byte & 15], s->file);
    }
    putc_unlocked('\n', s->file);
}

static void read_beat(simulation *s, unsigned char *bytes, int count, int beat_bytes)
{
    for (int k = beat_bytes - 1; k >= 0; k--) {
        char digits[3];
        if (fscanf(s->file, " %2[0-9a-f]", digits) != 1)
            weft_throw(s->arena, WEFT_ERR_DEVICE, "the simulator has not written all of an output");
        if (k < count)
            bytes[k] = (unsigned char)strtoul(digits, NULL, 16);
    }
}

/* Copies an input to its file, or an output from its file. The first value of a beat has its lowest bits. */
static void transfer(simulation *s, const hw_stream *stream)
{
    unsigned char *at = s->arrays[stream->tensor->id];
    int beat_bytes = weft_hw_beat_bits(stream) / 8;
    int64_t row_bytes = stream->row_length * (beat_bytes / stream->lanes), beats = 0;
    open_file(s, weft_format(s->arena, "%s_%s.hex", stream->tensor->name, stream->is_output ? "out" : "in"),
              stream->is_output ? "re" : "we");
    for (int64_t row = 0; row < stream->rows; row++, at += row_bytes) {
        for (int64_t done = 0; done < row_bytes; done += beat_bytes) {
            int count = (int)WEFT_MIN(beat_bytes, row_bytes - done);
            if (stream->is_output)
                read_beat(s, at + done, count, beat_bytes);
            else
                write_beat(s, at + done, count, beat_bytes);
            if (++beats % 1024 == 0)
                check_watch(s);
        }
    }
    close_file(s);
}

/* `env` starts the program in the folder, and keeps its temporary files there. Gives what it printed. */
static const char *run(simulation *s, const char *const *words)
{
    weft_strings command = {0};
    const char *const start[] = {"env", "-C", s->folder, "TMPDIR=.", "TMP=.", "MAKEFLAGS="};
    for (int k = 0; k < WEFT_COUNT(start); k++)
        WEFT_PUSH(s->arena, command, start[k]);
    for (int k = 0; k == 0 || words[k - 1]; k++)
        WEFT_PUSH(s->arena, command, words[k]);
    const char *path = weft_format(s->arena, "%s/%d.log", s->folder, s->logs++);
    int status = weft_run_program("/usr/bin/env", command.items, path);
    check_watch(s);
    char *text = weft_slurp(path, NULL), log[QUOTED_BYTES];
    snprintf(log, sizeof log, "%s", text ? text : "");
    free(text);
    if (status)
        weft_throw(s->arena, WEFT_ERR_DEVICE, "%s has failed: %s", words[0], status < 0 ? strerror(-status) : log);
    return weft_format(s->arena, "%s", log);
}

static double work_for_frames(const hw_design *d, int64_t frames)
{
    double signals = 20 * d->streams.count;
    WEFT_EACH (signal, d->signals)
        signals += (*signal)->node->kind >= HW_F32_ADD ? F32_UNIT_WORK : 1 + (*signal)->stretches.count;
    return signals * ((double)weft_hw_latency(d) + (double)frames * (double)d->layout->period);
}

static void simulate(weft_arena *arena, void *data)
{
    simulation *s = data;
    const hw_design *d = s->hardware->design;
    weft_diag diag;
    s->arena = arena;
    if (d->layout->period > MOST_BEATS)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "a frame of %" PRId64 " beats is too long to simulate; the most is %d",
                   d->layout->period, MOST_BEATS);
    if (weft_make_temporary(s->folder, &diag))
        weft_throw(arena, diag.status, "%s", diag.message);
    int64_t frames = work_for_frames(d, weft_hw_test_frames(d)) <= most_work_to_stall ? weft_hw_test_frames(d) : 1;
    /* Verilator's makefile refuses a folder whose path has a space. */
    const char *simulator =
        choose_simulator(work_for_frames(d, frames) > most_work_for_icarus && !strchr(s->folder, ' '), &diag);
    if (!simulator)
        weft_throw(arena, diag.status, "%s", diag.message);
    write_text(s, "design.v", s->hardware->source);
    write_text(s, "bench.v", s->hardware->test_bench);
    WEFT_EACH (stream, d->streams)
        if (!stream->is_output)
            transfer(s, stream);
    const char *count = weft_format(arena, "+frames=%" PRId64, frames), *log;
    if (strcmp(simulator, "iverilog") == 0) {
        run(s, (const char *[]){"iverilog", "-o", "bench", "bench.v", "design.v", NULL});
        log = run(s, (const char *[]){"vvp", "-n", "bench", "+files", count, NULL});
    } else {
        run(s, (const char *[]){"verilator", "--binary", "-j", "0", "-Wno-fatal", "--prefix", "Vbench", "bench.v",
                                "design.v", NULL});
        log = run(s, (const char *[]){"obj_dir/Vbench", "+files", count, NULL});
    }
    if (!strstr(log, "PASSED"))
        weft_throw(arena, WEFT_ERR_DEVICE, "the test bench has not passed: %s", log);
    WEFT_EACH (stream, d->streams)
        if (stream->is_output)
            transfer(s, stream);
}

weft_status weft_simulate(const weft_hardware *hardware, void *const *arrays, weft_diag *diag)
{
    weft_arena arena = {0};
    simulation s = {.hardware = hardware, .arrays = arrays};
    weft_status status = weft_try(&arena, diag, simulate, &s);
    if (s.file)
        fclose(s.file);
    weft_remove_temporary(s.folder);
    weft_arena_free(&arena);
    return status;
}
