/* The CPU as a device: the system's C compiler makes a shared object, and a launch is a call. */
#include "base/arena.h"
#include "runtime/affinity.h"
#include "runtime/backend.h"
#include "runtime/host.h"
#include "runtime/openmp.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_THREADS = 4096,
    MAX_COMMAND_WORDS = 32,
    LINE_BYTES = 64,
    HUGE_PAGE_BYTES = 2 << 20,
    /* Arrays that all start on a huge page would compete for the same cache sets, so each starts a little later. */
    STAGGER_BYTES = 4096 + 5 * LINE_BYTES,
    STAGGERS = 13
};

static const char *const flags[] = {
    "-std=gnu11",
    "-O3",
#if defined __aarch64__ || defined __powerpc64__
    "-mcpu=native",
#else
    "-march=native",
#endif
    "-fopenmp",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    "-Werror=implicit-function-declaration",
    "-fPIC",
    "-shared",
    "-pipe",
};

typedef struct cpu_device {
    weft_device base;
    char command[PATH_MAX]; /* The compiler's command, cut into the words. */
    const char *words[MAX_COMMAND_WORDS];
    int word_count;
    atomic_size_t live_bytes;
    atomic_uint large_count;
} cpu_device;

typedef struct cpu_module {
    void *library;
    bool uses_libgomp; /* It has a parallel region, and GCC has compiled it. */
} cpu_module;

typedef struct cpu_function {
    weft_cpu_entry *entry;
    bool uses_libgomp;
} cpu_function;

typedef struct block_header { /* Right before an allocation. */
    void *start;
    size_t bytes;
} block_header;

static void close_cpu(weft_device *device)
{
    (void)device;
}

/* The system would grant more than it has, and kill the process when the pages are touched; so keep count. */
static weft_status allocate(weft_device *device, size_t bytes, void **address, weft_diag *diag)
{
    cpu_device *cpu = (cpu_device *)device;
    bool is_large = bytes >= 2 * (size_t)HUGE_PAGE_BYTES;
    size_t lead_bytes = LINE_BYTES + (is_large ? (size_t)(cpu->large_count++ % STAGGERS) * STAGGER_BYTES : 0);
    void *start;
    if (atomic_fetch_add(&cpu->live_bytes, bytes) + bytes > (size_t)device->info.memory_bytes ||
        posix_memalign(&start, is_large ? HUGE_PAGE_BYTES : LINE_BYTES, lead_bytes + bytes) != 0) {
        cpu->live_bytes -= bytes;
        return weft_fail_to_fit(device, bytes, diag);
    }
    if (is_large)
        madvise(start, lead_bytes + bytes, MADV_HUGEPAGE);
    *address = (char *)start + lead_bytes;
    ((block_header *)*address)[-1] = (block_header){start, bytes};
    return WEFT_OK;
}

static void release(weft_device *device, void *address)
{
    block_header header = ((block_header *)address)[-1];
    ((cpu_device *)device)->live_bytes -= header.bytes;
    free(header.start);
}

static weft_status copy(weft_device *device, weft_direction direction, void *to, const void *from, size_t bytes,
                        void *stream, weft_diag *diag)
{
    (void)device, (void)direction, (void)stream, (void)diag;
    memmove(to, from, bytes);
    return WEFT_OK;
}

static weft_status fill(weft_device *device, void *to, uint8_t byte, size_t bytes, void *stream, weft_diag *diag)
{
    (void)device, (void)stream, (void)diag;
    memset(to, byte, bytes);
    return WEFT_OK;
}

static weft_status synchronize(weft_device *device, void *stream, weft_diag *diag)
{
    (void)device, (void)stream, (void)diag;
    return WEFT_OK;
}

static weft_status put_file(char path[PATH_MAX], const char *folder, const char *name, weft_bytes bytes,
                            weft_diag *diag)
{
    if (weft_join_path(path, folder, name) && weft_write_new(path, &bytes, 1))
        return WEFT_OK;
    return weft_fail(diag, WEFT_ERR_FILE, "cannot write in %s: %s", folder, strerror(errno));
}

static int run_compiler(const cpu_device *cpu, const char *input, const char *output, const char *log)
{
    const char *const files[] = {"-o", output, input, "-lm", NULL};
    const char *arguments[MAX_COMMAND_WORDS + WEFT_COUNT(flags) + 1 + WEFT_COUNT(files)];
    int count = 0;
    arguments[count++] = cpu->words[0];
    for (int k = 1; k < cpu->word_count; k++)
        arguments[count++] = cpu->words[k];
    for (int k = 0; k < WEFT_COUNT(flags); k++)
        arguments[count++] = flags[k];
    if (strcmp(cpu->base.info.arch, "avx512") == 0)
        arguments[count++] = "-mprefer-vector-width=512";
    memcpy(arguments + count, files, sizeof files);
    return weft_run_program(cpu->base.compiler_path, arguments, log);
}

