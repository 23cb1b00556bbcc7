/* The functions of weft/bwc.h. */
#include "api/handles.h"
#include "api/support.h"
#include "bwc/budget.h"
#include "bwc/codec.h"
#include "bwc/kernels/values.h"

#include <stdlib.h>

weft_status weft_bwc_create(weft_context *context, weft_bwc **out, weft_diag *diag)
{
    *out = NULL;
    weft_status status = weft_context_require_device(context, diag);
    if (status)
        return status;
    if (context->machine.dialect == WEFT_DIALECT_OPENCL && context->is_automatic) {
        weft_context *cpu;
        if (!(status = weft_context_open("cpu", context->threads, &cpu, diag)))
            status = weft_bwc_create(cpu, out, diag);
        weft_context_destroy(cpu);
        return status;
    }
    if (context->machine.dialect == WEFT_DIALECT_OPENCL)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "BigWhoop runs on the targets cpu, cuda and hip, not on opencl");
    if (!(*out = calloc(1, sizeof **out)))
        return weft_out_of_memory(diag);
    atomic_fetch_add(&context->references, 1);
    (*out)->context = context;
    weft_bwc_start_engine(&(*out)->engine, context->device);
    return WEFT_OK;
}

void weft_bwc_destroy(weft_bwc *codec)
{
    if (!codec)
        return;
    weft_bwc_stop_engine(&codec->engine);
    weft_arena_free(&codec->inspected);
    weft_context_destroy(codec->context);
    free(codec);
}

void weft_bwc_set_stream(weft_bwc *codec, void *stream)
{
    codec->engine.stream = stream;
}

void weft_bwc_set_progress(weft_bwc *codec, weft_bwc_progress *callback, void *data)
{
    codec->engine.progress = callback;
    codec->engine.progress_data = data;
}

typedef struct call {
    bwc_engine *engine;
    weft_bwc_field field;
    weft_bwc_settings settings;
    weft_bwc_selection selection;
    weft_bwc_buffer buffer;
    weft_bwc_info info;
    i64 bytes;
} call;

static weft_status import_field(call *self, const weft_bwc_field *field, weft_diag *diag)
{
    weft_status status = weft_import_struct(&self->field, sizeof self->field, field, diag);
    for (int axis = 0; axis < BWC_AXES; axis++)
        self->field.size[axis] += !self->field.size[axis];
    self->field.parameters += !self->field.parameters;
    return status;
}

static weft_status run(call *self, void (*work)(weft_arena *, void *), weft_diag *diag)
{
    weft_arena arena = {0};
    weft_status status = weft_try(&arena, diag, work, self);
    weft_arena_free(&arena);
    if (status && self->engine) /* The caller may free its memory now. */
        weft_device_synchronize(self->engine->device, self->engine->stream, NULL);
    return status;
}

static void begin(weft_arena *arena, call *self)
{
    const weft_bwc_field *field = &self->field;
    self->engine->arena = arena;
    self->engine->reported = 0;
    if (!field->values)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the field has no values");
    if (field->is_on_device && (field->is_big_endian || (uintptr_t)field->values % (field->type == WEFT_F64 ? 8 : 4)))
        weft_throw(arena, WEFT_ERR_ARGUMENT, "values on the device must be aligned, and in its own byte order");
}

static void end(const call *self)
{
    weft_bwc_finish(self->engine);
    self->engine->tile_start = 1;
    weft_bwc_report(self->engine, 0);
}

/* A chunk outgrows its values only by the headers of a compact stream, and only if they look like a stream. */
static void bound(weft_arena *arena, void *data)
{
    enum { HEADER_BYTES = 128, VALUES_PER_HEADER_BYTE = 1 << 20 };
    call *self = data;
    bwc_format format;
    const weft_bwc_settings settings =
        self->settings.is_chunk ? weft_bwc_chunk_settings(arena, &self->field, self->settings) : self->settings;
    weft_bwc_choose_format(arena, &self->field, &settings, false, &format);
    i64 values = weft_bwc_count_values(&format);
    self->bytes = settings.is_chunk     ? values * format.value_bytes + HEADER_BYTES + values / VALUES_PER_HEADER_BYTE
                  : settings.rate_count ? weft_bwc_size_limit(&format, format.layers - 1)
                                        : weft_bwc_worst_size(&format);
    if (settings.is_chunk && settings.rate_count)
        weft_bwc_start_budget(arena, WEFT_NEW(arena, bwc_budget), &format, false);
}

static weft_status run_encoder(call *self, void (*work)(weft_arena *, void *), const weft_bwc_field *field,
                               const weft_bwc_settings *settings, size_t *bytes, weft_diag *diag)
{
    weft_status status = import_field(self, field, diag);
    if (!status && !(status = weft_import_struct(&self->settings, sizeof self->settings, settings, diag)))
        status = run(self, work, diag);
    *bytes = status ? 0 : (size_t)self->bytes;
    return status;
}

weft_status weft_bwc_bound(const weft_bwc_field *field, const weft_bwc_settings *settings, size_t *bytes,
                           weft_diag *diag)
{
    return run_encoder(&(call){0}, bound, field, settings, bytes, diag);
}

