/* bwc.h, over weft/bwc.h. */
#include "base/arena.h"
#include "base/number.h"
#include "bwc/adapters/adapter.h"
#include "bwc/markers.h"

#include <bwc.h>
#include <string.h>

enum { MAX_LAYERS = 255, USUAL_LEVELS = 4, MAX_Q = 62 };

/* The caller sees the first member of each. */
typedef struct whole_codec {
    bwc_codec open;
    bool has_rates; /* Else its one rate is the raw size, which serves only if no lossless stream fits in that. */
    double rates[WEFT_BWC_MAX_LAYERS];
    float bitrates[MAX_LAYERS];
} whole_codec;

typedef struct whole_header {
    bwc_header open;
    float bitrates[MAX_LAYERS];
} whole_header;

static uchar report(weft_status status, const weft_diag *diag)
{
    if (status)
        fprintf(stderr, "bwc: %s\n", diag->message);
    return status != WEFT_OK;
}

bwc_stream *bwc_init_stream(void *input, void *output, bwc_mode mode)
{
    bwc_stream *stream = malloc(sizeof *stream);
    if (stream)
        *stream = (bwc_stream){.inp = input, .out = output, .mode = mode};
    return stream;
}

static uchar fill_span(bwc_span *span, const void *bytes, size_t size)
{
    free(span->memory);
    *span = (bwc_span){size ? calloc(size + 1, 1) : NULL, 0};
    if (span->memory)
        memcpy(span->memory, bytes, span->size = size);
    return span->size != size;
}

static uchar attach(bwc_span **span, const void *bytes, size_t size)
{
    if (!*span && size && !(*span = calloc(1, sizeof **span)))
        return 1;
    return *span && fill_span(*span, bytes, size);
}

uchar bwc_set_aux(bwc_stream *stream, const char *bytes, uint32 size)
{
    return attach(&stream->codestream.aux, bytes, size);
}

uchar bwc_set_com(bwc_stream *stream, const char *bytes, uint16 size)
{
    return attach(&stream->codestream.com, bytes, size);
}

bwc_codec *bwc_alloc_decoder(void)
{
    whole_codec *codec = calloc(1, sizeof *codec);
    if (codec)
        codec->open = (bwc_codec){.control.bitrate = codec->bitrates, .mode = decomp};
    return (bwc_codec *)codec;
}

bwc_codec *bwc_alloc_coder(uint64 nx, uint64 ny, uint64 nz, uint64 nt, uint8 parameters, bwc_precision type)
{
    if (!nx || !ny || !nz || !nt || !parameters || (type != bwc_precision_single && type != bwc_precision_double)) {
        fputs("bwc: a field needs sizes and parameters of at least 1, and single or double precision\n", stderr);
        return NULL;
    }
    bwc_codec *codec = bwc_alloc_decoder();
    if (!codec)
        return NULL;
    codec->info = (bwc_gl_inf){nx, ny, nz, nt, parameters, type};
    codec->mode = comp;
    bwc_set_decomp(codec, USUAL_LEVELS, USUAL_LEVELS, USUAL_LEVELS, USUAL_LEVELS);
    return codec;
}

void bwc_free_codec(bwc_codec *codec)
{
    free(codec);
}

