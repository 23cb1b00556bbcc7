/* The weft command, run as a user runs it. */
#include "base/arena.h"
#include "npy/npy.h"
#include "support/scratch.h"

#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

enum { TEXT_BYTES = 1 << 16, MAX_WORDS = 32 };

static const char column_sums[] = "kernel columns(A: T[M,N], by: T) -> (s: T[N], all: T) {\n"
                                  "  s[j] = by * sum[i](A[i,j])\n"
                                  "  all = sum[j](s[j])\n"
                                  "}\n";
static const char doubling[] = "kernel twice(X: T[N]) -> (Y: T[N]) { Y[i] = 2 * X[i] }\n";

/* Starts weft with the words of `line`. Its output goes to the file .out, and its errors to .err, or to error_pipe. */
static pid_t start(const char *line, int error_pipe)
{
    char text[512], *rest = text, *words[MAX_WORDS] = {WEFT_BINARY_DIR "/bin/weft"};
    snprintf(text, sizeof text, "%s", line);
    for (int count = 1; *line && count < MAX_WORDS - 1 && rest; count++)
        words[count] = strsep(&rest, " ");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, ".out", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, ".err", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (error_pipe >= 0)
        posix_spawn_file_actions_adddup2(&actions, error_pipe, STDERR_FILENO);
    pid_t child;
    assert_int_equal(posix_spawn(&child, words[0], &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

static int finish(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void assert_in_file(const char *path, const char *part)
{
    char text[TEXT_BYTES];
    get_text(path, text, sizeof text);
    assert_contains(text, part);
}

/* `part` is looked for in the output after a success, and in the errors otherwise. */
static void expect(const char *line, int status, const char *part)
{
    char errors[TEXT_BYTES];
    int found = finish(start(line, -1));
    get_text(".err", errors, sizeof errors);
    if (found != status)
        fail_msg("weft %s: exit status %d, not %d\n%s", line, found, status, errors);
    assert_in_file(status ? ".err" : ".out", part);
}

static void save(const char *path, weft_npy array)
{
    weft_diag diag;
    weft_outputs files = {0};
    assert_ok(weft_outputs_finish(&files, weft_npy_write(&files, path, &array, &diag), &diag));
}

static void assert_saved(const char *path, weft_npy expected)
{
    weft_diag diag;
    weft_npy found;
    assert_ok(weft_npy_read(path, &found, &diag));
    assert_true(found.type == expected.type && found.rank == expected.rank);
    assert_memory_equal(found.dims, expected.dims, sizeof found.dims);
    assert_memory_equal(found.data, expected.data, weft_npy_bytes(&found));
    weft_npy_free(&found);
}

static void put_examples(void)
{
    put_text("columns.weft", column_sums);
    put_text("twice.weft", doubling);
    save("a.npy", (weft_npy){WEFT_F32, 2, {2, 3}, (float[]){1, 2, 3, 10, 20, 30}});
}

static void every_command_has_help(void **state)
{
    (void)state;
    static const char *const names[] = {"run", "tune", "bench", "emit", "explain", "check", "devices"};
    for (int k = 0; k < WEFT_COUNT(names); k++) {
        char line[32], usage[32];
        snprintf(line, sizeof line, "%s --help", names[k]);
        snprintf(usage, sizeof usage, "Usage: weft %s", names[k]);
        expect(line, 0, usage);
    }
    expect("--help", 0, "explain");
    expect("help tune", 0, "--budget SECONDS");
    expect("--version", 0, "weft 0.");
    expect("", 2, "Usage");
}

static void runs_on_files(void **state)
{
    (void)state;
    put_examples();
    expect("run columns.weft A=a.npy by=0.5 -o s=s.npy -o all=all.npy --check", 0, "4 of 4 elements");
    assert_saved("s.npy", (weft_npy){WEFT_F32, 1, {3}, (float[]){5.5F, 11, 16.5F}});
    assert_saved("all.npy", (weft_npy){WEFT_F32, 0, {0}, (float[]){33}});
    expect("run --target=ref columns.weft columns by=all.npy A=a.npy", 0,
           "s: f32[3] = [363, 726, 1089]  min 363  max 1089  mean 726\nall: f32 = 2178\n");
    expect("run columns.weft A=a.npy by=-1 --dynamic M,N --target ref", 0, "all: f32 = -66");
}

static void carries_bf16_as_f32(void **state)
{
    (void)state;
    put_examples();
    save("x.npy", (weft_npy){WEFT_F32, 1, {2}, (float[]){257, 259}});
    expect("run twice.weft X=x.npy -DT=bf16 -o y.npy --target ref", 0, "");
    assert_saved("y.npy", (weft_npy){WEFT_F32, 1, {2}, (float[]){512, 520}});
}

static void random_inputs_follow_the_seed(void **state)
{
    (void)state;
    char first[256], other[256];
    put_examples();
    expect("run twice.weft --random -D N=9 -D T=f64 --target ref", 0, "Y: f64[9]");
    get_text(".out", first, sizeof first);
    expect("run twice.weft --random -D N=9 -D T=f64 --target ref", 0, first);
    expect("run twice.weft --random -D N=9 -D T=f64 --target ref --seed 1", 0, "Y: f64[9]");
    get_text(".out", other, sizeof other);
    assert_string_not_equal(first, other);
}

static void reads_programs_as_editors_save_them(void **state)
{
    (void)state;
    put_examples();
    put_text("windows.weft", "\xEF\xBB\xBFkernel k(A: f32[M,N]) -> (s: f32) {\r\n\ts = sum[i, j](A[i,j]) # Σ\r\n}");
    expect("run windows.weft A=a.npy --target ref", 0, "s: f32 = 66");
    expect("check windows.weft", 0, "no errors in k");
}

static void names_each_fault_in_a_call(void **state)
{
    (void)state;
    static const struct {
        const char *line, *cause;
    } cases[] = {
        {"walk", "unknown command 'walk'"},
        {"run", "a .weft file is needed"},
        {"run absent.weft", "cannot read absent.weft"},
        {"run columns.weft rows", "columns"},
        {"run columns.weft --chek", "no option --chek"},
        {"run columns.weft --target", "must be followed by"},
        {"run columns.weft --threads 0", "--threads takes"},
        {"run columns.weft --math quick", "tf32, split or fast"},
        {"run columns.weft -D N", "NAME=VALUE"},
        {"run columns.weft A=a.npy", "input by is missing"},
        {"run columns.weft A=a.npy by=1 B=a.npy", "its inputs are: A, by"},
        {"run columns.weft A=a.npy by=1 by=2", "twice"},
        {"run columns.weft A=a.npy by=1,5", "neither a number nor a file"},
        {"run columns.weft A=3 by=1", "takes a .npy file"},
        {"run columns.weft A=absent.npy by=1", "cannot read absent.npy"},
        {"run columns.weft A=cut.npy by=1", "cut.npy: the file is truncated"},
        {"run columns.weft A=a.npy by=1 --target abacus", "unknown target"},
        {"run columns.weft A=a.npy by=1 --target ref -D T=f64", "A is f32[2,3], from a.npy"},
        {"run columns.weft A=a.npy by=1 --target ref -D N=41", "41"},
        {"run columns.weft A=a.npy by=1 --target ref -o t=t.npy", "no output 't'"},
        {"run columns.weft A=a.npy by=1 --target ref -o t.npy", "several outputs"},
        {"run columns.weft --random by=300 -D T=u8 -D M=1 -D N=1 --target ref", "u8, which cannot hold 300"},
        {"run twice.weft X=a.npy --target ref", "from a.npy"},
        {"run twice.weft --random -D T=f32 --target ref", "N"},
        {"run twice.weft --random -D T=f64 -D N=4611686018427387904 --target ref", "overflow"},
        {"run twice.weft --random -D T=f32 -D N=1000000000000000 --target ref", "does not fit"},
        {"run twice.weft --random -D T=f32 -D N=4 --target cpu --schedule twice.weft", "schedule"},
        {"tune twice.weft -D T=f32 -D N=4 --target ref", "no schedule to tune"},
        {"tune twice.weft --budget soon", "number of seconds"},
        {"emit twice.weft -D T=f32 -D N=4", "needs --to"},
        {"emit twice.weft -D T=f32 -D N=4 --to c --arch sm_80", "not one for the target cpu"},
        {"explain twice.weft -D T=f32 -D N=4 --arch sm_80 --target cpu", "for the target cuda"},
    };
    char bytes[256];
    put_examples();
    put_bytes("cut.npy", bytes, get_text("a.npy", bytes, sizeof bytes) - 1);
    for (int k = 0; k < WEFT_COUNT(cases); k++)
        expect(cases[k].line, 2, cases[k].cause);
}

static void points_at_a_fault_in_the_program(void **state)
{
    (void)state;
    put_text("typo.weft", "kernel k(x: f32[N]) -> (y: f32[N]) {\n  y[i] = 1 + z[i]\n}\n");
    expect("check typo.weft", 2, "\n  y[i] = 1 + z[i]\n             ^\n");
    char errors[TEXT_BYTES];
    get_text(".err", errors, sizeof errors);
    assert_ptr_equal(strstr(errors, "typo.weft:2:14: error: "), errors);
    put_text("shift.weft", "kernel k(depth: f32[N]) -> (y: f32[N]) { y[i] = depth[i-1] }\n");
    expect("run shift.weft --random -D N=5", 2, "depth");
}

static void a_failed_run_writes_nothing(void **state)
{
    (void)state;
    put_examples();
    put_text("s.npy", "precious");
    put_text("pick.weft", "kernel k(A: f32[M,N], row: i32) -> (s: f32[N]) { s[j] = A[row,j] }\n");
    expect("run pick.weft A=a.npy row=2 -o s=s.npy", 1, "A");
    expect("run columns.weft A=a.npy by=1 -o s=s.npy -o all=absent/all.npy --target ref", 2, "absent/all.npy");
    expect("run columns.weft A=a.npy by=1 -o s=s.npy -o all=./s.npy --target ref", 2, "two outputs");
    expect("run columns.weft A=a.npy by=1 -o s=s.npy --target hip:999", 1, "weft: error: ");
    assert_in_file("s.npy", "precious");
    assert_int_equal(count_files("."), 7);
}

static void emits_for_devices_that_are_absent(void **state)
{
    (void)state;
    put_examples();
    expect("emit twice.weft -D T=f32 -D N=64 --to cuda --arch sm_90a -o out/deep", 0, "out/deep/twice.cu\n");
    assert_in_file("out/deep/twice.cu", "__global__");
    expect("emit twice.weft -D T=f32 -D N=64 --to cuda --arch sm_90a --schedule out/deep/twice.schedule", 0,
           "__global__");
    expect("emit twice.weft -D T=f32 --dynamic N --to hip", 0, "__global__");
    expect("emit twice.weft -D T=f32 -D N=64 --to opencl --arch opencl", 0, "kernel");
    expect("emit twice.weft -D T=f32 -D N=64 --to c -o out", 0, "out/twice.c\n");
    expect("explain twice.weft -D T=f32 -D N=64 --arch sm_90a", 0,
           "64 flops and 512 bytes: an arithmetic intensity of 0.125");
    expect("explain twice.weft -D T=f32 --dynamic N --arch avx2", 0, "X: f32[N]");
}

static void emits_ptx_and_counts_registers(void **state)
{
    (void)state;
    put_examples();
    if (finish(start("emit twice.weft -D T=f32 -D N=64 --to ptx --arch sm_80", -1)) == 1) {
        assert_in_file(".err", "nvrtc");
        skip();
    }
    assert_in_file(".out", ".target sm_80");
    expect("explain twice.weft -D T=f32 -D N=64 --arch sm_80", 0, "a thread; 0 bytes of spills");
}

static void benches_as_json(void **state)
{
    (void)state;
    put_examples();
    expect("bench twice.weft -D T=f32 -D N=1000 --seconds 0.01 --no-roofline", 0, "1000 of 1000 elements");
    expect("bench twice.weft -D T=f32 -D N=1000 --seconds 0.01 --no-roofline --json", 0, "{");
    json_t *result = json_load_file(".out", 0, NULL);
    const char *kernel, *target, *device;
    double median_us, gflops, gbytes_per_s;
    assert_int_equal(json_unpack(result, "{ss ss ss sF sF sF}", "kernel", &kernel, "target", &target, "device", &device,
                                 "median_us", &median_us, "gflops", &gflops, "gbytes_per_s", &gbytes_per_s),
                     0);
    assert_string_equal(kernel, "twice");
    assert_float_equal(gflops * median_us, 1, 1e-4);
    assert_float_equal(gbytes_per_s * median_us, 8, 1e-4);
    json_decref(result);
}

static void an_interrupted_search_keeps_its_best(void **state)
{
    (void)state;
    put_examples();
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t child =
        start("tune twice.weft -D T=f32 -D N=70001 --budget 500 --jobs 1 --verbose -o best.schedule", ends[1]);
    close(ends[1]);
    char log[256];
    assert_true(read(ends[0], log, sizeof log) > 0); /* The first candidate has been tried. */
    assert_int_equal(kill(child, SIGINT), 0);
    while (read(ends[0], log, sizeof log) > 0)
        continue;
    close(ends[0]);
    assert_int_equal(finish(child), 0);
    assert_in_file(".out", "interrupted");

    expect("explain twice.weft -D T=f32 -D N=70001", 0, "schedule   tuned");
    expect("explain twice.weft -D T=f32 -D N=70001 --untuned", 0, "schedule   default");
    expect("run twice.weft -D T=f32 -D N=70001 --random --check --schedule best.schedule", 0, "passed");
}

static void lists_devices(void **state)
{
    (void)state;
    expect("devices", 0, "--target auto picks this");
    assert_in_file(".out", "\ncpu ");
    expect("devices --json", 0, "\"target\": \"cpu\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_command_has_help),
        scratch_test(runs_on_files),
        scratch_test(carries_bf16_as_f32),
        scratch_test(random_inputs_follow_the_seed),
        scratch_test(reads_programs_as_editors_save_them),
        scratch_test(names_each_fault_in_a_call),
        scratch_test(points_at_a_fault_in_the_program),
        scratch_test(a_failed_run_writes_nothing),
        scratch_test(emits_for_devices_that_are_absent),
        scratch_test(emits_ptx_and_counts_registers),
        scratch_test(benches_as_json),
        scratch_test(an_interrupted_search_keeps_its_best),
        scratch_test(lists_devices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
