/* Modules, launches and events. */
#include "blocks.h"
#include "driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef struct kernel {
    struct kernel *next;
    struct module *owner;
    const stand_in_entry *entry; /* NULL in the code of a real compiler. */
    char name[CODE_WORD_BYTES];
    int shared_bytes;
} kernel;

typedef struct module {
    void *library;
    kernel *kernels;
    int waiting; /* Launches, in the queue or in a graph. */
} module;

typedef struct event {
    double seconds;
    int waiting;
} event;

typedef struct task { /* A launch, or an event to record. */
    struct task *next;
    kernel *kernel;
    event *event;
    unsigned blocks, threads;
    void *args[STAND_IN_MAX_ARGS];
} task;

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static task *queue, **queue_end = &queue;
static int fault; /* It stays, as on a real device. */

static void *capturing; /* A stream, or NULL. */
static task *graph, **graph_end;
static _Thread_local int capture_mode;

void forbid_in_capture(const char *function)
{
    enum { RELAXED = 2 };
    if (capturing && capture_mode != RELAXED)
        misuse(function, "was called during a capture");
}

static void perform(task *t)
{
    if (t->event) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        t->event->seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
        t->event->waiting--;
        return;
    }
    if (!fault && !run_blocks(t->kernel->entry, t->args, t->blocks, t->threads, warp_lanes()))
        fault = LAUNCH_FAILED;
    t->kernel->owner->waiting--;
    for (int k = 0; k < t->kernel->entry->arg_count; k++)
        free(t->args[k]);
}

static pthread_t worker;
static struct work {
    void (*run)(void *);
    void *data;
} under_way;

int finish_queue(void)
{
    pthread_mutex_lock(&queue_lock);
    if (under_way.run)
        pthread_join(worker, NULL);
    under_way.run = NULL;
    for (task *t; (t = queue); free(t)) {
        queue = t->next;
        perform(t);
    }
    queue_end = &queue;
    int result = fault;
    pthread_mutex_unlock(&queue_lock);
    return result;
}

static int enqueue(task wanted)
{
    task *t = malloc(sizeof *t);
    *t = wanted;
    pthread_mutex_lock(&queue_lock);
    ++*(t->event ? &t->event->waiting : &t->kernel->owner->waiting);
    *queue_end = t;
    queue_end = &t->next;
    pthread_mutex_unlock(&queue_lock);
    return setting("STAND_IN_LAZY", NULL) ? 0 : finish_queue();
}

#define WAIT(name, ...)              \
    int name(__VA_ARGS__)            \
    {                                \
        ENTER("");                   \
        forbid_in_capture(__func__); \
        return finish_queue();       \
    }
WAIT(EITHER(cuStreamSynchronize, hipStreamSynchronize), void *stream)
WAIT(EITHER(cuEventSynchronize, hipEventSynchronize), event *e)
WAIT(EITHER(cuCtxSynchronize, hipDeviceSynchronize), void)

static int check_code(const char *arch, int compiler)
{
    if (EITHER(false, true))
        return strcmp(arch, device_arch()) == 0 ? 0 : NO_BINARY_FOR_GPU;
    int made_for = number_in(arch), sm = number_in(device_arch());
    bool is_ptx = strncmp(arch, "compute", strlen("compute")) == 0, is_specific = arch[strlen(arch) - 1] == 'a';
    if (made_for > sm || (is_specific && made_for != sm) || (!is_ptx && made_for / 10 != sm / 10))
        return NO_BINARY_FOR_GPU;
    if (is_ptx)
        return compiler > driver_version() ? UNSUPPORTED_PTX_VERSION : 0;
    return compiler / 100 > driver_version() / 100 ? INVALID_IMAGE : 0;
}

static void *open_library(const char *digits)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/stand-in-XXXXXX", setting("TMPDIR", P_tmpdir));
    FILE *file = fdopen(mkstemp(path), "w");
    for (; digits[0]; digits += 2)
        putc((int)strtol((char[]){digits[0], digits[1], 0}, NULL, 16), file);
    fclose(file);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    unlink(path);
    if (library)
        *(stand_in_thread **)dlsym(library, "stand_in_now") = &current_thread;
    return library;
}

int EITHER(cuModuleLoadDataEx, hipModuleLoadDataEx)(module **out, const char *code, unsigned count, int *options,
                                                    void **values)
{
    char arch[CODE_WORD_BYTES] = "", compiler[CODE_WORD_BYTES] = "";
    bool is_own = strncmp(code, CODE_HEADING, strlen(CODE_HEADING)) == 0;
    if (is_own)
        sscanf(code, CODE_HEADING "%63s %63s", arch, compiler);
    ENTER(arch);
    int result = is_own ? check_code(arch, number_in(compiler)) : 0;
    if (result)
        return result;
    void *library = is_own ? open_library(strchr(code, '\n') + 1) : NULL;
    if (is_own && !library)
        return INVALID_IMAGE;
    *out = calloc(1, sizeof **out);
    (*out)->library = library;
    return 0;
}

int EITHER(cuModuleUnload, hipModuleUnload)(module *m)
{
    ENTER("");
    forbid_in_capture(__func__);
    if (m->waiting)
        misuse(__func__, "was called before the module's launches were done");
    for (kernel *k; (k = m->kernels); free(k))
        m->kernels = k->next;
    if (m->library)
        dlclose(m->library);
    free(m);
    return 0;
}

