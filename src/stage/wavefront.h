/* A stage and its kept producers as one wavefront. A block walks along the first axis, and at each step every stage
 * works out one row or plane, a fixed lag behind the stages that it reads. Only the last few rows of each array are
 * held. */
#ifndef WEFT_STAGE_WAVEFRONT_H
#define WEFT_STAGE_WAVEFRONT_H

#include "stage/stage.h"

enum { WEFT_WAVE_RANK = 3 };

typedef struct weft_wave_read {
    const weft_expr *read;
    int array;
    int offsets[WEFT_WAVE_RANK];
    bool is_clamped[WEFT_WAVE_RANK]; /* Near the edge the offset then lies between 0 and that one. */
} weft_wave_read;

typedef struct weft_wave_stage {
    const weft_stage *stage;
    bool loads; /* It only copies an array from memory, for the others to read. */
    int lag;
    int before[WEFT_WAVE_RANK], after[WEFT_WAVE_RANK]; /* How far past the tile its values are needed. */
    WEFT_LIST(weft_wave_read) reads;                   /* Of the wavefront's arrays. */
} weft_wave_stage;

typedef struct weft_wave_array {
    const weft_store *store;
    int producer;
    int rows;                                        /* That must be held. */
    int least[WEFT_WAVE_RANK], most[WEFT_WAVE_RANK]; /* Of the offsets at which it is read, and 0. */
    bool is_exchanged;                               /* It is read at an offset across the first axis. */
} weft_wave_array;

typedef struct weft_wavefront {
    int rank;
    WEFT_LIST(weft_wave_stage) stages; /* The last stores to memory. */
    WEFT_LIST(weft_wave_array) arrays;
    bool wraps[WEFT_WAVE_RANK];
    int before[WEFT_WAVE_RANK],
        after[WEFT_WAVE_RANK]; /* The halo. Along the first axis: steps before and after a tile. */
} weft_wavefront;

const weft_wavefront *weft_find_wavefront(weft_ir *ir, const weft_stage *stage); /* Or NULL. */
/* Of a tile along an axis but the first, the points that a block stores; and the first of them. */
int weft_wave_width(const weft_wavefront *wave, int axis, int tile, int vector, int *start);
int weft_wave_bytes(const weft_wavefront *wave); /* That are held between steps, for each point of a row or a plane. */

#endif
