#include "runtime/nvrtc_files.h"

#include "base/arena.h"
#include "runtime/fork.h"
#include "runtime/system.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Below a folder of packages: NVIDIA's wheels, and PyTorch's own where they hold a copy. */
#define IN_PACKAGES "{nvidia/cu*/lib/libnvrtc,torch/lib/libnvrtc{,-[0-9a-f][0-9a-f]*}}.so.*"
/* Below any root, which may be such a folder, the prefix of a Python, a conda environment or a toolkit. */
#define IN_ROOT "{{,{lib,lib64,local/lib}/python3*/{site,dist}-packages/}" IN_PACKAGES ",{lib,lib64}/libnvrtc.so.*}"

typedef struct search {
    weft_file_visitor *visit;
    void *data;
} search;

static weft_lock lock;
static char *package_path;

bool weft_nvrtc_search_also(const char *folders)
{
    char *copy = strdup(folders);
    if (!copy)
        return false;
    weft_lock_acquire(&lock);
    free(package_path);
    package_path = copy;
    weft_lock_release(&lock);
    return true;
}

/* Later versions come first. */
static bool visit_matches(const search *s, const char *pattern)
{
    glob_t found = {0};
    bool is_done = false;
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t k = found.gl_pathc; k && !is_done; k--)
        is_done = s->visit(s->data, found.gl_pathv[k - 1]);
    globfree(&found);
    return is_done;
}

/* Code is never taken from a place that depends on the working directory. */
static bool visit_root(const search *s, const char *root, size_t length, const char *below)
{
    char pattern[3 * PATH_MAX], *end = pattern;
    if (!length || root[0] != '/' || length >= PATH_MAX)
        return false;
    for (size_t k = 0; k < length; *end++ = root[k++])
        if (strchr("*?[]{},\\", root[k]))
            *end++ = '\\';
    snprintf(end, PATH_MAX, "%s/%s", below, IN_ROOT);
    return visit_matches(s, pattern);
}

static bool visit_list(const search *s, const char *roots, const char *below)
{
    for (const char *at = roots ? roots : ""; *at; at += *at == ':') {
        size_t length = strcspn(at, ":");
        if (visit_root(s, at, length, below))
            return true;
        at += length;
    }
    return false;
}

/* The prefix of a program, and then that of the python3 beside it, which in a virtual environment is a link. */
static bool visit_own_prefix(const search *s)
{
    char program[PATH_MAX], python[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return false;
    *strrchr(program, '/') = '\0';
    if (visit_root(s, program, strlen(program), "/.."))
        return true;
    return weft_join_path(python, program, "python3") && realpath(python, program) &&
           visit_root(s, program, (size_t)(strrchr(program, '/') - program), "/..");
}

static bool visit_package_path(const search *s)
{
    weft_lock_acquire(&lock);
    bool is_done = visit_list(s, package_path, "");
    weft_lock_release(&lock);
    return is_done;
}

void weft_visit_nvrtc_files(weft_file_visitor *visit, void *data)
{
    static const char *const for_loader[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
    static const struct {
        const char *variable, *below;
    } lists[] = {{"PYTHONPATH", ""}, {"VIRTUAL_ENV", ""}, {"CONDA_PREFIX", ""}, {"CUDA_HOME", ""},
                 {"CUDA_PATH", ""},  {"HOME", "/.local"}, {"PATH", "/.."}};
    const search s = {visit, data};
    for (int k = 0; k < WEFT_COUNT(for_loader); k++)
        if (visit(data, for_loader[k]))
            return;
    if (visit(data, "/usr/local/cuda/lib64/libnvrtc.so") || visit_package_path(&s) || visit_own_prefix(&s))
        return;
    for (int k = 0; k < WEFT_COUNT(lists); k++)
        if (visit_list(&s, getenv(lists[k].variable), lists[k].below))
            return;
    visit_matches(&s, "/{usr/local,opt}/cuda*/lib64/libnvrtc.so.*");
}
