/* Proposals for the CPU, where the points of a tile share two operands. */
#include "schedule/cpu_tile.h"

#include <math.h>

enum { PACKED_DEPTH = 256, SUMS_IN_FLIGHT = 8, THIN_SIDE = 32 };

/* The share of the time that a register tile loses: to padding, to its loads, and to waiting for too few sums. */
static double loss_of(const weft_profile *s, const weft_choice *c)
{
    double useful = 1, sums = 1, loads = 0;
    for (int k = 0; k < s->stage->axis_count; k++) {
        int repeats = c->tile[k] / c->vector[k];
        useful *= (double)s->extents[k] / (ceil((double)s->extents[k] / c->tile[k]) * c->tile[k]);
        sums *= repeats;
        loads += repeats > 1 ? repeats : 0;
    }
    return 1 - useful * sums / WEFT_MAX(WEFT_MAX(sums, loads), SUMS_IN_FLIGHT);
}

/* Tiles as large and as square as the cores allow, since each packs its own operands. */
static void propose_packed(weft_profile *s, int rows, int columns, int longest, double doubt)
{
    int lanes = weft_power_above((double)s->extents[s->dense_axis], s->machine->simd_bytes / s->most_bytes);
    weft_choice c = weft_across_lanes(s, rows, columns, lanes); /* Packing pads the rows. */
    double cost = (loss_of(s, &c) + doubt) / 2;
    int cell[WEFT_MAX_AXES], cores = weft_cores_for(s), count = s->stage->axis_count;
    double sides[3] = {1, 1, 1}, pieces[WEFT_MAX_AXES];
    for (int k = 0; k < count; k++)
        sides[s->sides[k]] *= cell[k] = c.tile[k];
    for (int k = count - 1; k >= 0; k--) {
        double cells = ceil((double)s->extents[k] / cell[k]);
        double most = s->sides[k] == WEFT_SIDE_BATCH ? 1 : WEFT_MAX(1, floor(1.02 * longest / sides[s->sides[k]]));
        pieces[k] = ceil(cells / most);
        c.threads[k] = (int)ceil(cells / pieces[k]);
        sides[s->sides[k]] *= c.threads[k];
        c.tile[k] = cell[k] * c.threads[k];
    }
    for (;;) {
        double tiles = weft_count_tiles(s, &c);
        int widest = 0;
        for (int k = 1; k < count; k++)
            widest = c.threads[k] > 1 && (c.tile[k] > c.tile[widest] || c.threads[widest] == 1) ? k : widest;
        if (ceil(tiles / cores) * cores <= 1.1 * tiles || c.threads[widest] == 1 ||
            c.tile[widest] < 2 * WEFT_LEAST_PACKED_SIDE)
            break;
        c.threads[widest] = (int)ceil(ceil((double)s->extents[widest] / cell[widest]) / ++pieces[widest]);
        c.tile[widest] = cell[widest] * c.threads[widest];
    }
    double tiles = weft_count_tiles(s, &c);
    c.tile_k = (int)ceil((double)s->trips / ceil((double)s->trips / PACKED_DEPTH));
    c.split_k = 2 * tiles <= cores && s->trips >= 4LL * c.tile_k * cores ? (int)(cores / tiles) : 1;
    c.unroll = 4;
    c.peel = 1;
    weft_offer(s, &c, WEFT_MIN(sides[0], sides[1]) >= WEFT_LEAST_PACKED_SIDE / 2.0 && s->trips >= 8 ? cost : 2);
}

/* With few rows, packing the other factor would cost more than the product. If both lie along the loop, it is read
 * once, a few of its rows at a time. */
static void propose_dots(weft_profile *s)
{
    weft_choice c = weft_plain_choice();
    weft_exprs reads = weft_collect(s->pipeline->ir, &s->loop, 1, WEFT_EXPR_READ);
    double sides[3] = {1, 1, 1};
    int last[3] = {0};
    WEFT_EACH (read, reads) {
        if (weft_stride_along(s->pipeline, *read, s->loop->loop->index) > 1)
            return;
    }
    for (int k = 0; k < s->stage->axis_count; k++) {
        sides[s->sides[k]] *= (double)s->extents[k];
        last[s->sides[k]] = k;
    }
    int thin = sides[WEFT_SIDE_N] < sides[WEFT_SIDE_M];
    for (int side = 0; side < 2; side++) {
        int k = last[side],
            own = weft_shared_repeats_along((double)s->extents[k], side == thin ? 4 : s->machine->simd_registers / 8);
        c.threads[k] = side == thin ? (int)WEFT_MIN((s->extents[k] + own - 1) / own, THIN_SIDE) : 2;
        c.tile[k] = own * c.threads[k];
    }
    c.run = weft_lanes_along(s, s->trips);
    c.peel = 1;
    /* A thin factor that fills a vector is cheap to pack, and the other is then read where it is. */
    bool is_thin = sides[thin] <= (thin == (int)s->sides[s->dense_axis] ? 1.5 * c.run : THIN_SIDE);
    if (s->trips >= 16LL * c.run && s->can_share)
        weft_offer(s, &c, is_thin && weft_count_tiles(s, &c) >= weft_cores_for(s) ? -1 : 1);
}

/* With a few more rows than a register tile has, a narrower one holds them all, and reads the other factor once. */
static void propose_all_rows(weft_profile *s, int rows)
{
    int most = (s->machine->simd_registers - 4) / 2 / s->loop->loop->width;
    weft_choice c = weft_across_points(s, most, 2);
    for (int k = 0; k < s->stage->axis_count; k++) {
        if (k != s->dense_axis && c.tile[k] == s->extents[k] && c.tile[k] > rows &&
            s->extents[s->dense_axis] >= 4LL * c.vector[s->dense_axis])
            weft_offer_grown(s, c);
    }
}

void weft_propose_cpu_products(weft_profile *s, int rows, int columns)
{
    propose_dots(s);
    int side = WEFT_LONGEST_PACKED_SIDE * 4 / s->most_bytes;
    propose_packed(s, rows, columns, side, 0);
    propose_packed(s, WEFT_MAX(2 * rows / 3, 1), 3 * columns / 2, side, 0.08);
    propose_packed(s, rows, columns, s->most_bytes == 8 ? 2 * side : side / 2, 0);
    propose_all_rows(s, rows);
    weft_offer_grown(s, weft_across_points(s, rows, columns));
    weft_offer_grown(s, weft_across_points(s, WEFT_MAX(2 * rows / 3, 1), 3 * columns / 2));
}
