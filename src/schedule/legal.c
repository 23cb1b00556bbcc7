/* Which choices make sense for a stage on a machine. The lowering adds the limits that only it can see. */
#include "schedule/schedule.h"

#include "stage/chain.h"
#include "stage/stencil.h"
#include "stage/sums.h"

#include <string.h>

enum { MAX_THREAD_POINTS = 512, MAX_WGMMA_SUMS = 208, LEAST_OTHER_REGISTERS = 32 };

#define REQUIRE(condition, ...) \
    ((condition) ? (void)0 : weft_throw(p->ir->arena, WEFT_ERR_SCHEDULE, "the schedule is illegal: " __VA_ARGS__))

bool weft_takes_halves(const weft_request *request, weft_type type)
{
    return type == WEFT_F32 && (request->math & (WEFT_MATH_TF32 | WEFT_MATH_SPLIT)) == WEFT_MATH_SPLIT;
}

const weft_matrix_op *weft_find_instruction(const weft_request *request, weft_unit_kind unit, weft_type type)
{
    if (type == WEFT_F32 && !(request->math & WEFT_MATH_TF32) &&
        !(unit == WEFT_UNIT_WGMMA && weft_takes_halves(request, type)))
        return NULL;
    return weft_find_matrix_op(weft_target_of(&request->machine), unit, type, type);
}

const weft_matrix_op *weft_instruction_for(const weft_request *request, weft_unit_kind unit,
                                           const weft_product *product)
{
    return weft_find_matrix_op(weft_target_of(&request->machine), unit, product->factors[0]->type,
                               product->factors[1]->type);
}

const weft_copy_op *weft_copy_for(const weft_machine *machine, const weft_choice *choice)
{
    weft_copy_kind kind = choice->async ? WEFT_COPY_ASYNC : WEFT_COPY_PLAIN;
    return weft_target_of(machine)->copies[choice->unit == WEFT_UNIT_WGMMA ? WEFT_COPY_TMA : kind];
}

int weft_side_tile(const weft_stage *stage, const weft_product *product, const weft_choice *choice, weft_side side)
{
    int64_t points = 1;
    for (int k = 0; k < stage->axis_count; k++)
        if (product->sides[k] == side)
            points = WEFT_MIN(points * choice->tile[k], INT32_MAX);
    return (int)points;
}

int weft_block_threads(const weft_stage *stage, const weft_choice *choice)
{
    if (choice->unit == WEFT_UNIT_WGMMA)
        return WEFT_WARPGROUP_THREADS * (choice->warps_m * choice->crews + choice->producer);
    if (choice->unit == WEFT_UNIT_MMA)
        return WEFT_WARP_THREADS * choice->warps_m * choice->warps_n;
    int64_t threads = choice->team;
    for (int k = 0; k < stage->axis_count; k++)
        threads = WEFT_MIN(threads * choice->threads[k], INT32_MAX);
    return (int)threads;
}

int weft_parts_of_a_tile(const weft_choice *choice, int last_axis)
{
    return choice->unit == WEFT_UNIT_SCALAR ? choice->threads[last_axis] : choice->warps_n;
}

const weft_stage *weft_form_of(const weft_stage *stage, const weft_choice *choice)
{
    return choice->unfold && stage->unfolded ? stage->unfolded : stage;
}

static bool is_power_of_two(int n)
{
    return (n & (n - 1)) == 0;
}

