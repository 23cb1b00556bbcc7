/* A program as it is written against upstream's bwc.h. */
#include "support/test.h"

#include <H5Zbwc.h>
#include <bwc.h>
#include <math.h>

enum { NX = 48, NY = 40, NZ = 4, COUNT = NX * NY * NZ };

static void free_stream(bwc_stream *stream)
{
    bwc_span *spans[] = {stream->codestream.aux, stream->codestream.com};
    for (int k = 0; k < 2; k++) {
        free(spans[k] ? spans[k]->memory : NULL);
        free(spans[k]);
    }
    free(stream);
}

static size_t compress(float *values, void *bytes, uint64 nx, const char *rates)
{
    bwc_stream *stream = bwc_init_stream(values, bytes, comp);
    bwc_codec *codec = bwc_alloc_coder(nx, NY, NZ, 1, 1, bwc_precision_single);
    assert_int_equal(bwc_set_aux(stream, "units: K", 8) | bwc_set_com(stream, "run 7", 5), 0);
    bwc_set_tiles(codec, 3, 0, 0, 0, bwc_tile_numbof);
    bwc_set_decomp(codec, 3, 2, 0, 0);
    bwc_set_codeblocks(codec, 4, 3, 1, 0);
    bwc_set_qm(codec, 32);
    for (int k = 0; k < 3; k++)
        bwc_set_error_resilience(codec);
    size_t size = bwc_create_compression(codec, stream, rates) ? 0 : bwc_compress(codec, stream);
    bwc_free_codec(codec);
    free_stream(stream);
    return size;
}

static void follows_upstreams_sequence(void **state)
{
    (void)state;
    static float values[COUNT], back[COUNT];
    static uchar bytes[sizeof values];
    for (int k = 0; k < COUNT; k++)
        values[k] = sinf((float)(k % NX) / 5) * cosf((float)k / 700);
    assert_in_range(compress(values, bytes, NX, "4, 1-1.005"), COUNT / 2 * 98 / 100, COUNT / 2);

    bwc_header *header = bwc_open_header(bytes);
    assert_true(header->info.nX == NX && header->info.nTS == 1 && header->info.data_prec == bwc_precision_single);
    assert_true(header->control.tileSizeX == 16 && header->control.decompY == 2 && header->control.cbY == 3);
    assert_true(header->control.Qm == 32 && header->control.error_resilience);
    assert_true(header->control.nLayers == 2 && header->control.bitrate[0] == 1 && header->com.size == 5);
    bwc_close_header(header);

    bwc_stream *stream = bwc_init_stream(bytes, back, decomp);
    bwc_codec *codec = bwc_alloc_decoder();
    assert_int_equal(bwc_create_decompression(codec, stream, 0), 0);
    assert_int_equal(bwc_decompress(codec, stream), 0);
    assert_memory_equal(stream->codestream.aux->memory, "units: K", 8);
    for (int k = 0; k < COUNT; k++)
        assert_true(fabsf(back[k] - values[k]) < 0.01F);
    bytes[COUNT / 4] ^= 1;
    assert_int_equal(bwc_decompress(codec, stream), 1);
    bwc_free_codec(codec);
    free_stream(stream);
}

static void is_lossless_without_rates(void **state)
{
    (void)state;
    static float values[COUNT], back[COUNT];
    static uchar bytes[sizeof values];
    for (int k = 0; k < COUNT; k++)
        values[k] = k % 1000 ? sinf((float)(k % NX) / 5) : 1e20F;
    assert_in_range(compress(values, bytes, NX, NULL), 1, sizeof values);
    bwc_stream *stream = bwc_init_stream(bytes, back, decomp);
    bwc_codec *codec = bwc_alloc_decoder();
    assert_int_equal(bwc_create_decompression(codec, stream, 0) | bwc_decompress(codec, stream), 0);
    assert_int_equal(codec->control.nLayers, 1);
    assert_memory_equal(back, values, sizeof values);
    bwc_free_codec(codec);
    free_stream(stream);
}

static void stays_within_the_raw_size_or_fails(void **state)
{
    (void)state;
    float values[NY * NZ];
    uchar bytes[sizeof values];
    for (int k = 0; k < NY * NZ; k++)
        values[k] = (float)(k * k % 97);
    assert_in_range(compress(values, bytes, 1, NULL), 1, sizeof values);
    assert_int_equal(compress(values, bytes, 1, "0.5"), 0);
    assert_int_equal(compress(values, bytes, 1, "two"), 0);
    assert_null(bwc_open_header("no"));
}

static void the_filters_macros_give_the_manuals_values(void **state)
{
    (void)state;
    unsigned values[H5Z_BWC_VALUES] = {0};
    const unsigned expected[H5Z_BWC_VALUES] = {1024 + 4096 + 256, [12] = 981668463, [25] = 0xC08F3800};
    H5Pset_bwc_relative_error(1e-3, H5Z_BWC_VALUES, values);
    H5Pset_bwc_fast(H5Z_BWC_VALUES, values);
    H5Pset_bwc_fill(-999, H5Z_BWC_VALUES, values);
    H5Pset_bwc_psnr(60, H5Z_BWC_VALUES - 1, values); /* An array that is too short stays as it is. */
    assert_memory_equal(values, expected, sizeof values);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(follows_upstreams_sequence),
                                       cmocka_unit_test(is_lossless_without_rates),
                                       cmocka_unit_test(stays_within_the_raw_size_or_fails),
                                       cmocka_unit_test(the_filters_macros_give_the_manuals_values)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
