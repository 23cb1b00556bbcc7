/* Finds and runs the system's C compiler. */
#include "base/arena.h"
#include "runtime/cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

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

static int run_compiler(const weft_cpu *cpu, const char *input, const char *output, const char *log)
{
    const char *const files[] = {"-o", output, input, "-lm", NULL};
    const char *arguments[WEFT_MAX_COMMAND_WORDS + WEFT_COUNT(flags) + 1 + WEFT_COUNT(files)];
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

static weft_status compile_in(const weft_cpu *cpu, const char *folder, const char *source, weft_binary *out,
                              weft_diag *diag)
{
    char input[PATH_MAX], output[PATH_MAX], log_path[PATH_MAX];
    weft_status status = weft_put_file(input, folder, "kernel.c", (weft_bytes){source, strlen(source)}, diag);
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

weft_status weft_cpu_compile(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                             weft_diag *diag)
{
    (void)form;
    const weft_cpu *cpu = (weft_cpu *)device;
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

/* The compiler is known by its files' sizes and dates, so that a cached kernel costs no process. */
void weft_cpu_choose_compiler(weft_cpu *cpu, weft_key *digest)
{
    const char *command = weft_environment("WEFT_CC");
    if (!command)
        command = weft_environment("CC");
    snprintf(cpu->command, sizeof cpu->command, "%s", command ? command : "");
    struct stat facts;
    char *rest, path[PATH_MAX];
    const char *separators = weft_find_program(cpu->command, path) ? "" : " \t"; /* A path may hold spaces. */
    for (char *word = strtok_r(cpu->command, separators, &rest); word && cpu->word_count < WEFT_MAX_COMMAND_WORDS;
         word = strtok_r(NULL, separators, &rest))
        cpu->words[cpu->word_count++] = word;
    if (!cpu->word_count)
        cpu->words[cpu->word_count++] = "cc";
    for (int k = 0; k < cpu->word_count; k++) { /* In "ccache gcc" the second word is the compiler. */
        char *found = k ? path : cpu->base.compiler_path;
        bool exists = weft_find_program(cpu->words[k], found) && stat(found, &facts) == 0;
        const int64_t stamp[] = {exists ? facts.st_size : 0, exists ? facts.st_mtime : 0};
        weft_key_add(digest, stamp, sizeof stamp);
        weft_key_add_text(digest, cpu->words[k]);
    }
    for (int k = 0; k < WEFT_COUNT(flags); k++)
        weft_key_add_text(digest, flags[k]);
}