static void settle_matrix_unit(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    if (c->unit == WEFT_UNIT_WGMMA && !c->chain)
        stage = weft_mask_triangle(p, stage);
    weft_product product = c->chain ? stage->chain->outer : weft_product_of(p, stage);
    const weft_matrix_op *instruction = weft_find_instruction(p->request, c->unit, product.type);
    REQUIRE(instruction, "this device has no such matrix instruction for %s%s", weft_types[product.type].name,
            product.type == WEFT_F32 && !(p->request->math & WEFT_MATH_TF32) ? " without --math tf32" : "");
    int m = weft_side_tile(stage, &product, c, WEFT_SIDE_M), n = weft_side_tile(stage, &product, c, WEFT_SIDE_N);
    REQUIRE(weft_side_tile(stage, &product, c, WEFT_SIDE_BATCH) == 1, "a matrix unit's tile is 1 along a batch axis");
    REQUIRE(!c->unfold || product.sides[stage->axis_count - 1] == WEFT_SIDE_N,
            "with unfold=on on a matrix unit, only one factor may use the last axis");
    for (int k = 0; k < stage->axis_count; k++) {
        c->threads[k] = c->vector[k] = 1;
        c->lanes[k] = 0;
    }
    c->fast = c->team = c->run = c->unroll = 1;
    if (c->unit == WEFT_UNIT_MMA) {
        REQUIRE(m % (WEFT_FRAGMENT_POINTS * c->warps_m) == 0 && n % (WEFT_FRAGMENT_POINTS * c->warps_n) == 0,
                "each warp's tile must be made of 16 x 16");
        REQUIRE((int64_t)m * n <= 256 * weft_block_threads(stage, c), "a thread may hold at most 256 sums");
        int step = weft_fragment_depth(instruction);
        REQUIRE(c->depth > 0 && c->depth % step == 0, "tile_k must be a multiple of %d", step);
        return;
    }
    bool is_short = c->depth == instruction->k || c->depth == 2 * instruction->k;
    if (!c->chain && (!is_short || weft_takes_halves(p->request, product.type)))
        c->depth = WEFT_SWIZZLE_BYTES / weft_types[product.type].bytes;
    REQUIRE(!stage->triangle || !weft_takes_halves(p->request, product.type), "a triangle cannot be taken in halves");
    if (stage->triangle)
        c->cluster = c->split = 1;
    c->fold &= c->chain || stage->triangle;
    c->warps_n = 1;
    c->peel = 0;
    c->async &= c->chain;
    c->resident = WEFT_MAX(c->resident, 1);
    REQUIRE(c->warps_m <= 3 && m % (instruction->m * c->warps_m) == 0,
            "each of up to 3 warpgroups takes a multiple of %d rows", instruction->m);
    n *= 1 + c->twins;
    REQUIRE(n % 16 == 0 && n <= instruction->most_n, "wgmma takes a multiple of 16 columns, up to %d",
            instruction->most_n);
    int held = c->chain                                      ? n + (2 * stage->chain->terms + 1) * c->depth / 2
               : weft_takes_halves(p->request, product.type) ? 2 * n
                                                             : n;
    REQUIRE((int64_t)m * held <= MAX_WGMMA_SUMS * WEFT_WARPGROUP_THREADS * c->warps_m,
            "a thread may hold at most %d sums", MAX_WGMMA_SUMS);
    int registers = WEFT_GPU_REGISTERS / (weft_block_threads(stage, c) * c->resident) / 8 * 8;
    REQUIRE(WEFT_MAX(n, c->chain * c->depth) / 2 + LEAST_OTHER_REGISTERS <= registers,
            "with so many threads resident, each has only %d registers, too few for one wgmma", registers);
    REQUIRE(c->stages >= 2, "wgmma needs 2 stages or more");
    REQUIRE(c->cluster == 1 || c->producer, "a cluster needs roles=producer or roles=ping_pong");
    REQUIRE(c->crews == 1 || c->producer, "ping-pong needs a producer");
}

static void settle_chain(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    c->tile[stage->chain->axes[WEFT_SIDE_M]] = 64 * c->warps_m;
    c->producer = c->cluster = c->crews = c->split = 1;
    REQUIRE(c->tile[stage->chain->axes[WEFT_SIDE_N]] % 64 == 0 && c->depth % 64 == 0 && c->depth && c->depth <= 256,
            "in back-to-back products the columns and tile_k are each 64, 128, 192 or 256");
}

