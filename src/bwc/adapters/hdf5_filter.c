/* HDF5 filter 33000. It calls whichever HDF5 loads it, 1.10 or later, so one plugin serves the serial library, the
 * parallel one and the one inside h5py's wheel. */
#include "base/arena.h"
#include "bwc/adapters/adapter.h"

#include <H5Zbwc.h>
#include <dlfcn.h>
#include <math.h>

typedef int64_t hid;
enum { CLASS_FLOAT = 1, ORDER_LITTLE = 0, ORDER_BIG = 1, FLAG_REVERSE = 0x100, MAX_RANK = 32, CLASS_VERSION = 1 };
enum { LEAST_CHUNK_BYTES = 512 }; /* Whatever the rate, so that a tiny chunk has room beside its headers. */

#define HDF5_SYMBOLS(X)                                                                                    \
    X(H5Pget_chunk, int, (hid, int, uint64_t *))                                                           \
    X(H5Pget_filter_by_id2, int, (hid, int, unsigned *, size_t *, unsigned *, size_t, char *, unsigned *)) \
    X(H5Pmodify_filter, int, (hid, int, unsigned, size_t, const unsigned *))                               \
    X(H5Tget_class, int, (hid))                                                                            \
    X(H5Tget_order, int, (hid))                                                                            \
    X(H5Tget_size, size_t, (hid))                                                                          \
    X(H5allocate_memory, void *, (size_t, bool))                                                           \
    X(H5free_memory, int, (void *))                                                                        \
    X(H5Epush2, int, (hid, const char *, const char *, unsigned, hid, hid, hid, const char *, ...))        \
    X(H5E_ERR_CLS_g, hid, )                                                                                \
    X(H5E_PLINE_g, hid, )                                                                                  \
    X(H5E_CANTFILTER_g, hid, )
#define MEMBER(name, result, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
#define SYMBOL(name, result, parameters) {#name, offsetof(struct hdf5, name)},

static struct hdf5 {
    HDF5_SYMBOLS(MEMBER)
} h5;

static int complain(const char *message)
{
    h5.H5Epush2(0, "hdf5_filter.c", "bwc", 0, *h5.H5E_ERR_CLS_g, *h5.H5E_PLINE_g, *h5.H5E_CANTFILTER_g, "bwc: %s",
                message);
    return 0;
}

/* Sets the values that describe a chunk. Returns 0 if the filter cannot take it. */
static int describe_chunk(hid properties, hid type, unsigned *values)
{
    uint64_t dims[MAX_RANK], size[MAX_RANK] = {1, 1, 1, 1};
    int used = 0, native = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? ORDER_BIG : ORDER_LITTLE;
    for (int k = h5.H5Pget_chunk(properties, MAX_RANK, dims) - 1; k >= 0; k--)
        if (dims[k] > 1)
            size[used++] = dims[k];
    for (int half = 0; half < 2 * WEFT_BWC_AXES; half++)
        values[H5Z_BWC_CHUNK + half] = (unsigned)(size[half / 2] >> 32 * (half % 2));
    values[H5Z_BWC_PARAMETERS] = 1;
    size_t bytes = values[H5Z_BWC_VALUE_BYTES] = (unsigned)h5.H5Tget_size(type);
    return used <= WEFT_BWC_AXES && h5.H5Tget_class(type) == CLASS_FLOAT && (bytes == 4 || bytes == 8) &&
           h5.H5Tget_order(type) == native;
}

/* Values that the caller leaves out are 0. */
static int set_local(hid properties, hid type, hid space)
{
    (void)space;
    unsigned flags, values[H5Z_BWC_VALUES] = {0};
    size_t count = H5Z_BWC_VALUES;
    if (h5.H5Pget_filter_by_id2(properties, H5Z_FILTER_BWC, &flags, &count, values, 0, NULL, NULL) < 0)
        return -1;
    if (describe_chunk(properties, type, values))
        return h5.H5Pmodify_filter(properties, H5Z_FILTER_BWC, flags, H5Z_BWC_VALUES, values);
    complain("the values must be native f32 or f64, in chunks with at most 4 axes longer than 1");
    return -1;
}

static int64_t size_at(const unsigned *values, int place, int axis)
{
    return (int64_t)((uint64_t)values[place + 2 * axis + 1] << 32 | values[place + 2 * axis]);
}

static bool is_given(const unsigned *values, int place)
{
    return values[H5Z_BWC_FLAGS] & h5z_bwc_flag(place);
}

static int packed_at(const unsigned *values, int place, int axis)
{
    return is_given(values, place) ? (int)(values[place] >> (24 - 8 * axis) & 0xFF) : 0;
}

