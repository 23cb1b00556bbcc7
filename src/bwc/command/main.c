/* The bwc command. */
#include "bwc/command/eas3.h"
#include "bwc/command/files.h"
#include "bwc/command/options.h"
#include "bwc/command/report.h"
#include "runtime/device.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

typedef struct command {
    int argc;
    char **argv;
    bwc_options options;
    bwc_files files;
    weft_context *context;
    weft_bwc *codec;
    double shown_at; /* When progress was last shown, or the work began. */
    bool has_open_line;
} command;

static volatile sig_atomic_t stopped_by;

static void note_signal(int number)
{
    stopped_by = number;
}

/* From now on a signal waits until the unfinished output is gone, which has a name on some file systems. */
static void defer_signals(void)
{
    const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU, SIGUSR1, SIGUSR2};
    for (int k = 0; k < WEFT_COUNT(signals); k++) {
        struct sigaction former;
        if (sigaction(signals[k], NULL, &former) == 0 && former.sa_handler != SIG_IGN)
            sigaction(signals[k], &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART},
                      NULL);
    }
}

static void obey_signal(command *self)
{
    if (stopped_by) {
        weft_outputs_finish(&self->files.outputs, WEFT_ERR_FILE, NULL);
        raise(stopped_by);
    }
}

static void end_progress(command *self)
{
    if (self->has_open_line)
        fputs("\r\033[K", stderr);
    self->has_open_line = false;
}

static void show_progress(void *data, double fraction)
{
    command *self = data;
    obey_signal(self);
    bool is_terminal = isatty(STDERR_FILENO);
    if (fraction == 1) {
        end_progress(self);
    } else if (weft_clock_seconds() - self->shown_at > (is_terminal ? 0.5 : 2)) {
        fprintf(stderr, is_terminal ? "\rbwc: %s: %.0f%%" : "bwc: %s: %.0f%%\n", self->options.input, 100 * fraction);
        self->shown_at = weft_clock_seconds();
        self->has_open_line = is_terminal;
    }
}

static void check(command *self, weft_status status, const char *path, const weft_diag *diag)
{
    if (status)
        weft_throw(self->files.arena, status, "%s%s%s", path ? path : "", path ? ": " : "", diag->message);
}

static void check_output(command *self)
{
    const bwc_options *options = &self->options;
    struct stat input, output;
    weft_diag diag;
    if (stat(options->input, &input) == 0 && stat(options->output, &output) == 0 && input.st_dev == output.st_dev &&
        input.st_ino == output.st_ino)
        weft_throw(self->files.arena, WEFT_ERR_FILE, "%s is the input, and cannot be the output too", options->output);
    if (!options->may_replace && lstat(options->output, &output) == 0)
        weft_throw(self->files.arena, WEFT_ERR_FILE, "%s exists: to replace it, name it with -O or give --force",
                   options->output);
    check(self, weft_outputs_probe(options->output, &diag), NULL, &diag);
}

static weft_bwc_info inspect(command *self, weft_bwc_buffer stream)
{
    weft_diag diag;
    weft_bwc_info info = {.struct_bytes = sizeof info};
    check(self, weft_bwc_inspect(self->codec, stream, &self->options.selection, &info, &diag), self->options.input,
          &diag);
    if (info.has_tiles_along_t && !info.has_checksums)
        fputs("bwc: warning: upstream wrote this with tiles along t, so every tile holds the first time steps\n",
              stderr);
    return info;
}

static void warn_of_settings(const weft_bwc_settings *asked, const weft_bwc_info *info)
{
    if (info->is_compact)
        return;
    bool is_block_changed = false;
    for (int axis = 0; axis < WEFT_BWC_AXES; axis++)
        is_block_changed |=
            asked->block[axis] && info->field->size[axis] > 1 && asked->block[axis] != info->settings->block[axis];
    if (is_block_changed)
        fputs("bwc: warning: the code-block's exponents do not add up to 4 to 20, so the default is used\n", stderr);
    if (!asked->is_fast && (info->has_odd_tiles || info->has_tiles_along_t))
        fputs("bwc: warning: upstream misreads tiles along t, and those that are no multiple of 2^levels\n", stderr);
}

static weft_bwc_buffer make_stream(command *self, weft_bytes aux)
{
    bwc_options *options = &self->options;
    weft_bwc_settings settings = options->settings;
    weft_diag diag;
    settings.aux = aux.data;
    settings.aux_bytes = aux.count;
    weft_bwc_buffer stream = {0};
    check(self, weft_bwc_bound(&options->field, &settings, &stream.size_bytes, &diag), options->input, &diag);
    stream.bytes = weft_bwc_map_memory(&self->files, stream.size_bytes);
    check(self, weft_bwc_compress(self->codec, &options->field, &settings, stream, &stream.size_bytes, &diag),
          options->input, &diag);
    return stream;
}

