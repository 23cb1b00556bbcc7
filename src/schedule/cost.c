/* Waves of tiles, each at the rate of the arithmetic or of the fetching; the memory's limit; and the joining of parts
 * or pieces. The target has the constants. */
#include "schedule/cost.h"

#include <math.h>

enum { LIGHT_WORK = 12, SQUARE = 128 * 128, LINE_BYTES = 128 };

static const weft_costs *costs_of(const weft_profile *s)
{
    return weft_target_of(s->machine)->costs;
}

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
    const weft_costs *costs = costs_of(f->profile);
    weft_stage *copies[2];
    const weft_stage *fed = f->profile->feed(p, f->profile->stage, f->choice, copies);
    weft_product product = weft_product_for(p, fed, f->choice);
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
        f->tile->before += costs->launch_cycles +
                           weft_points(p, copies[side]) * bytes / (f->profile->machine->units * costs->memory_rate);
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
    const weft_costs *costs = costs_of(s);
    return (costs->store_cycles + (c->unit == WEFT_UNIT_WGMMA ? costs->operation_cycles * s->final_work : 0)) *
           (double)tile->m * tile->n / SQUARE;
}

/* Of a tile's store, while the other crew multiplies. A lone warpgroup is slow at a long epilogue. */
static double hidden_share(const weft_profile *s, const weft_choice *c)
{
    return c->roles != WEFT_PING_PONG ? 0 : c->warps_m > 1 ? 0.45 : s->final_work > LIGHT_WORK ? 0.3 : 0.55;
}

static double cost_of_one(const weft_profile *s, const weft_choice *c, const weft_tile_cost *tile)
{
    const weft_costs *costs = costs_of(s);
    double area = (double)tile->m * tile->n,
           steps = ceil(((double)s->trips + tile->padding) / (c->split_k * c->tile_k)) * c->tile_k;
    double fetched = tile->m * (tile->is_odd[0] ? costs->odd_rows : 1) +
                     tile->n * (tile->is_odd[1] ? costs->odd_rows : 1) / c->cluster;
    double step = both(area / tile->rate, fetched * tile->bytes / weft_copy_for(s->machine, c)->rate);
    return steps * step + (is_alone(c, tile) ? cost_of_store(s, c, tile) * (1 - hidden_share(s, c)) : 0);
}

double weft_cost_product(const weft_profile *s, const weft_choice *c, const weft_tile_cost *tile)
{
    const weft_costs *costs = costs_of(s);
    double units = s->machine->units, tiles = weft_count_tiles(s, c), load = tiles * c->split_k / units;
    double relief = c->unit == WEFT_UNIT_WGMMA ? costs->idle_relief * (ceil(load) - load) : 0;
    double pace = c->copy == WEFT_COPY_TMA          ? 1
                  : c->unit != WEFT_UNIT_SCALAR     ? costs->stream_k_pace
                  : is_alone(c, tile) && load > 0.5 ? costs->lone_stream_k_pace
                                                    : costs->scalar_stream_k_pace;
    double cycles = cost_of_one(s, c, tile) * (c->stream_k ? pace * load : ceil(load) - relief);
    cycles += cost_of_store(s, c, tile) * hidden_share(s, c); /* Nothing hides the last one. */
    double together = c->stream_k ? c->persistent : c->unit == WEFT_UNIT_SCALAR && is_alone(c, tile) ? 1 : ceil(load);
    if (c->unit != WEFT_UNIT_WGMMA) /* Few warps hide no latency. */
        cycles *= 1 + 48 / fmin(together * weft_block_threads(s->stage, c), 512);
    cycles = both(cycles, s->traffic_bytes * (tile->is_flat && c->stream_k ? costs->rereading : 1) /
                              (units * costs->memory_rate));
    if (c->split_k > 1)
        cycles += costs->launch_cycles + s->points * c->split_k * 2 * s->most_bytes / (units * costs->join_rate);
    if (c->stream_k) {
        double blocks = units * c->persistent, streamed = tiles - fmax(ceil(tiles / blocks) - c->stream_k, 0) * blocks;
        double words = (double)c->persistent * tile->m * tile->n * s->most_bytes / 4;
        cycles += costs->stream_k_cycles + costs->hand_over_cycles * words / SQUARE * (1 + ceil(blocks / streamed));
    }
    return tile->before + cycles + (c->cluster > 1 ? costs->cluster_cycles : 0);
}
