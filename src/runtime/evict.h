/* Keeps a folder of the cache within a size, at the cost of one small write for each new entry. */
#ifndef WEFT_RUNTIME_EVICT_H
#define WEFT_RUNTIME_EVICT_H

#include <stdint.h>

/* Counts an entry that has just been stored. Past the limit, removes those with the oldest dates. */
void weft_evict_to_fit(const char *folder, int64_t entry_bytes, int64_t limit_bytes);

#endif
