#include "schedule/profile.h"

#include "stage/interleave.h"

#include <math.h>
#include <string.h>

enum {
    HEAVY_OPERATIONS = 150,
    LINE_BYTES = 128,
    LEAST_GATHERED_ROW = 8,
    MAX_COMPARED_READS = 16,
    MAX_COUNTED_READS = 64,
    LEAST_UNFOLDED_STEPS = 1 << 22,
    SHORT_PRODUCT_STEPS = 16,
    SHORT_CPU_PRODUCT_STEPS = 48
};

#define MOST_PARTS_BYTES 0x1p31

int weft_power_above(double n, int most)
{
    int power = 1;
    while (power < n && 2 * power <= most)
        power *= 2;
    return power;
}

double weft_count_tiles(const weft_profile *s, const weft_choice *choice)
{
    double tiles[3] = {1, 1, 1}; /* By side. */
    for (int k = 0; k < s->stage->axis_count; k++) {
        double along = (double)s->extents[k] / choice->tile[k];
        bool is_merged = choice->pack && weft_merges_side(s->stage, s->sides, choice, s->sides[k]);
        tiles[s->sides[k]] *= is_merged ? along : ceil(along);
    }
    return ceil(tiles[0]) * ceil(tiles[1]) * tiles[2];
}

double weft_count_side(const weft_profile *s, weft_side side)
{
    double points = 1;
    for (int k = 0; k < s->stage->axis_count; k++)
        points *= s->sides[k] == side ? (double)s->extents[k] : 1;
    return points;
}

void weft_spread(const weft_profile *s, weft_side side, int points, int *tile)
{
    for (int by; points > 1; points /= by) {
        by = points % 2 ? points : 2;
        int best = -1;
        double least = INFINITY;
        for (int k = s->stage->axis_count - 1; k >= 0; k--) {
            double extent = (double)s->extents[k], waste = by * ceil(extent / (by * tile[k])) / ceil(extent / tile[k]);
            if (s->sides[k] == side && waste < 0.95 * least) {
                least = waste;
                best = k;
            }
        }
        tile[best] *= by;
    }
}

void weft_offer(weft_profile *s, const weft_choice *choice, double cost)
{
    weft_proposal proposal = {*choice, cost};
    WEFT_PUSH(s->pipeline->ir->arena, s->proposals, proposal);
    for (weft_proposal *at = s->proposals.items + s->proposals.count - 1; at > s->proposals.items && at[-1].cost > cost;
         at--) {
        at[0] = at[-1];
        at[-1] = proposal;
    }
}

static double reach(const weft_profile *s, const weft_expr *read)
{
    const weft_loop *loop = s->loop && weft_uses(read, s->loop->loop->index) ? s->loop->loop : NULL;
    double points = loop ? (double)s->trips : 1;
    for (int k = 0; k < s->stage->axis_count; k++) {
        const weft_var *axis = s->stage->axes[k];
        if (weft_uses(read, axis) || (loop && loop->lo->has_memory && weft_uses(loop->lo, axis)))
            points *= (double)weft_typical(s->pipeline, axis->hi);
    }
    return points;
}

static double bytes_of(const weft_profile *s, const weft_expr *access)
{
    double count = 1;
    for (int k = 0; k < access->buffer->rank; k++)
        count *= (double)weft_typical(s->pipeline, access->buffer->dims[k]);
    return fmin(count, reach(s, access)) * weft_types[access->type].bytes;
}

/* The axis with the shortest stride in the read, if that is short at all. */
static int densest_axis(const weft_profile *s, const weft_expr *read, int64_t *stride)
{
    int best = -1;
    *stride = LINE_BYTES;
    for (int k = s->stage->axis_count - 1; k >= 0; k--) {
        int64_t step = s->extents[k] > 1 && weft_uses(read, s->stage->axes[k])
                           ? weft_own_stride(s->pipeline, read, s->stage->axes[k])
                           : 0;
        if (step && step < *stride) {
            *stride = step;
            best = k;
        }
    }
    return best;
}

static void note_access(weft_profile *s, const weft_buffer *buffer, const weft_expr *const *subscripts)
{
    int bytes = weft_types[buffer->type].bytes;
    bool is_part = weft_holds_pairs(buffer) && weft_is_const(subscripts[buffer->rank - 1]);
    s->least_bytes = WEFT_MIN(s->least_bytes, bytes);
    s->point_bytes = WEFT_MIN(s->point_bytes, is_part ? 2 * bytes : bytes);
}

