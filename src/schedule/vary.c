/* Choices one step away from another, for the tuner, and choices at random, for tests. */
#include "schedule/profile.h"
#include "stage/chain.h"
#include "stage/series.h"
#include "stage/stencil.h"

enum { MOST_RANDOM_POINTS = 48 }; /* More only make the backends slow. */

typedef struct {
    weft_arena *arena;
    const weft_choice *base;
    weft_choices found;
} walk;

static weft_choice *step(walk *w)
{
    WEFT_PUSH(w->arena, w->found, *w->base);
    return &w->found.items[w->found.count - 1];
}

static int scaled(int value, bool up)
{
    return up ? WEFT_MIN(2 * value, 1 << 16) : WEFT_MAX(value / 2, 1);
}

static void vary_axis(walk *w, const weft_profile *s, int k, bool up)
{
    const weft_choice *b = w->base;
    int own = b->tile[k] / b->threads[k], repeats = own / b->vector[k];
    bool is_cpu = s->machine->dialect == WEFT_DIALECT_C, may_grow = !up || b->tile[k] < s->extents[k];
    if (may_grow && b->unit != WEFT_UNIT_SCALAR)
        step(w)->tile[k] = scaled(b->tile[k], up);
    if (b->unit != WEFT_UNIT_SCALAR || s->extents[k] == 1)
        return;
    weft_choice *c;
    if (may_grow) {
        c = step(w);
        c->threads[k] = scaled(b->threads[k], up);
        c->lanes[k] = WEFT_MIN(c->lanes[k], c->threads[k]);
        c->tile[k] = c->threads[k] * own;
        step(w)->tile[k] = b->threads[k] * b->vector[k] * scaled(repeats, up);
    }
    c = step(w); /* The same tile, with more or fewer points for each thread. */
    int new_repeats = is_cpu ? WEFT_MAX(repeats + (up ? 1 : -1), 1) : scaled(repeats, up);
    c->threads[k] = WEFT_MAX((b->threads[k] * repeats + new_repeats - 1) / new_repeats, 1);
    c->lanes[k] = WEFT_MIN(c->lanes[k], c->threads[k]);
    c->tile[k] = c->threads[k] * b->vector[k] * new_repeats;
    if (scaled(b->vector[k], up) * s->least_bytes <= (is_cpu ? s->machine->simd_bytes : 16) &&
        (!is_cpu || b->vector[k] > 1)) {
        c = step(w);
        c->vector[k] = scaled(b->vector[k], up);
        c->tile[k] = c->threads[k] * c->vector[k] * repeats;
    }
    if (b->lanes[k])
        step(w)->lanes[k] = scaled(b->lanes[k], up);
}

static void vary_pace(walk *w, const weft_profile *s, bool up)
{
    const weft_choice *b = w->base;
    weft_choice *c = step(w);
    c->team = scaled(b->team, up);
    c->unroll = b->team > 1 ? WEFT_MIN(scaled(b->unroll, !up), 64) : b->unroll;
    step(w)->team = scaled(b->team, up);
    step(w)->unroll = WEFT_MIN(scaled(b->unroll, up), 64);
    if (scaled(b->run, up) * s->least_bytes <= WEFT_MAX(s->machine->simd_bytes, 16))
        step(w)->run = scaled(b->run, up);
    if (!up || b->split_k > 1 || weft_count_tiles(s, b) < 4.0 * s->machine->units)
        step(w)->split_k = scaled(b->split_k, up);
    if (b->look_back || (b->cluster > 1 && b->team > 1) || s->stage->serial_axis ||
        (b->window > 1 && s->stage->kept.count)) {
        step(w)->prefetch = WEFT_MIN(WEFT_MAX(b->prefetch + (up ? 1 : -1), 0), 64);
        step(w)->resident = WEFT_MAX(b->resident + (up ? 1 : -1), 0);
    }
    if (b->window > 1)
        step(w)->window = scaled(b->window, up);
    if (!b->tile_k)
        return;
    step(w)->tile_k = WEFT_MIN(scaled(b->tile_k, up), 4096);
    step(w)->stages = WEFT_MIN(WEFT_MAX(b->stages + (up ? 1 : -1), 1), 16);
    step(w)->group = WEFT_MIN(scaled(b->group, up), 1024);
    step(w)->warps_m = WEFT_MIN(scaled(b->warps_m, up), 16);
    step(w)->warps_n = WEFT_MIN(scaled(b->warps_n, up), 16);
    step(w)->resident = WEFT_MAX(b->resident + (up ? 1 : -1), 0);
}

