#include "runtime/host.h"

#include "base/arena.h"
#include "runtime/affinity.h"
#include "runtime/cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int weft_host_cores(void)
{
    int64_t allowed = weft_allowed_cpus(), quota = weft_read_cgroups("/proc/self").cpus;
    return (int)WEFT_MAX(WEFT_MIN(allowed, quota), 1);
}

int64_t weft_host_memory_bytes(void)
{
    int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t limit = weft_read_cgroups("/proc/self").memory_bytes;
    return WEFT_MIN(bytes, limit);
}

/* The value of the first line "name : value" of /proc/cpuinfo, up to its line's end. */
static weft_bytes find_field(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = text; line && *line; line = strchr(line, '\n'), line += line != NULL) {
        if (strncmp(line, name, length) != 0)
            continue;
        const char *value = line + length + strspn(line + length, " \t");
        if (*value == ':') {
            value += 1 + strspn(value + 1, " ");
            return (weft_bytes){value, strcspn(value, "\n")};
        }
    }
    return (weft_bytes){"", 0};
}

static const char *vector_unit(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        return "avx512";
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? "avx2" : "sse2";
#elif defined __aarch64__
    return "neon";
#else
    return "generic";
#endif
}

static int64_t cache_bytes(int name, int64_t typical_bytes)
{
    long bytes = sysconf(name);
    return bytes > 0 ? bytes : typical_bytes;
}

weft_key weft_host_describe(weft_device_info *info)
{
    weft_machine *machine = &info->machine;
    snprintf(info->arch, sizeof info->arch, "%s", vector_unit());
    if (weft_machine_named(info->arch, machine, NULL) != WEFT_OK) {
        weft_machine_named("avx2", machine, NULL);
        machine->simd_bytes = 16;
    }
#ifdef __x86_64__ /* Zen 3 is AMD's first core with this instruction. */
    machine->compares_on_adders |= __builtin_cpu_is("amd") && __builtin_cpu_supports("vpclmulqdq");
#endif
    machine->l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, machine->l1_bytes);
    machine->l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, machine->l2_bytes);
    info->last_cache_bytes = cache_bytes(_SC_LEVEL3_CACHE_SIZE, machine->l2_bytes);
    info->memory_bytes = weft_host_memory_bytes();

    static const char *const fields[] = {"model name",      "cpu family", "model",   "flags",
                                         "CPU implementer", "CPU part",   "Features"};
    char *text = weft_slurp("/proc/cpuinfo", NULL);
    weft_key digest = {0};
    for (int k = 0; k < WEFT_COUNT(fields); k++) {
        weft_bytes value = find_field(text, fields[k]);
        weft_key_add(&digest, value.data, value.count);
    }
    weft_bytes name = find_field(text, "model name");
    if (!name.count)
        name = (weft_bytes){"CPU", strlen("CPU")};
    snprintf(info->name, sizeof info->name, "%.*s", (int)name.count, (const char *)name.data);
    free(text);
    return digest;
}
