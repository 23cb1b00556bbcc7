/* NVTX has no library. A profiler names one of its own in the environment; the program calls its entry, and hands it
 * tables of slots, which it fills with its functions. The numbers and layouts are those of NVTX 3's nvtxTypes.h. */
#include "runtime/nvtx.h"

#include "runtime/system.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

enum { NVTX_VERSION = 3, EXPORT_CALLBACKS = 1, EXPORT_VERSION = 3 };
enum { MODULE_CORE = 1, MODULE_COUNT = 7, CORE_PUSH = 9, CORE_POP = 11, MAX_SLOTS = 16 };

typedef void (*any_function)(void);
typedef const void *export_finder(uint32_t id);

/* A profiler may insist on modules that Weft never calls. Module 0 and slot 0 are unused, and a table ends in NULL. */
static const unsigned slot_counts[MODULE_COUNT] = {0, 16, 9, 15, 7, 16, 7};
static any_function slots[MODULE_COUNT][MAX_SLOTS], *tables[MODULE_COUNT][MAX_SLOTS + 1];

static int find_table(int module, any_function ***table, unsigned *count)
{
    if (module < MODULE_CORE || module >= MODULE_COUNT)
        return 0;
    for (unsigned k = 1; k < slot_counts[module]; k++)
        tables[module][k] = &slots[module][k];
    if (table)
        *table = tables[module];
    if (count)
        *count = slot_counts[module];
    return 1;
}

static void accept_any_version(uint32_t version)
{
    (void)version;
}

static const void *find_export(uint32_t id)
{
    static const struct {
        size_t bytes;
        int (*find_table)(int module, any_function ***table, unsigned *count);
    } callbacks = {sizeof callbacks, find_table};
    static const struct {
        size_t bytes;
        uint32_t ours, reserved;
        void (*tell_theirs)(uint32_t version);
    } version = {sizeof version, NVTX_VERSION, 0, accept_any_version};
    return id == EXPORT_CALLBACKS ? (const void *)&callbacks : id == EXPORT_VERSION ? (const void *)&version : NULL;
}

static void attach_profiler(void)
{
    const char *path = weft_environment("NVTX_INJECTION64_PATH");
    void *library = path ? dlopen(path, RTLD_LAZY) : NULL; /* For good. */
    void *symbol = library ? dlsym(library, "InitializeInjectionNvtx2") : NULL;
    int (*initialize)(export_finder *);
    memcpy(&initialize, &symbol, sizeof symbol);
    if (initialize && !initialize(find_export))
        memset(slots, 0, sizeof slots);
}

void weft_nvtx_push(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach_profiler);
    int (*push)(const char *) = (int (*)(const char *))slots[MODULE_CORE][CORE_PUSH];
    if (push)
        push(name);
}

void weft_nvtx_pop(void)
{
    int (*pop)(void) = (int (*)(void))slots[MODULE_CORE][CORE_POP];
    if (pop)
        pop();
}
