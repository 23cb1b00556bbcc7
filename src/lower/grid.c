/* Tiles: how blocks find theirs, and a stage restated for one tile or one thread. */
#include "ir/affine.h"
#include "lower/lowering.h"
#include "stage/chain.h"

enum { MAX_BLOCKS = 1 << 30, WIDEST_INNER_RANGE = 4096, MAX_FACTS = 48, MOST_RESIDENT = 32, ON_DEMAND_STEPS = 1 << 20 };

/* Where data gives the number of tiles. With one wave, blocks that do not fit at once would end long after the others.
 */
enum { WAVES_FOR_DATA = 4 };

static bool is_folded(const weft_lowering *l, int axis)
{
    return l->choice->balance && axis == (l->choice->fuse == WEFT_FUSE_BACK_TO_BACK ? l->stage->chain->axes[WEFT_SIDE_M]
                                                                                    : weft_sliding_axis(l->stage));
}

static int marched_along(const weft_lowering *l, int axis)
{
    return axis == l->stencil.axis ? l->choice->window : 1;
}

static const weft_expr *tiles_along(weft_lowering *l, int axis, int cluster_axis)
{
    const weft_var *var = l->stage->axes[axis];
    int64_t tile = l->choice->tile[axis];
    tile *= is_folded(l, axis) ? 2 : axis == cluster_axis ? l->choice->cluster : marched_along(l, axis);
    if (var == l->stage->swept || var == l->stage->serial_axis)
        return weft_int(l->ir, 1);
    const weft_expr *extent = weft_lower(l, var->hi);
    return weft_ceil_div(l->ir, weft_host_knows(extent) ? extent : weft_max(l->ir, extent, weft_int(l->ir, 0)), tile);
}

static void make_locals(weft_lowering *l)
{
    for (int k = 0; k < l->stage->axis_count; k++)
        if (l->choice->tile[k] > 1 && !l->locals[k])
            l->locals[k] = weft_new_index(l->ir, l->stage->axes[k]->name, WEFT_VAR_INDEX, weft_int(l->ir, 0),
                                          weft_int(l->ir, l->choice->tile[k]));
}

void weft_enter_any_tile(weft_lowering *l)
{
    make_locals(l);
    for (int k = 0; k < l->stage->axis_count; k++) {
        const weft_var *tile = weft_new_index(l->ir, "tile", WEFT_VAR_LOCAL, weft_int(l->ir, 0), l->stage->axes[k]->hi);
        l->origins[k] = weft_muli(l->ir, tile->expr, l->choice->tile[k]);
    }
}

void weft_plan_grid(weft_lowering *l, int cluster_axis)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    l->tiles = weft_int(ir, 1);
    for (int k = 0; k < l->stage->axis_count; k++)
        l->tiles = weft_mul(ir, l->tiles, tiles_along(l, k, cluster_axis));
    make_locals(l);
    bool is_sized = weft_host_knows(l->tiles);
    int resident =
        l->is_cpu ? 1 : WEFT_MIN(2 * l->machine->max_threads / weft_block_threads(l->stage, c), MOST_RESIDENT);
    int64_t most = c->persistent || !is_sized
                       ? (int64_t)l->machine->units *
                             (c->persistent ? c->persistent : WEFT_MAX(resident, 4) * (l->is_cpu ? 1 : WAVES_FOR_DATA))
                       : MAX_BLOCKS;
    const weft_expr *cap = weft_int(ir, l->stage->is_serial ? 1 : WEFT_MAX(most / c->cluster, 1));
    l->blocks = is_sized && !c->stream_k ? weft_min(ir, l->tiles, cap) : cap;
    if (l->is_cpu)
        return;
    l->function->threads = weft_block_threads(l->stage, c);
    const weft_expr *block = weft_invoke(ir, WEFT_I64, "weft_block_index", 0, NULL);
    const weft_expr *thread = weft_invoke(ir, WEFT_I64, "weft_thread_index", 0, NULL);
    l->blocks = weft_muli(ir, l->blocks, c->cluster);
    l->block = weft_let_index(l, "block", WEFT_VAR_LOCAL, block, l->blocks);
    l->thread = weft_let_index(l, "thread", WEFT_VAR_THREAD, thread, weft_int(ir, l->function->threads));
}

