/* What the CPU's backend shares with its compiler. */
#ifndef WEFT_RUNTIME_CPU_H
#define WEFT_RUNTIME_CPU_H

#include "runtime/backend.h"
#include "runtime/cache.h"

enum { WEFT_MAX_COMMAND_WORDS = 32 };

typedef struct weft_cpu {
    weft_device base;
    char command[PATH_MAX]; /* The compiler's command, cut into the words. */
    const char *words[WEFT_MAX_COMMAND_WORDS];
    int word_count;
    atomic_size_t live_bytes;
    atomic_uint large_count;
} weft_cpu;

void weft_cpu_choose_compiler(weft_cpu *cpu, weft_key *digest); /* Adds the compiler and its flags to the digest. */
weft_status weft_cpu_compile(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                             weft_diag *diag);

#endif
