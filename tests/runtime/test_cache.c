/* The cache, seen through the CPU's compiler. Each case has an empty one in its own folder. */
#include "runtime/cache.h"
#include "support/devices.h"
#include "support/scratch.h"

#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

static const char source[] = "void nothing(void *const *args, int threads) {}\n";

static weft_status compile(const char *text, bool *was_cached, weft_diag *diag)
{
    weft_binary binary;
    weft_module *module = NULL;
    weft_device *device = open_or_skip(WEFT_DIALECT_C);
    weft_status status = weft_device_compile(device, text, WEFT_BINARY_NATIVE, &binary, diag);
    if (status == WEFT_OK)
        status = weft_module_load(device, &binary, &module, diag);
    *was_cached = binary.was_cached;
    weft_module_unload(module);
    weft_binary_free(&binary);
    weft_device_close(device);
    return status;
}

static bool hits(const char *text)
{
    weft_diag diag;
    bool was_cached;
    assert_ok(compile(text, &was_cached, &diag));
    return was_cached;
}

static int enter(void **state)
{
    setenv("WEFT_CACHE", "a cache/below", 1);
    setenv("TMPDIR", ".", 1);
    unsetenv("WEFT_CC");
    unsetenv("WEFT_CACHE_MB");
    return enter_scratch(state);
}

#define cache_test(test) cmocka_unit_test_setup_teardown(test, enter, leave_scratch)

static void the_key_covers_source_and_compiler(void **state)
{
    (void)state;
    assert_false(hits(source));
    assert_true(hits(source));
    assert_false(hits("void other(void) {}\n"));
    setenv("WEFT_CC", "cc -DOTHER", 1);
    assert_false(hits(source));
    assert_int_equal(count_files("a cache/below/kernels"), 3);
    assert_int_equal(count_files("."), 1); /* No temporary folder is left. */
}

static void a_damaged_entry_is_a_miss_and_is_replaced(void **state)
{
    (void)state;
    static char whole[1 << 17];
    glob_t found;
    assert_false(hits(source));
    assert_int_equal(glob("a cache/below/kernels/*", 0, NULL, &found), 0);
    size_t length = get_text(found.gl_pathv[0], whole, sizeof whole);
    whole[length / 2] ^= 1;
    const size_t kept[] = {0, 5, length / 2, length};
    for (size_t k = 0; k < sizeof kept / sizeof *kept; k++) {
        put_bytes(found.gl_pathv[0], whole, kept[k]);
        assert_false(hits(source));
        assert_true(hits(source));
    }
    globfree(&found);
}

static void an_unwritable_cache_is_no_failure(void **state)
{
    (void)state;
    put_text("a cache", "a file where the folder would be");
    assert_false(hits(source));
    assert_false(hits(source));
}

static void the_folder_follows_the_environment(void **state)
{
    (void)state;
    const weft_bytes text = {"text", 4};
    setenv("WEFT_CACHE", "", 1);
    setenv("XDG_CACHE_HOME", "xdg", 1);
    assert_true(weft_cache_store(WEFT_SHELF_SCHEDULES, (weft_key){1, 2}, &text, 1));
    assert_int_equal(count_files("xdg/weft/schedules"), 1);
    unsetenv("XDG_CACHE_HOME");
    setenv("HOME", "home", 1);
    assert_true(weft_cache_store(WEFT_SHELF_SCHEDULES, (weft_key){1, 2}, &text, 1));
    assert_int_equal(count_files("home/.cache/weft/schedules"), 1);
}

static void processes_compile_a_kernel_once(void **state)
{
    (void)state;
    enum { PROCESSES = 4 };
    put_text("counting cc", "#!/bin/sh\nprintf x >> runs\nexec cc \"$@\"\n");
    assert_int_equal(chmod("counting cc", S_IRWXU), 0);
    setenv("WEFT_CC", "./counting cc", 1);
    for (int k = 0; k < PROCESSES; k++) {
        bool was_cached;
        if (fork() == 0)
            _exit(compile(source, &was_cached, NULL));
    }
    for (int k = 0, status; k < PROCESSES; k++) {
        assert_true(wait(&status) > 0);
        assert_int_equal(status, 0);
    }
    char runs[2 * PROCESSES];
    assert_int_equal(get_text("runs", runs, sizeof runs), 1);
}