/* Handing out long packed tiles one by one costs little, and evens out triangles and cores of unequal speed. Other
 * tiles stay in fixed stretches, so that each core reads memory in order. */
static bool takes_tiles_on_demand(const weft_lowering *l)
{
    double steps = l->choice->tile_k * weft_tile_points(l->stage, l->choice);
    return steps >= ON_DEMAND_STEPS && l->tiles->most > l->machine->units;
}

/* The tile, for a block that has one; else opens a loop over the block's tiles. */
static const weft_expr *open_tile_loop(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    int cluster = l->choice->cluster;
    const weft_expr *tile;
    if (l->is_cpu && l->choice->privatize) { /* Each core takes one stretch of tiles. */
        const weft_expr *share = weft_div(ir, weft_add(ir, l->tiles, weft_addi(ir, l->blocks, -1)), l->blocks);
        const weft_expr *first = weft_mul(ir, l->block, share);
        weft_open_for(l, "turn", weft_min(ir, share, weft_sub(ir, l->tiles, first)), 0, &tile);
        return weft_let_index(l, "tile", WEFT_VAR_LOCAL, weft_add(ir, first, tile), l->tiles);
    }
    if (l->is_cpu) {
        weft_block *block = l->frame->block;
        weft_open_for(l, "tile", l->tiles, 0, &tile);
        if (tile->var && !l->stage->is_serial) {
            block->items[block->count - 1]->loop_kind = WEFT_FOR_PARALLEL;
            block->items[block->count - 1]->on_demand = takes_tiles_on_demand(l);
        }
        return tile;
    }
    if (l->choice->stream_k)
        return weft_open_pieces(l);
    const weft_expr *first = weft_divi(ir, l->block, cluster), *stride = weft_divi(ir, l->blocks, cluster);
    if (stride == l->tiles)
        return first;
    weft_block *block = l->frame->block;
    weft_open_for(l, "tile", l->tiles->most > 1 ? l->tiles : weft_int(ir, 2), 1, &tile);
    weft_stmt *loop = block->items[block->count - 1];
    loop->value = first;
    loop->limit = l->tiles;
    loop->step = stride;
    return tile;
}

/* Opens a loop over the number-th tile from the axis's end and from its start, unless they are the same. */
static const weft_expr *open_both_ends(weft_lowering *l, int axis, const weft_expr *number)
{
    weft_ir *ir = l->ir;
    const weft_expr *count = weft_ceil_div(ir, l->stage->axes[axis]->hi, l->choice->tile[axis]), *end;
    const weft_expr *mirrored = weft_sub(ir, weft_addi(ir, count, -1), number);
    weft_open_for(l, "end", weft_select(ir, weft_lt(ir, number, mirrored), weft_int(ir, 2), weft_int(ir, 1)), 1, &end);
    return weft_let_index(l, "folded", WEFT_VAR_LOCAL, weft_select(ir, weft_eqi(ir, end, 0), mirrored, number), count);
}

