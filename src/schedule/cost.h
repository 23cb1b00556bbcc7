/* The time of a product on a GPU, in clock cycles. */
#ifndef WEFT_SCHEDULE_COST_H
#define WEFT_SCHEDULE_COST_H

#include "schedule/profile.h"

typedef struct weft_tile_cost {
    int m, n;       /* The tile's points, by side. */
    double rate;    /* Its multiply-adds in a cycle, with a multiprocessor to itself. */
    int bytes;      /* Of a factor's element. */
    bool is_odd[2]; /* By side: TMA fetches rows that start inside a cache line. */
    double padding; /* The steps that it takes beyond the program's, for channels that do not fill a chunk. */
    /* A few bands of rows share a much larger second factor. Neighbouring blocks should then take the same part of it,
     * at the same time, which under stream-K they do not. */
    bool is_flat;
    double before; /* The cycles of the launches that come first. */
} weft_tile_cost;

/* Sets is_odd, padding and before, which is infinite if wgmma cannot be fed. */
void weft_cost_feeding(const weft_profile *s, const weft_choice *choice, weft_tile_cost *tile);
double weft_cost_product(const weft_profile *s, const weft_choice *choice, const weft_tile_cost *tile);

#endif
