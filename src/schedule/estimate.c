/* A launch takes as long as its arithmetic or its traffic. The rates are round figures of the data sheets. */
#include "schedule/estimate.h"

#include "stage/chain.h"
#include "stage/keep.h"
#include "stage/keyed.h"
#include "stage/region.h"
#include "stage/series.h"
#include "stage/wavefront.h"

#include <math.h>

enum {
    GPU_CACHE_BYTES_OF_A_UNIT = 192 << 10,
    CPU_CACHE_BYTES = 8 << 20,
    BUSY_THREADS = 512, /* Of a multiprocessor. */
    ISSUING_THREADS = 128,
    STEPS_OF_A_SHARE = 4,
    SHARERS_OF_A_COLUMN = 4, /* Within one block, which also takes its neighbours. */
    SECTOR_BYTES = 32,
    LEAST_ROW_POINTS = 8,
    TILE_SIDE = 64,         /* Points of a product's tile that share an operand. */
    TILE_POINTS = 16,       /* Along an axis of a tile that keeps a producer. */
    POINTS_OF_A_THREAD = 4, /* In such a tile, whose operands are not staged. */
    TIME_TILE_POINTS = 128,
    POINTS_OF_A_PART = 128 /* Of an unfolded reduction. */
};

#define SHARE_OF_PEAK 0.8
#define COST_OF_STRIDES 3    /* Where neighbouring threads walk rows of their own. */
#define COST_OF_BARRIERS 1.3 /* Of a tile that keeps what is no stencil. It also loads no vectors. */
#define SHARE_IN_DEMAND 0.5
#define COST_OF_UNEVEN_RANGES 8 /* Most cost nothing, but on a GPU one long row can cost a hundred times the rest. */

/* Each for the whole device, in a cycle. */
typedef struct {
    double operations, memory_bytes, cache_bytes;
    double f64_cost, read_cost, gather_cost; /* In f32 operations. */
    double launch_cycles;
} rates;

typedef struct {
    const weft_pipeline *p;
    rates rates;
    double operations, cycles, memory_bytes, cached_bytes; /* Of one launch. The second are on the matrix units. */
} tally;

static rates rates_of(const weft_machine *m)
{
    double units = m->units;
    if (m->dialect == WEFT_DIALECT_C)
        return (rates){units * m->simd_bytes / 2, fmin(4 * units, 40), 12 * units, 2, 1, m->simd_bytes / 4.0, 4000};
    const weft_target *target = weft_target_of(m);
    bool has_fast_f64 = !m->sm || weft_find_matrix_op(target, WEFT_UNIT_MMA, WEFT_F64, WEFT_F64);
    double memory_bytes = target->costs->memory_rate * units;
    return (rates){128 * units, memory_bytes, 2 * memory_bytes, has_fast_f64 ? 2 : 32, 3, 12, 8000};
}

double weft_cache_bytes(const weft_machine *m)
{
    return m->dialect == WEFT_DIALECT_C ? fmax(CPU_CACHE_BYTES, (double)(m->units * m->l2_bytes))
                                        : (double)m->units * GPU_CACHE_BYTES_OF_A_UNIT;
}

static double cost_of(const rates *r, const weft_expr *e)
{
    double width = e->type == WEFT_F64 ? r->f64_cost : 1;
    if (e->kind == WEFT_EXPR_READ) {
        bool gathers = false;
        for (int k = 0; k < e->buffer->rank; k++)
            gathers |= e->args[k]->has_memory;
        return (gathers ? r->gather_cost : r->read_cost) * (weft_types[e->type].bytes > 4 ? 2 : 1);
    }
    if (e->args[0]->type == WEFT_I64 && !e->has_memory) /* Most of it leaves the inner loop. */
        return e->op == WEFT_OP_DIV || e->op == WEFT_OP_MOD ? 1 : 0.1;
    if (e->op == WEFT_OP_POW || e->op >= WEFT_OP_UNIFORM)
        return 64 * width;
    bool is_slow = e->op == WEFT_OP_DIV || e->op == WEFT_OP_MOD || e->op == WEFT_OP_SQRT || e->op == WEFT_OP_RSQRT;
    return width * (weft_is_costly_function(e->op) ? 16 : is_slow ? 8 : e->op == WEFT_OP_CAST ? 0.5 : 1);
}