weft_frame *weft_open_tiles(weft_lowering *l, int cluster_axis)
{
    weft_ir *ir = l->ir;
    weft_frame *outer = l->frame;
    const weft_expr *rest = open_tile_loop(l), *numbers[WEFT_MAX_AXES], *counts[WEFT_MAX_AXES];
    int last = l->stage->axis_count - 1;
    for (int k = last; k >= 0; k--) {
        counts[k] = tiles_along(l, k, cluster_axis);
        numbers[k] = k ? weft_mod(ir, rest, counts[k]) : rest;
        rest = weft_div(ir, rest, counts[k]);
    }
    if (l->choice->group > 1 && last > 0 && counts[last]->most > 1) {
        const weft_expr *top = weft_muli(ir, weft_divi(ir, numbers[last - 1], l->choice->group), l->choice->group);
        const weft_expr *rows = weft_min(ir, weft_int(ir, l->choice->group), weft_sub(ir, counts[last - 1], top));
        const weft_expr *place =
            weft_add(ir, weft_mul(ir, weft_modi(ir, numbers[last - 1], l->choice->group), counts[last]), numbers[last]);
        numbers[last - 1] = weft_add(ir, top, weft_mod(ir, place, rows));
        numbers[last] = weft_div(ir, place, rows);
    }
    for (int k = 0; k <= last; k++) {
        const char *name = weft_format(l->arena, "tile_%s", l->stage->axes[k]->name);
        const weft_expr *number = weft_let_index(l, name, WEFT_VAR_LOCAL, numbers[k], counts[k]);
        if (k == cluster_axis)
            number =
                weft_add(ir, weft_muli(ir, number, l->choice->cluster), weft_modi(ir, l->block, l->choice->cluster));
        if (is_folded(l, k))
            number = open_both_ends(l, k, number);
        l->origins[k] = weft_muli(ir, number, (int64_t)l->choice->tile[k] * marched_along(l, k));
    }
    return outer;
}

static weft_rewriter placing(weft_lowering *l, bool in_thread)
{
    const weft_var **vars = WEFT_NEW_ARRAY(l->arena, const weft_var *, WEFT_MAX_AXES);
    const weft_expr **values = WEFT_NEW_ARRAY(l->arena, const weft_expr *, WEFT_MAX_AXES);
    int count = 0;
    for (int k = 0; k < l->stage->axis_count; k++) {
        if (l->stage->axes[k] == l->stage->swept || l->stage->axes[k] == l->stage->serial_axis ||
            (in_thread && !l->locals[k]))
            continue;
        vars[count] = in_thread ? l->locals[k] : l->stage->axes[k];
        values[count++] = in_thread      ? l->places[k]
                          : l->locals[k] ? weft_add(l->ir, l->origins[k], l->locals[k]->expr)
                                         : l->origins[k];
    }
    return weft_substitution(l->ir, count, vars, values);
}

const weft_expr *weft_in_tile(weft_lowering *l, const weft_expr *e)
{
    weft_rewriter rewriter = placing(l, false);
    return weft_rewrite(&rewriter, e);
}

const weft_expr *weft_in_thread(weft_lowering *l, const weft_expr *in_tile)
{
    weft_rewriter rewriter = placing(l, true);
    return weft_rewrite(&rewriter, in_tile);
}

const weft_expr *weft_at_corner(weft_lowering *l, const weft_expr *in_tile, bool is_last)
{
    for (int k = 0; k < l->stage->axis_count; k++)
        if (l->locals[k])
            in_tile =
                weft_substitute1(l->ir, in_tile, l->locals[k], weft_int(l->ir, is_last ? l->choice->tile[k] - 1 : 0));
    return in_tile;
}

weft_stage *weft_placed_stage(weft_lowering *l, bool in_thread)
{
    weft_stage *placed = weft_copy_stage(l->arena, l->stage);
    weft_rewriter to_tile = placing(l, false), to_thread = placing(l, true);
    weft_rewrite_stage(placed, &to_tile);
    for (int k = 0; k < placed->axis_count; k++) {
        const weft_var *axis = l->stage->axes[k];
        const weft_expr *inside = weft_lt(l->ir, weft_rewrite(&to_tile, axis->expr), axis->hi);
        WEFT_EACH (store, placed->stores)
            store->guard = axis == placed->swept ? store->guard : weft_and(l->ir, store->guard, inside);
    }
    if (in_thread)
        weft_rewrite_stage(placed, &to_thread);
    return placed;
}

