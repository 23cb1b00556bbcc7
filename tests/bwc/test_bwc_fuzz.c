/* The fuzzer's target, on seeded changes to the stored streams. */
#include "fixture.h"
#include "fuzz.h"

static void survives_changes_to(const char *name)
{
    enum { TRIALS = 400, HEADER_BYTES = 130 };
    weft_bwc_buffer stream = read_stream(WEFT_SOURCE_DIR "/tests/bwc/streams", name);
    assert_int_equal(read_anything(stream.bytes, stream.size_bytes), WEFT_OK);
    u32 seed = 11;
    int decoded = 0, refused = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        u8 *bytes = weft_copy(&test_arena, stream.bytes, stream.size_bytes, 1);
        for (int change = 0; change <= trial % 3; change++) {
            u32 at = next_random(&seed) % (trial % 2 ? HEADER_BYTES : stream.size_bytes),
                noise = next_random(&seed) >> 8;
            bytes[at] = (u8)(trial % 5 ? bytes[at] ^ 1U << noise % 8 : noise);
        }
        weft_status status = read_anything(bytes, stream.size_bytes);
        assert_true(status == WEFT_OK || status == WEFT_ERR_FORMAT || status == WEFT_ERR_MEMORY);
        decoded += status == WEFT_OK;
        refused += status == WEFT_ERR_FORMAT;
    }
    assert_true(decoded > TRIALS / 20 && refused > TRIALS / 20);
}

static void survives_changed_streams(void **state)
{
    (void)state;
    const char *const names[] = {"layers-1.bwc",   "bounded-1.bwc",         "fast-1.bwc",          "fast-bounded-1.bwc",
                                 "literals-1.bwc", "fast-literals-1.bwc",   "moves-1.bwc",         "whole-1.bwc",
                                 "compact-1.bwc",  "compact-indices-1.bwc", "fast-corrected-2.bwc"};
    for (int k = 0; k < WEFT_COUNT(names); k++)
        survives_changes_to(names[k]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(survives_changed_streams)};
    return end_fixture(cmocka_run_group_tests(tests, NULL, NULL));
}