/* Multiply-adds in a cycle, or 0. */
static double matrix_rate(const weft_pipeline *p, weft_type type)
{
    const weft_request *request = p->request;
    const weft_matrix_op *op = weft_find_instruction(request, WEFT_UNIT_WGMMA, type);
    op = op ? op : weft_find_instruction(request, WEFT_UNIT_MMA, type);
    return op ? SHARE_OF_PEAK * request->machine.units * op->rate / (weft_takes_halves(request, type) ? 3 : 1) : 0;
}

/* A packed factor is worked out once. */
static double sharers_of(const weft_pipeline *p, const weft_stage *stage, const weft_expr *e, weft_exprs packed)
{
    double points = 1;
    for (int k = 0; k < stage->axis_count; k++)
        points *= weft_uses(e, stage->axes[k]) ? 1 : (double)weft_typical(p, stage->axes[k]->hi);
    WEFT_EACH (factor, packed) {
        if (weft_contains(p->ir, *factor, e))
            return points;
    }
    return fmin(points, stage->kept.count ? POINTS_OF_A_THREAD : TILE_SIDE);
}

/* A CPU works out once what a row of whole vectors shares. */
static double sharers_in_row(const weft_pipeline *p, const weft_stage *stage, const weft_expr *e)
{
    const weft_machine *machine = &p->request->machine;
    const weft_var *last = stage->axis_count ? stage->axes[stage->axis_count - 1] : NULL;
    if (machine->dialect != WEFT_DIALECT_C || !last || stage->swept || e->has_loop || weft_uses(e, last))
        return 1;
    int64_t points = weft_typical(p, last->hi);
    return points >= LEAST_ROW_POINTS ? (double)WEFT_MIN(points, TILE_POINTS) : 1;
}

static void add_traffic(tally *t, const weft_buffer *buffer, double elements)
{
    double whole = weft_typical_bytes(t->p, buffer);
    bool is_cached = (buffer->place.param < 0 || t->p->request->tree->has_loops) &&
                     whole <= weft_cache_bytes(&t->p->request->machine);
    *(is_cached ? &t->cached_bytes : &t->memory_bytes) += fmin(whole, elements * weft_types[buffer->type].bytes);
}

/* The elements that a read reaches, at most. */
static double reach_of(const weft_pipeline *p, const weft_expr *read)
{
    weft_exprs indices = {0};
    for (int k = 0; k < read->free.count; k++)
        if (read->free.items[k]->role == WEFT_VAR_INDEX)
            WEFT_PUSH(p->ir->arena, indices, read->free.items[k]->expr);
    return weft_volume(p, indices);
}

static bool is_kept(const weft_stage *consumer, const weft_buffer *buffer)
{
    WEFT_EACH (kept, consumer->kept) {
        if (weft_stage_writes(*kept, buffer))
            return true;
    }
    return false;
}

/* A GPU's cache does not hold a large array's columns from one loop over them to the next. */
static int count_passes(const weft_pipeline *p, const weft_stage *stage, const weft_buffer *buffer)
{
    if (p->request->machine.dialect == WEFT_DIALECT_C || stage->swept || stage->chain ||
        weft_typical_bytes(p, buffer) <= weft_cache_bytes(&p->request->machine))
        return 1;
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    int passes = 0;
    WEFT_EACH (loop, loops)
        passes += weft_read_of_columns(p, *loop, buffer) != NULL;
    return WEFT_MAX(passes, 1);
}

