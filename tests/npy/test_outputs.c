#include "npy/outputs.h"
#include "support/scratch.h"

#include <fcntl.h>
#include <sys/stat.h>

static weft_status add(weft_outputs *outputs, const char *path, weft_diag *diag)
{
    const weft_bytes pieces[] = {{"ne", 2}, {"w", 1}};
    return weft_outputs_add(outputs, path, pieces, 2, diag);
}

static void assert_holds(const char *path, const char *expected)
{
    char text[16];
    get_text(path, text, sizeof text);
    assert_string_equal(text, expected);
}

static void replaces_files_through_links_and_keeps_their_modes(void **state)
{
    (void)state;
    put_text("private", "old");
    put_text("linked", "old");
    assert_int_equal(chmod("private", 0600) || symlink("linked", "link"), 0);
    weft_diag diag;
    weft_outputs outputs = {0};
    assert_ok(add(&outputs, "private", &diag));
    assert_ok(add(&outputs, "link", &diag));
    assert_ok(add(&outputs, "fresh", &diag));
    assert_holds("private", "old");
    assert_ok(weft_outputs_finish(&outputs, WEFT_OK, &diag));

    assert_holds("private", "new");
    assert_holds("linked", "new");
    assert_holds("fresh", "new");
    struct stat facts;
    assert_true(stat("private", &facts) == 0 && (facts.st_mode & 0777) == 0600);
    assert_int_equal(count_files("."), 4);
}

static void writes_none_if_one_cannot_be_made(void **state)
{
    (void)state;
    put_text("kept", "old");
    weft_diag diag;
    weft_outputs outputs = {0};
    assert_ok(add(&outputs, "kept", &diag));
    assert_int_equal(weft_outputs_finish(&outputs, add(&outputs, "absent/file", &diag), &diag), WEFT_ERR_FILE);
    assert_contains(diag.message, "absent/file");
    assert_holds("kept", "old");
    assert_int_equal(count_files("."), 1);
}

static void restores_all_if_a_rename_fails(void **state)
{
    (void)state;
    put_text("kept", "old");
    weft_diag diag;
    weft_outputs outputs = {0};
    assert_ok(add(&outputs, "blocked", &diag));
    assert_ok(add(&outputs, "kept", &diag));
    assert_ok(add(&outputs, "fresh", &diag));
    assert_int_equal(mkdir("blocked", 0700), 0);
    assert_int_equal(weft_outputs_finish(&outputs, WEFT_OK, &diag), WEFT_ERR_FILE);
    assert_contains(diag.message, "blocked");
    assert_holds("kept", "old");
    assert_int_equal(count_files("."), 2);
}

static void refuses_one_path_twice(void **state)
{
    (void)state;
    weft_diag diag;
    weft_outputs outputs = {0};
    assert_ok(add(&outputs, "same", &diag));
    assert_int_equal(weft_outputs_finish(&outputs, add(&outputs, "./same", &diag), &diag), WEFT_ERR_ARGUMENT);
    assert_int_equal(count_files("."), 0);
}

static void probes_without_a_trace(void **state)
{
    weft_diag diag;
    assert_ok(weft_outputs_probe("fresh", &diag));
    assert_int_equal(weft_outputs_probe(*state, &diag), WEFT_ERR_FILE);
    assert_int_equal(weft_outputs_probe("absent/file", &diag), WEFT_ERR_FILE);
    assert_int_equal(count_files("."), 0);
}

/* So nothing is left, however the process ends. */
static void names_nothing_before_the_commit(void **state)
{
    (void)state;
    int unnamed = open(".", O_WRONLY | O_TMPFILE, 0600);
    if (unnamed < 0)
        skip();
    close(unnamed);
    weft_diag diag;
    weft_outputs outputs = {0};
    assert_ok(add(&outputs, "fresh", &diag));
    assert_int_equal(count_files("."), 0);
    assert_ok(weft_outputs_finish(&outputs, WEFT_OK, &diag));
    assert_holds("fresh", "new");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(replaces_files_through_links_and_keeps_their_modes),
        scratch_test(writes_none_if_one_cannot_be_made),
        scratch_test(restores_all_if_a_rename_fails),
        scratch_test(refuses_one_path_twice),
        scratch_test(probes_without_a_trace),
        scratch_test(names_nothing_before_the_commit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
