/* A producer that is kept at its consumer's tile has no launch and no array. Each block of the consumer works out the
 * part of it that the tile reads, halo included, and holds that in shared memory, or on the CPU in a core's scratch. */
#ifndef WEFT_STAGE_KEEP_H
#define WEFT_STAGE_KEEP_H

#include "stage/stage.h"

/* Along one axis of a kept stage, the consumer's point x needs the places from step * x + least to step * x + most. */
typedef struct weft_window {
    int axis; /* The consumer's, along which x lies; or -1, and then step is 0. */
    int64_t step, least, most;
    bool wraps; /* Places are taken modulo the extent. */
} weft_window;

int64_t weft_window_length(const weft_window *window, const int *tile);
/* The number of the last kept stage that reads the array; their count if the consumer does. */
int weft_last_reader(weft_ir *ir, const weft_stage *consumer, const weft_buffer *array);
const weft_expr *weft_unwrapped(weft_ir *ir, const weft_expr *subscript,
                                const weft_expr *dim); /* Without a last `% dim`. */

#endif
