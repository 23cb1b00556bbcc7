/* Which choices make sense for a stage on a machine. The lowering adds the limits that only it can see. */
#include "schedule/schedule.h"

#include "stage/chain.h"
#include "stage/keyed.h"
#include "stage/series.h"
#include "stage/stencil.h"
#include "stage/sums.h"

#include <math.h>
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
    return weft_target_of(machine)->copies[choice->unit == WEFT_UNIT_WGMMA ? WEFT_COPY_TMA : choice->copy];
}

/* The matrix units truncate their sums, which 3xTF32 cannot afford, nor f8, whose sums have few bits. */
bool weft_adds_k_blocks_apart(const weft_request *request, const weft_product *product, const weft_choice *choice)
{
    return choice->fuse == WEFT_FUSE_SCALED || weft_takes_halves(request, product->type) ||
           weft_instruction_for(request, WEFT_UNIT_WGMMA, product)->truncates;
}

int weft_side_tile(const weft_stage *stage, const weft_product *product, const weft_choice *choice, weft_side side)
{
    int64_t points = 1;
    for (int k = 0; k < stage->axis_count; k++)
        if (product->sides[k] == side)
            points = WEFT_MIN(points * choice->tile[k], INT32_MAX);
    return (int)points;
}

bool weft_merges_side(const weft_stage *stage, const weft_side *sides, const weft_choice *choice, weft_side side)
{
    double tiles = 1, merged = 1;
    for (int k = 0; k < stage->axis_count; k++) {
        if (sides[k] != side)
            continue;
        if (!weft_is_const(stage->axes[k]->hi))
            return false;
        double along = (double)stage->axes[k]->hi->value.i / choice->tile[k];
        tiles *= ceil(along);
        merged *= along;
    }
    return choice->unit == WEFT_UNIT_MMA && choice->pack >> side & 1 && !stage->reduction && merged <= tiles - 1;
}

bool weft_swaps_sides(const weft_choice *choice)
{
    return choice->unit == WEFT_UNIT_WGMMA && (choice->swap || choice->decode >> WEFT_SIDE_N);
}

weft_product weft_product_for(const weft_pipeline *p, const weft_stage *stage, const weft_choice *choice)
{
    weft_product product = weft_product_of(p, stage), turned = product;
    for (int side = 0; side < 2; side++)
        turned.factors[side] = product.factors[!side];
    for (int k = 0; k < stage->axis_count; k++)
        turned.sides[k] = product.sides[k] == WEFT_SIDE_BATCH ? WEFT_SIDE_BATCH : !product.sides[k];
    return weft_swaps_sides(choice) ? turned : product;
}

int weft_consumer_sets(const weft_choice *choice)
{
    return choice->roles == WEFT_PING_PONG && choice->fuse != WEFT_FUSE_BACK_TO_BACK ? 2 : 1;
}

double weft_tile_points(const weft_stage *stage, const weft_choice *choice)
{
    double points = 1;
    for (int k = 0; k < stage->axis_count; k++)
        points *= choice->tile[k];
    return points;
}

int weft_block_threads(const weft_stage *stage, const weft_choice *choice)
{
    if (choice->unit == WEFT_UNIT_WGMMA)
        return WEFT_WARPGROUP_THREADS *
               (choice->warps_m * weft_consumer_sets(choice) + (choice->roles != WEFT_UNIFORM));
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
    if (stage->fused && choice->fuse == stage->fusion &&
        (choice->unit == WEFT_UNIT_WGMMA || (choice->unit == WEFT_UNIT_MMA && stage->fused->chain)))
        return stage->fused;
    return choice->unfold && stage->unfolded ? stage->unfolded : stage;
}

static bool is_power_of_two(int n)
{
    return (n & (n - 1)) == 0;
}

/* Twice the registers that a thread needs for its band of 64 rows. Without overlap, weights replace their scores. */
static int held_in_chain(const weft_chain *chain, const weft_choice *c, int columns)
{
    int scores = WEFT_MAX(chain->inner_count, chain->outer_count) * c->tile_k, weights = 0;
    for (int k = 0; k < chain->outer_count; k++)
        weights += chain->outers[k].terms * c->tile_k / 2;
    return chain->outer_count * columns +
           (c->overlap && c->unit == WEFT_UNIT_WGMMA ? scores + weights : WEFT_MAX(scores, weights));
}