static weft_status compress(weft_bwc *codec, const unsigned *values, const weft_bwc_field *field, size_t raw_bytes,
                            weft_bwc_buffer *out, weft_diag *diag)
{
    float asked;
    memcpy(&asked, &values[H5Z_BWC_RATE], sizeof asked);
    double type_bits = 8.0 * values[H5Z_BWC_VALUE_BYTES];
    double rate = is_given(values, H5Z_BWC_RATE) ? round(1000.0 * asked) / 1000 : type_bits;
    double least = type_bits * LEAST_CHUNK_BYTES / (double)raw_bytes;
    rate = rate > 0 && rate < least ? least : rate;
    weft_bwc_settings settings = {.struct_bytes = sizeof settings,
                                  .rates = &rate,
                                  .rate_count = least <= 64,
                                  .is_resilient = is_given(values, H5Z_BWC_RESILIENCE),
                                  .has_levels = is_given(values, H5Z_BWC_LEVELS),
                                  .q = is_given(values, H5Z_BWC_Q) ? (int)values[H5Z_BWC_Q] : 0};
    for (int axis = 0; axis < WEFT_BWC_AXES; axis++) {
        settings.tile[axis] = is_given(values, H5Z_BWC_TILE) ? size_at(values, H5Z_BWC_TILE, axis) : 0;
        settings.levels[axis] = packed_at(values, H5Z_BWC_LEVELS, axis);
        settings.block[axis] = packed_at(values, H5Z_BWC_BLOCK, axis);
        settings.precinct[axis] = packed_at(values, H5Z_BWC_PRECINCT, axis);
    }
    weft_status status = weft_bwc_bound(field, &settings, &out->size_bytes, diag);
    if (!status && !(out->bytes = h5.H5allocate_memory(out->size_bytes, false)))
        status = weft_fail(diag, WEFT_ERR_MEMORY, "out of memory");
    return status ? status : weft_bwc_compress(codec, field, &settings, *out, &out->size_bytes, diag);
}

static size_t filter(unsigned flags, size_t count, const unsigned *values, size_t bytes, size_t *buffer_bytes,
                     void **buffer)
{
    if (count < H5Z_BWC_VALUES)
        return (size_t)complain("the data set does not have the filter's 26 values");
    weft_bwc_field field = {.struct_bytes = sizeof field,
                            .type = values[H5Z_BWC_VALUE_BYTES] == 4 ? WEFT_F32 : WEFT_F64,
                            .values = *buffer};
    size_t raw_bytes = (size_t)weft_type_bytes(field.type);
    for (int axis = 0; axis < WEFT_BWC_AXES; axis++)
        if (__builtin_mul_overflow(raw_bytes, field.size[axis] = size_at(values, H5Z_BWC_CHUNK, axis), &raw_bytes))
            raw_bytes = 0;
    if (!raw_bytes || (!(flags & FLAG_REVERSE) && bytes != raw_bytes))
        return (size_t)complain(
            "the chunk is not of the size that the filter's values say: it must be the first filter");
    weft_diag diag;
    weft_bwc *codec = NULL;
    weft_bwc_buffer out = {0};
    weft_status status = open_adapter_codec(&codec, &diag);
    if (!status && flags & FLAG_REVERSE) {
        field.values = out.bytes = h5.H5allocate_memory(out.size_bytes = raw_bytes, false);
        status = weft_bwc_decompress(codec, (weft_bwc_buffer){*buffer, bytes, false}, NULL, &field, &diag);
    } else if (!status) {
        status = compress(codec, values, &field, raw_bytes, &out, &diag);
    }
    weft_bwc_destroy(codec);
    h5.H5free_memory(status ? out.bytes : *buffer);
    if (status)
        return (size_t)complain(diag.message);
    *buffer = out.bytes;
    return *buffer_bytes = out.size_bytes;
}

WEFT_API int H5PLget_plugin_type(void);
WEFT_API const void *H5PLget_plugin_info(void);

int H5PLget_plugin_type(void)
{
    return 0; /* A filter. */
}

const void *H5PLget_plugin_info(void)
{
    static const struct {
        int version, id;
        unsigned encodes, decodes;
        const char *name;
        int (*can_apply)(hid, hid, hid), (*set_local)(hid, hid, hid);
        size_t (*filter)(unsigned, size_t, const unsigned *, size_t, size_t *, void **);
    } description = {
        CLASS_VERSION, H5Z_FILTER_BWC, 1,     1, "HDF5 bwc filter; see https://github.com/ptvogler/BigWhoop",
        NULL,          set_local,      filter};
    static const weft_symbol symbols[] = {HDF5_SYMBOLS(SYMBOL)};
    Dl_info caller;
    void *library;
    if (!dladdr(__builtin_return_address(0), &caller) ||
        weft_load_library("HDF5", (const char *[]){caller.dli_fname, NULL}, symbols, WEFT_COUNT(symbols), &h5, &library,
                          NULL))
        return NULL;
    return &description;
}
