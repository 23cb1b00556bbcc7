#include "runtime/cache.h"

#include "base/number.h"
#include "runtime/evict.h"
#include "runtime/fork.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL /* So that the library is not needed where Weft runs. */
#include <xxhash.h>

void weft_key_add(weft_key *key, const void *bytes, size_t count)
{
    XXH128_hash_t piece = XXH3_128bits(bytes, count);
    const uint64_t both[] = {key->low, key->high, piece.low64, piece.high64};
    XXH128_hash_t joined = XXH3_128bits(both, sizeof both);
    *key = (weft_key){joined.low64, joined.high64};
}

void weft_key_add_text(weft_key *key, const char *text)
{
    weft_key_add(key, text, strlen(text));
}

static bool shelf_path(char path[PATH_MAX], weft_shelf shelf)
{
    static const struct {
        const char *variable, *below;
    } roots[] = {{"WEFT_CACHE", ""}, {"XDG_CACHE_HOME", "/weft"}, {"HOME", "/.cache/weft"}};
    for (size_t k = 0; k < sizeof roots / sizeof *roots; k++) {
        const char *root = weft_environment(roots[k].variable);
        if (root)
            return snprintf(path, PATH_MAX, "%s%s/%s", root, roots[k].below,
                            shelf == WEFT_SHELF_KERNELS ? "kernels" : "schedules") < PATH_MAX;
    }
    return false;
}

static bool entry_path(char path[PATH_MAX], weft_shelf shelf, weft_key key, const char *suffix)
{
    char folder[PATH_MAX];
    return shelf_path(folder, shelf) &&
           snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 "%s", folder, key.high, key.low, suffix) < PATH_MAX;
}

static bool read_limit(int64_t *bytes)
{
    enum { DEFAULT_MEGABYTES = 1000, MEGABYTE = 1000000 };
    const char *text = weft_environment("WEFT_CACHE_MB");
    weft_number megabytes = {.i = DEFAULT_MEGABYTES};
    bool is_valid = !text || weft_number_parse(WEFT_U32, text, &megabytes);
    *bytes = (is_valid ? megabytes.i : DEFAULT_MEGABYTES) * MEGABYTE;
    return is_valid;
}

weft_status weft_cache_check_limit(weft_diag *diag)
{
    if (read_limit(&(int64_t){0}))
        return WEFT_OK;
    return weft_fail(diag, WEFT_ERR_ARGUMENT, "WEFT_CACHE_MB must be a whole number of megabytes, not '%.40s'",
                     weft_environment("WEFT_CACHE_MB"));
}

static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, ACCESSPERMS);
        *slash = '/';
    }
}

/* It ends the file. Covering the key exposes an entry that was copied to another's name. */
static uint64_t checksum(weft_key key, const weft_bytes *parts, int part_count)
{
    XXH64_state_t state;
    XXH64_reset(&state, 0);
    XXH64_update(&state, &key, sizeof key);
    for (int k = 0; k < part_count; k++)
        XXH64_update(&state, parts[k].data, parts[k].count);
    return XXH64_digest(&state);
}

char *weft_cache_fetch(weft_shelf shelf, weft_key key, size_t *size_bytes)
{
    char path[PATH_MAX];
    size_t file_bytes;
    char *bytes = entry_path(path, shelf, key, "") ? weft_slurp(path, &file_bytes) : NULL;
    if (bytes && file_bytes >= sizeof(uint64_t)) {
        *size_bytes = file_bytes - sizeof(uint64_t);
        uint64_t expected = checksum(key, &(weft_bytes){bytes, *size_bytes}, 1);
        if (memcmp(bytes + *size_bytes, &expected, sizeof expected) == 0) {
            bytes[*size_bytes] = '\0';
            if (shelf == WEFT_SHELF_KERNELS)
                utimensat(AT_FDCWD, path, NULL, 0); /* Its date says when it was last used. */
            return bytes;
        }
    }
    free(bytes);
    return NULL;
}

bool weft_cache_store(weft_shelf shelf, weft_key key, const weft_bytes *parts, int part_count)
{
    /* A process number is not unique on a file system that several hosts share. */
    uint64_t unique = 0;
    char suffix[sizeof ".0123456789abcdef.new"], draft[PATH_MAX], path[PATH_MAX];
    if (getentropy(&unique, sizeof unique) != 0)
        return false;
    snprintf(suffix, sizeof suffix, ".%016" PRIx64 ".new", unique);
    if (!entry_path(draft, shelf, key, suffix) || !entry_path(path, shelf, key, ""))
        return false;

    assert(part_count <= WEFT_MAX_ENTRY_PARTS);
    uint64_t sum = checksum(key, parts, part_count);
    weft_bytes whole[WEFT_MAX_ENTRY_PARTS + 1];
    memcpy(whole, parts, (size_t)part_count * sizeof *parts);
    whole[part_count] = (weft_bytes){&sum, sizeof sum};
    make_parents(draft);
    if (!weft_write_new(draft, whole, part_count + 1) || rename(draft, path) != 0) {
        unlink(draft);
        return false;
    }
    int64_t entry_bytes = 0, limit_bytes;
    for (int k = 0; k <= part_count; k++)
        entry_bytes += (int64_t)whole[k].count;
    read_limit(&limit_bytes);
    if (shelf == WEFT_SHELF_KERNELS && shelf_path(path, shelf))
        weft_evict_to_fit(path, entry_bytes, limit_bytes);
    return true;
}

int weft_cache_lock(weft_shelf shelf, weft_key key)
{
    char path[PATH_MAX];
    if (!entry_path(path, shelf, key, ".lock"))
        return -1;
    make_parents(path);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, DEFFILEMODE);
    if (lock < 0)
        return -1;
    weft_delay_forks(); /* A child would keep the lock alive if this process died. */
    TEMP_FAILURE_RETRY(flock(lock, LOCK_EX));
    return lock;
}

void weft_cache_unlock(weft_shelf shelf, weft_key key, int lock)
{
    char path[PATH_MAX];
    if (lock < 0)
        return;
    if (entry_path(path, shelf, key, ".lock"))
        unlink(path);     /* Those that wait on the old file find the entry next. */
    flock(lock, LOCK_UN); /* Closing is not enough if the host has forked meanwhile. */
    close(lock);
    weft_allow_forks();
}