/* Reads of one array that differ by a shift reach the same elements. */
static void add_reads(tally *t, const weft_stage *stage)
{
    weft_ir *ir = t->p->ir;
    weft_exprs roots = weft_stage_roots(ir->arena, stage);
    WEFT_EACH (kept, stage->kept) {
        WEFT_EACH (store, (*kept)->stores)
            WEFT_PUSH(ir->arena, roots, store->value);
    }
    weft_exprs reads = weft_collect(ir, roots.items, roots.count, WEFT_EXPR_READ);
    for (int k = 0; k < reads.count; k++) {
        const weft_buffer *buffer = reads.items[k] ? reads.items[k]->buffer : NULL;
        double elements = 0;
        for (int other = k; buffer && other < reads.count; other++) {
            if (!reads.items[other] || reads.items[other]->buffer != buffer)
                continue;
            elements = stage->slabs ? fmax(elements, reach_of(t->p, reads.items[other]))
                                    : elements + reach_of(t->p, reads.items[other]);
            reads.items[other] = NULL;
        }
        for (int left = buffer && !is_kept(stage, buffer) ? count_passes(t->p, stage, buffer) : 0; left > 0; left--)
            add_traffic(t, buffer, elements);
    }
}

/* The matrix units get a copy of each factor that is not dense, or else wait as long for it. Gives those. */
static weft_exprs add_packing(tally *t, const weft_stage *stage, const weft_product *product)
{
    weft_exprs packed = {0};
    for (int side = 0; side < 2; side++) {
        if (weft_is_dense_factor(t->p, stage, product, side))
            continue;
        double bytes = 2 * reach_of(t->p, product->factors[side]) * weft_types[product->type].bytes;
        t->cycles += t->rates.launch_cycles + bytes / t->rates.memory_bytes;
        WEFT_PUSH(t->p->ir->arena, packed, product->factors[side]);
    }
    return packed;
}

static void add_arithmetic(tally *t, const weft_stage *stage, double repeats)
{
    const weft_pipeline *p = t->p;
    weft_exprs loops = weft_stage_find(p->ir, stage, WEFT_EXPR_LOOP);
    const weft_expr *main = weft_main_loop(p, stage), *multiplied = NULL;
    bool is_tiled = main && !stage->swept && weft_has_reuse(p, stage, main);
    weft_product product;
    weft_exprs packed = {0};
    if (is_tiled && !stage->kept.count && !stage->windows &&
        weft_match_any_product(p, weft_mask_triangle(p, stage), &product) && matrix_rate(p, product.type)) {
        /* Of an unfolded reduction's indices only the last is tiled. */
        double columns = stage->reduction ? (double)weft_typical(p, stage->axes[stage->axis_count - 1]->hi) : TILE_SIDE;
        t->cycles += weft_points(p, stage) * (double)weft_trips(p, main) / matrix_rate(p, product.type) *
                     fmax(TILE_SIDE / 2.0 / columns, 1);
        if (weft_batch_stored_last(p, stage))
            t->memory_bytes += weft_points(p, stage) * SECTOR_BYTES;
        packed = add_packing(t, stage, &product);
        multiplied = main;
    }
    for (weft_expr_kind kind = WEFT_EXPR_OP; kind <= WEFT_EXPR_READ; kind++) {
        weft_exprs nodes = weft_stage_find(p->ir, stage, kind);
        WEFT_EACH (e, nodes) {
            double sharers = is_tiled && weft_binds(main, *e) ? sharers_of(p, stage, *e, packed)
                             : loops.count                    ? 1
                                                              : sharers_in_row(p, stage, *e);
            if (stage->windows && kind == WEFT_EXPR_OP &&
                weft_is_costly_function((*e)->op)) /* Kept points go one by one. */
                sharers = 1;
            if (multiplied && weft_binds(main, *e) &&
                (sharers == 1 || weft_uses_role(*e, WEFT_VAR_STATE) || kind == WEFT_EXPR_READ))
                continue;
            t->operations += repeats * cost_of(&t->rates, *e) * weft_volume(p, weft_scope(p->ir, stage, loops, *e)) /
                             (weft_uses_role(*e, WEFT_VAR_STATE) ? 1 : sharers);
        }
    }
    WEFT_EACH (loop, loops) { /* The addition of a product's step is fused with its multiplication. */
        const weft_expr *factors[2], *next = (*loop)->loop->next[0];
        if (*loop != multiplied && weft_find_factors(p->ir, (*loop)->loop, factors))
            t->operations -= repeats * cost_of(&t->rates, next) * weft_volume(p, weft_scope(p->ir, stage, loops, next));
    }
}

