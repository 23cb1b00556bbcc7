#include "schedule/cpu_tile.h"

#include <math.h>

enum {
    WORTH_A_THREAD = 1 << 15, /* Steps: less work is done before a thread is woken. */
    STREAMED_BYTES = 64 << 20,
    STREAMED_ROW_BYTES = 8192,
    STREAMED_MAP_ROW_BYTES = 1024,
    LEAST_STREAMED_VECTOR_BYTES = 16,
    FEW_READS = 9
};

double weft_work_of(const weft_profile *s)
{
    return s->points * (double)s->trips * (s->is_heavy ? 16 : 1);
}

int weft_cores_for(const weft_profile *s)
{
    int faster = s->has_reuse ? WEFT_MAX(s->machine->simd_bytes / s->most_bytes / 2, 1) : 1;
    return (int)WEFT_MAX(1, WEFT_MIN(s->machine->units, weft_work_of(s) / faster / WORTH_A_THREAD));
}

int weft_lanes_along(const weft_profile *s, int64_t extent)
{
    int lanes = s->machine->simd_bytes / s->most_bytes;
    while (lanes > 1 && extent % lanes && extent < 4LL * lanes)
        lanes /= 2;
    return lanes;
}

int weft_repeats_along(double runs, int most)
{
    int best = 1;
    for (int repeats = 2; repeats <= most; repeats++)
        best = ceil(runs / repeats) * repeats <= 1.04 * runs ? repeats : best;
    return best;
}

int weft_shared_repeats_along(double runs, int most)
{
    int best = 1;
    for (int repeats = 2; repeats <= most; repeats++)
        best = ceil(runs / repeats) * (repeats + 1) <= ceil(runs / best) * (best + 1) ? repeats : best;
    return best;
}

void weft_grow_tile(const weft_profile *s, weft_choice *c)
{
    int cores = weft_cores_for(s), count = s->stage->axis_count;
    double wanted = cores == 1 ? 1 : WEFT_MAX(8.0 * cores, weft_work_of(s) / WEFT_TILE_STEPS);
    for (int turn = -1; turn < count; turn++) {
        int k = turn < 0 ? s->dense_axis : count - 1 - turn;
        if (k < 0 || (turn >= 0 && k == s->dense_axis))
            continue;
        double cells = ceil((double)s->extents[k] / c->tile[k]), most = WEFT_MIN(weft_count_tiles(s, c) / wanted, 2048);
        c->threads[k] = most < 1 ? 1 : (int)ceil(cells / ceil(cells / floor(most)));
        c->tile[k] *= c->threads[k];
    }
    double tiles = weft_count_tiles(s, c);
    c->split_k = s->can_split && 2 * tiles <= cores && !(s->scan && cores < 4) ? (int)(cores / tiles) : 1;
}

/* Whole rows of a result that no cache could keep need not be read before they are written. */
bool weft_should_stream(const weft_profile *s)
{
    const weft_store *store = s->stage->stores.items;
    const weft_var *last = s->stage->axis_count ? s->stage->axes[s->stage->axis_count - 1] : NULL;
    double points = s->points * (double)(s->stage->swept ? weft_typical(s->pipeline, s->stage->swept->hi) : 1);
    int bytes = weft_types[store->buffer->type].bytes;
    int least_row_bytes = s->loop || s->stage->swept ? STREAMED_ROW_BYTES : STREAMED_MAP_ROW_BYTES;
    return last && s->stage->stores.count == 1 && !s->has_reuse && s->other_axis < 0 &&
           points * bytes >= STREAMED_BYTES && weft_typical(s->pipeline, last->hi) * bytes >= least_row_bytes &&
           !weft_stage_reads(s->pipeline->ir, s->stage, store->buffer);
}

/* A row's ragged end would get plain stores, in a line that is being streamed, which is very slow. Memory bounds such a
 * stage, so it can afford narrower vectors that fill the row. */
static void fit_streamed_rows(const weft_profile *s, weft_choice *c)
{
    int last = s->stage->axis_count - 1, lanes = c->vector[last];
    int bytes = weft_types[s->stage->stores.items->buffer->type].bytes;
    while (last > 0 && s->extents[last] % lanes)
        lanes /= 2;
    if (lanes == c->vector[last])
        return;
    c->nontemporal =
        lanes * bytes >= LEAST_STREAMED_VECTOR_BYTES && !s->loop && !s->is_heavy && s->most_reads <= FEW_READS;
    if (c->nontemporal) {
        c->tile[last] = c->tile[last] / c->vector[last] * lanes;
        c->vector[last] = lanes;
    }
}

void weft_offer_grown(weft_profile *s, weft_choice c)
{
    c.peel = 1;
    c.nontemporal = weft_should_stream(s);
    if (c.nontemporal)
        fit_streamed_rows(s, &c);
    weft_grow_tile(s, &c);
    if (s->adds) {
        weft_choice own = c;
        own.privatize = own.persistent = 1;
        if (weft_cores_for(s) > 1)
            weft_offer(s, &own, 1);
    }
    weft_offer(s, &c, 1);
}

/* Whether a scatter's neighbouring points go to neighbouring elements. */
static bool adds_rows(const weft_profile *s)
{
    const weft_store *store = s->stage->stores.items;
    int64_t step;
    return store->adds &&
           weft_coefficient(weft_offset(s->pipeline->ir, store->buffer, store->subscripts),
                            s->stage->axes[s->dense_axis], &step) &&
           step == 1;
}

weft_choice weft_across_lanes(const weft_profile *s, int rows, int columns, int lanes)
{
    weft_choice c = weft_plain_choice();
    int axis = s->dense_axis, second = s->reused_axis != axis ? s->reused_axis : -1;
    for (int k = 0; k < s->stage->axis_count && s->has_reuse; k++)
        second = s->sides[k] != WEFT_SIDE_BATCH && s->sides[k] != s->sides[axis] && s->extents[k] > 1 ? k : second;
    second = s->other_axis >= 0 && !s->loop ? s->other_axis : second;
    c.vector[axis] = s->adds && !adds_rows(s) ? 1 : lanes;
    int (*repeats)(double, int) = s->has_reuse ? weft_shared_repeats_along : weft_repeats_along;
    c.tile[axis] = c.vector[axis] * repeats(ceil((double)s->extents[axis] / c.vector[axis]), columns);
    if (second >= 0)
        c.tile[second] = repeats((double)s->extents[second], rows * columns * c.vector[axis] / c.tile[axis]);
    return c;
}

weft_choice weft_across_points(const weft_profile *s, int rows, int columns)
{
    return weft_across_lanes(s, rows, columns, weft_lanes_along(s, s->extents[s->dense_axis]));
}
