/* Choices for a stage that runs as a wavefront with its kept producers: one with `march`. */
#include "stage/wavefront.h"

#include "schedule/profile.h"

#include <math.h>

enum {
    WARP_THREADS = 32,
    RUN_BYTES = 16,
    TALL_ROWS = 4,
    MOST_PATCH_POINTS = 32,
    MOST_PREFETCH = 8,
    SPARE_REGISTERS = 40,
    MOST_REGISTERS = 232,
    UNIT_REGISTERS = 65536,
    LONGEST_DYNAMIC_MARCH = 64,
    MOST_SLOW_BYTES = 16,
    MOST_STRETCHES = 1024
};

bool weft_settle_wavefront(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    const weft_machine *machine = &p->request->machine;
    const weft_wavefront *wave =
        c->window > 1 && machine->dialect != WEFT_DIALECT_C ? weft_find_wavefront(p->ir, stage) : NULL;
    if (!wave)
        return false;
    weft_choice own = weft_plain_choice();
    int64_t threads = 1, points = 1;
    for (int d = 1, start; d < wave->rank; d++) {
        own.tile[d] = c->tile[d];
        own.threads[d] = c->threads[d];
        own.vector[d] = d == wave->rank - 1 ? c->vector[d] : 1;
        threads *= own.threads[d];
        points *= own.tile[d] / own.threads[d];
        if (own.tile[d] % ((int64_t)own.threads[d] * own.vector[d]) ||
            weft_wave_width(wave, d, own.tile[d], own.vector[d], &start) < 1)
            weft_throw(p->ir->arena, WEFT_ERR_SCHEDULE,
                       "the schedule is illegal: along %s the tile must be a multiple of threads times vector, and "
                       "longer than its halo",
                       stage->axes[d]->name);
    }
    own.window = c->window;
    own.unroll = c->unroll;
    own.prefetch = WEFT_MIN(c->prefetch, MOST_PREFETCH);
    own.resident = machine->dialect == WEFT_DIALECT_CUDA ? c->resident : 0;
    if (points > MOST_PATCH_POINTS || threads > machine->max_threads ||
        threads * own.resident > 2LL * machine->max_threads)
        weft_throw(p->ir->arena, WEFT_ERR_SCHEDULE,
                   "the schedule is illegal: the wavefront has too many threads, or too many points for each");
    *c = own;
    return true;
}

static int registers_of(const weft_wavefront *wave, int points, int prefetch)
{
    int loaded_bytes = 0;
    WEFT_EACH (array, wave->arrays)
        loaded_bytes +=
            wave->stages.items[array->producer].loads * WEFT_MAX(weft_types[array->store->buffer->type].bytes, 4);
    return SPARE_REGISTERS + points * (weft_wave_bytes(wave) + (prefetch + 2) * loaded_bytes) / 4;
}

/* Of a thread's patch. A wide halo needs the tall ones, which leave room for only one block. 0 if none fits. */
static int patch_rows(const weft_wavefront *wave, const weft_stage *stage)
{
    int vector = RUN_BYTES / WEFT_MAX(weft_types[stage->stores.items->buffer->type].bytes, 4);
    if (wave->rank > 2 && wave->before[1] >= TALL_ROWS && registers_of(wave, vector * TALL_ROWS, 1) <= MOST_REGISTERS)
        return TALL_ROWS;
    return registers_of(wave, vector * (wave->rank - 1), 1) <= MOST_REGISTERS ? wave->rank - 1 : 0;
}

int weft_wavefront_rows(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_wavefront *wave = weft_find_wavefront(p->ir, stage);
    return wave ? patch_rows(wave, stage) : 0;
}

static double count_tiles(const weft_profile *s, const weft_wavefront *wave, const weft_choice *c)
{
    double tiles = 1;
    for (int d = 1, start; d < wave->rank; d++) {
        int width = weft_wave_width(wave, d, c->tile[d], c->vector[d], &start);
        tiles *= width < 1 ? INFINITY : ceil((double)s->extents[d] / width);
    }
    return tiles;
}

/* The block that covers the rows or planes with the fewest warps. Rows shorter than half a warp read memory badly. */
static bool shape_block(const weft_profile *s, const weft_wavefront *wave, weft_choice *c, int rows, int most_threads)
{
    int last = wave->rank - 1;
    double least = INFINITY;
    weft_choice trial = *c;
    for (int across = 1; across <= most_threads; across++) {
        for (int down = 1; down <= (last > 1 ? most_threads / across : 1); down++) {
            trial.threads[1] = down;
            trial.tile[1] = down * rows;
            trial.threads[last] = across;
            trial.tile[last] = across * c->vector[last];
            double cost =
                count_tiles(s, wave, &trial) * ceil((double)across * down / WARP_THREADS) * (1 + 2.0 / across);
            if (cost < least) {
                least = cost;
                *c = trial;
            }
        }
    }
    return least < INFINITY;
}