/* Whether the points work out where they gather, with no table of their own along the loop. Neighbouring points then
 * tend to read neighbouring elements. */
static bool shares_places(const weft_profile *s)
{
    weft_exprs reads = s->loop ? weft_collect(s->pipeline->ir, &s->loop, 1, WEFT_EXPR_READ) : (weft_exprs){0};
    bool shares = s->loop && weft_host_knows(s->loop->loop->hi) && s->points > (double)s->trips;
    WEFT_EACH (read, reads) {
        bool gathers = false, is_own = false;
        for (int k = 0; k < (*read)->buffer->rank; k++)
            gathers |= (*read)->args[k]->has_memory;
        for (int k = 0; k < s->stage->axis_count; k++)
            is_own |= weft_uses(*read, s->stage->axes[k]);
        shares &= gathers || !is_own || !weft_uses(*read, s->loop->loop->index);
    }
    return shares;
}

static void study_memory(weft_profile *s)
{
    weft_ir *ir = s->pipeline->ir;
    weft_exprs reads = weft_stage_find(ir, s->stage, WEFT_EXPR_READ);
    const weft_expr *largest = NULL;
    int64_t stride;
    WEFT_EACH (read, reads) {
        bool is_gathered = (*read)->buffer->rank > 1 && (*read)->args[0]->has_memory; /* Between equals, it counts. */
        largest = !largest || reach(s, *read) * (1 + is_gathered * 0.01) > reach(s, largest) ? *read : largest;
        note_access(s, (*read)->buffer, (*read)->args);
        for (int k = 0; k < (*read)->buffer->rank; k++) {
            s->gathers |= (*read)->args[k]->has_memory;
            s->bends |= (*read)->buffer->edges[k] > WEFT_EDGE_PAD;
        }
        int alike = 0;
        for (int k = 0; k < WEFT_MIN(reads.count, MAX_COUNTED_READS); k++)
            alike += reads.items[k]->buffer == (*read)->buffer;
        s->most_reads = WEFT_MAX(s->most_reads, alike);
        s->traffic_bytes += bytes_of(s, *read) / WEFT_MAX(alike, 1);
    }
    WEFT_EACH (store, s->stage->stores) {
        s->adds |= store->adds;
        s->traffic_bytes += s->stage->reduction ? 0 : s->points * weft_types[store->buffer->type].bytes;
        note_access(s, store->buffer, store->subscripts);
        if (s->dense_axis < 0)
            s->dense_axis = densest_axis(s, weft_read(ir, store->buffer, store->subscripts, NULL), &stride);
    }
    s->other_axis = largest ? densest_axis(s, largest, &stride) : -1;
    const weft_var *along = s->stage->swept ? s->stage->swept : s->loop ? s->loop->loop->index : NULL;
    const weft_expr *moving = largest;
    if (s->stage->swept) { /* A store to a place that a scan finds says nothing about the order of memory. */
        const weft_store *last = &s->stage->stores.items[s->stage->stores.count - 1];
        const weft_expr *place = weft_read(ir, last->buffer, last->subscripts, NULL);
        moving = (place->has_loop || last->guard->has_loop) && largest ? largest : place;
    }
    for (int k = 0; k < s->stage->axis_count && s->loop && !s->stage->swept && largest; k++) /* As in a triangle. */
        if (!s->gathers && !s->has_reuse && !weft_uses(largest, along) &&
            weft_bounds_use(s->loop->loop, s->stage->axes[k]))
            moving = s->loop;
    if (along && moving == s->loop) {
        s->dense_in_loop = weft_stride_along(s->pipeline, moving, along) == 1;
    } else if (along && moving) {
        int64_t step = weft_stride_along(s->pipeline, moving, along);
        int axis = densest_axis(s, moving, &stride);
        bool has_axis = axis >= 0;
        s->is_window = has_axis && step == stride && !s->stage->swept && !s->gathers && s->points > (double)s->trips;
        bool takes_rows = has_axis && stride == 1 && s->extents[axis] >= LEAST_GATHERED_ROW;
        s->dense_in_loop = s->gathers ? (!takes_rows && !shares_places(s)) || s->stage->swept
                                      : !has_axis || (step && step <= stride && !s->is_window);
    }
    if (s->dense_axis < 0 || (along && !s->dense_in_loop && !s->has_reuse && s->other_axis >= 0))
        s->dense_axis = s->other_axis;
    for (int k = s->stage->axis_count - 1; k >= 0 && s->dense_axis < 0; k--)
        s->dense_axis = s->extents[k] > 1 ? k : -1;
    s->other_axis = s->other_axis == s->dense_axis ? -1 : s->other_axis;
}

