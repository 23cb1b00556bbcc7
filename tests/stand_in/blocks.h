#ifndef WEFT_TESTS_STAND_IN_BLOCKS_H
#define WEFT_TESTS_STAND_IN_BLOCKS_H

#include "kernel.h"

#include <stdbool.h>

enum { MAX_BLOCK_THREADS = 1024 };

extern stand_in_thread current_thread;

/* One launch at a time. Returns false if the threads of a block wait for each other for ever. */
bool run_blocks(const stand_in_entry *entry, void *const *args, unsigned blocks, unsigned threads, int warp);

#endif