static void add_stores(tally *t, const weft_stage *stage)
{
    double points = weft_points(t->p, stage);
    WEFT_EACH (store, stage->stores) {
        double elements = points * (store->in_sweep ? (double)weft_typical(t->p, stage->swept->hi) : 1);
        int rank = store->buffer->rank, last = stage->axis_count - 1;
        bool is_turned = rank > 1 && last > 0 && store->subscripts[rank - 2] == stage->axes[last]->expr;
        t->operations += (is_turned ? t->rates.gather_cost : t->rates.read_cost) * elements;
        add_traffic(t, store->buffer, elements);
        if (t->p->request->machine.dialect != WEFT_DIALECT_C && rank > 1 &&
            weft_is_const(store->subscripts[rank - 1]) && store->buffer->dims[rank - 1]->least > 2 &&
            (stage->kept.count || !weft_find_struct(t->p->ir, stage, store).length))
            t->memory_bytes += elements * SECTOR_BYTES; /* Each lane writes a sector of its own. */
    }
}

/* Along each axis. A time tile is a wavefront on a GPU, and fills a core's cache on the CPU. */
static double tile_points(const weft_pipeline *p, const weft_stage *stage)
{
    int rows = !stage->kept.items[0]->is_time_step ? 0
               : p->request->machine.dialect == WEFT_DIALECT_C || stage->axis_count == 1
                   ? 2
                   : weft_wavefront_rows(p, stage);
    return !rows ? TILE_POINTS : stage->axis_count < 3 ? TIME_TILE_POINTS : TIME_TILE_POINTS / 8.0 * rows;
}

/* How many times each point of a kept producer is worked out, with the halos of its tiles. */
static double repeats_of(const weft_stage *kept, double tile)
{
    double repeats = 1.1;
    for (int k = 0; k < kept->axis_count; k++)
        repeats *= kept->windows[k].axis < 0 ? 1 : 1 + (double)(kept->windows[k].most - kept->windows[k].least) / tile;
    return repeats;
}

/* The share of the device that has work. A reduction that waits for another cannot be split among blocks. */
static double busy_share(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_machine *machine = &p->request->machine;
    const weft_expr *scan = weft_stage_scan(p->ir, stage), *main = weft_main_loop(p, stage);
    double threads = machine->dialect == WEFT_DIALECT_C ? machine->simd_bytes / 4 : BUSY_THREADS, sharers = 1;
    if (stage->swept && (!scan || scan->loop->terms))
        sharers = (double)weft_typical(p, stage->swept->hi) / STEPS_OF_A_SHARE;
    else if (main && weft_reduction_in_fold(p, main))
        sharers = threads;
    else if (main && main->loop->terms)
        sharers = (double)weft_trips(p, main) / STEPS_OF_A_SHARE;
    if (stage->state_index && machine->dialect != WEFT_DIALECT_C)
        sharers = (double)stage->state_index->hi->value.i;
    if (scan && machine->dialect != WEFT_DIALECT_C) /* The scalars of a wide state keep a lone warp busy. */
        sharers *= fmin(scan->loop->width, (double)BUSY_THREADS / ISSUING_THREADS);
    weft_exprs outer = weft_outer_loops(p->ir, stage);
    WEFT_EACH (loop, outer) {
        WEFT_EACH (other, outer)
            sharers = *other != *loop && weft_contains(p->ir, *loop, *other) ? fmin(sharers, threads) : sharers;
    }
    if (machine->dialect != WEFT_DIALECT_C && !stage->chain && weft_waits_down_columns(p, stage))
        sharers = fmin(sharers, SHARERS_OF_A_COLUMN);
    weft_exprs loops =
        stage->unfolded || stage->fused ? (weft_exprs){0} : weft_stage_find(p->ir, stage, WEFT_EXPR_LOOP);
    WEFT_EACH (loop, loops) {
        if (weft_is_buried(p, stage, *loop))
            return fmin(weft_points(p, stage) / machine->units, 1) /
                   (machine->dialect == WEFT_DIALECT_C ? 1 : COST_OF_STRIDES);
    }
    double turns = stage->serial_axis ? (double)stage->serial_axis->hi->value.i : 1;
    return fmin(weft_points(p, stage) / turns * fmax(sharers, 1) / (threads * machine->units), 1);
}