int EITHER(cuModuleGetFunction, hipModuleGetFunction)(kernel **out, module *m, const char *name)
{
    ENTER(name);
    char symbol[PATH_MAX];
    snprintf(symbol, sizeof symbol, "stand_in_entry_%s", name);
    const stand_in_entry *entry = m->library ? dlsym(m->library, symbol) : NULL;
    if (m->library && !entry)
        return NOT_FOUND;
    *out = malloc(sizeof **out);
    **out = (kernel){m->kernels, m, entry, "", EITHER(48, 64) << 10};
    snprintf((*out)->name, sizeof(*out)->name, "%s", name);
    m->kernels = *out;
    return 0;
}

static task launch_of(kernel *k, unsigned blocks, unsigned threads, void *const *args)
{
    task launch = {.kernel = k, .blocks = blocks, .threads = threads};
    for (int at = 0; at < k->entry->arg_count; at++)
        launch.args[at] = memcpy(malloc(k->entry->arg_bytes[at]), args[at], k->entry->arg_bytes[at]);
    return launch;
}

int EITHER(cuLaunchKernel, hipModuleLaunchKernel)(kernel *k, unsigned blocks, unsigned grid_y, unsigned grid_z,
                                                  unsigned threads, unsigned block_y, unsigned block_z,
                                                  unsigned shared_bytes, void *stream, void *const *args, void **extra)
{
    ENTER(k->name);
    if (!blocks || !threads || threads > MAX_BLOCK_THREADS || shared_bytes > (unsigned)k->shared_bytes)
        return INVALID_VALUE;
    if (!k->entry)
        return 0;
    task launch = launch_of(k, blocks, threads, args);
    if (!stream || stream != capturing)
        return enqueue(launch);
    k->owner->waiting++;
    *graph_end = memcpy(malloc(sizeof launch), &launch, sizeof launch);
    graph_end = &(*graph_end)->next;
    return 0;
}

int EITHER(cuStreamIsCapturing, hipStreamIsCapturing)(const void *stream, int *status)
{
    ENTER("");
    *status = stream && stream == capturing;
    return 0;
}

int EITHER(cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode)(int *mode)
{
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return 0;
}

void stand_in_capture(void *stream)
{
    capturing = stream;
    if (stream)
        graph_end = &graph;
}

void stand_in_replay(void)
{
    for (const task *t = graph; t; t = t->next)
        enqueue(launch_of(t->kernel, t->blocks, t->threads, t->args));
}

#ifndef STAND_IN_FOR_HIP
void *keep_launch(void *k, unsigned blocks, unsigned threads, void *const *args)
{
    task launch = ((kernel *)k)->entry ? launch_of(k, blocks, threads, args) : (task){.kernel = k};
    return memcpy(malloc(sizeof launch), &launch, sizeof launch);
}

int repeat_launch(const void *launch)
{
    const task *t = launch;
    if (!fault && t->kernel->entry && !run_blocks(t->kernel->entry, t->args, t->blocks, t->threads, warp_lanes()))
        fault = LAUNCH_FAILED;
    return fault;
}

void drop_launch(void *launch)
{
    for (int k = 0; launch && k < STAND_IN_MAX_ARGS; k++)
        free(((task *)launch)->args[k]);
    free(launch);
}

static _Atomic bool is_working;

static void *do_work(void *unused)
{
    under_way.run(under_way.data);
    is_working = false;
    return NULL;
}

int start_work(void (*work)(void *), void *data)
{
    int result = finish_queue();
    under_way = (struct work){work, data};
    is_working = true;
    return result ? result : pthread_create(&worker, NULL, do_work, NULL);
}

int cuStreamQuery(void *stream)
{
    return is_working ? NOT_READY : finish_queue();
}

int cuLaunchKernelEx(const unsigned *config, kernel *k, void *const *args, void **extra)
{
    void *stream;
    memcpy(&stream, &config[8], sizeof stream);
    return cuLaunchKernel(k, config[0], 1, 1, config[3], 1, 1, config[6], stream, args, extra);
}

/* Weft asks about one attribute only: the most dynamic shared memory. */
int cuFuncGetAttribute(int *value, int attribute, const kernel *k)
{
    *value = k->shared_bytes;
    return 0;
}

int cuFuncSetAttribute(kernel *k, int attribute, int value)
{
    k->shared_bytes = value;
    return 0;
}
#endif

int EITHER(cuEventCreate, hipEventCreateWithFlags)(event **out, unsigned flags)
{
    ENTER("");
    *out = calloc(1, sizeof **out);
    return 0;
}

int EITHER(cuEventDestroy_v2, hipEventDestroy)(event *e)
{
    ENTER("");
    if (e->waiting)
        finish_queue();
    free(e);
    return 0;
}

int EITHER(cuEventRecord, hipEventRecord)(event *e, void *stream)
{
    ENTER("");
    return enqueue((task){.event = e});
}

int EITHER(cuEventQuery, hipEventQuery)(const event *e)
{
    ENTER("");
    return e->waiting ? NOT_READY : 0;
}

int EITHER(cuEventElapsedTime, hipEventElapsedTime)(float *milliseconds, const event *start, const event *end)
{
    ENTER("");
    *milliseconds = (float)(1e3 * (end->seconds - start->seconds));
    return start->waiting || end->waiting ? NOT_READY : 0;
}