static void settle_scalar_unit(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    bool is_cpu = p->request->machine.dialect == WEFT_DIALECT_C;
    const weft_expr *scan = weft_stage_scan(p->ir, stage);
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    bool is_shared = stage->swept;
    WEFT_EACH (loop, loops)
        is_shared |= (*loop)->loop->terms != NULL;
    if (!is_shared || is_cpu || c->depth || (scan && !scan->loop->terms))
        c->team = 1;
    if (!is_shared || c->depth)
        c->run = 1;
    if (!loops.count && !stage->swept)
        c->unroll = 1;
    c->warps_m = c->warps_n = 1;
    c->fast = is_cpu || (!c->fast && c->team == 1) ? 1 : WEFT_MIN(c->fast, WEFT_MAX(stage->axis_count, 1));
    REQUIRE(is_power_of_two(c->team) && is_power_of_two(c->run), "team and run must be powers of two");
    int64_t points = (int64_t)c->run * (c->depth ? 1 : c->unroll);
    int vectors = c->run > 1;
    for (int k = 0; k < stage->axis_count; k++) {
        if (stage->axes[k] == stage->swept)
            c->tile[k] = c->threads[k] = c->vector[k] = 1;
        if (is_cpu || c->lanes[k] == c->threads[k] || c->threads[k] == 1)
            c->lanes[k] = 0;
        const char *name = stage->axes[k]->name;
        REQUIRE(is_power_of_two(c->vector[k]), "the vector along %s must be a power of two", name);
        REQUIRE(c->tile[k] % (c->threads[k] * c->vector[k]) == 0,
                "the tile along %s must be a multiple of threads times vector", name);
        REQUIRE(!c->lanes[k] || c->threads[k] % c->lanes[k] == 0, "the lanes along %s must divide the threads", name);
        points *= c->tile[k] / c->threads[k];
        REQUIRE(points <= MAX_THREAD_POINTS, "a thread may take at most %d points at once", MAX_THREAD_POINTS);
        vectors += c->vector[k] > 1;
        /* Arrays need not start on a cache line, and streams that leave lines half written are very slow. */
        if (k < stage->axis_count - 1 ? c->tile[k] > c->threads[k] : c->tile[k] == c->vector[k] && !stage->swept)
            c->stream = 0;
    }
    REQUIRE(points <= MAX_THREAD_POINTS, "a thread may take at most %d points at once", MAX_THREAD_POINTS);
    REQUIRE(!is_cpu || vectors <= 1, "on the CPU only one axis, or the run, may be a vector");
}

static void settle_staging(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    const weft_machine *machine = &p->request->machine;
    const weft_expr *loop = weft_main_loop(p, stage);
    if (!c->depth || machine->dialect == WEFT_DIALECT_C)
        c->stages = 1;
    if (c->stages == 1)
        c->async = 0;
    if (!c->depth)
        return;
    REQUIRE(loop && !stage->swept && !loop->loop->lo->has_loop && !loop->loop->hi->has_loop,
            "there is no loop to stage");
    for (int k = 0; k < stage->axis_count; k++)
        REQUIRE(c->tile[k] == 1 || weft_slides_along(loop->loop, stage->axes[k]) ||
                    !weft_bounds_use(loop->loop, stage->axes[k]),
                "the staged loop's bounds change along %s, so its tile must be 1", stage->axes[k]->name);
    REQUIRE(!c->async || weft_target_of(machine)->copies[WEFT_COPY_ASYNC], "async copies need CUDA on sm_80 or later");
    REQUIRE(c->async || c->stages <= 2 || c->unit == WEFT_UNIT_WGMMA, "more than 2 stages need copy=cp.async");
}

bool weft_can_stream(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_expr *loop = weft_main_loop(p, stage);
    for (int k = 0; loop && k < loop->loop->width; k++)
        if (weft_narrow_block_steps(p->ir, loop->loop, k)) /* Its accumulators could not hold the pieces' sum. */
            return false;
    return weft_target_of(&p->request->machine)->has_acquire_release && weft_can_split(p, stage) && !stage->swept &&
           loop->loop->terms && weft_host_knows(loop->loop->lo) && weft_host_knows(loop->loop->hi);
}

