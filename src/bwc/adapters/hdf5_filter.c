/* HDF5 filter 33000. It calls whichever HDF5 calls it, so one plugin serves the serial library, the parallel one and
 * those inside wheels.
 *
 * Whatever can be refused is refused when a data set is created. A failure to write a chunk comes too late: HDF5 may
 * only report it when the file is closed, or store the chunk raw without a word if the filter is optional. */
#include "bwc/adapters/adapter.h"
#include "bwc/adapters/hdf5_library.h"
#include "bwc/adapters/hdf5_values.h"

#include <float.h>
#include <string.h>

typedef struct creation {
    const hdf5 *h5;
    hid properties, type;
} creation;

typedef struct filtering {
    const hdf5 *h5;
    const unsigned *values;
    weft_bwc *codec;
    weft_bwc_buffer in, out;
} filtering;

static void check(weft_arena *arena, weft_status status, const weft_diag *diag)
{
    if (status)
        weft_throw(arena, status, "%s", diag->message);
}

static weft_status attempt(void (*work)(weft_arena *, void *), void *data, weft_diag *diag)
{
    weft_arena arena = {0};
    weft_status status = weft_try(&arena, diag, work, data);
    weft_arena_free(&arena);
    return status;
}

/* Values that the caller leaves out are 0. Returns HDF5's flags for the filter. */
static unsigned take_values(weft_arena *arena, const creation *set, unsigned *values)
{
    unsigned flags = 0;
    size_t count = H5Z_BWC_VALUES;
    int first = set->h5->H5Pget_filter2(set->properties, 0, &flags, &count, values, 0, NULL, NULL);
    for (int index = set->h5->H5Pget_nfilters(set->properties) - 1; index > 0; index--)
        if (set->h5->H5Pget_filter2(set->properties, (unsigned)index, NULL, NULL, NULL, 0, NULL, NULL) ==
            H5Z_FILTER_BWC)
            weft_throw(arena, WEFT_ERR_ARGUMENT,
                       "it needs the values as they are, so it must be the first filter: turn off %s",
                       first == HDF5_SHUFFLE ? "shuffle" : weft_format(arena, "filter %d", first));
    bwc_check_given_values(arena, values, count);
    return flags;
}

static void describe_chunk(weft_arena *arena, const creation *set, unsigned *values)
{
    const hdf5 *h5 = set->h5;
    uint64_t dims[HDF5_MAX_RANK], size[HDF5_MAX_RANK] = {1, 1, 1, 1};
    int used = 0, native = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? HDF5_BIG_ENDIAN : HDF5_LITTLE_ENDIAN;
    for (int k = h5->H5Pget_chunk(set->properties, HDF5_MAX_RANK, dims) - 1; k >= 0; k--)
        if (dims[k] > 1)
            size[used++] = dims[k];
    for (int half = 0; half < 2 * WEFT_BWC_AXES; half++)
        values[H5Z_BWC_CHUNK + half] = (unsigned)(size[half / 2] >> 32 * (half % 2));
    values[H5Z_BWC_PARAMETERS] = 1;
    size_t bytes = values[H5Z_BWC_VALUE_BYTES] = (unsigned)h5->H5Tget_size(set->type);
    if (used > WEFT_BWC_AXES || h5->H5Tget_class(set->type) != HDF5_FLOAT_CLASS || (bytes != 4 && bytes != 8) ||
        h5->H5Tget_order(set->type) != native || h5->H5Tget_precision(set->type) != 8 * bytes ||
        h5->H5Tget_ebias(set->type) != (bytes == 4 ? FLT_MAX_EXP : DBL_MAX_EXP) - 1U)
        weft_throw(
            arena, WEFT_ERR_ARGUMENT,
            "the values must be f32 or f64 in the machine's byte order, in chunks with at most 4 axes longer than 1");
}

/* Without a fill value of its own, the data set keeps any that came with the filter's values. */
static void describe_fill(const creation *set, unsigned *values)
{
    int kind;
    union {
        float narrow;
        double wide;
    } fill;
    if (set->h5->H5Pfill_value_defined(set->properties, &kind) >= 0 && kind == HDF5_USER_FILL &&
        set->h5->H5Pget_fill_value(set->properties, set->type, &fill) >= 0)
        h5z_bwc_set_fill(values[H5Z_BWC_VALUE_BYTES] == sizeof(float) ? fill.narrow : fill.wide, H5Z_BWC_VALUES,
                         values);
}