/* The march that takes the fewest steps, in whole waves of blocks. */
static void cut_march(const weft_profile *s, const weft_wavefront *wave, weft_choice *c, int resident)
{
    double tiles = count_tiles(s, wave, c), least = INFINITY;
    bool is_fixed = weft_is_const(s->stage->axes[0]->hi) || s->pipeline->typical_sizes;
    for (int stretches = 1; stretches <= MOST_STRETCHES; stretches++) {
        double length =
            fmin(fmax(ceil((double)s->extents[0] / stretches), 2), is_fixed ? 1 << 16 : LONGEST_DYNAMIC_MARCH);
        double waves = ceil(tiles * ceil((double)s->extents[0] / length) / (s->machine->units * resident));
        double steps = waves * (length + wave->before[0] + wave->after[0] + c->prefetch);
        if (steps < least) {
            least = steps;
            c->window = (int)length;
        }
    }
}

static void propose(weft_profile *s, const weft_wavefront *wave, int rows, int most_threads, int prefetch, double cost)
{
    weft_choice c = weft_plain_choice();
    int last = wave->rank - 1, vector = RUN_BYTES / WEFT_MAX(s->most_bytes, 4);
    while (vector > 1 && registers_of(wave, vector * rows, prefetch) > MOST_REGISTERS)
        vector /= 2;
    c.vector[last] = vector;
    c.prefetch = prefetch;
    int registers = registers_of(wave, vector * rows, prefetch), shared_bytes = 0;
    most_threads = WEFT_MIN(WEFT_MIN(most_threads, s->machine->max_threads),
                            UNIT_REGISTERS / registers / WARP_THREADS * WARP_THREADS);
    if (!shape_block(s, wave, &c, rows, most_threads))
        return;
    int threads = (weft_block_threads(s->stage, &c) + WARP_THREADS - 1) / WARP_THREADS * WARP_THREADS;
    WEFT_EACH (array, wave->arrays)
        shared_bytes += array->is_exchanged * 2 * vector * rows * (threads + 2 * (last > 1 ? c.threads[last] + 1 : 1)) *
                        weft_types[array->store->buffer->type].bytes;
    int resident =
        WEFT_MIN(UNIT_REGISTERS / (registers * threads), (int)(s->machine->shared_bytes / (shared_bytes + 1024)));
    c.resident = resident = WEFT_MAX(WEFT_MIN(resident, WEFT_MIN(2 * s->machine->max_threads / threads, 16)), 1);
    c.unroll = WEFT_MIN(wave->arrays.items->rows + prefetch, 8); /* The loads then come round to their own registers. */
    cut_march(s, wave, &c, resident);
    weft_offer(s, &c, cost);
}

/* Where arithmetic bounds it, tiles in shared memory do as well, with more warps. */
bool weft_prefers_wavefront(const weft_pipeline *p, const weft_stage *stage)
{
    int slow_bytes = 0; /* Of the results of its divisions and functions. */
    WEFT_EACH (kept, stage->kept) {
        weft_exprs operations = (*kept)->is_time_step ? (weft_exprs){0} : weft_stage_find(p->ir, *kept, WEFT_EXPR_OP);
        WEFT_EACH (e, operations)
            slow_bytes +=
                weft_types[(*e)->type].is_float && ((*e)->op == WEFT_OP_DIV || weft_is_costly_function((*e)->op))
                    ? weft_types[(*e)->type].bytes
                    : 0;
    }
    return p->request->machine.dialect != WEFT_DIALECT_C && slow_bytes <= MOST_SLOW_BYTES &&
           weft_wavefront_rows(p, stage);
}

void weft_propose_wavefronts(weft_profile *s)
{
    const weft_wavefront *wave =
        s->machine->dialect == WEFT_DIALECT_C ? NULL : weft_find_wavefront(s->pipeline->ir, s->stage);
    if (!wave)
        return;
    int rows = patch_rows(wave, s->stage);
    double cost = weft_prefers_wavefront(s->pipeline, s->stage) ? -1 : INFINITY;
    if (wave->rank == 2) { /* Many steps leave few registers, and take long enough to need more rows under way. */
        bool is_deep = s->stage->kept.items[0]->is_time_step;
        propose(s, wave, 1, is_deep ? 128 : 256, is_deep ? 3 : 1, cost);
        propose(s, wave, 1, is_deep ? 256 : 128, is_deep ? 1 : 3, cost);
        propose(s, wave, 1, 64, 1, cost);
        return;
    }
    propose(s, wave, WEFT_MAX(rows, 2), 256, 1, cost);
    propose(s, wave, 2, 512, 1, cost);
    propose(s, wave, rows == TALL_ROWS ? 2 : TALL_ROWS, 256, 1, cost);
    propose(s, wave, 1, 128, 1, cost);
}
