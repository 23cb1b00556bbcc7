/* NVRTC and hipRTC. compile.sh does the work. */
#include "common.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define RTC(name) EITHER(nvrtc##name, hiprtc##name)

enum { INVALID_OPTION = 5, COMPILATION = 6, LOG_BYTES = 4096 };

typedef struct program {
    char *source, *code, log[LOG_BYTES];
} program;

static const struct {
    int sm, first, last; /* The versions of NVRTC that know it. */
} archs[] = {{50, 0, 1209},        {60, 0, 1209},        {61, 0, 1209},        {70, 0, 1209},
             {75, 0, INT_MAX},     {80, 0, INT_MAX},     {86, 0, INT_MAX},     {87, 0, INT_MAX},
             {89, 0, INT_MAX},     {90, 0, INT_MAX},     {100, 1208, INT_MAX}, {101, 1208, 1209},
             {103, 1209, INT_MAX}, {110, 1300, INT_MAX}, {120, 1208, INT_MAX}, {121, 1209, INT_MAX}};

enum { ARCH_COUNT = sizeof archs / sizeof *archs };

static int version(void)
{
    Dl_info self;
    char path[PATH_MAX], text[16] = "";
    dladdr(archs, &self);
    snprintf(path, sizeof path, "%.*s/version", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname);
    FILE *file = fopen(path, "r");
    if (!file)
        return version_of(setting("STAND_IN_NVRTC", "13.0"));
    fread(text, 1, sizeof text - 1, file);
    fclose(file);
    return version_of(text);
}

static int list_archs(int *list)
{
    int count = 0, own = version();
    for (int k = 0; k < ARCH_COUNT; k++)
        if (archs[k].first <= own && own <= archs[k].last)
            list[count++] = archs[k].sm;
    return count;
}

#ifndef STAND_IN_FOR_HIP
int nvrtcGetSupportedArchs(int *list)
{
    list_archs(list);
    return 0;
}

int nvrtcGetNumSupportedArchs(int *count)
{
    *count = list_archs((int[ARCH_COUNT]){0});
    return 0;
}
#endif

static bool knows(const char *arch)
{
    int list[ARCH_COUNT], count = list_archs(list);
    while (count && list[count - 1] != number_in(arch))
        count--;
    return EITHER(count > 0, strncmp(arch, "gfx", 3) == 0);
}

int RTC(Version)(int *major, int *minor)
{
    *major = version() / 100;
    *minor = version() % 100;
    return 0;
}

int RTC(CreateProgram)(program **out, const char *source, const char *name, int count, void *headers, void *names)
{
    *out = calloc(1, sizeof **out);
    (*out)->source = strdup(source);
    return 0;
}

int RTC(DestroyProgram)(program **p)
{
    free((*p)->source);
    free((*p)->code);
    free(*p);
    return 0;
}

static void run(const char *const *words, const char *log)
{
    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT, DEFFILEMODE);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    posix_spawn_file_actions_destroy(&actions);
}

static FILE *open_in(char path[PATH_MAX], const char *folder, const char *name, const char *mode)
{
    snprintf(path, PATH_MAX, "%.4000s/%s", folder, name);
    return fopen(path, mode);
}

static void compile_in(program *p, const char *folder, const char *arch)
{
    char path[PATH_MAX];
    FILE *file = open_in(path, folder, "kernel.cu", "we");
    fputs(p->source, file);
    fclose(file);
    FILE *log = open_in(path, folder, "log", "w+e");
    const char *script = STAND_IN_SOURCE_DIR "/compile.sh";
    run((const char *[]){script, folder, EITHER(NULL, "-D__HIP__"), "-D__HIPCC_RTC__", NULL}, path);
    fread(p->log, 1, sizeof p->log - 1, log);
    fclose(log);
    if (!(file = open_in(path, folder, "kernel.so", "re")))
        return;
    size_t bytes;
    FILE *code = open_memstream(&p->code, &bytes);
    fprintf(code, CODE_HEADING "%s %d\n", arch, version());
    for (int byte; (byte = getc(file)) != EOF;)
        fprintf(code, "%02x", byte);
    fclose(code);
    fclose(file);
}

int RTC(CompileProgram)(program *p, int count, const char **options)
{
    if (!p->source[0])
        return 0;
    const char *arch = "", *flag = EITHER("--gpu-architecture=", "--offload-arch=");
    for (int k = 0; k < count; k++)
        if (strncmp(options[k], flag, strlen(flag)) == 0)
            arch = options[k] + strlen(flag);
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%s %d.%d", arch, version() / 100, version() % 100);
    record(__func__, text);
    if (!knows(arch)) {
        snprintf(p->log, sizeof p->log, "error: invalid value for %s\n", flag);
        return INVALID_OPTION;
    }
    snprintf(text, sizeof text, "%s/stand-in-XXXXXX", setting("TMPDIR", P_tmpdir));
    if (mkdtemp(text)) {
        compile_in(p, text, arch);
        run((const char *[]){"rm", "-r", text, NULL}, "/dev/null");
    }
    return p->code ? 0 : COMPILATION;
}

#define GETTERS(what, field)                                  \
    int RTC(Get##what##Size)(const program *p, size_t *bytes) \
    {                                                         \
        *bytes = strlen(p->field) + 1;                        \
        return 0;                                             \
    }                                                         \
    int RTC(Get##what)(const program *p, char *text)          \
    {                                                         \
        memcpy(text, p->field, strlen(p->field) + 1);         \
        return 0;                                             \
    }

GETTERS(ProgramLog, log)
#ifdef STAND_IN_FOR_HIP
GETTERS(Code, code)
#else
GETTERS(CUBIN, code)
GETTERS(PTX, code)
#endif
