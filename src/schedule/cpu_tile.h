/* What the CPU's proposals are made of: a register tile, grown into a core's piece of work. */
#ifndef WEFT_SCHEDULE_CPU_TILE_H
#define WEFT_SCHEDULE_CPU_TILE_H

#include "schedule/profile.h"

enum { WEFT_TILE_STEPS = 1 << 16, WEFT_LONGEST_PACKED_SIDE = 512, WEFT_LEAST_PACKED_SIDE = 32 };

double weft_work_of(const weft_profile *s);
int weft_cores_for(const weft_profile *s);
bool weft_should_stream(const weft_profile *s);
/* The widest vector that wastes little at the end of a row. */
int weft_lanes_along(const weft_profile *s, int64_t extent);
/* The most repeats, up to a limit, that waste little. */
int weft_repeats_along(double runs, int most);
/* The repeats of a register tile that shares its loads: a small one costs more than some padding does. */
int weft_shared_repeats_along(double runs, int most);
/* Grows the tile from the register tile that c holds, along the dense axis first, while there are tiles to spare. */
void weft_grow_tile(const weft_profile *s, weft_choice *c);
void weft_offer_grown(weft_profile *s, weft_choice c);
/* A vector along the dense axis, in a register tile of rows by columns. */
weft_choice weft_across_lanes(const weft_profile *s, int rows, int columns, int lanes);
weft_choice weft_across_points(const weft_profile *s, int rows, int columns);

void weft_propose_cpu_products(weft_profile *s, int rows, int columns); /* cpu_product.c */

#endif
