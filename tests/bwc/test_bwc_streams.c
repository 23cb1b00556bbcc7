/* Streams from elsewhere: upstream's, those of earlier releases, and damaged ones. */
#include "fixture.h"
#include "npy/npy.h"
#include "runtime/system.h"

#include <glob.h>

/* Each stream that matches decodes to the array whose name has `suffix` in place of its own. */
static void check_folder(const char *folder, const char *suffix)
{
    weft_bwc *codec = tested_codec();
    const char *shared = weft_environment("WEFT_SHARED");
    glob_t found;
    if (glob(weft_format(&test_arena, "%s/%s/*.bwc", shared ? shared : WEFT_SHARED_DIR, folder), 0, NULL, &found))
        skip();
    for (size_t k = 0; k < found.gl_pathc; k++) {
        const char *path = found.gl_pathv[k];
        weft_diag diag;
        weft_npy expected;
        assert_ok(
            weft_npy_read(weft_format(&test_arena, "%.*s%s", (int)strlen(path) - 3, path, suffix), &expected, &diag));
        weft_bwc_field field = decompressed(codec, read_stream(path[0] == '/' ? "" : ".", path), EVERYTHING);
        if (field_bytes(&field) != weft_npy_bytes(&expected) ||
            memcmp(field.values, expected.data, field_bytes(&field)) != 0)
            fail_msg("%s decodes to other values", path);
        weft_npy_free(&expected);
    }
    globfree(&found);
}

static void decodes_upstream_bit_for_bit(void **state)
{
    (void)state;
    check_folder("bwc/golden", "out.npy");
}

static void recovers_what_upstream_cannot(void **state)
{
    (void)state;
    check_folder("bwc/golden/defects", "ref.npy");
}

/* These files must never change: they stand for what users have stored. The number is of the decoded values' bytes. */
static void decodes_every_released_format(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        u64 checksum;
    } stored[] = {{"layers-1.bwc", 0x66DF894C036139FFULL},        {"bounded-1.bwc", 0x2D78194F942A9FCCULL},
                  {"fast-1.bwc", 0x9757E832CCC28421ULL},          {"fast-bounded-1.bwc", 0xF965CE63001764D1ULL},
                  {"literals-1.bwc", 0xFE3BFADF83C62213ULL},      {"fast-literals-1.bwc", 0xBDC91B854A264459ULL},
                  {"moves-1.bwc", 0x7B9679B89887E514ULL},         {"whole-1.bwc", 0x3DA4FF82F0E5BBA4ULL},
                  {"compact-1.bwc", 0xA380AEB189D76DBFULL},       {"compact-indices-1.bwc", 0xCBEBCCBD7F918104ULL},
                  {"fast-corrected-2.bwc", 0xC9B85C1E86067225ULL}};
    const char *source = weft_environment("WEFT_SOURCE");
    const char *folder = weft_format(&test_arena, "%s/tests/bwc/streams", source ? source : WEFT_SOURCE_DIR);
    for (int k = 0; k < WEFT_COUNT(stored); k++) {
        weft_bwc_field field = decompressed(tested_codec(), read_stream(folder, stored[k].name), EVERYTHING);
        assert_int_equal(weft_bwc_checksum(field.values, (i64)field_bytes(&field)), stored[k].checksum);
    }
}

static void reports_any_damage(void **state)
{
    (void)state;
    weft_diag diag;
    weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){24, 12}, 1), back;
    set_value(&field, 9, NAN);
    for (int k = 0; k < 3; k++) { /* Standard, fast and compact. */
        weft_bwc_settings settings = {
            .has_max_error = k < 2, .max_error = 0.1, .is_fast = k, .tile = {16}, .aux = "ab", .aux_bytes = 2};
        weft_bwc_buffer stream = compressed(tested_codec(), &field, settings);
        u8 *bytes = stream.bytes;
        for (size_t at = 0; at < stream.size_bytes; at++) {
            assert_int_equal(try_decompress(tested_codec(), (weft_bwc_buffer){bytes, at, 0}, EVERYTHING, &back, &diag),
                             WEFT_ERR_FORMAT);
            bytes[at] ^= 1 << at % 8;
            if (try_decompress(tested_codec(), stream, EVERYTHING, &back, &diag) != WEFT_ERR_FORMAT)
                fail_msg("damage at byte %zu of %zu goes unreported", at, stream.size_bytes);
            bytes[at] ^= 1 << at % 8;
        }
    }
    assert_int_equal(try_decompress(tested_codec(), (weft_bwc_buffer){"\x93NUMPY", 6, 0}, EVERYTHING, &back, &diag),
                     WEFT_ERR_FORMAT);
    assert_contains(diag.message, "not a BigWhoop stream");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decodes_upstream_bit_for_bit),
        cmocka_unit_test(recovers_what_upstream_cannot),
        cmocka_unit_test(decodes_every_released_format),
        cmocka_unit_test(reports_any_damage),
    };
    start_fixture(argc, argv);
    return end_fixture(cmocka_run_group_tests(tests, NULL, NULL));
}
