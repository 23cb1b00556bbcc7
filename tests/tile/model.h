/* A model of the barriers, the copies and the asynchronous dots, on which a pipelined tile program runs.
 *
 * An agent is a warpgroup, or a producer's thread. No wait depends on data, so each agent's steps are first written out
 * as a trace. The traces then run in many interleavings. Whatever is asynchronous is at its worst: a slot is spoiled as
 * soon as a copy to it starts, and a dot goes on reading until a wait says that it has ended. */
#ifndef WEFT_TESTS_TILE_MODEL_H
#define WEFT_TESTS_TILE_MODEL_H

#include "tile/tile.h"

enum { MAX_INPUTS = 8, MAX_TILES = 16 };

typedef struct workload { /* The K blocks that a block takes of each of its output tiles. */
    int tile_count, k_blocks[8];
} workload;

typedef struct step {
    weft_tile_op_kind kind;
    bool is_async;
    int ring, result, slot, value; /* Rings and tiles go by their places in the program. What is absent is -1. */
    int content;                   /* Stands for the output tile and the K block that a load brings. */
    int input_count;
    struct {
        int tile, slot, content;
    } inputs[MAX_INPUTS];
} step;

typedef struct trace {
    WEFT_LIST(step) steps;
    const char *fault; /* NULL, or why these are not the steps that the program was written to take. */
} trace;

static inline bool alternates_over_tiles(const weft_tile_program *program)
{
    return program->side && !program->plan.alternates_in_loop;
}

/* trace.c. Of a consumer, by its number among the block's; or with -1, of the producer. */
trace trace_agent(weft_ir *ir, const weft_tile_program *program, const workload *work, int consumer);

/* model.c. NULL, or the first fault that any of so many interleavings shows. */
const char *find_fault(weft_ir *ir, const weft_tile_program *program, const workload *work, int interleavings);

#endif