/* The products of a fused form, or NULL after the last. */
static const weft_stage *next_product(const weft_stage *fused, const weft_stage *last)
{
    return last ? last->addend : fused->scaling ? fused->scaling->product : fused;
}

static weft_type type_in(const weft_pipeline *p, const weft_stage *fused)
{
    return fused->chain ? fused->chain->outers->product.type : weft_product_of(p, next_product(fused, NULL)).type;
}

/* A dual GEMM saves too little to count. */
static bool is_fused(const weft_pipeline *p, const weft_stage *stage, bool fuses)
{
    if (!stage->fused || stage->fusion == WEFT_FUSE_DUAL || (!fuses && stage->fused->chain))
        return false;
    weft_type type = type_in(p, stage->fused);
    return weft_find_instruction(p->request, stage->fused->chain ? WEFT_UNIT_MMA : WEFT_UNIT_WGMMA, type) &&
           !weft_takes_halves(p->request, type);
}

/* Multiply-adds, with the rows that fill a chain's last band. */
static double count_fused_steps(const weft_pipeline *p, const weft_stage *fused)
{
    const weft_chain *chain = fused->chain;
    double steps = 0;
    for (const weft_stage *each = NULL; !chain && (each = next_product(fused, each));)
        steps += (double)weft_trips(p, weft_main_loop(p, each));
    if (!chain)
        return steps * weft_points(p, fused);
    double rows = (double)weft_typical(p, fused->axes[chain->axes[WEFT_SIDE_M]]->hi);
    double columns = (double)weft_typical(p, fused->axes[chain->axes[WEFT_SIDE_N]]->hi);
    for (int k = 0; k < chain->outer_count; k++)
        steps += chain->outers[k].terms;
    for (int k = 0; k < chain->inner_count; k++)
        steps += (double)chain->inners[k].step->hi->value.i / columns;
    return steps * weft_points(p, fused) * (double)weft_trips(p, chain->outers->product.loop) *
           fmax(WEFT_BAND_ROWS / rows, 1);
}

static bool is_unfolded(const weft_stage *stage)
{
    for (int k = 0; stage->unfolded && k < stage->unfolded->axis_count; k++)
        if (!weft_is_const(stage->unfolded->axes[k]->hi))
            return false;
    return stage->unfolded;
}

static double bytes_of_parts(const weft_pipeline *p, const weft_stage *unfolded)
{
    double points = weft_points(p, unfolded) / POINTS_OF_A_PART * (p->request->machine.sm ? 1 : 8), bytes = 0;
    WEFT_EACH (store, unfolded->stores)
        bytes += points * weft_types[store->buffer->type].bytes;
    return bytes;
}

/* A count by key works on each step, not on each point of its sweep. A CPU takes them one at a time. */
static double repeats_by_key(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_machine *machine = &p->request->machine;
    const weft_expr *loop = weft_find_keyed(p->ir, stage).loop;
    if (!loop)
        return 1;
    return fmax((double)weft_trips(p, loop) / (double)stage->swept->hi->value.i, 1) *
           (machine->dialect == WEFT_DIALECT_C ? machine->simd_bytes / 2.0 : 1);
}