static void settle_matrix_unit(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    bool is_chain = c->fuse == WEFT_FUSE_BACK_TO_BACK;
    if (c->unit == WEFT_UNIT_WGMMA && !c->fuse && !c->decode)
        stage = weft_mask_triangle(p, stage);
    c->swap &= !is_chain && c->fuse != WEFT_FUSE_DUAL && !c->decode && !c->unfold && !stage->triangle;
    weft_product product = is_chain ? stage->chain->outers->product
                                    : weft_product_for(p, stage->scaling ? stage->scaling->product : stage, c);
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
        if (!is_chain && weft_types[product.type].bytes > 2)
            c->decode &= weft_swapped_sides(p->ir, stage, &product);
        c->decode = is_chain ? c->decode && stage->chain->factors.count ? 3 : 0 : c->decode & ~c->pack;
        REQUIRE(m % (WEFT_FRAGMENT_POINTS * c->warps_m) == 0 && n % (WEFT_FRAGMENT_POINTS * c->warps_n) == 0,
                "each warp's tile must be made of 16 x 16");
        REQUIRE((int64_t)m * n <= 256 * weft_block_threads(stage, c), "a thread may hold at most 256 sums");
        int step = weft_fragment_depth(instruction);
        REQUIRE(c->tile_k > 0 && c->tile_k % step == 0, "tile_k must be a multiple of %d", step);
        c->peel &= c->copy != WEFT_COPY_TMA;
        return;
    }
    bool is_short = c->tile_k == instruction->k || c->tile_k == 2 * instruction->k;
    if (c->decode) {
        REQUIRE(instruction->layouts[WEFT_A] && !weft_takes_halves(p->request, product.type),
                "wgmma decodes a factor of 16 bits, or of TF32");
        REQUIRE(c->tile_k && c->tile_k % (4 * instruction->k) == 0, "tile_k must be a multiple of %d",
                4 * instruction->k);
        c->cluster = 1;
    }
    c->overlap &= is_chain || (c->roles == WEFT_PRODUCER && c->warps_m > 1 && !c->decode &&
                               weft_adds_k_blocks_apart(p->request, &product, c));
    if (!is_chain && !c->decode && (!is_short || weft_takes_halves(p->request, product.type)))
        c->tile_k = WEFT_SWIZZLE_BYTES / weft_types[product.type].bytes;
    REQUIRE(!stage->triangle || !weft_takes_halves(p->request, product.type), "a triangle cannot be taken in halves");
    if (stage->triangle)
        c->cluster = c->split_k = 1;
    c->balance &= is_chain || stage->triangle;
    c->warps_n = 1;
    c->peel = 0;
    c->copy = WEFT_COPY_PLAIN;
    c->resident = WEFT_MAX(c->resident, 1);
    REQUIRE(c->warps_m <= 3 && m % (instruction->m * c->warps_m) == 0,
            "each of up to 3 warpgroups takes a multiple of %d rows", instruction->m);
    n *= c->fuse == WEFT_FUSE_DUAL ? 2 : 1;
    REQUIRE(n % 16 == 0 && n <= instruction->most_n, "wgmma takes a multiple of 16 columns, up to %d",
            instruction->most_n);
    REQUIRE(!c->fuse || !weft_takes_halves(p->request, product.type), "3xTF32 cannot be fused");
    int held = is_chain                                            ? held_in_chain(stage->chain, c, n) / 2
               : weft_adds_k_blocks_apart(p->request, &product, c) ? n
                                                                   : n / 2;
    REQUIRE((int64_t)m / instruction->m * held <= MAX_WGMMA_SUMS * c->warps_m,
            "a thread may hold at most %d accumulators", MAX_WGMMA_SUMS);
    int registers = WEFT_GPU_REGISTERS / (weft_block_threads(stage, c) * c->resident) / 8 * 8;
    REQUIRE(WEFT_MAX(n, is_chain * c->tile_k) / 2 + LEAST_OTHER_REGISTERS <= registers,
            "with so many threads resident, each has only %d registers, too few for one wgmma", registers);
    REQUIRE(c->stages >= 2, "wgmma needs 2 stages or more");
    REQUIRE(c->cluster <= 2, "wgmma takes clusters of 2 blocks");
    REQUIRE(c->cluster == 1 || c->roles != WEFT_UNIFORM, "a cluster needs roles=producer or roles=ping_pong");
}

