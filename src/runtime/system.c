#include "runtime/system.h"

#include "runtime/affinity.h"
#include "runtime/fork.h"
#include "runtime/watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

const char *weft_environment(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

/* The files of /proc have no size, so the buffer may have to grow. */
static char *read_to_end(int descriptor, size_t room, size_t *size_bytes)
{
    char *bytes = NULL;
    for (size_t length = 0;; room *= 2) {
        char *grown = realloc(bytes, room + 1);
        if (!grown)
            break;
        bytes = grown;
        ssize_t got = 1;
        while (length < room && (got = TEMP_FAILURE_RETRY(read(descriptor, bytes + length, room - length))) > 0)
            length += (size_t)got;
        if (got < 0)
            break;
        if (got == 0) {
            bytes[length] = '\0';
            if (size_bytes)
                *size_bytes = length;
            return bytes;
        }
    }
    free(bytes);
    return NULL;
}

char *weft_slurp(const char *path, size_t *size_bytes)
{
    enum { SPARE_BYTES = 4096 };
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return NULL;
    struct stat facts;
    char *bytes = NULL;
    if (fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode))
        bytes = read_to_end(descriptor, (size_t)facts.st_size + SPARE_BYTES, size_bytes);
    close(descriptor);
    return bytes;
}

bool weft_write_new(const char *path, const weft_bytes *parts, int part_count)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (descriptor < 0)
        return false;
    bool written = true;
    for (int k = 0; written && k < part_count; k++)
        written = weft_write_all(descriptor, parts[k]);
    return close(descriptor) == 0 && written;
}

bool weft_join_path(char path[PATH_MAX], const char *folder, const char *name)
{
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

weft_status weft_put_file(char path[PATH_MAX], const char *folder, const char *name, weft_bytes bytes, weft_diag *diag)
{
    if (weft_join_path(path, folder, name) && weft_write_new(path, &bytes, 1))
        return WEFT_OK;
    return weft_fail(diag, WEFT_ERR_FILE, "cannot write in %s: %s", folder, strerror(errno));
}

weft_status weft_make_temporary(char folder[PATH_MAX], weft_diag *diag)
{
    const char *parent = weft_environment("TMPDIR");
    if (!parent)
        parent = P_tmpdir;
    if (weft_join_path(folder, parent, "weft-XXXXXX") && mkdtemp(folder))
        return WEFT_OK;
    folder[0] = '\0';
    return weft_fail(diag, WEFT_ERR_FILE, "cannot make a temporary folder in %s (set TMPDIR to another place): %s",
                     parent, strerror(errno));
}

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    remove(path);
    return 0;
}

void weft_remove_temporary(const char *folder)
{
    enum { OPEN_FOLDERS = 4 };
    if (folder[0])
        nftw(folder, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static bool is_program(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && access(path, X_OK) == 0;
}

bool weft_find_program(const char *name, char path[PATH_MAX])
{
    if (strchr(name, '/')) {
        if (snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && is_program(path))
            return true;
    } else {
        const char *folders = weft_environment("PATH");
        for (const char *at = folders ? folders : "/usr/bin:/bin"; *at; at += *at == ':') {
            int length = (int)strcspn(at, ":");
            if (snprintf(path, PATH_MAX, "%.*s/%s", length, at, name) < PATH_MAX && is_program(path))
                return true;
            at += length;
        }
    }
    path[0] = '\0';
    return false;
}

/* A host that ignores SIGCHLD leaves no status to collect, and then the program's output has to tell. */
static int wait_for(pid_t child, weft_watch *watch)
{
    enum { PAUSE_MS = 2, PAUSES_TO_CLEAN_UP = 100 };
    int status = 0;
    for (int pauses = 0; TEMP_FAILURE_RETRY(waitpid(child, &status, watch ? WNOHANG : 0)) == 0;) {
        if (weft_should_stop(watch)) /* On SIGTERM a compiler removes its own temporary files. */
            kill(-child, !pauses++ ? SIGTERM : pauses > PAUSES_TO_CLEAN_UP ? SIGKILL : 0);
        poll(NULL, 0, PAUSE_MS);
    }
    return status;
}

int weft_run_program(const char *path, const char *const *arguments, const char *log_path)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_path, O_WRONLY | O_CREAT | O_EXCL, DEFFILEMODE);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    weft_watch *watch = weft_thread_watch();
    posix_spawnattr_t attributes; /* Under a watch it gets a process group, so that all that it starts can be ended. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, watch ? POSIX_SPAWN_SETPGROUP : 0);
    pid_t child;
    weft_affinity affinity;
    weft_widen_affinity(&affinity);
    int error = posix_spawn(&child, path, &actions, &attributes, (char *const *)arguments, environ);
    weft_restore_affinity(&affinity);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error ? -error : wait_for(child, watch);
}

typedef struct library_search {
    const char *pattern;
    int skipped;
    char *path;
} library_search;

static int match_library(struct dl_phdr_info *library, size_t bytes, void *data)
{
    (void)bytes;
    library_search *search = data;
    if (fnmatch(search->pattern, basename(library->dlpi_name), 0) != 0 || search->skipped--)
        return false;
    snprintf(search->path, PATH_MAX, "%s", library->dlpi_name);
    return true;
}

bool weft_find_loaded(const char *pattern, int index, char path[PATH_MAX])
{
    weft_delay_forks();
    bool is_found = dl_iterate_phdr(match_library, &(library_search){pattern, index, path});
    weft_allow_forks();
    return is_found;
}

const char *weft_library_path(void *library)
{
    struct link_map *file;
    return dlinfo(library, RTLD_DI_LINKMAP, &file) == 0 ? file->l_name : "";
}

weft_status weft_load_library(const char *what, const char *const *files, const weft_symbol *symbols, int symbol_count,
                              void *functions, void **library, weft_diag *diag)
{
    void *handle = NULL;
    weft_delay_forks();
    for (const char *const *file = files; *file && !handle; file++)
        if (!(handle = dlopen(*file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) && file == files)
            weft_fail(diag, WEFT_ERR_DEVICE, "%s is missing: %s", what, dlerror());
    weft_allow_forks();
    if (!handle)
        return WEFT_ERR_DEVICE;
    if (library)
        *library = handle;
    return weft_bind_symbols(what, handle, symbols, symbol_count, functions, diag);
}

weft_status weft_bind_symbols(const char *what, void *library, const weft_symbol *symbols, int symbol_count,
                              void *functions, weft_diag *diag)
{
    for (int k = 0; k < symbol_count; k++) {
        if (!symbols[k].name)
            continue;
        void *address = dlsym(library, symbols[k].name);
        if (!address)
            return weft_fail(diag, WEFT_ERR_DEVICE, "%s is too old: it lacks %s", what, symbols[k].name);
        memcpy((char *)functions + symbols[k].offset, &address, sizeof address);
    }
    return WEFT_OK;
}
