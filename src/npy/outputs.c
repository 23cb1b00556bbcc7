#include "npy/outputs.h"

#include "base/diag.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SIDE_NAME_BYTES = PATH_MAX + 64, PERMISSIONS = 0777 };

struct weft_output {
    struct weft_output *next;
    char place[PATH_MAX]; /* With links resolved, so that a link is written through and duplicates show. */
    char fresh[SIDE_NAME_BYTES], former[SIDE_NAME_BYTES]; /* The new and the old contents; empty if there are none. */
    bool exists, is_stream, placed;
    bool is_unnamed; /* The new contents have no name, and are open as `descriptor`. */
    int descriptor;
    mode_t mode;
};

static weft_status cannot_write(const char *path, int error, weft_diag *diag)
{
    return weft_fail(diag, WEFT_ERR_FILE, "cannot write %s: %s", path, strerror(error));
}

/* The functions that return an int give 0, or an errno value. */

static int resolve_new(const char *path, char place[PATH_MAX])
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char folder[PATH_MAX], resolved[PATH_MAX];
    if (!*name)
        return ENOENT;
    if (snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path) >= PATH_MAX)
        return ENAMETOOLONG;
    if (!realpath(folder, resolved))
        return errno;
    return snprintf(place, PATH_MAX, "%s/%s", resolved, name) < PATH_MAX ? 0 : ENAMETOOLONG;
}

static int resolve(const char *path, struct weft_output *file)
{
    struct stat facts;
    if (stat(path, &facts))
        return errno == ENOENT ? resolve_new(path, file->place) : errno;
    if (S_ISDIR(facts.st_mode))
        return EISDIR;
    file->exists = true;
    file->is_stream = !S_ISREG(facts.st_mode);
    file->mode = facts.st_mode & PERMISSIONS;
    return access(path, W_OK) || (!file->is_stream && !realpath(path, file->place)) ? errno : 0;
}

static int folder_bytes(const char *place)
{
    return (int)(strrchr(place, '/') - place) + 1;
}

static void name_beside(const char *place, unsigned attempt, char name[SIDE_NAME_BYTES])
{
    snprintf(name, SIDE_NAME_BYTES, "%.*s.weft-%ld-%u", folder_bytes(place), place, (long)getpid(), attempt);
}

/* Creates an empty file in the folder of `place`. Returns its descriptor, or -1 with errno set and `name` empty. */
static int create_beside(const char *place, char name[SIDE_NAME_BYTES])
{
    for (unsigned attempt = 0;; attempt++) {
        name_beside(place, attempt, name);
        int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0)
            return descriptor;
        if (errno != EEXIST) {
            name[0] = '\0';
            return -1;
        }
    }
}

/* Makes `fresh` a path to the new contents, and returns a descriptor for them, or -1 with errno set. */
static int create_fresh(struct weft_output *file)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", folder_bytes(file->place), file->place);
    file->descriptor = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
    if (file->descriptor >= 0) {
        snprintf(file->fresh, sizeof file->fresh, "/proc/self/fd/%d", file->descriptor);
        if ((file->is_unnamed = access(file->fresh, F_OK) == 0))
            return file->descriptor;
        close(file->descriptor);
    }
    return create_beside(file->place, file->fresh);
}

static void drop_fresh(const struct weft_output *file)
{
    if (file->is_unnamed)
        close(file->descriptor);
    else if (file->fresh[0])
        unlink(file->fresh);
}