/* Upstream's command crashes without an EAS3 header. A stream that it cannot read at all does without one. */
static void compress(command *self)
{
    bwc_options *options = &self->options;
    const weft_bwc_settings *settings = &options->settings;
    weft_diag diag;
    weft_bytes aux = weft_bwc_load_field(&self->files, options->input, &options->field);
    bool needs_header = !aux.count && !settings->is_fast;
    weft_bwc_buffer stream =
        make_stream(self, needs_header ? weft_bwc_short_eas3_header(self->files.arena, &options->field) : aux);
    if (needs_header && inspect(self, stream).is_compact)
        stream = make_stream(self, aux);
    defer_signals();
    check(self,
          weft_outputs_add(&self->files.outputs, options->output, &(weft_bytes){stream.bytes, stream.size_bytes}, 1,
                           &diag),
          NULL, &diag);
    weft_bwc_info info = inspect(self, stream);
    warn_of_settings(settings, &info);
    if (options->is_verbose)
        bwc_print_header(&info, stream.size_bytes);
}

/* A .npy file does not say which of its axes are used, or which counts parameters. */
static bool has_same_axes(const weft_bwc_field *first, const weft_bwc_field *second)
{
    int64_t lengths[2][WEFT_BWC_AXES + 1] = {0};
    for (int k = 0; k < 2; k++) {
        const weft_bwc_field *field = k ? second : first;
        for (int axis = 0, count = 0; axis <= WEFT_BWC_AXES; axis++) {
            int64_t length = axis < WEFT_BWC_AXES ? field->size[axis] : field->parameters;
            if (length > 1)
                lengths[k][count++] = length;
        }
    }
    return memcmp(lengths[0], lengths[1], sizeof lengths[0]) == 0;
}

static void read_stream(command *self)
{
    bwc_options *options = &self->options;
    weft_bytes file = weft_bwc_map_file(&self->files, options->input);
    weft_bwc_buffer stream = {(void *)file.data, file.count, false};
    weft_bwc_info info = inspect(self, stream);
    if (options->mode == 'H' || options->is_verbose)
        bwc_print_header(&info, file.count);
    if (options->mode == 'H')
        return;
    weft_bwc_field field = *info.field, stored = field;
    if (options->mode == 'D') {
        defer_signals();
        weft_bwc_create_field(&self->files, options->output, &stored,
                              (weft_bytes){info.settings->aux, info.settings->aux_bytes});
    } else {
        weft_bwc_load_field(&self->files, options->reference, &options->field);
        if (!has_same_axes(&options->field, &field))
            weft_throw(self->files.arena, WEFT_ERR_FORMAT, "%s and %s differ in shape", options->reference,
                       options->input);
    }
    if (stored.values && stored.type == field.type)
        field = stored;
    else
        field.values = weft_bwc_map_memory(&self->files, weft_bwc_field_bytes(&field));
    weft_diag diag;
    check(self, weft_bwc_decompress(self->codec, stream, &options->selection, &field, &diag), options->input, &diag);
    if (options->mode == 'A')
        bwc_print_errors(&info, &options->field, &field);
    else if (stored.type != field.type)
        weft_bwc_convert_field(&self->files, options->output, &field, &stored);
}

static void work(weft_arena *arena, void *data)
{
    (void)arena;
    command *self = data;
    const bwc_options *options = &self->options;
    weft_diag diag;
    if (options->output)
        check_output(self);
    check(self,
          weft_context_open(options->mode == 'H' ? "cpu" : options->target, options->threads, &self->context, &diag),
          NULL, &diag);
    if (weft_context_describe(self->context)->passed_over)
        fprintf(stderr, "bwc: warning: %s\n", weft_context_describe(self->context)->passed_over);
    check(self, weft_bwc_create(self->context, &self->codec, &diag), NULL, &diag);
    if (options->is_verbose)
        printf("input             %s\noutput            %s\ndevice            %s\n", options->input,
               options->output ? options->output : "none", weft_context_describe(self->context)->name);
    self->shown_at = weft_clock_seconds();
    weft_bwc_set_progress(self->codec, show_progress, self);
    (options->mode == 'C' ? compress : read_stream)(self);
    obey_signal(self);
}

static void parse(weft_arena *arena, void *data)
{
    command *self = data;
    bwc_parse_options(arena, self->argc, self->argv, &self->options);
}

int main(int argc, char **argv)
{
    weft_arena arena = {0};
    command self = {.argc = argc, .argv = argv, .files.arena = &arena};
    weft_diag diag;
    int exit_status = 0;
    if (weft_try(&arena, &diag, parse, &self)) {
        fprintf(stderr, "bwc: %s\nTry 'bwc --help'.\n", diag.message);
        exit_status = EX_USAGE;
    } else if (self.options.mode == 'h') {
        fputs(bwc_usage, stdout);
    } else if (self.options.mode == 'V') {
        printf("bwc %s\n", weft_version());
    } else if (weft_bwc_close_files(&self.files, weft_try(&arena, &diag, work, &self), &diag)) {
        end_progress(&self);
        fprintf(stderr, "bwc: %s\n", diag.message);
        exit_status = 1;
    }
    weft_bwc_destroy(self.codec);
    weft_context_destroy(self.context);
    weft_arena_free(&arena);
    return exit_status;
}
