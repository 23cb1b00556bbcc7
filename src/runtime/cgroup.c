/* The formats are those of cgroups(7) and of mountinfo in proc(5). */
#include "runtime/cgroup.h"

#include "base/arena.h"
#include "runtime/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *read_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return weft_join_path(path, folder, name) ? weft_slurp(path, NULL) : NULL;
}

/* The first two numbers of a small file; 0 for what is missing or is a word, such as "max". */
static int64_t read_numbers(const char *folder, const char *name, int64_t *second)
{
    char *text = read_file(folder, name), *rest = NULL;
    int64_t first = text ? strtoll(text, &rest, 10) : 0;
    if (second)
        *second = text ? strtoll(rest, NULL, 10) : 0;
    free(text);
    return first;
}

static void apply_limits(const char *folder, bool is_unified, weft_cgroup_limits *limits)
{
    int64_t period, quota = read_numbers(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", &period);
    if (!is_unified && quota > 0)
        period = read_numbers(folder, "cpu.cfs_period_us", NULL);
    if (quota > 0 && period > 0)
        limits->cpus = WEFT_MIN(limits->cpus, (quota - 1) / period + 1);
    int64_t bytes = read_numbers(folder, is_unified ? "memory.max" : "memory.limit_in_bytes", NULL);
    if (bytes > 0)
        limits->memory_bytes = WEFT_MIN(limits->memory_bytes, bytes);
}

static bool is_listed(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL)
        if (strcspn(at, ",:") == length && strncmp(at, word, length) == 0)
            return true;
    return false;
}

/* The process's cgroup in the hierarchy of a controller, or with "" in the unified one; for free(). */
static char *find_group(const char *groups, const char *controller)
{
    for (const char *line = groups; *line; line += *line == '\n') {
        char *text = strndup(line, strcspn(line, "\n")), *path = text;
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        char *found = path && is_listed(controllers, controller) ? strdup(path) : NULL;
        free(text);
        if (found)
            return found;
        line += strcspn(line, "\n");
    }
    return NULL;
}

/* A blank or a backslash is written as in \040. */
static char *unescape(char *text)
{
    for (char *at = text; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
        at[0] = (char)strtol((char[]){at[1], at[2], at[3], '\0'}, NULL, 8);
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
    return text;
}

/* The mount shows the cgroup `root` at `mount_point`. In a container, that is often the process's own. */
static void walk_up(const char *root, const char *mount_point, const char *group, bool is_unified,
                    weft_cgroup_limits *limits)
{
    size_t skipped = strcmp(root, "/") == 0 ? 0 : strlen(root);
    char folder[PATH_MAX];
    if (strncmp(group, root, skipped) != 0 || (group[skipped] && group[skipped] != '/') ||
        snprintf(folder, sizeof folder, "%s%s", mount_point, group + skipped) >= PATH_MAX)
        return;
    for (char *end = folder + strlen(folder); end; end = strrchr(folder + strlen(mount_point), '/')) {
        *end = '\0';
        apply_limits(folder, is_unified, limits);
    }
}

static void read_mount(char *line, const char *groups, weft_cgroup_limits *limits)
{
    enum { ROOT = 3, MOUNT_POINT = 4 };
    char *fields[MOUNT_POINT + 1], *rest = strstr(line, " - cgroup");
    if (!rest)
        return;
    bool is_unified = strncmp(rest, " - cgroup2 ", strlen(" - cgroup2 ")) == 0;
    const char *options = strrchr(rest, ' ') + 1;
    const char *controller = is_unified ? "" : is_listed(options, "cpu") ? "cpu" : "memory";
    for (int k = 0; k <= MOUNT_POINT; k++)
        fields[k] = strsep(&line, " ");
    char *group = line && (is_unified || is_listed(options, controller)) ? find_group(groups, controller) : NULL;
    if (group)
        walk_up(unescape(fields[ROOT]), unescape(fields[MOUNT_POINT]), group, is_unified, limits);
    free(group);
}

weft_cgroup_limits weft_read_cgroups(const char *process_folder)
{
    weft_cgroup_limits limits = {INT64_MAX, INT64_MAX};
    char *groups = read_file(process_folder, "cgroup"), *mounts = read_file(process_folder, "mountinfo");
    for (char *rest = groups ? mounts : NULL; rest;)
        read_mount(strsep(&rest, "\n"), groups, &limits);
    free(groups);
    free(mounts);
    return limits;
}