static void a_dead_process_holds_no_lock(void **state)
{
    (void)state;
    const weft_key key = {3, 4};
    pid_t child = fork();
    if (child == 0) {
        weft_cache_lock(WEFT_SHELF_KERNELS, key);
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_equal(count_files("a cache/below/kernels"), 1);
    weft_cache_unlock(WEFT_SHELF_KERNELS, key, weft_cache_lock(WEFT_SHELF_KERNELS, key));
    assert_int_equal(count_files("a cache/below/kernels"), 0);
}

enum { ENTRY_BYTES = 40000, ENTRIES_PER_MEGABYTE = 24 };

static bool store(weft_shelf shelf, uint64_t number)
{
    static const char bytes[ENTRY_BYTES];
    return weft_cache_store(shelf, (weft_key){number, 0}, &(weft_bytes){bytes, sizeof bytes}, 1);
}

static bool is_kept(weft_shelf shelf, uint64_t number)
{
    char *bytes = weft_cache_fetch(shelf, (weft_key){number, 0}, &(size_t){0});
    free(bytes);
    return bytes != NULL;
}

static void put_old_file(const char *path)
{
    put_text(path, "old");
    assert_int_equal(utimes(path, (struct timeval[2]){{0}}), 0);
}

static void the_least_recently_used_kernels_go_first(void **state)
{
    (void)state;
    enum { COUNT = 3 * ENTRIES_PER_MEGABYTE, TICK_MICROSECONDS = 2000 };
    setenv("WEFT_CACHE_MB", "1", 1);
    assert_true(store(WEFT_SHELF_SCHEDULES, 1) && store(WEFT_SHELF_KERNELS, 0));
    put_old_file("a cache/below/kernels/linalg.weft");
    put_old_file("a cache/below/kernels/0123456789abcdef0123456789abcdef.0123456789abcdef.new");
    for (uint64_t k = 1; k < COUNT; k++) {
        assert_true(store(WEFT_SHELF_KERNELS, k) && is_kept(WEFT_SHELF_KERNELS, 0));
        assert_in_range(count_files("a cache/below/kernels"), 0, ENTRIES_PER_MEGABYTE + 2);
        usleep(TICK_MICROSECONDS);
    }
    for (uint64_t k = 1; k <= ENTRIES_PER_MEGABYTE / 2; k++)
        assert_true(!is_kept(WEFT_SHELF_KERNELS, k) && is_kept(WEFT_SHELF_KERNELS, COUNT - k));
    setenv("WEFT_CACHE_MB", "0", 1);
    assert_false(hits(source));
    assert_int_equal(count_files("a cache/below/kernels"), 1);
    assert_int_equal(access("a cache/below/kernels/linalg.weft", F_OK), 0);
    assert_true(is_kept(WEFT_SHELF_SCHEDULES, 1));
}

static void a_cache_without_a_tally_is_counted(void **state)
{
    (void)state;
    for (uint64_t k = 0; k < 2 * ENTRIES_PER_MEGABYTE; k++)
        assert_true(store(WEFT_SHELF_KERNELS, k));
    assert_int_equal(unlink("a cache/below/kernels.tally"), 0);
    setenv("WEFT_CACHE_MB", "1", 1);
    assert_true(store(WEFT_SHELF_KERNELS, 0));
    assert_in_range(count_files("a cache/below/kernels"), 1, ENTRIES_PER_MEGABYTE);
}

static void processes_keep_to_the_limit_together(void **state)
{
    (void)state;
    enum { PROCESSES = 4, COUNT = 200 };
    setenv("WEFT_CACHE_MB", "1", 1);
    for (uint64_t process = 0; process < PROCESSES; process++) {
        if (fork() != 0)
            continue;
        for (uint64_t k = 0; k < COUNT; k++)
            if (!store(WEFT_SHELF_KERNELS, process * COUNT + k))
                _exit(1);
        _exit(0);
    }
    for (int k = 0, status; k < PROCESSES; k++)
        assert_true(wait(&status) > 0 && status == 0);
    assert_true(store(WEFT_SHELF_KERNELS, 0));
    assert_in_range(count_files("a cache/below/kernels"), 1, ENTRIES_PER_MEGABYTE + PROCESSES);
}

static void a_limit_that_is_no_number_is_refused(void **state)
{
    (void)state;
    weft_diag diag;
    weft_device *device;
    setenv("WEFT_CACHE_MB", "2G", 1);
    assert_int_equal(weft_device_open(WEFT_DIALECT_C, 0, 0, &device, &diag), WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "WEFT_CACHE_MB");
}

static void missing_tools_are_named(void **state)
{
    (void)state;
    weft_diag diag;
    bool was_cached;
    setenv("TMPDIR", "nowhere", 1);
    assert_int_equal(compile(source, &was_cached, &diag), WEFT_ERR_FILE);
    assert_contains(diag.message, "TMPDIR");
    setenv("WEFT_CC", "no-such-cc", 1);
    assert_int_equal(compile(source, &was_cached, &diag), WEFT_ERR_DEVICE);
    assert_contains(diag.message, "'no-such-cc' is missing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cache_test(the_key_covers_source_and_compiler),
        cache_test(a_damaged_entry_is_a_miss_and_is_replaced),
        cache_test(an_unwritable_cache_is_no_failure),
        cache_test(the_folder_follows_the_environment),
        cache_test(processes_compile_a_kernel_once),
        cache_test(a_dead_process_holds_no_lock),
        cache_test(the_least_recently_used_kernels_go_first),
        cache_test(a_cache_without_a_tally_is_counted),
        cache_test(processes_keep_to_the_limit_together),
        cache_test(a_limit_that_is_no_number_is_refused),
        cache_test(missing_tools_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