/* An axis's side is by the two largest reads of the main loop that each lack an axis of the other. */
static void study_reuse(weft_profile *s)
{
    weft_exprs reads = weft_collect(s->pipeline->ir, &s->loop, 1, WEFT_EXPR_READ);
    const weft_stage *stage = s->stage;
    double best = 0;
    int count = WEFT_MIN(reads.count, MAX_COMPARED_READS);
    for (int pair = 0; pair < count * count; pair++) {
        const weft_expr *a = reads.items[pair / count], *b = reads.items[pair % count];
        weft_side sides[WEFT_MAX_AXES];
        double points[3] = {1, 1, 1};
        int last = -1;
        if (!weft_uses(a, s->loop->loop->index))
            continue;
        for (int k = 0; k < stage->axis_count; k++) {
            bool in_a = weft_uses(a, stage->axes[k]), in_b = weft_uses(b, stage->axes[k]);
            bool bounds = weft_bounds_use(s->loop->loop, stage->axes[k]);
            bool slides = weft_slides_along(s->loop->loop, stage->axes[k]);
            sides[k] = in_a == in_b || (bounds && !slides) ? WEFT_SIDE_BATCH : in_b;
            points[sides[k]] *= (double)s->extents[k];
            last = sides[k] != WEFT_SIDE_BATCH ? k : last;
            if (!in_a && !bounds && s->extents[k] > 1 &&
                (s->reused_axis < 0 || s->extents[k] > s->extents[s->reused_axis]))
                s->reused_axis = k;
        }
        double reuse = WEFT_MIN(points[0], points[1]);
        if (weft_uses(b, s->loop->loop->index) && reuse > WEFT_MAX(best, 1) && sides[last] == WEFT_SIDE_N) {
            best = reuse;
            for (int k = 0; k < stage->axis_count; k++)
                s->sides[k] = sides[k];
        }
    }
    weft_product product;
    if (best > 0 && count > 2 && weft_match_product(s->pipeline, stage, &product) && product.loop == s->loop)
        memcpy(s->sides, product.sides, sizeof s->sides); /* A factor may be made of several arrays. */
    s->has_reuse = best > 0 && !stage->swept && s->loop == weft_main_loop(s->pipeline, stage) &&
                   weft_has_reuse(s->pipeline, stage, s->loop);
    int final = stage->axis_count - 1;
    for (int k = 0; k < final && stage->reduction && s->sides[final] == WEFT_SIDE_N; k++) /* Only the last is tiled. */
        s->sides[k] = s->sides[k] == WEFT_SIDE_N ? WEFT_SIDE_BATCH : s->sides[k];
    for (int k = 0; k < stage->axis_count && s->has_reuse; k++) /* Parts would start at different steps in each row. */
        s->can_split &= s->sides[k] == WEFT_SIDE_BATCH || !weft_bounds_use(s->loop->loop, stage->axes[k]);
}