static void settle_chain(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    if (c->unit == WEFT_UNIT_MMA) {
        int rows = c->tile[stage->chain->axes[WEFT_SIDE_M]], columns = c->tile[stage->chain->axes[WEFT_SIDE_N]];
        c->warps_n = 1;
        c->peel = 0;
        REQUIRE(is_power_of_two(rows), "in back-to-back products the rows of a tile are a power of two");
        REQUIRE((int64_t)rows * held_in_chain(stage->chain, c, columns) <=
                    2LL * WEFT_FRAGMENT_POINTS * MAX_WGMMA_SUMS * c->warps_m,
                "a thread may hold at most %d accumulators", MAX_WGMMA_SUMS);
        return;
    }
    c->tile[stage->chain->axes[WEFT_SIDE_M]] = 64 * c->warps_m;
    c->roles = c->roles == WEFT_UNIFORM ? WEFT_PRODUCER : c->roles;
    c->cluster = 1;
    REQUIRE(c->tile[stage->chain->axes[WEFT_SIDE_N]] % 64 == 0 && c->tile_k % 64 == 0 && c->tile_k && c->tile_k <= 256,
            "in back-to-back products the columns and tile_k are each 64, 128, 192 or 256");
}

/* Each thread has one point, and a team is the whole block. One that ranks needs CUDA's votes, and takes one step. */
static void settle_keyed(const weft_pipeline *p, const weft_stage *stage, bool ranks, weft_choice *c)
{
    weft_dialect_id dialect = p->request->machine.dialect;
    int64_t steps = stage->swept->hi->value.i;
    if (dialect == WEFT_DIALECT_C ||
        (ranks && (dialect != WEFT_DIALECT_CUDA || steps % c->team || c->team < WEFT_WARP_THREADS)))
        c->team = 1;
    c->unroll = c->team == 1 ? 1 : ranks ? (int)(steps / c->team) : c->unroll;
    c->run = c->team == 1 || ranks ? 1 : c->run;
    c->cluster = 1;
    c->prefetch = c->peel = 0;
    for (int k = 0; k < stage->axis_count; k++) {
        c->vector[k] = 1;
        c->tile[k] = c->threads[k] = c->team > 1 ? 1 : c->threads[k];
    }
}

static void settle_scalar_unit(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    bool is_cpu = p->request->machine.dialect == WEFT_DIALECT_C;
    const weft_expr *scan = weft_stage_scan(p->ir, stage);
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    weft_keyed keyed = weft_find_keyed(p->ir, stage);
    if (keyed.loop)
        settle_keyed(p, stage, keyed.ranks, c);
    bool is_shared = stage->swept;
    WEFT_EACH (loop, loops)
        is_shared |= (*loop)->loop->terms || (!stage->swept && weft_reduction_in_fold(p, *loop));
    if (!is_shared || is_cpu || c->tile_k || (scan && !scan->loop->terms && !stage->state_index))
        c->team = 1;
    int most_blocks = weft_target_of(&p->request->machine)->most_cluster_blocks;
    if (!most_blocks || c->team < most_blocks || scan || c->privatize)
        c->cluster = 1;
    if (!is_shared || c->tile_k)
        c->run = 1;
    if (!loops.count && !stage->swept)
        c->unroll = 1;
    c->warps_m = c->warps_n = 1;
    c->fast = is_cpu || (!c->fast && c->team == 1) ? 1 : WEFT_MIN(c->fast, WEFT_MAX(stage->axis_count, 1));
    REQUIRE(is_power_of_two(c->team) && is_power_of_two(c->run) && is_power_of_two(c->cluster),
            "team, run and cluster must be powers of two");
    int64_t points = (int64_t)c->run * (c->tile_k ? 1 : c->unroll);
    int vectors = c->run > 1;
    for (int k = 0; k < stage->axis_count; k++) {
        if (stage->axes[k] == stage->swept || stage->axes[k] == stage->serial_axis)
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
            c->nontemporal = 0;
    }
    REQUIRE(points <= MAX_THREAD_POINTS, "a thread may take at most %d points at once", MAX_THREAD_POINTS);
    REQUIRE(!is_cpu || vectors <= 1, "on the CPU only one axis, or the run, may be a vector");
}