weft_choices weft_neighbours(const weft_pipeline *p, const weft_stage *stage, const weft_choice *base)
{
    stage = weft_form_of(stage, base);
    weft_profile s = weft_profile_stage(p, stage);
    walk w = {p->ir->arena, base, {0}};
    weft_choice *c = step(&w);
    c->copy = base->copy == WEFT_COPY_PLAIN ? WEFT_COPY_ASYNC : WEFT_COPY_PLAIN;
    c->stages = c->copy == WEFT_COPY_ASYNC ? 3 : 2;
    if (base->unit == WEFT_UNIT_WGMMA) {
        *c = *base; /* Two blocks take turns, so that one multiplies while the other stores. */
        c->resident = c->persistent = 3 - base->resident;
        c->stages = c->resident == 2 ? WEFT_MAX((base->stages - 1) / 2, 2) : 2 * base->stages;
        weft_roles other = base->roles == WEFT_PING_PONG ? WEFT_PRODUCER : WEFT_PING_PONG;
        step(&w)->roles = other;
        c = step(&w);
        c->roles = other;
        c->warps_m = scaled(base->warps_m, other == WEFT_PRODUCER);
    }
    for (int side = 0; side < 2 && base->tile_k && s.machine->dialect != WEFT_DIALECT_C; side++)
        step(&w)->pack = base->pack ^ 1 << side;
    for (int side = 0; side < 2 && base->unit == WEFT_UNIT_MMA; side++)
        step(&w)->decode = base->decode ^ 1 << side;
    if (base->unit == WEFT_UNIT_MMA && base->copy != WEFT_COPY_PLAIN)
        step(&w)->copy = base->copy == WEFT_COPY_TMA ? WEFT_COPY_ASYNC : WEFT_COPY_TMA;
    step(&w)->overlap = !base->overlap;
    step(&w)->balance = !base->balance;
    step(&w)->cluster = base->cluster > 1 ? base->cluster / 2 : 2;
    for (int up = 0; up < 2 && base->team > 1 && base->cluster > 1; up++) { /* The same team, in other blocks. */
        c = step(&w);
        c->cluster = WEFT_MIN(scaled(base->cluster, up), 8);
        c->team = scaled(base->team, !up);
    }
    for (int k = 1; k < 3; k++) {
        step(&w)->epilogue = (base->epilogue + k) % 3;
        c = step(&w);
        c->stream_k = (base->stream_k + k) % 3;
        c->persistent = c->stream_k && base->tile_k ? WEFT_MAX(base->persistent, base->resident) : base->persistent;
    }
    for (int up = 1; up >= 0; up--) {
        vary_pace(&w, &s, up);
        for (int k = stage->axis_count - 1; k >= 0; k--)
            vary_axis(&w, &s, k, up);
    }
    step(&w)->nontemporal = !base->nontemporal;
    step(&w)->peel = !base->peel;
    step(&w)->privatize = !base->privatize;
    step(&w)->persistent = base->persistent ? 0
                           : base->unit == WEFT_UNIT_SCALAR
                               ? WEFT_MIN(WEFT_MAX(2048 / weft_block_threads(stage, base), 1), 32)
                               : 1;
    return w.found;
}