static void settle_values(weft_arena *arena, void *data)
{
    const creation *set = data;
    unsigned values[H5Z_BWC_VALUES] = {0}, flags = take_values(arena, set, values);
    /* Values that already describe a chunk are those of another data set, and so is their fill value. */
    bool is_fill_given = values[H5Z_BWC_FLAGS] & H5Z_BWC_HAS_FILL && !values[H5Z_BWC_VALUE_BYTES];
    describe_chunk(arena, set, values);
    if (!is_fill_given)
        describe_fill(set, values);

    weft_diag diag;
    size_t bytes;
    weft_bwc *codec = NULL;
    weft_bwc_field chunk = bwc_chunk_of_values(arena, values, &bytes);
    weft_bwc_settings settings = bwc_settings_of_values(arena, values);
    check(arena, weft_bwc_bound(&chunk, &settings, &bytes, &diag), &diag);
    check(arena, open_adapter_codec(&codec, &diag), &diag);
    weft_bwc_destroy(codec);
    if (set->h5->H5Pmodify_filter(set->properties, H5Z_FILTER_BWC, flags, H5Z_BWC_VALUES, values) < 0)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "HDF5 does not take the filter's values");
}

static int set_local(hid properties, hid type, hid space)
{
    (void)space;
    creation set = {bwc_hdf5_at(__builtin_return_address(0)), properties, type};
    weft_diag diag;
    if (!set.h5)
        return -1;
    if (attempt(settle_values, &set, &diag) == WEFT_OK)
        return 0;
    bwc_hdf5_complain(set.h5, diag.message);
    return -1;
}

static void prepare(weft_arena *arena, filtering *call, size_t out_bytes)
{
    weft_diag diag;
    check(arena, open_adapter_codec(&call->codec, &diag), &diag);
    call->out = (weft_bwc_buffer){call->h5->H5allocate_memory(out_bytes, false), out_bytes, false};
    if (!call->out.bytes)
        weft_throw(arena, WEFT_ERR_MEMORY, "out of memory");
}

static void compress(weft_arena *arena, void *data)
{
    filtering *call = data;
    weft_diag diag;
    size_t raw_bytes, room_bytes;
    weft_bwc_field chunk = bwc_chunk_of_values(arena, call->values, &raw_bytes);
    if (call->in.size_bytes != raw_bytes)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the chunk is not of the size that the filter's values say");
    weft_bwc_settings settings = bwc_settings_of_values(arena, call->values);
    check(arena, weft_bwc_bound(&chunk, &settings, &room_bytes, &diag), &diag);
    prepare(arena, call, room_bytes);
    chunk.values = call->in.bytes;
    check(arena, weft_bwc_compress(call->codec, &chunk, &settings, call->out, &call->out.size_bytes, &diag), &diag);
}

static void decompress(weft_arena *arena, void *data)
{
    filtering *call = data;
    weft_diag diag;
    size_t raw_bytes;
    weft_bwc_field chunk = bwc_chunk_of_values(arena, call->values, &raw_bytes);
    prepare(arena, call, raw_bytes);
    chunk.values = call->out.bytes;
    if (call->in.size_bytes == raw_bytes && !weft_bwc_is_stream(call->in.bytes, raw_bytes))
        memcpy(chunk.values, call->in.bytes, raw_bytes);
    else
        check(arena, weft_bwc_decompress(call->codec, call->in, NULL, &chunk, &diag), &diag);
}

static size_t filter(unsigned flags, size_t count, const unsigned *values, size_t bytes, size_t *buffer_bytes,
                     void **buffer)
{
    filtering call = {bwc_hdf5_at(__builtin_return_address(0)), values, .in = {*buffer, bytes, false}};
    if (!call.h5)
        return 0;
    weft_diag diag;
    weft_status status = count < H5Z_BWC_VALUES
                             ? weft_fail(&diag, WEFT_ERR_FORMAT, "the data set does not have the filter's 26 values")
                             : attempt(flags & HDF5_REVERSE ? decompress : compress, &call, &diag);
    weft_bwc_destroy(call.codec);
    call.h5->H5free_memory(status ? call.out.bytes : *buffer);
    if (status) {
        bwc_hdf5_complain(call.h5, diag.message);
        return 0;
    }
    *buffer = call.out.bytes;
    return *buffer_bytes = call.out.size_bytes;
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
        HDF5_CLASS_VERSION, H5Z_FILTER_BWC, 1, 1, "HDF5 bwc filter; see https://github.com/ptvogler/BigWhoop", NULL,
        set_local,          filter};
    return &description;
}
