/* Waves of tiles, each at the rate of the arithmetic or of the fetching; the memory's limit; and the joining of parts
 * or pieces. The constants, and the efficiencies of the larger tiles that are proposed, are rounded and adjusted from a
 * least-squares fit to the logarithms of times on an H100: of 1,600 schedules for 57 products of f16, f32 and f64.
 * Those for crews, short chunks, epilogues and rereading are set by hand, from times of about 30 products on an H200.
 */
#include "schedule/cost.h"

#include <math.h>

enum {
    LAUNCH_CYCLES = 1700,
    CLUSTER_CYCLES = 600,
    STREAM_CYCLES = 7600,
    STORE_CYCLES = 2400, /* For SQUARE points, as are the next two. */
    OPERATION_CYCLES = 200,
    HAND_OVER_CYCLES = 750,
    LIGHT_WORK = 12,
    SQUARE = 128 * 128,
    UNIT_BYTES_PER_CYCLE = 40, /* These four are for each multiprocessor. */
    TMA_BYTES_PER_CYCLE = 156,
    MEMORY_BYTES_PER_CYCLE = 15,
    JOIN_BYTES_PER_CYCLE = 19,
    LINE_BYTES = 128
};

#define ODD_ROWS 4.6
#define REREADING 1.4
#define STREAM_PACE 1.035 /* A step's time under stream K, over its time without. */
#define LONE_STREAM_PACE 0.97
#define SCALAR_STREAM_PACE 1.06
#define IDLE_RELIEF 0.275 /* While some multiprocessors idle, the matrix units of the others run faster. */

/* Two limits that are close hurt more than one. */
static double both(double a, double b)
{
    return sqrt(hypot(a * a, b * b));
}

typedef struct {
    const weft_profile *profile;
    const weft_choice *choice;
    weft_tile_cost *tile;
} feeding;

static void study_feeding(weft_arena *arena, void *data)
{
    (void)arena;
    const feeding *f = data;
    const weft_pipeline *p = f->profile->pipeline;
    weft_stage *copies[2];
    const weft_stage *fed = f->profile->feed(p, f->profile->stage, f->choice, copies);
    weft_product product = weft_product_of(p, fed);
    f->tile->before = 0;
    if (!fed->in_halves && !fed->triangle)
        f->tile->padding = (double)(weft_trips(p, product.loop) - f->profile->trips);
    for (int side = 0; side < 2; side++) {
        const weft_buffer *buffer = product.factors[side]->buffer;
        for (int k = 0; buffer && k < buffer->rank; k++) {
            int64_t stride = weft_typical(p, buffer->strides[k]);
            f->tile->is_odd[side] |= stride > 1 && stride % (LINE_BYTES / f->tile->bytes) != 0;
        }
        if (!copies[side])
            continue;
        int bytes = (1 + copies[side]->stores.count) * weft_types[copies[side]->stores.items->buffer->type].bytes;
        f->tile->before += LAUNCH_CYCLES +
                           weft_points(p, copies[side]) * bytes / (f->profile->machine->units * MEMORY_BYTES_PER_CYCLE);
    }
}

void weft_cost_feeding(const weft_profile *s, const weft_choice *choice, weft_tile_cost *tile)
{
    tile->before = INFINITY;
    weft_try(s->pipeline->ir->arena, NULL, study_feeding, &(feeding){s, choice, tile});
}

/* No other block on its multiprocessor works while it stores. */
static bool is_alone(const weft_choice *c, const weft_tile_cost *tile)
{
    return c->unit == WEFT_UNIT_SCALAR ? tile->m * tile->n > SQUARE : c->resident < 2;
}

static double cost_of_store(const weft_profile *s, const weft_choice *c, const weft_tile_cost *tile)
{
    return (STORE_CYCLES + (c->unit == WEFT_UNIT_WGMMA ? OPERATION_CYCLES * s->final_work : 0)) * (double)tile->m *
           tile->n / SQUARE;
}

/* Of a tile's store, while the other crew multiplies. A lone warpgroup is slow at a long epilogue. */
static double hidden_share(const weft_profile *s, const weft_choice *c)
{
    return c->crews == 1 ? 0 : c->warps_m > 1 ? 0.45 : s->final_work > LIGHT_WORK ? 0.3 : 0.55;
}

static double cost_of_one(const weft_profile *s, const weft_choice *c, const weft_tile_cost *tile)
{
    bool by_tma = c->unit == WEFT_UNIT_WGMMA;
    double area = (double)tile->m * tile->n,
           steps = ceil(((double)s->trips + tile->padding) / (c->split * c->depth)) * c->depth;
    double fetched =
        tile->m * (tile->is_odd[0] ? ODD_ROWS : 1) + tile->n * (tile->is_odd[1] ? ODD_ROWS : 1) / c->cluster;
    double step =
        both(area / tile->rate, fetched * tile->bytes / (by_tma ? TMA_BYTES_PER_CYCLE : UNIT_BYTES_PER_CYCLE));
    return steps * step + (is_alone(c, tile) ? cost_of_store(s, c, tile) * (1 - hidden_share(s, c)) : 0);
}

double weft_cost_product(const weft_profile *s, const weft_choice *c, const weft_tile_cost *tile)
{
    double units = s->machine->units, tiles = weft_count_tiles(s, c), load = tiles * c->split / units;
    double relief = c->unit == WEFT_UNIT_WGMMA ? IDLE_RELIEF * (ceil(load) - load) : 0;
    double pace = c->unit != WEFT_UNIT_SCALAR       ? STREAM_PACE
                  : is_alone(c, tile) && load > 0.5 ? LONE_STREAM_PACE
                                                    : SCALAR_STREAM_PACE;
    double cycles = cost_of_one(s, c, tile) * (c->stream_k ? pace * load : ceil(load) - relief);
    cycles += cost_of_store(s, c, tile) * hidden_share(s, c); /* Nothing hides the last one. */
    double together = c->stream_k ? c->persist : c->unit == WEFT_UNIT_SCALAR && is_alone(c, tile) ? 1 : ceil(load);
    if (c->unit != WEFT_UNIT_WGMMA) /* Few warps hide no latency. */
        cycles *= 1 + 48 / fmin(together * weft_block_threads(s->stage, c), 512);
    cycles = both(cycles, s->traffic_bytes * (tile->is_reread ? REREADING : 1) / (units * MEMORY_BYTES_PER_CYCLE));
    if (c->split > 1)
        cycles += LAUNCH_CYCLES + s->points * c->split * 2 * s->most_bytes / (units * JOIN_BYTES_PER_CYCLE);
    if (c->stream_k) {
        double blocks = units * c->persist, streamed = tiles - fmax(ceil(tiles / blocks) - c->stream_k, 0) * blocks;
        double words = (double)c->persist * tile->m * tile->n * s->most_bytes / 4;
        cycles += STREAM_CYCLES + HAND_OVER_CYCLES * words / SQUARE * (1 + ceil(blocks / streamed));
    }
    return tile->before + cycles + (c->cluster > 1 ? CLUSTER_CYCLES : 0);
}