static void compress(weft_arena *arena, void *data)
{
    call *self = data;
    begin(arena, self);
    self->bytes =
        self->settings.is_chunk
            ? weft_bwc_encode_chunk(self->engine, &self->field, &self->settings, self->buffer)
            : weft_bwc_encode_field(self->engine, &self->field, &self->settings, (bwc_chunk){0}, self->buffer);
    if ((u64)self->bytes > self->buffer.size_bytes)
        weft_throw(arena, WEFT_ERR_MEMORY, "the stream has %lld bytes, but there is room for only %zu", self->bytes,
                   self->buffer.size_bytes);
    end(self);
}

weft_status weft_bwc_compress(weft_bwc *codec, const weft_bwc_field *field, const weft_bwc_settings *settings,
                              weft_bwc_buffer room, size_t *written_bytes, weft_diag *diag)
{
    room.size_bytes = room.bytes ? room.size_bytes : 0;
    return run_encoder(&(call){.engine = &codec->engine, .buffer = room}, compress, field, settings, written_bytes,
                       diag);
}

static weft_bwc_field field_of(const bwc_opened *stream)
{
    const bwc_format *format = &stream->format;
    weft_bwc_field field = {.struct_bytes = sizeof field,
                            .type = format->value_bytes == sizeof(float) ? WEFT_F32 : WEFT_F64,
                            .parameters = format->parameters,
                            .rank = format->rank};
    for (int axis = 0; axis < BWC_AXES; axis++) {
        field.size[axis] = stream->part.region.high[axis] - stream->part.region.low[axis];
        if (format->size[axis] > 1 || !axis)
            field.rank = WEFT_MAX(field.rank, axis + 1);
    }
    return field;
}

static void inspect(weft_arena *arena, void *data)
{
    call *self = data;
    self->engine->arena = arena;
    const bwc_opened *stream = weft_bwc_open(self->engine, self->buffer, &self->selection);
    const bwc_format *format = &stream->format;
    weft_bwc_field field = field_of(stream);
    weft_bwc_settings settings = {
        .struct_bytes = sizeof settings,
        .rates = format->rates,
        .rate_count = format->has_max_error ? 0 : format->layers,
        .has_max_error = format->has_max_error,
        .has_fill = format->has_fill,
        .max_error = format->max_error,
        .fill = bwc_value_of(format->fill_bits, field.type == WEFT_F64),
        .is_fast = format->is_fast,
        .is_resilient = format->is_resilient,
        .has_levels = true,
        .q = format->q,
        .aux = format->aux.count ? weft_copy(arena, format->aux.data, format->aux.count, 1) : NULL,
        .comment = format->comment.count ? weft_copy(arena, format->comment.data, format->comment.count, 1) : NULL,
        .aux_bytes = format->aux.count,
        .comment_bytes = format->comment.count};
    for (int axis = 0; axis < BWC_AXES; axis++) {
        settings.tile[axis] = format->tile[axis];
        settings.levels[axis] = format->levels[axis];
        settings.block[axis] = format->block[axis];
        settings.precinct[axis] = format->precinct[axis];
        self->info.has_odd_tiles |=
            format->tile[axis] < format->size[axis] && format->tile[axis] % (1LL << format->levels[axis]);
    }
    self->info.field = weft_copy(arena, &field, 1, sizeof field);
    self->info.settings = weft_copy(arena, &settings, 1, sizeof settings);
    self->info.is_compact = format->is_compact;
    self->info.has_checksums = format->is_extended;
    self->info.has_tiles_along_t = format->tile[3] < format->size[3];
}

weft_status weft_bwc_inspect(weft_bwc *codec, weft_bwc_buffer stream, const weft_bwc_selection *selection,
                             weft_bwc_info *info, weft_diag *diag)
{
    call self = {.engine = &codec->engine, .buffer = stream};
    weft_status status = weft_import_struct(&self.selection, sizeof self.selection, selection, diag);
    weft_arena_free(&codec->inspected);
    if (status || (status = weft_try(&codec->inspected, diag, inspect, &self)))
        return status;
    return weft_export_struct(info, &self.info, sizeof self.info, diag);
}

static void decompress(weft_arena *arena, void *data)
{
    call *self = data;
    begin(arena, self);
    bwc_opened *stream = weft_bwc_open(self->engine, self->buffer, &self->selection);
    weft_bwc_field wanted = field_of(stream);
    if (self->field.type != wanted.type || self->field.parameters != wanted.parameters ||
        memcmp(self->field.size, wanted.size, sizeof wanted.size) != 0)
        weft_throw(arena, WEFT_ERR_ARGUMENT,
                   "the stream decodes to %d of %lld x %lld x %lld x %lld %s, which the field is not",
                   wanted.parameters, (i64)wanted.size[0], (i64)wanted.size[1], (i64)wanted.size[2],
                   (i64)wanted.size[3], weft_type_name(wanted.type));
    weft_bwc_decode_field(self->engine, stream, &self->field);
    end(self);
}

weft_status weft_bwc_decompress(weft_bwc *codec, weft_bwc_buffer stream, const weft_bwc_selection *selection,
                                const weft_bwc_field *field, weft_diag *diag)
{
    call self = {.engine = &codec->engine, .buffer = stream};
    weft_status status = import_field(&self, field, diag);
    if (status || (status = weft_import_struct(&self.selection, sizeof self.selection, selection, diag)))
        return status;
    return run(&self, decompress, diag);
}
