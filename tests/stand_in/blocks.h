#ifndef WEFT_TESTS_STAND_IN_BLOCKS_H
#define WEFT_TESTS_STAND_IN_BLOCKS_H

#include "kernel.h"

#include <stdbool.h>

enum { MAX_BLOCK_THREADS = 1024, MAX_CLUSTER = 8 };
/* A block has 16 barriers for bar.sync. The others are for its warpgroups. */
enum { NAMED_BARRIERS = 16, BARRIERS = NAMED_BARRIERS + MAX_BLOCK_THREADS / 128 };

extern stand_in_thread current_thread;

/* One launch at a time. Returns false if the threads of a cluster wait for each other for ever. */
bool run_blocks(const stand_in_entry *entry, void *const *args, unsigned blocks, unsigned threads, int warp);

/* For the thread that runs now: */
unsigned rank_in_cluster(void);
unsigned char *shared_memory(unsigned rank); /* NULL if that block has ended. */
void yield(void);                            /* Lets the others run. */
void note_progress(void);                    /* It has done something that another may be waiting for. */
/* Returns whether it came last. That one goes on before any that wait. */
bool arrive_at(int barrier, unsigned threads, bool waits);
void await_cluster(void);

#endif