static int write_piece(int descriptor, weft_bytes piece)
{
    for (size_t done = 0; done < piece.count;) {
        ssize_t written = write(descriptor, (const char *)piece.data + done, piece.count - done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += written < 0 ? 0 : (size_t)written;
    }
    return 0;
}

static int write_file(struct weft_output *file, const char *path, const weft_bytes *pieces, int piece_count)
{
    int descriptor = file->is_stream ? open(path, O_WRONLY | O_CLOEXEC) : create_fresh(file);
    if (descriptor < 0)
        return errno;
    if (file->exists && !file->is_stream)
        fchmod(descriptor, file->mode); /* Some file systems have no modes, and that is no reason to fail. */
    int error = 0;
    for (int k = 0; k < piece_count && !error; k++)
        error = write_piece(descriptor, pieces[k]);
    return !file->is_unnamed && close(descriptor) && !error ? errno : error;
}

weft_status weft_outputs_probe(const char *path, weft_diag *diag)
{
    struct weft_output file = {0};
    int error = resolve(path, &file);
    if (!error && !file.is_stream)
        error = write_file(&file, path, NULL, 0);
    drop_fresh(&file);
    return error ? cannot_write(path, error, diag) : WEFT_OK;
}

weft_status weft_outputs_add(weft_outputs *outputs, const char *path, const weft_bytes *pieces, int piece_count,
                             weft_diag *diag)
{
    struct weft_output *file = calloc(1, sizeof *file);
    if (!file)
        return cannot_write(path, ENOMEM, diag);
    file->next = outputs->first;
    outputs->first = file;

    int error = resolve(path, file);
    for (const struct weft_output *other = file->next; other && !error && !file->is_stream; other = other->next)
        if (strcmp(other->place, file->place) == 0)
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "two outputs would be written to %s", path);
    if (!error)
        error = write_file(file, path, pieces, piece_count);
    return error ? cannot_write(path, error, diag) : WEFT_OK;
}

weft_status weft_outputs_map(weft_outputs *outputs, const char *path, size_t bytes, void **address, weft_diag *diag)
{
    weft_status status = weft_outputs_add(outputs, path, NULL, 0, diag);
    if (status)
        return status;
    if (outputs->first->is_stream)
        return weft_fail(diag, WEFT_ERR_FILE, "cannot write %s: it is not a regular file", path);
    int descriptor = open(outputs->first->fresh, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return cannot_write(path, errno, diag);
    int error = posix_fallocate(descriptor, 0, (off_t)bytes);
    if (!error && (*address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)) == MAP_FAILED)
        error = errno;
    close(descriptor);
    return error ? cannot_write(path, error, diag) : WEFT_OK;
}

static int set_aside(struct weft_output *file)
{
    int descriptor = create_beside(file->place, file->former);
    if (descriptor < 0)
        return errno;
    close(descriptor);
    if (rename(file->place, file->former) == 0)
        return 0;
    int error = errno;
    unlink(file->former);
    file->former[0] = '\0';
    return error;
}

static int link_fresh(const struct weft_output *file, const char *name)
{
    return linkat(AT_FDCWD, file->fresh, AT_FDCWD, name, AT_SYMLINK_FOLLOW) ? errno : 0;
}

/* A link cannot replace a file, so then the new contents have a temporary name from one call to the next. */
static int link_in_place(const struct weft_output *file)
{
    char name[SIDE_NAME_BYTES] = "";
    int error = link_fresh(file, file->place);
    for (unsigned attempt = 0; error == EEXIST; attempt++) {
        name_beside(file->place, attempt, name);
        error = link_fresh(file, name);
    }
    if (!error && name[0] && rename(name, file->place)) {
        error = errno;
        unlink(name);
    }
    return error;
}

static int put_in_place(struct weft_output *file)
{
    /* Nothing can fail after the last rename, so that one replaces its file atomically. */
    int error = file->exists && file->next ? set_aside(file) : 0;
    if (!error)
        error = file->is_unnamed ? link_in_place(file) : rename(file->fresh, file->place) ? errno : 0;
    if (error)
        return error;
    file->fresh[0] = '\0';
    file->placed = true;
    return 0;
}

static void clean_up(const struct weft_output *file, bool keep)
{
    drop_fresh(file);
    if (file->former[0] && keep)
        unlink(file->former);
    else if (file->former[0])
        (void)rename(file->former, file->place);
    else if (file->placed && !keep)
        unlink(file->place);
}

weft_status weft_outputs_finish(weft_outputs *outputs, weft_status status, weft_diag *diag)
{
    for (struct weft_output *file = outputs->first; file && !status; file = file->next) {
        int error = file->is_stream ? 0 : put_in_place(file);
        if (error)
            status = cannot_write(file->place, error, diag);
    }
    while (outputs->first) {
        struct weft_output *file = outputs->first;
        outputs->first = file->next;
        clean_up(file, status == WEFT_OK);
        free(file);
    }
    return status;
}
