/* Shapes the block of a stage on the scalar units of a GPU. */
#include "schedule/gpu_block.h"

#include <math.h>

enum { MOST_PARTS = 1024, LEAST_PART_STEPS = 2 };

double weft_count_unrolled_nodes(const weft_profile *s, const weft_choice *c)
{
    double nodes = (double)s->nodes * c->run * c->unroll * (1 + c->peel);
    for (int k = 0; k < s->stage->axis_count; k++)
        nodes *= (double)c->tile[k] / c->threads[k];
    return nodes;
}

void weft_offer_within_size(weft_profile *s, const weft_choice *choice)
{
    weft_choice c = *choice;
    for (int pass = 0; pass < 3 && c.window == 1; pass++) {
        for (int k = 0; k < s->stage->axis_count; k++) {
            while (weft_count_unrolled_nodes(s, &c) > MOST_UNROLLED_NODES) {
                int repeats = c.tile[k] / (c.threads[k] * c.vector[k]);
                if ((pass == 0 ? repeats : pass == 1 ? c.unroll : c.vector[k]) == 1)
                    break;
                c.unroll /= pass == 1 ? 2 : 1;
                c.vector[k] /= pass == 2 ? 2 : 1;
                c.tile[k] = c.threads[k] * c.vector[k] * (pass ? repeats : repeats / 2);
            }
        }
    }
    weft_offer(s, &c, AFTER_PRODUCTS);
}

int weft_run_along(const weft_profile *s, int64_t extent, bool is_lone)
{
    int run = s->is_heavy ? 1 : RUN_BYTES / s->point_bytes;
    while (run > 1 && (run > extent || (!is_lone && extent % run)))
        run /= 2;
    return run;
}

void weft_set_axis(weft_choice *c, int axis, int threads, int vector, int repeats)
{
    c->threads[axis] = threads;
    c->vector[axis] = vector;
    c->tile[axis] = threads * vector * repeats;
}

int weft_threads_across(double runs, int most)
{
    int threads = weft_power_above(runs, most);
    while (threads > WARP_THREADS && ceil(runs / threads) * threads > 1.1 * runs)
        threads /= 2;
    return runs < WARP_THREADS ? (int)WEFT_MIN(ceil(runs), threads) : threads;
}

void weft_fill_block(const weft_profile *s, weft_choice *c, int threads)
{
    for (int k = s->stage->axis_count - 1; k >= 0; k--) {
        int left = threads / weft_block_threads(s->stage, c);
        if (c->threads[k] == 1 && left > 1)
            weft_set_axis(c, k, weft_threads_across((double)s->extents[k] / c->tile[k], left), c->vector[k],
                          c->tile[k] / c->vector[k]);
    }
}

/* A loop that waits for another stays whole, in the launch that joins the parts. */
static bool has_waiting_loop(const weft_profile *s)
{
    weft_exprs loops = weft_outer_loops(s->pipeline->ir, s->stage);
    WEFT_EACH (loop, loops)
        WEFT_EACH (other, loops)
            if (other != loop && weft_contains(s->pipeline->ir, *loop, *other))
                return true;
    return false;
}

void weft_split_to_fill(const weft_profile *s, weft_choice *c, double waves)
{
    double threads = weft_count_tiles(s, c) * weft_block_threads(s->stage, c);
    double wanted = waves * s->machine->units * THREADS_TO_FILL_A_UNIT / threads;
    double most = (double)s->trips / (c->team * c->run * c->unroll * LEAST_PART_STEPS);
    if (wanted >= 2 && wanted < 4 && s->trips >= (int64_t)LONG_LOOP_STEPS * c->team * c->run)
        wanted = 4; /* So long a loop repays the join. */
    if (s->can_split && wanted >= 4 && most >= 4 && (most >= MOST_UNROLLED_STEPS || !has_waiting_loop(s)))
        c->split_k = (int)WEFT_MIN(WEFT_MIN(wanted, most), MOST_PARTS);
}
