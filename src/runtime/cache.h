/* Files that outlive the process, in $WEFT_CACHE, else $XDG_CACHE_HOME/weft, else ~/.cache/weft.
 *
 * An entry appears whole, by rename, and carries a checksum. Nothing here fails: what cannot be read is a miss, and
 * what cannot be written is not remembered.
 *
 * The kernels may take up $WEFT_CACHE_MB megabytes, past which the least recently used go. Schedules always stay. */
#ifndef WEFT_RUNTIME_CACHE_H
#define WEFT_RUNTIME_CACHE_H

#include "runtime/system.h"

#include <stdint.h>

typedef enum { WEFT_SHELF_KERNELS, WEFT_SHELF_SCHEDULES } weft_shelf;

typedef struct weft_key { /* Starts as {0}. */
    uint64_t low, high;
} weft_key;

/* The order of the pieces, and where one ends, both count. */
void weft_key_add(weft_key *key, const void *bytes, size_t count);
void weft_key_add_text(weft_key *key, const char *text);

weft_status weft_cache_check_limit(weft_diag *diag); /* Fails if the variable is not a number. */

/* The entry with a NUL after it, for free(); or NULL. */
char *weft_cache_fetch(weft_shelf shelf, weft_key key, size_t *size_bytes);

enum { WEFT_MAX_ENTRY_PARTS = 3 };
bool weft_cache_store(weft_shelf shelf, weft_key key, const weft_bytes *parts, int part_count);

/* Waits until no other thread or process holds the key, so that one of them makes an entry for all. The lock ends with
 * its process. Where locks do not work this returns at once, and the only loss is work done twice. */
int weft_cache_lock(weft_shelf shelf, weft_key key);
void weft_cache_unlock(weft_shelf shelf, weft_key key, int lock);

#endif