weft_profile weft_profile_stage(const weft_pipeline *p, const weft_stage *stage)
{
    weft_profile s = {.pipeline = p,
                      .machine = &p->request->machine,
                      .stage = stage,
                      .points = weft_points(p, stage),
                      .loop = weft_main_loop(p, stage),
                      .scan = weft_stage_scan(p->ir, stage),
                      .trips = 1,
                      .can_split = weft_can_split(p, stage),
                      .dense_axis = -1,
                      .reused_axis = -1,
                      .point_bytes = 16,
                      .least_bytes = 8,
                      .most_bytes = 4};
    for (int k = 0; k < stage->axis_count; k++)
        s.extents[k] = stage->axes[k] == stage->swept || stage->axes[k] == stage->serial_axis
                           ? 1
                           : weft_typical(p, stage->axes[k]->hi);
    if (s.loop && !stage->swept && weft_reduction_in_fold(p, s.loop))
        s.loop = weft_reduction_in_fold(p, s.loop);
    if (s.loop) {
        s.trips = weft_trips(p, s.loop);
        study_reuse(&s);
    }
    if (stage->swept)
        s.trips = s.scan ? weft_typical(p, stage->swept->hi) : WEFT_MAX(s.trips, weft_typical(p, stage->swept->hi));
    s.can_share = s.scan ? s.scan->loop->terms != NULL : stage->swept || (s.loop && s.loop->loop->terms);
    study_memory(&s);
    s.points /= stage->serial_axis ? (double)stage->serial_axis->hi->value.i : 1;
    weft_exprs operations = weft_stage_find(p->ir, stage, WEFT_EXPR_OP);
    s.nodes = weft_stage_nodes(p->ir, stage);
    int work = 0;
    WEFT_EACH (e, operations) {
        int own = (*e)->type == WEFT_I64        ? 0
                  : (*e)->op >= WEFT_OP_UNIFORM ? HEAVY_OPERATIONS
                  : (*e)->op > WEFT_OP_RSQRT    ? 12
                                                : 1;
        work += own;
        bool is_final = s.loop && !weft_binds(s.loop, *e) && (*e)->op != WEFT_OP_CAST;
        s.final_work += !is_final ? 0 : (*e)->op == WEFT_OP_DIV ? 8 * own : own;
        s.most_bytes = (*e)->type == WEFT_F64 ? 8 : s.most_bytes;
    }
    s.most_bytes = WEFT_MAX(s.most_bytes, s.least_bytes);
    s.final_work += stage->reduction ? 4 * stage->stores.count : 0;
    s.is_heavy = work >= HEAVY_OPERATIONS;
    return s;
}

static weft_profile with_proposals(const weft_pipeline *p, const weft_stage *stage, weft_feeder *feed)
{
    weft_profile s = weft_profile_stage(p, stage);
    s.feed = feed;
    for (int k = 0; k < WEFT_KEPT_VARIANTS && stage->kept.count; k++) {
        weft_choice choice = weft_choice_for_kept(&s, k);
        weft_offer(&s, &choice, k);
    }
    weft_propose_wavefronts(&s);
    if (!stage->kept.count)
        (s.machine->dialect == WEFT_DIALECT_C ? weft_propose_for_cpu : weft_propose_for_gpu)(&s);
    return s;
}

/* Those that stage a large product, and whose parts fit in a workspace that does not grow with a dynamic size. Returns
 * whether they should come first: a short product on the scalar units does well with its operands in registers. */
static bool propose_unfolded(const weft_pipeline *p, const weft_stage *stage, weft_feeder *feed, weft_choices *choices)
{
    weft_profile s = with_proposals(p, stage, feed);
    int last = stage->axis_count - 1, part_bytes = 0;
    bool suits = s.has_reuse && s.sides[last] == WEFT_SIDE_N && s.points * (double)s.trips >= LEAST_UNFOLDED_STEPS;
    for (int k = 0; k <= last; k++)
        suits &= weft_is_const(stage->axes[k]->hi);
    WEFT_EACH (store, stage->stores)
        part_bytes += weft_types[store->buffer->type].bytes;
    WEFT_EACH (proposal, s.proposals) {
        weft_choice *c = &proposal->choice;
        c->unfold = 1;
        if (suits && c->tile_k &&
            s.points / c->tile[last] * weft_parts_of_a_tile(c, last) * part_bytes <= MOST_PARTS_BYTES)
            WEFT_PUSH(p->ir->arena, *choices, *c);
    }
    int short_steps = s.machine->dialect == WEFT_DIALECT_C ? SHORT_CPU_PRODUCT_STEPS : SHORT_PRODUCT_STEPS;
    return choices->count && (s.trips > short_steps || choices->items->unit != WEFT_UNIT_SCALAR);
}

weft_choices weft_propose(const weft_pipeline *p, const weft_stage *stage, weft_feeder *feed)
{
    weft_profile s = with_proposals(p, stage, feed);
    weft_choices choices = {0}, later = {0};
    if (stage->unfolded && !propose_unfolded(p, stage->unfolded, feed, &choices)) {
        later = choices;
        choices = (weft_choices){0};
    }
    WEFT_EACH (proposal, s.proposals)
        WEFT_PUSH(p->ir->arena, choices, proposal->choice);
    WEFT_EACH (choice, later)
        WEFT_PUSH(p->ir->arena, choices, *choice);
    WEFT_PUSH(p->ir->arena, choices, weft_plain_choice());
    return choices;
}