static int below(uint64_t *state, int count)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((*state >> 33) % (uint64_t)count);
}

static int sometimes(uint64_t *state, int one_in, int value, int otherwise)
{
    return below(state, one_in) == 0 ? value : otherwise;
}

static void choose_matrix_unit(const weft_pipeline *p, const weft_stage *stage, const weft_product *product,
                               uint64_t *state, weft_choice *c)
{
    weft_profile s = weft_profile_stage(p, stage);
    c->unit = 1 + below(state, 2);
    c->warps_m = 1 + below(state, 2);
    c->warps_n = 1 + below(state, 2);
    for (int k = 0; k < stage->axis_count; k++) {
        s.sides[k] = product->sides[k];
        c->tile[k] = 1;
    }
    c->swap = c->unit == WEFT_UNIT_WGMMA && below(state, 3) == 0;
    weft_spread(&s, c->swap, (c->unit == WEFT_UNIT_MMA ? 16 : 64) * c->warps_m << below(state, 2), c->tile);
    weft_spread(&s, !c->swap, below(state, 3) ? 32 << below(state, 3) : 16 * (5 + below(state, 11)), c->tile);
    c->tile_k = (32 << below(state, 3)) / weft_types[product->type].bytes;
    c->roles = below(state, 3) ? WEFT_PRODUCER : WEFT_UNIFORM;
    c->balance = below(state, 2);
    c->fuse = stage->fusion == WEFT_FUSE_SCALED || (stage->fusion > WEFT_FUSE_BACK_TO_BACK && below(state, 2))
                  ? stage->fusion
                  : WEFT_FUSE_NONE;
    c->cluster = 1 + below(state, 2);
    c->epilogue = below(state, 3);
    c->overlap = below(state, 2);
    c->decode = sometimes(state, 3, 1 + below(state, 3), 0);
    if (c->unit == WEFT_UNIT_MMA && !c->decode && weft_target_of(s.machine)->copies[WEFT_COPY_TMA])
        c->copy = sometimes(state, 3, WEFT_COPY_TMA, (int)c->copy);
    if (c->roles == WEFT_PRODUCER)
        c->roles = sometimes(state, 3, WEFT_PING_PONG, WEFT_PRODUCER);
}

static void choose_chain(const weft_target *target, const weft_stage *stage, uint64_t *state, weft_choice *c)
{
    c->unit = WEFT_UNIT_WGMMA;
    c->fuse = WEFT_FUSE_BACK_TO_BACK;
    c->roles = c->copy == WEFT_COPY_ASYNC ? WEFT_PING_PONG : WEFT_PRODUCER;
    c->balance = below(state, 2);
    c->warps_m = 1 + below(state, 3);
    c->overlap = below(state, 2);
    for (int k = 0; k < stage->axis_count; k++)
        c->tile[k] = k == stage->chain->axes[WEFT_SIDE_N] ? 64 << below(state, 2) : 1;
    c->tile_k = 64 << below(state, 2);
    c->epilogue = below(state, 3);
    if (target->copies[WEFT_COPY_TMA] && below(state, 4))
        return;
    c->unit = WEFT_UNIT_MMA;
    c->decode = 3 * below(state, 2);
    c->warps_m = 1 << below(state, 3);
    c->tile[stage->chain->axes[WEFT_SIDE_M]] = WEFT_FRAGMENT_POINTS * c->warps_m << below(state, 2);
    c->tile[stage->chain->axes[WEFT_SIDE_N]] = WEFT_FRAGMENT_POINTS * (1 + below(state, 4));
    c->tile_k = WEFT_FRAGMENT_POINTS << below(state, 3);
}