static double cycles_of(const weft_pipeline *p, const weft_stage *stage, bool fuses)
{
    tally t = {.p = p, .rates = rates_of(&p->request->machine)};
    double launches = 1;
    if (is_fused(p, stage, fuses)) {
        stage = stage->fused;
        t.cycles = count_fused_steps(p, stage) / matrix_rate(p, type_in(p, stage));
        for (const weft_stage *addend = stage->addend; addend; addend = addend->addend)
            add_reads(&t, addend);
    } else if (is_unfolded(stage)) {
        add_arithmetic(&t, stage->unfolded, 1);
        t.operations += 8 * weft_points(p, stage->unfolded);
        t.memory_bytes += 2 * bytes_of_parts(p, stage->unfolded);
        launches++;
    } else {
        add_arithmetic(&t, stage, repeats_by_key(p, stage));
    }
    double tile = stage->kept.count ? tile_points(p, stage) : 0;
    WEFT_EACH (kept, stage->kept) {
        double repeats = repeats_of(*kept, tile), indexing = tile > TILE_POINTS ? 0 : 8;
        add_arithmetic(&t, *kept, repeats);
        t.operations += (indexing + t.rates.read_cost * (*kept)->stores.count) * repeats * weft_points(p, *kept);
    }
    add_reads(&t, stage);
    add_stores(&t, stage);
    double moving = t.memory_bytes / t.rates.memory_bytes + t.cached_bytes / t.rates.cache_bytes;
    double busy = hypot(t.cycles + t.operations / t.rates.operations, moving) / busy_share(p, stage);
    if (p->request->machine.dialect != WEFT_DIALECT_C && weft_uneven_loop(p, stage))
        busy *= COST_OF_UNEVEN_RANGES;
    if (weft_stage_find(p->ir, stage, WEFT_EXPR_RESULT).count > 1 &&
        weft_find_walks(p, stage) == (WEFT_ALONG_ROWS | WEFT_DOWN_COLUMNS))
        busy *= COST_OF_STRIDES;
    if (stage->kept.count && p->request->machine.dialect != WEFT_DIALECT_C && !weft_find_wavefront(p->ir, stage))
        busy *= COST_OF_BARRIERS;
    busy *= stage->demand.axis ? SHARE_IN_DEMAND : 1;
    return (launches * t.rates.launch_cycles + busy) *
           (stage->slabs ? (double)weft_typical(p, stage->slabs->count) : 1);
}

weft_estimate weft_estimate_stages(const weft_pipeline *p, bool fuses)
{
    weft_estimate total = {0};
    double *alive = WEFT_NEW_ARRAY(p->ir->arena, double, p->stages.count);
    bool *taken = WEFT_NEW_ARRAY(p->ir->arena, bool, p->stages.count);
    for (int k = 0; k < p->stages.count; k++)
        taken[k] = is_fused(p, p->stages.items[k], fuses);
    for (int k = 0; k < p->stages.count; k++) {
        const weft_stage *stage = p->stages.items[k];
        if (weft_find_absorber(p, taken, k))
            continue;
        total.cycles += cycles_of(p, stage, fuses) * weft_typical_runs(p, stage);
        alive[k] += is_unfolded(stage) ? bytes_of_parts(p, stage->unfolded) : 0;
        WEFT_EACH (store, stage->stores) {
            int life[2];
            if (store->buffer->place.param != WEFT_IN_WORKSPACE ||
                (store > stage->stores.items && store[-1].buffer == store->buffer))
                continue;
            weft_find_life(p, store->buffer, life);
            for (int each = k; life[0] == k && each <= life[1]; each++)
                alive[each] += weft_typical_bytes(p, store->buffer);
        }
        total.workspace_bytes = fmax(total.workspace_bytes, alive[k]);
    }
    return total;
}