#define SET_AXES(control, name, x, y, z, t) \
    ((control).name##X = (x), (control).name##Y = (y), (control).name##Z = (z), (control).name##TS = (t))
#define AXES_OF(control, name) (control).name##X, (control).name##Y, (control).name##Z, (control).name##TS

static uint64 tile_size(uint64 length, uint64 given, bwc_tile_instr kind)
{
    return !given ? length : kind == bwc_tile_numbof ? (length - 1) / given + 1 : WEFT_MIN(given, length);
}

void bwc_set_tiles(bwc_codec *codec, uint64 x, uint64 y, uint64 z, uint64 t, bwc_tile_instr kind)
{
    const bwc_gl_inf *info = &codec->info;
    SET_AXES(codec->control, tileSize, tile_size(info->nX, x, kind), tile_size(info->nY, y, kind),
             tile_size(info->nZ, z, kind), tile_size(info->nTS, t, kind));
}

void bwc_set_decomp(bwc_codec *codec, uint8 x, uint8 y, uint8 z, uint8 t)
{
    SET_AXES(codec->control, decomp, x, y, z, t);
}

void bwc_set_precincts(bwc_codec *codec, uint8 x, uint8 y, uint8 z, uint8 t)
{
    SET_AXES(codec->control, precSize, x, y, z, t);
}

void bwc_set_codeblocks(bwc_codec *codec, uint8 x, uint8 y, uint8 z, uint8 t)
{
    SET_AXES(codec->control, cb, x, y, z, t);
}

void bwc_set_qm(bwc_codec *codec, uint8 q)
{
    if (q > MAX_Q)
        fprintf(stderr, "bwc: warning: Q must be at most %d, and stays as it was\n", MAX_Q);
    else
        codec->control.Qm = q;
}

void bwc_set_error_resilience(bwc_codec *codec)
{
    codec->control.error_resilience = !codec->control.error_resilience;
}

static weft_bwc_field field_of(const bwc_codec *codec, void *values)
{
    return (weft_bwc_field){.struct_bytes = sizeof(weft_bwc_field),
                            .type = codec->info.data_prec == bwc_precision_single ? WEFT_F32 : WEFT_F64,
                            .size = {AXES_OF(codec->info, n)},
                            .parameters = codec->info.nPar,
                            .values = values};
}

static weft_bwc_settings settings_of(const bwc_codec *codec, const bwc_stream *stream)
{
    const bwc_span *aux = stream->codestream.aux, *com = stream->codestream.com;
    return (weft_bwc_settings){.struct_bytes = sizeof(weft_bwc_settings),
                               .rates = ((const whole_codec *)codec)->rates,
                               .rate_count = codec->control.nLayers,
                               .is_resilient = codec->control.error_resilience,
                               .tile = {AXES_OF(codec->control, tileSize)},
                               .has_levels = true,
                               .levels = {AXES_OF(codec->control, decomp)},
                               .block = {AXES_OF(codec->control, cb)},
                               .precinct = {AXES_OF(codec->control, precSize)},
                               .q = codec->control.Qm,
                               .aux = aux ? aux->memory : NULL,
                               .comment = com ? com->memory : NULL,
                               .aux_bytes = aux ? aux->size : 0,
                               .comment_bytes = com ? com->size : 0};
}

/* The caller's buffer is taken to be as large as the raw values, so no rate may ask for more. */
static weft_status take_rates(whole_codec *codec, const char *text, weft_diag *diag)
{
    const char separators[] = ", -";
    const double nearest = 0.01;
    int count = 0;
    while (*(text += strspn(text, separators))) {
        char word[64];
        int length = (int)strcspn(text, separators);
        weft_number rate;
        snprintf(word, sizeof word, "%.*s", length, text);
        text += length;
        if (!weft_number_parse(WEFT_F64, word, &rate) || !(rate.f > 0 && rate.f <= 64) || count == WEFT_BWC_MAX_LAYERS)
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "'%s' is not one of at most 127 rates above 0 and up to 64",
                             word);
        rate.f = WEFT_MIN(rate.f, 8 * codec->open.info.data_prec);
        bool is_new = true;
        for (int k = 0; k < count; k++)
            is_new &= rate.f < codec->rates[k] || rate.f >= codec->rates[k] + nearest;
        if (is_new)
            codec->rates[count++] = rate.f;
    }
    codec->has_rates = count > 0;
    if (!count)
        codec->rates[count++] = 8 * codec->open.info.data_prec;
    for (int k = 0; k < count; k++)
        codec->bitrates[k] = (float)codec->rates[k];
    codec->open.control.nLayers = (uint8)count;
    return WEFT_OK;
}

uchar bwc_create_compression(bwc_codec *codec, bwc_stream *stream, const char *rates)
{
    weft_diag diag;
    size_t bytes;
    weft_status status = take_rates((whole_codec *)codec, rates ? rates : "", &diag);
    weft_bwc_field field = field_of(codec, NULL);
    weft_bwc_settings settings = settings_of(codec, stream);
    return report(status ? status : weft_bwc_bound(&field, &settings, &bytes, &diag), &diag);
}

static bool fits_lossless(weft_bwc *coder, const weft_bwc_field *field, weft_bwc_settings settings,
                          weft_bwc_buffer room, size_t *bytes)
{
    settings.rate_count = 0;
    return weft_bwc_compress(coder, field, &settings, room, bytes, NULL) == WEFT_OK;
}

size_t bwc_compress(bwc_codec *codec, bwc_stream *stream)
{
    weft_diag diag;
    weft_bwc *coder = NULL;
    weft_bwc_field field = field_of(codec, stream->inp);
    weft_bwc_settings settings = settings_of(codec, stream);
    weft_bwc_buffer room = {stream->out, 0, false};
    size_t bytes = 0;
    weft_status status = codec->control.nLayers
                             ? weft_bwc_bound(&field, &settings, &room.size_bytes, &diag)
                             : weft_fail(&diag, WEFT_ERR_ARGUMENT, "bwc_create_compression has not succeeded");
    if (!status && !(status = open_adapter_codec(&coder, &diag)) &&
        (((whole_codec *)codec)->has_rates || !fits_lossless(coder, &field, settings, room, &bytes)))
        status = weft_bwc_compress(coder, &field, &settings, room, &bytes, &diag);
    weft_bwc_destroy(coder);
    report(status, &diag);
    return codec->control.codestreamSize = bytes;
}