static void settle_staging(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    const weft_machine *machine = &p->request->machine;
    const weft_expr *loop = weft_main_loop(p, stage);
    if (!c->tile_k || machine->dialect == WEFT_DIALECT_C)
        c->stages = 1;
    if (c->stages == 1)
        c->copy = WEFT_COPY_PLAIN;
    if (!c->tile_k)
        return;
    REQUIRE(weft_target_of(machine)->copies[c->copy], "%s",
            c->copy == WEFT_COPY_TMA ? "TMA needs CUDA on sm_90a" : "cp.async needs CUDA on sm_80 or later");
    REQUIRE(c->copy != WEFT_COPY_TMA || (c->unit == WEFT_UNIT_MMA && !c->fuse && !c->decode),
            "copy=tma needs unit=mma, without fuse or decode");
    REQUIRE(c->copy != WEFT_COPY_PLAIN || c->stages <= 2 || c->unit == WEFT_UNIT_WGMMA,
            "more than 2 stages need copy=cp.async");
    if (c->fuse == WEFT_FUSE_BACK_TO_BACK)
        return;
    REQUIRE(loop && !stage->swept && !loop->loop->lo->has_loop && !loop->loop->hi->has_loop,
            "there is no loop to stage");
    for (int k = 0; k < stage->axis_count; k++)
        REQUIRE(c->tile[k] == 1 || weft_slides_along(loop->loop, stage->axes[k]) ||
                    !weft_bounds_use(loop->loop, stage->axes[k]),
                "the staged loop's bounds change along %s, so its tile must be 1", stage->axes[k]->name);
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

static void settle_window(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    bool may =
        c->window > 1 && !c->unfold && c->unit == WEFT_UNIT_SCALAR && p->request->machine.dialect != WEFT_DIALECT_C;
    int axis = may ? weft_find_stencil(p, stage).axis : -1;
    if (axis < 0) {
        c->window = 1;
        return;
    }
    c->team = c->run = c->unroll = c->split_k = 1;
    c->tile_k = c->pack = 0;
    REQUIRE(c->threads[axis] == 1, "the window slides along %s, so the block must have one thread there",
            stage->axes[axis]->name);
    c->vector[axis] = 1;
}

/* Not with OpenCL: PoCL's compiler can abort on the barriers that this puts between a tile's loops. */
static bool can_hold_structs(const weft_pipeline *p, const weft_stage *stage, const weft_choice *c)
{
    weft_dialect_id dialect = p->request->machine.dialect;
    return dialect != WEFT_DIALECT_C && dialect != WEFT_DIALECT_OPENCL && c->unit == WEFT_UNIT_SCALAR && !c->tile_k &&
           c->team == 1 && c->window == 1 && c->split_k == 1 && !c->pack && weft_stores_structs(p->ir, stage);
}

void weft_settle_choice(const weft_pipeline *p, const weft_stage *stage, weft_choice *c)
{
    const weft_machine *machine = &p->request->machine;
    bool adds = false;
    if (stage->is_serial) {
        *c = weft_plain_choice();
        return;
    }
    if (weft_settle_wavefront(p, stage, c))
        return;
    if (stage->kept.count || stage->serial_axis) { /* Its tile reads what is kept as it lies, or its rows in order. */
        c->unit = WEFT_UNIT_SCALAR;
        c->tile_k = c->pack = 0;
        c->window = 1;
    }
    if (stage->kept.count)
        c->team = c->run = 1;
    const weft_stage *form = weft_form_of(stage, c);
    c->fuse = form == stage->fused || (!stage->fused && c->fuse == stage->fusion) ? c->fuse : WEFT_FUSE_NONE;
    c->overlap &= c->unit == WEFT_UNIT_MMA ? c->copy != WEFT_COPY_PLAIN && c->stages > 2 : c->unit == WEFT_UNIT_WGMMA;
    stage = form;
    c->unfold = stage->reduction != NULL;
    c->epilogue = c->unfold ? WEFT_EPILOGUE_DIRECT : c->epilogue;
    c->pack *= c->pack && c->unit != WEFT_UNIT_WGMMA && !c->fuse && weft_match_product(p, stage, &(weft_product){0});
    WEFT_EACH (store, stage->stores)
        adds |= store->adds;
    if (!stage->swept && !weft_main_loop(p, stage))
        c->tile_k = 0;
    if (c->unit != WEFT_UNIT_WGMMA) {
        c->roles = WEFT_UNIFORM;
        c->swap = 0;
        c->cluster = c->unit == WEFT_UNIT_SCALAR ? c->cluster : 1;
    }
    c->decode *= c->unit == WEFT_UNIT_MMA || (c->unit == WEFT_UNIT_WGMMA && c->decode != 3 && !c->fuse && !c->unfold);
    c->privatize &= adds && c->unit == WEFT_UNIT_SCALAR;
    c->persistent = c->privatize ? WEFT_MAX(c->persistent, 1) : machine->dialect == WEFT_DIALECT_C ? 0 : c->persistent;
    c->resident = machine->dialect == WEFT_DIALECT_CUDA ? c->resident : 0;
    c->group = stage->axis_count < 2 ? 1 : c->group;
    c->nontemporal &= machine->dialect == WEFT_DIALECT_C && !c->unfold;
    c->balance &= c->unit == WEFT_UNIT_WGMMA || c->fuse;
    settle_window(p, stage, c);
    if (c->fuse == WEFT_FUSE_BACK_TO_BACK)
        settle_chain(p, stage, c);
    (c->unit == WEFT_UNIT_SCALAR ? settle_scalar_unit : settle_matrix_unit)(p, stage, c);
    settle_staging(p, stage, c);
    if (c->unit != WEFT_UNIT_WGMMA && (c->epilogue != WEFT_EPILOGUE_ROWS || !can_hold_structs(p, stage, c)))
        c->epilogue = WEFT_EPILOGUE_DIRECT;
    if (machine->dialect == WEFT_DIALECT_OPENCL && (c->tile_k || c->team > 1))
        c->peel = 0; /* PoCL miscompiles barriers in both branches of an if. */
    bool can_split = c->fuse ? stage->chain && stage->axis_count < WEFT_MAX_RANK : weft_can_split(p, stage);
    c->split_k = can_split ? c->split_k : 1;
    c->stream_k *= c->stream_k && c->tile_k && (!c->fuse || c->fuse == WEFT_FUSE_DUAL) && c->roles != WEFT_PING_PONG &&
                   !c->privatize && weft_can_stream(p, stage);
    if (c->stream_k) {
        c->split_k = 1;
        c->persistent = WEFT_MAX(c->persistent, 1);
    }
    int threads = weft_block_threads(stage, c);
    c->look_back &= machine->dialect == WEFT_DIALECT_CUDA && stage->swept && weft_can_split(p, stage);
    bool has_rows =
        stage->axis_count > 1 && stage->swept == stage->axes[stage->axis_count - 1] && !weft_stage_scan(p->ir, stage);
    c->prefetch *= c->look_back || (has_rows && machine->dialect == WEFT_DIALECT_CUDA);
    if (c->look_back) {
        c->split_k = c->group = 1;
        c->persistent = c->privatize = 0; /* A block may only wait for those that have started. */
        for (int k = 0; k < stage->axis_count; k++)
            REQUIRE(c->tile[k] == 1 && c->team > 1, "look_back needs a block that is one team");
    }
    REQUIRE(machine->dialect == WEFT_DIALECT_C || threads <= machine->max_threads,
            "a block of %d threads passes the device's %d", threads, machine->max_threads);
    REQUIRE(c->resident <= 1 || threads * c->resident <= 2 * machine->max_threads, "so many blocks cannot be resident");
}