static weft_status compile_in(const cpu_device *cpu, const char *folder, const char *source, weft_binary *out,
                              weft_diag *diag)
{
    char input[PATH_MAX], output[PATH_MAX], log_path[PATH_MAX];
    weft_status status = put_file(input, folder, "kernel.c", (weft_bytes){source, strlen(source)}, diag);
    if (status != WEFT_OK)
        return status;
    weft_join_path(output, folder, "out.so"); /* Both are shorter than the input's name. */
    weft_join_path(log_path, folder, "log");
    int exit_status = run_compiler(cpu, input, output, log_path);
    if (exit_status < 0)
        return weft_fail(diag, WEFT_ERR_DEVICE, "cannot run the C compiler %s: %s", cpu->base.compiler_path,
                         strerror(-exit_status));
    if (WIFSIGNALED(exit_status))
        return weft_fail(diag, WEFT_ERR_DEVICE, "the C compiler was stopped: %s", strsignal(WTERMSIG(exit_status)));
    if (exit_status == 0 && (out->bytes = weft_slurp(output, &out->size_bytes)))
        return WEFT_OK;
    char *log = weft_slurp(log_path, NULL);
    status = weft_fail_to_compile(cpu->words[0], log ? log : "", diag);
    free(log);
    return status;
}

static weft_status compile(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                           weft_diag *diag)
{
    (void)form;
    const cpu_device *cpu = (cpu_device *)device;
    if (!device->compiler_path[0])
        return weft_fail(diag, WEFT_ERR_DEVICE,
                         "the C compiler '%s' is missing: install gcc or clang, or name one in WEFT_CC", cpu->words[0]);
    char folder[PATH_MAX];
    weft_status status = weft_make_temporary(folder, diag);
    if (status == WEFT_OK)
        status = compile_in(cpu, folder, source, out, diag);
    weft_remove_temporary(folder);
    return status;
}

/* OpenMP's library may come in with the kernel, and takes its places from the thread's affinity. Its idle threads run
 * its code, so it must outlast the kernel. */
