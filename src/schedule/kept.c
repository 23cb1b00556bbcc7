/* Proposals for a stage that keeps producers at its tile. The tile grows along whichever axis most cuts the share of
 * its halo, while what it keeps fits in shared memory or in a core's cache. */
#include "schedule/cpu_tile.h"
#include "stage/keep.h"

enum { GPU_THREADS = 256, GPU_ROW = 32, CPU_ROW_BYTES = 1024, GPU_BYTES = 40 << 10, TILES_OF_A_UNIT = 4 };

static double kept_bytes(const weft_stage *stage, const int *tile)
{
    double bytes = 0;
    WEFT_EACH (kept, stage->kept) {
        double points = 1;
        for (int k = 0; k < (*kept)->axis_count; k++)
            points *= (double)weft_window_length(&(*kept)->windows[k], tile);
        WEFT_EACH (store, (*kept)->stores)
            bytes += points * weft_types[store->buffer->type].bytes;
    }
    return bytes;
}

/* The last axis grows by whole vectors. */
static void grow(const weft_profile *s, weft_choice *c, double most_points, double most_bytes)
{
    while (2 * weft_tile_points(s->stage, c) <= most_points) {
        weft_choice best = *c;
        double least = 0;
        for (int k = s->stage->axis_count - 1; k >= 0; k--) {
            weft_choice next = *c;
            next.tile[k] =
                (int)WEFT_MIN(2 * c->tile[k], (s->extents[k] + c->vector[k] - 1) / c->vector[k] * c->vector[k]);
            double bytes = kept_bytes(s->stage, next.tile), tiles = weft_count_tiles(s, &next);
            bool has_enough = tiles >= TILES_OF_A_UNIT * s->machine->units || bytes == kept_bytes(s->stage, c->tile);
            if (next.tile[k] > c->tile[k] && bytes <= most_bytes && has_enough &&
                (!least || bytes * tiles < 0.99 * least)) {
                least = bytes * tiles;
                best = next;
            }
        }
        if (!least)
            return;
        *c = best;
    }
}

static weft_choice tile_for_gpu(const weft_profile *s, int own_points)
{
    weft_choice c = weft_plain_choice();
    int last = s->stage->axis_count - 1, left = WEFT_MIN(GPU_THREADS, s->machine->max_threads);
    c.tile[last] = (int)WEFT_MIN(s->extents[last], GPU_ROW);
    weft_choice whole = c; /* Doubling might stop short of a small axis, along which a producer is kept whole. */
    for (int k = last, points = 1;
         k > 0 && s->extents[k] <= GPU_ROW && (points *= (int)s->extents[k]) <= left * own_points; k--)
        whole.tile[k] = (int)s->extents[k];
    c = kept_bytes(s->stage, whole.tile) <= (double)WEFT_MIN(2 * GPU_BYTES, s->machine->shared_bytes) ? whole : c;
    grow(s, &c, left * own_points, (double)WEFT_MIN(GPU_BYTES, s->machine->shared_bytes));
    for (int k = last; k >= 0; left /= c.threads[k--])
        for (c.threads[k] = WEFT_MIN(c.tile[k], left); c.tile[k] % c.threads[k];)
            c.threads[k]--;
    c.unroll = s->trips <= 16 ? (int)s->trips : 4;
    return c;
}

/* Of the kept arrays, the largest share that is needed at once. A time step takes over the room of an earlier one. */
static double live_share(const weft_profile *s)
{
    weft_stages kept = s->stage->kept;
    int *ending = weft_alloc(s->pipeline->ir->arena, (size_t)kept.count + 1, sizeof *ending), all = 0, live = 0,
        most = 0;
    for (int k = 0; k < kept.count; live -= ending[k++]) {
        WEFT_EACH (store, kept.items[k]->stores)
            ending[weft_last_reader(s->pipeline->ir, s->stage, store->buffer)]++;
        all += kept.items[k]->stores.count;
        live += kept.items[k]->stores.count;
        most = WEFT_MAX(most, live);
    }
    return (double)most / all;
}

static weft_choice tile_for_cpu(const weft_profile *s, double bytes)
{
    weft_choice c = weft_plain_choice();
    int last = s->stage->axis_count - 1, lanes = c.vector[last] = weft_lanes_along(s, s->extents[last]);
    bool steps = s->stage->kept.items[0]->is_time_step;
    c.tile[last] = (int)WEFT_MIN((s->extents[last] + lanes - 1) / lanes * lanes, CPU_ROW_BYTES / s->most_bytes);
    grow(s, &c, 1 << 16, steps ? bytes / live_share(s) : bytes);
    c.nontemporal = steps && s->extents[last] % lanes == 0 && weft_should_stream(s);
    for (int k = 0; k <= last; k++)
        c.threads[k] = c.tile[k] / c.vector[k];
    c.peel = 1;
    return c;
}

weft_choice weft_choice_for_kept(const weft_profile *s, int variant)
{
    if (s->machine->dialect == WEFT_DIALECT_C)
        return tile_for_cpu(s, (double)s->machine->l2_bytes / (2 << 2 * variant));
    return tile_for_gpu(s, (int[]){8, 2, 16}[variant]);
}