/* Foreign bytes get a length of 2, which is enough to refuse them. */
static weft_bwc_buffer declared_buffer(void *input)
{
    const uchar *bytes = input;
    int start = bytes ? bytes[0] << 8 | bytes[1] : 0;
    if (start == COMPACT_MAGIC >> 8 && bytes[2] == (uchar)COMPACT_MAGIC) {
        weft_bwc_buffer compact = {input, 0, false};
        for (int at = COMPACT_MAGIC_BYTES + 1, goes_on = 1; goes_on && at < 16; goes_on = bytes[at++] >> 7)
            compact.size_bytes = compact.size_bytes << 7 | (bytes[at] & 0x7F);
        return compact;
    }
    int at = start == MARKER_START ? 2 : start == FAST_MAGIC >> 40 ? FAST_MAGIC_BYTES + 1 : 0;
    weft_bwc_buffer buffer = {input, at ? 0 : 2, false};
    for (int k = 0; at && k < 8; k++)
        buffer.size_bytes = buffer.size_bytes << 8 | bytes[at + k];
    return buffer;
}

static uchar describe(const weft_bwc_info *info, size_t bytes, whole_header *header)
{
    const weft_bwc_settings *given = info->settings;
    const int64_t *size = info->field->size, *tile = given->tile;
    bwc_gl_ctrl *control = &header->open.control;
    header->open.info = (bwc_gl_inf){size[0],
                                     size[1],
                                     size[2],
                                     size[3],
                                     (uint8)info->field->parameters,
                                     (bwc_precision)weft_type_bytes(info->field->type)};
    *control = (bwc_gl_ctrl){.Qm = (uint8)given->q,
                             .nLayers = (uint8)WEFT_MAX(given->rate_count, 1),
                             .error_resilience = (uchar)given->is_resilient,
                             .bitrate = header->bitrates,
                             .codestreamSize = bytes};
    SET_AXES(*control, tileSize, tile[0], tile[1], tile[2], tile[3]);
    SET_AXES(*control, decomp, given->levels[0], given->levels[1], given->levels[2], given->levels[3]);
    SET_AXES(*control, precSize, given->precinct[0], given->precinct[1], given->precinct[2], given->precinct[3]);
    SET_AXES(*control, cb, given->block[0], given->block[1], given->block[2], given->block[3]);
    for (int layer = 0; layer < control->nLayers; layer++)
        header->bitrates[layer] = (float)given->rates[layer];
    return fill_span(&header->open.aux, given->aux, given->aux_bytes) |
           fill_span(&header->open.com, given->comment, given->comment_bytes);
}

bwc_header *bwc_open_header(void *input)
{
    weft_diag diag;
    weft_bwc *coder = NULL;
    weft_bwc_info info = {.struct_bytes = sizeof info};
    weft_bwc_buffer buffer = declared_buffer(input);
    weft_status status = open_adapter_codec(&coder, &diag);
    if (!status)
        status = weft_bwc_inspect(coder, buffer, NULL, &info, &diag);
    whole_header *header = report(status, &diag) ? NULL : calloc(1, sizeof *header);
    if (header && describe(&info, buffer.size_bytes, header)) {
        bwc_close_header(&header->open);
        header = NULL;
    }
    weft_bwc_destroy(coder);
    return (bwc_header *)header;
}

void bwc_close_header(bwc_header *header)
{
    if (!header)
        return;
    free(header->aux.memory);
    free(header->com.memory);
    free(header);
}

uchar bwc_create_decompression(bwc_codec *codec, bwc_stream *stream, uint8 layer)
{
    (void)layer;
    bwc_header *header = bwc_open_header(stream->inp);
    if (!header)
        return 1;
    codec->info = header->info;
    codec->control = header->control;
    codec->control.bitrate =
        memcpy(((whole_codec *)codec)->bitrates, header->control.bitrate, MAX_LAYERS * sizeof(float));
    uchar status = attach(&stream->codestream.aux, header->aux.memory, header->aux.size) |
                   attach(&stream->codestream.com, header->com.memory, header->com.size);
    bwc_close_header(header);
    return status;
}

uchar bwc_decompress(bwc_codec *codec, bwc_stream *stream)
{
    weft_diag diag;
    weft_bwc *coder = NULL;
    weft_bwc_field field = field_of(codec, stream->out);
    weft_status status = open_adapter_codec(&coder, &diag);
    if (!status)
        status = weft_bwc_decompress(coder, declared_buffer(stream->inp), NULL, &field, &diag);
    weft_bwc_destroy(coder);
    return report(status, &diag);
}