static void *open_library(const char *path, weft_diag *diag)
{
    weft_affinity affinity;
    weft_openmp_prepare();
    weft_widen_affinity(&affinity);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    weft_restore_affinity(&affinity);
    if (!library) {
        weft_fail(diag, WEFT_ERR_DEVICE, "cannot load the kernel (TMPDIR must allow programs to run): %s", dlerror());
        return NULL;
    }
    Dl_info owner;
    void *function = dlsym(library, "omp_get_max_threads");
    if (function && dladdr(function, &owner))
        dlopen(owner.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    return library;
}

static weft_status load(weft_device *device, const weft_binary *binary, void **out, weft_diag *diag)
{
    (void)device;
    cpu_module *module = *out = malloc(sizeof *module);
    if (!module)
        return weft_fail_no_memory(diag);
    module->uses_libgomp = memmem(binary->bytes, binary->size_bytes, "GOMP_parallel", strlen("GOMP_parallel"));
    char folder[PATH_MAX], path[PATH_MAX], name[sizeof "0123456789abcdef.so"];
    weft_key key = {0}; /* dlopen knows a library by its path, so no two may ever share one. */
    weft_key_add(&key, binary->bytes, binary->size_bytes);
    snprintf(name, sizeof name, "%016" PRIx64 ".so", key.low);
    weft_status status = weft_make_temporary(folder, diag);
    if (status == WEFT_OK)
        status = put_file(path, folder, name, (weft_bytes){binary->bytes, binary->size_bytes}, diag);
    if (status == WEFT_OK && !(module->library = open_library(path, diag)))
        status = WEFT_ERR_DEVICE;
    weft_remove_temporary(folder);
    if (status != WEFT_OK)
        free(module);
    return status;
}

static void unload(weft_device *device, void *module)
{
    (void)device;
    dlclose(((cpu_module *)module)->library);
    free(module);
}

static weft_status find(weft_device *device, void *handle, const char *name, int64_t max_shared_bytes, void **out,
                        weft_diag *diag)
{
    (void)device, (void)max_shared_bytes;
    const cpu_module *module = handle;
    void *address = dlsym(module->library, name);
    if (!address)
        return weft_fail(diag, WEFT_ERR_DEVICE, "the module has no such function");
    cpu_function *function = *out = malloc(sizeof *function);
    if (!function)
        return weft_fail_no_memory(diag);
    memcpy(&function->entry, &address, sizeof address);
    function->uses_libgomp = module->uses_libgomp;
    return WEFT_OK;
}

static void forget(weft_device *device, void *function)
{
    (void)device;
    free(function);
}

static weft_status launch(weft_device *device, void *handle, const weft_launch *call, void *stream, weft_diag *diag)
{
    (void)stream, (void)diag;
    const cpu_function *function = handle;
    if (function->uses_libgomp)
        weft_openmp_call(function->entry, call->args, device->info.machine.units);
    else
        function->entry(call->args, device->info.machine.units);
    return WEFT_OK;
}

static const weft_backend backend = {.close = close_cpu,
                                     .allocate = allocate,
                                     .release = release,
                                     .copy = copy,
                                     .fill = fill,
                                     .synchronize = synchronize,
                                     .compile = compile,
                                     .load = load,
                                     .unload = unload,
                                     .find = find,
                                     .launch = launch,
                                     .forget = forget};

static bool is_program(const char *path, struct stat *facts)
{
    return stat(path, facts) == 0 && S_ISREG(facts->st_mode) && access(path, X_OK) == 0;
}

/* Searches as a shell does. Leaves path empty if there is no such program. */
static void find_program(const char *name, char path[PATH_MAX], struct stat *facts)
{
    if (strchr(name, '/')) {
        if (snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && is_program(path, facts))
            return;
    } else {
        const char *folders = weft_environment("PATH");
        for (const char *at = folders ? folders : "/usr/bin:/bin"; *at; at += *at == ':') {
            int length = (int)strcspn(at, ":");
            if (snprintf(path, PATH_MAX, "%.*s/%s", length, at, name) < PATH_MAX && is_program(path, facts))
                return;
            at += length;
        }
    }
    path[0] = '\0';
}

/* The compiler is known by its files' sizes and dates, so that a cached kernel costs no process. */
static void choose_compiler(cpu_device *cpu, weft_key *digest)
{
    const char *command = weft_environment("WEFT_CC");
    if (!command)
        command = weft_environment("CC");
    snprintf(cpu->command, sizeof cpu->command, "%s", command ? command : "");
    struct stat facts;
    char *rest, path[PATH_MAX];
    const char *separators = is_program(cpu->command, &facts) ? "" : " \t"; /* A path may hold spaces. */
    for (char *word = strtok_r(cpu->command, separators, &rest); word && cpu->word_count < MAX_COMMAND_WORDS;
         word = strtok_r(NULL, separators, &rest))
        cpu->words[cpu->word_count++] = word;
    if (!cpu->word_count)
        cpu->words[cpu->word_count++] = "cc";
    for (int k = 0; k < cpu->word_count; k++) { /* In "ccache gcc" the second word is the compiler. */
        char *found = k ? path : cpu->base.compiler_path;
        find_program(cpu->words[k], found, &facts);
        const int64_t stamp[] = {found[0] ? facts.st_size : 0, found[0] ? facts.st_mtime : 0};
        weft_key_add(digest, stamp, sizeof stamp);
        weft_key_add_text(digest, cpu->words[k]);
    }
    for (int k = 0; k < WEFT_COUNT(flags); k++)
        weft_key_add_text(digest, flags[k]);
}

static int default_threads(void)
{
    const char *wanted = weft_environment("OMP_NUM_THREADS");
    long count = wanted ? strtol(wanted, NULL, 10) : 0;
    return count > 0 && count <= MAX_THREADS ? (int)count : weft_host_cores();
}

weft_status weft_cpu_open(int index, int threads, weft_device **out, weft_diag *diag)
{
    if (index != 0)
        return weft_fail(diag, WEFT_ERR_DEVICE, "there is no CPU device %d: all cores are device 0", index);
    if (threads > MAX_THREADS)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%d threads are too many: the limit is %d", threads, MAX_THREADS);
    cpu_device *cpu = weft_device_create(&backend, sizeof *cpu, diag);
    if (!cpu)
        return WEFT_ERR_MEMORY;
    *out = &cpu->base;
    weft_key digest = weft_host_describe(&cpu->base.info);
    cpu->base.info.machine.units = threads ? threads : default_threads();
    choose_compiler(cpu, &digest);
    snprintf(cpu->base.identity, sizeof cpu->base.identity, "cpu %016" PRIx64 "%016" PRIx64, digest.high, digest.low);
    return WEFT_OK;
}