weft_exprs weft_guards_of(weft_lowering *l, const weft_stage *placed)
{
    weft_exprs reads = weft_stage_find(l->ir, placed, WEFT_EXPR_READ), guards = {0};
    WEFT_EACH (store, placed->stores) {
        weft_conjuncts(l->arena, weft_inside(l->ir, store->buffer, store->subscripts), &guards);
        if (store->buffer != l->pipeline->fault_flag)
            weft_conjuncts(l->arena, store->guard, &guards);
    }
    WEFT_EACH (read, reads)
        weft_conjuncts(l->arena, weft_inside(l->ir, (*read)->buffer, (*read)->args), &guards);
    return guards;
}

/* The least that the fact can be over the points and steps ahead, or NULL if that is not known. */
static const weft_expr *at_worst(weft_ir *ir, const weft_expr *fact)
{
    if (!fact || fact->has_memory || fact->has_loop || weft_uses_role(fact, WEFT_VAR_STATE))
        return NULL;
    weft_affine sum = weft_affine_of(fact), worst = {.constant = sum.constant};
    for (int k = 0; k < sum.count; k++) {
        const weft_expr *atom = sum.terms[k].atom;
        bool varies = weft_uses_role(atom, WEFT_VAR_INDEX) || weft_uses_role(atom, WEFT_VAR_REGISTER);
        if (varies &&
            (atom->least < -WIDEST_INNER_RANGE ||
             atom->most > (atom->var && atom->var->hi->most == atom->var->hi->least ? INT32_MAX : WIDEST_INNER_RANGE)))
            return NULL;
        weft_affine_add(&worst, varies ? weft_int(ir, sum.terms[k].factor > 0 ? atom->least : atom->most) : atom,
                        sum.terms[k].factor);
    }
    fact = weft_affine_expr(ir, &worst);
    return fact->most < 0 || fact->least >= 0 ? NULL : fact;
}

weft_exprs weft_inner_facts(weft_lowering *l, weft_exprs guards, const weft_expr **is_inner)
{
    weft_ir *ir = l->ir;
    weft_exprs facts = {0};
    *is_inner = weft_truth(ir, true);
    for (int k = 0; l->choice->peel && k < guards.count && facts.count < MAX_FACTS; k++) {
        const weft_expr *fact = at_worst(ir, weft_slack(ir, guards.items[k]));
        const weft_expr *holds = fact ? weft_assume(ir, weft_le(ir, weft_int(ir, 0), fact), facts) : NULL;
        if (holds && !weft_is_const(holds)) {
            *is_inner = weft_and(ir, *is_inner, holds);
            WEFT_PUSH(l->arena, facts, fact);
            const weft_expr *reduced = weft_slack(ir, holds); /* With its factors divided out, it proves more. */
            if (reduced && reduced != fact)
                WEFT_PUSH(l->arena, facts, reduced);
        }
    }
    return facts;
}

void weft_put_versions(weft_lowering *l, weft_exprs guards, void (*body)(weft_lowering *, void *), void *data)
{
    const weft_expr *is_inner;
    weft_exprs facts = weft_inner_facts(l, guards, &is_inner);
    if (weft_is_const(is_inner)) {
        body(l, data);
        return;
    }
    weft_frame *outer = weft_open_if(l, is_inner);
    WEFT_EACH (fact, facts)
        WEFT_PUSH(l->arena, l->frame->facts, *fact);
    int64_t shared_bytes = l->function->shared_bytes;
    body(l, data);
    int64_t needed = l->function->shared_bytes;
    if (l->machine->dialect == WEFT_DIALECT_CUDA) /* A block takes one branch, so the two may share their memory. */
        l->function->shared_bytes = l->frame->repeats ? needed : shared_bytes;
    weft_open_else(l);
    body(l, data);
    l->function->shared_bytes = WEFT_MAX(l->function->shared_bytes, needed);
    weft_close(l, outer);
}