weft_choice weft_random_choice(const weft_pipeline *p, const weft_stage *stage, uint64_t *state)
{
    const weft_target *target = weft_target_of(&p->request->machine);
    weft_choice c = weft_plain_choice();
    weft_product product;
    c.unfold = stage->unfolded && below(state, 4);
    stage = weft_form_of(stage, &c);
    for (int k = 0; k < stage->axis_count; k++) {
        c.threads[k] = below(state, 3) ? 1 << below(state, 5) : 1 + below(state, 7);
        c.lanes[k] = c.threads[k] % 2 ? 0 : 2 * below(state, 2);
        c.vector[k] = sometimes(state, k == stage->axis_count - 1 ? 2 : 4, 2 << below(state, 3), 1);
        c.tile[k] = c.threads[k] * c.vector[k] * sometimes(state, 3, 2 + below(state, 2), 1);
    }
    c.fast = below(state, 2) ? 0 : 1 + below(state, stage->axis_count + 1);
    c.team = sometimes(state, 2, 2 << below(state, 7), 1);
    c.run = sometimes(state, 3, 2 << below(state, 3), 1);
    c.unroll = 1 + below(state, 3);
    c.split_k = sometimes(state, 3, 2 + below(state, 4), 1);
    c.tile_k = sometimes(state, 2, below(state, 2) ? 4 << below(state, 3) : 1 + below(state, 9), 0);
    c.copy = target->copies[WEFT_COPY_ASYNC] && below(state, 2) ? WEFT_COPY_ASYNC : WEFT_COPY_PLAIN;
    c.stages = c.copy == WEFT_COPY_ASYNC ? 2 + below(state, 3) : 1 + below(state, 2);
    c.persistent = sometimes(state, 4, 1, 0);
    c.group = 1 + below(state, 3);
    c.peel = below(state, 2);
    c.privatize = below(state, 2);
    if (weft_stores_structs(p->ir, stage) && below(state, 4)) {
        c.epilogue = WEFT_EPILOGUE_ROWS;
        c.team = c.split_k = 1;
        c.tile_k = 0;
    }
    for (int k = stage->axis_count - 1, points = c.run * c.unroll; k >= 0; k--) {
        if (points * (c.tile[k] / c.threads[k]) > MOST_RANDOM_POINTS) {
            c.tile[k] = c.threads[k];
            c.vector[k] = 1;
        }
        points *= c.tile[k] / c.threads[k];
    }
    const weft_stage *multiplied =
        stage->fusion == WEFT_FUSE_SCALED ? stage->fused->scaling->product : weft_mask_triangle(p, stage);
    if (target->matrix_ops[0] && weft_match_any_product(p, multiplied, &product) && below(state, 4))
        choose_matrix_unit(p, stage, &product, state, &c);
    c.nontemporal = p->request->machine.dialect == WEFT_DIALECT_C && below(state, 2);
    c.look_back = stage->swept && p->request->machine.sm && below(state, 2);
    c.prefetch = stage->swept && below(state, 2);
    for (int k = 0; k < stage->axis_count && c.look_back; k++)
        c.tile[k] = c.threads[k] = c.vector[k] = 1;
    c.stream_k = p->request->machine.sm ? sometimes(state, 2, 1 + below(state, 2), 0) : 0;
    if (c.unit == WEFT_UNIT_SCALAR && target->most_cluster_blocks)
        c.cluster = sometimes(state, 3, 2 << below(state, 3), 1);
    c.pack = sometimes(state, 4, 1 + below(state, 3), 0);
    int marching = weft_find_stencil(p, stage).axis;
    if (marching >= 0 && below(state, 2)) {
        c.window = 2 + below(state, 4);
        c.threads[marching] = 1;
        c.tile[marching] = 1 + below(state, 3);
    }
    if (stage->kept.count && below(state, 4)) {
        c.window = 2 + below(state, 12);
        c.prefetch = below(state, 3);
    }
    if (stage->fusion == WEFT_FUSE_BACK_TO_BACK && p->request->machine.sm && below(state, 8))
        choose_chain(target, stage->fused, state, &c);
    return c;
}