static void settle_march(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    bool may =
        c->march > 1 && !c->unfold && c->unit == WEFT_UNIT_SCALAR && p->request->machine.dialect != WEFT_DIALECT_C;
    int axis = may ? weft_find_stencil(p, stage).axis : -1;
    if (axis < 0) {
        c->march = 1;
        return;
    }
    c->team = c->run = c->unroll = c->split = 1;
    c->depth = c->pack = 0;
    REQUIRE(c->threads[axis] == 1, "the window slides along %s, so the block must have one thread there",
            stage->axes[axis]->name);
    c->vector[axis] = 1;
}

void weft_settle_choice(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    const weft_machine *machine = &p->request->machine;
    bool adds = false;
    if (stage->is_serial) {
        *c = weft_plain_choice();
        return;
    }
    if (stage->kept.count) { /* Its tile reads what is kept as it lies. */
        c->unit = WEFT_UNIT_SCALAR;
        c->depth = c->pack = 0;
        c->team = c->run = c->march = 1;
    }
    stage = weft_form_of(stage, c);
    c->unfold = stage->reduction != NULL;
    c->bulk_store *= !c->unfold;
    c->pack *= c->pack && c->unit != WEFT_UNIT_WGMMA && weft_match_product(p, stage, &(weft_product){0});
    WEFT_EACH (store, stage->stores)
        adds |= store->adds;
    if (!stage->swept && !weft_main_loop(p, stage))
        c->depth = 0;
    if (c->unit != WEFT_UNIT_WGMMA) {
        c->producer = c->bulk_store = 0;
        c->cluster = c->crews = 1;
    }
    c->private_sums &= adds && c->unit == WEFT_UNIT_SCALAR;
    c->persist = c->private_sums ? WEFT_MAX(c->persist, 1) : machine->dialect == WEFT_DIALECT_C ? 0 : c->persist;
    c->resident = machine->dialect == WEFT_DIALECT_CUDA ? c->resident : 0;
    c->group = stage->axis_count < 2 ? 1 : c->group;
    c->stream &= machine->dialect == WEFT_DIALECT_C && !c->unfold;
    c->chain &= stage->chain && c->unit == WEFT_UNIT_WGMMA;
    c->twins &= stage->twins && c->unit == WEFT_UNIT_WGMMA;
    c->split = c->twins ? 1 : c->split;
    c->fold &= c->unit == WEFT_UNIT_WGMMA;
    settle_march(p, stage, c);
    if (c->chain)
        settle_chain(p, stage, c);
    (c->unit == WEFT_UNIT_SCALAR ? settle_scalar_unit : settle_matrix_unit)(p, stage, c);
    if (!c->chain)
        settle_staging(p, stage, c);
    if (machine->dialect == WEFT_DIALECT_OPENCL && (c->depth || c->team > 1))
        c->peel = 0; /* PoCL miscompiles barriers in both branches of an if. */
    c->split = weft_can_split(p, stage) ? c->split : 1;
    c->stream_k *=
        c->stream_k && c->depth && !c->chain && c->crews == 1 && !c->private_sums && weft_can_stream(p, stage);
    if (c->stream_k) {
        c->split = 1;
        c->persist = WEFT_MAX(c->persist, 1);
    }
    int threads = weft_block_threads(stage, c);
    c->one_pass &= machine->dialect == WEFT_DIALECT_CUDA && stage->swept && weft_can_split(p, stage);
    c->prefetch *= c->one_pass;
    if (c->one_pass) {
        c->split = c->group = 1;
        c->persist = c->private_sums = 0; /* A block may only wait for those that have started. */
        for (int k = 0; k < stage->axis_count; k++)
            REQUIRE(c->tile[k] == 1 && c->team > 1, "look_back needs a block that is one team");
    }
    REQUIRE(machine->dialect == WEFT_DIALECT_C || threads <= machine->max_threads,
            "a block of %d threads passes the device's %d", threads, machine->max_threads);
    REQUIRE(c->resident <= 1 || threads * c->resident <= 2 * machine->max_threads, "so many blocks cannot be resident");
}
