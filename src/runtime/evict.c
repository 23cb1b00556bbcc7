/* The file FOLDER.tally has a byte for each block that the folder's entries take up. Processes append to it without a
 * lock, and only the one that finds it past the limit lists the folder, which also corrects the tally. */
#include "runtime/evict.h"

#include "base/arena.h"
#include "runtime/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 4096,
    KEY_DIGITS = 32,
    KEPT_PERCENT = 80, /* Of the limit, so that the folder is seldom listed. */
    ABANDONED_SECONDS = 24 * 60 * 60
};

typedef struct entry {
    char name[KEY_DIGITS + 1];
    int64_t blocks, used_nanoseconds;
} entry;

typedef struct eviction {
    DIR *folder;
    int64_t limit_blocks, blocks;
} eviction;

static int64_t blocks_of(int64_t bytes)
{
    return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

static int compare_use(const void *a, const void *b)
{
    int64_t left = ((const entry *)a)->used_nanoseconds, right = ((const entry *)b)->used_nanoseconds;
    return (left > right) - (left < right);
}

/* A file with any other name than the cache's own is somebody else's. */
static void evict(weft_arena *arena, void *data)
{
    eviction *e = data;
    WEFT_LIST(entry) entries = {0};
    struct stat facts;
    for (const struct dirent *file; (file = readdir(e->folder));) {
        if (strspn(file->d_name, "0123456789abcdef") != KEY_DIGITS ||
            fstatat(dirfd(e->folder), file->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        const char *suffix = file->d_name + KEY_DIGITS;
        if (!*suffix) {
            entry found = {"", blocks_of(facts.st_size), facts.st_mtim.tv_sec * 1000000000 + facts.st_mtim.tv_nsec};
            memcpy(found.name, file->d_name, KEY_DIGITS);
            WEFT_PUSH(arena, entries, found);
            e->blocks += found.blocks;
        } else if (fnmatch(".@(lock|*.new)", suffix, FNM_EXTMATCH) == 0 &&
                   facts.st_mtime < time(NULL) - ABANDONED_SECONDS) {
            unlinkat(dirfd(e->folder), file->d_name, 0);
        }
    }
    int64_t kept_blocks = e->limit_blocks * KEPT_PERCENT / 100;
    if (e->blocks <= kept_blocks)
        return;
    qsort(entries.items, (size_t)entries.count, sizeof *entries.items, compare_use);
    for (int k = 0; k < entries.count && e->blocks > kept_blocks; k++) {
        unlinkat(dirfd(e->folder), entries.items[k].name, 0);
        e->blocks -= entries.items[k].blocks;
    }
}

static int64_t read_tally(int tally)
{
    struct stat facts;
    return fstat(tally, &facts) == 0 ? facts.st_size : 0;
}

/* What others store meanwhile may be counted twice, which only brings the next listing forward. */
static void recount(const char *folder, const char *tally_path, int tally, int64_t limit_blocks)
{
    int64_t before = read_tally(tally);
    weft_arena arena = {0};
    eviction e = {opendir(folder), limit_blocks, 0};
    if (!e.folder)
        return;
    weft_status status = weft_try(&arena, NULL, evict, &e);
    weft_arena_free(&arena);
    closedir(e.folder);
    if (status != WEFT_OK || ftruncate(tally, e.blocks + read_tally(tally) - before) != 0)
        unlink(tally_path); /* The next entry starts a new one. */
}

void weft_evict_to_fit(const char *folder, int64_t entry_bytes, int64_t limit_bytes)
{
    static const char marks[BLOCK_BYTES];
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s.tally", folder) >= PATH_MAX)
        return;
    int tally = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, DEFFILEMODE);
    if (tally < 0)
        return;
    bool is_known = read_tally(tally) > 0;
    for (int64_t left = blocks_of(entry_bytes); left > 0; left -= BLOCK_BYTES)
        is_known &= weft_write_all(tally, (weft_bytes){marks, (size_t)WEFT_MIN(left, BLOCK_BYTES)});
    bool is_due = !is_known || read_tally(tally) > limit_bytes / BLOCK_BYTES;
    if (is_due && (flock(tally, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)) {
        recount(folder, path, tally, limit_bytes / BLOCK_BYTES);
        flock(tally, LOCK_UN);
    }
    close(tally);
}
