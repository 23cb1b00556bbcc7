/* The pipelining. It assumes a program with one loop, and no load after it. It leaves one in which no slot is read
 * before it is filled or filled while it is read, and no tile is used while a dot works on it.
 *
 * How the copy completes decides how the threads agree on a slot:
 *
 * - In order: a barrier follows the loads, and another the dots. With two slots one barrier does, since the next
 *   K block waits in registers meanwhile.
 * - By group: each thread waits for its own copies. The one barrier then says both that this K block is whole, and that
 *   the slot of the last one is free.
 * - By mbarrier: the loader acquires a slot, and the readers wait for it and release it, each at their own pace. Each
 *   dot has a ring of its own, and the rings run on from tile to tile. The resident tiles share a ring of one slot. */
#include "tile/pass.h"

#include <assert.h>

static weft_tile_ops *enter_loop(pass *p, const weft_expr *count, int unroll)
{
    return enter(p, (weft_tile_op){WEFT_TILE_LOOP, .var = p->loop->var, .value = count, .unroll = unroll});
}

static void put_loop_in_order(pass *p)
{
    weft_ir *ir = p->ir;
    const weft_expr *k = p->loop->var, *count = p->loop->value, *after = weft_addi(ir, k, 1);
    bool prefetches = p->plan.slots > 1;
    assert(p->plan.slots <= 2);
    if (prefetches) {
        weft_load_k_block(p, weft_int(ir, 0));
        put_barrier(p);
    }
    weft_tile_ops *outer = enter_loop(p, count, 1);
    if (prefetches) { /* The last turn fetches its own K block again, which costs less than a branch. */
        const weft_expr *next = let(p, "next", weft_min(ir, after, weft_addi(ir, count, -1)), count);
        weft_put_loads(p, WEFT_TILE_PREFETCH, p->channels, weft_k_block_of_tile(p, next), weft_modi(ir, after, 2));
    } else {
        weft_load_k_block(p, k);
        put_barrier(p);
    }
    weft_put_loop_body(p);
    if (prefetches)
        weft_put_loads(p, WEFT_TILE_DEPOSIT, p->channels, NULL, weft_modi(ir, after, 2));
    put_barrier(p);
    p->out = outer;
}

static void put_async_loop(pass *p)
{
    weft_ir *ir = p->ir;
    bool by_group = completes(p, WEFT_BY_GROUP), loads = p->plan.roles == WEFT_UNIFORM;
    int ahead = p->plan.slots - (by_group ? 1 : 2); /* With mbarriers, a dot may still be reading the last slot. */
    const weft_expr *k = p->loop->var;
    weft_tile_ops *outer = p->out;
    assert(p->plan.slots >= 2);
    if (loads && ahead) {
        enter_loop(p, weft_int(ir, ahead), !by_group);
        weft_load_if_any(p, k);
        p->out = outer;
    }
    enter_loop(p, p->loop->value, 1);
    if (by_group) {
        put(p, (weft_tile_op){WEFT_TILE_WAIT, .ring = p->channels->ring, .value = weft_int(ir, ahead - 1)});
        put_barrier(p);
    }
    if (loads && !p->plan.loads_last)
        weft_load_if_any(p, weft_addi(ir, k, ahead));
    weft_put_loop_body(p);
    if (p->plan.loads_last)
        weft_load_or_repeat(p, weft_addi(ir, k, ahead));
    if (p->pending.count)
        weft_wait_for_dots(p, p->pending.count, NULL);
    weft_release_last_slots(p, k);
    weft_advance_readers(p, false);
    p->out = outer;
    if (p->plan.loads_last)
        put(p, (weft_tile_op){WEFT_TILE_WAIT, .ring = p->channels->ring, .value = weft_int(ir, 0)});
    if (by_group && p->plan.repeats)
        put_barrier(p);
}

static void release_resident_tiles(pass *p)
{
    for (const channel *c = p->channels; c < p->end; c++)
        if (c->is_resident)
            weft_release_slot(p, c, c->reader.at, weft_truth(p->ir, true));
    weft_advance_readers(p, true);
}

static void end_k_block(pass *p)
{
    weft_end_dots(p);
    weft_retire_dots(p, p->pending.count);
    weft_advance_readers(p, false);
}

/* Each turn of the loop starts the dots that begin one K block and those that end the one before, and then maps. */
static void put_overlapping_loop(pass *p)
{
    weft_ir *ir = p->ir;
    const weft_expr *k = p->loop->var, *count = p->loop->value, *next = weft_addi(ir, k, 1);
    bool takes_turns = p->takes_turns;
    p->takes_turns = false;
    weft_put_tile_steps(p, 0, p->tail, weft_int(ir, 0));
    end_k_block(p);
    weft_tile_ops *outer = enter_loop(p, weft_addi(ir, count, -1), 1);
    p->takes_turns = takes_turns;
    weft_put_tile_steps(p, 0, p->head, next);
    weft_put_tile_steps(p, p->tail, p->loop->body.count, k);
    weft_put_tile_steps(p, p->head, p->tail, next);
    end_k_block(p);
    p->out = outer;
    p->takes_turns = false;
    release_resident_tiles(p);
    weft_put_tile_steps(p, p->tail, p->loop->body.count, weft_addi(ir, count, -1));
    end_k_block(p);
}

static void put_loop(pass *p)
{
    for (channel *c = p->channels; c < p->end; c++)
        if (c->is_resident)
            weft_await_slot(p, c, c->first_dot);
    if (p->plan.overlaps) {
        put_overlapping_loop(p);
        return;
    }
    (completes(p, WEFT_IN_ORDER) ? put_loop_in_order : put_async_loop)(p);
    if (p->program->side && !p->takes_turns)
        weft_put_turn(p, WEFT_TILE_PASS_TURN);
    for (int k = 0; k < p->pending.count; k++)
        weft_wait_for_dots(p, p->pending.count - 1 - k, p->pending.items[k]->result);
    weft_release_last_slots(p, p->loop->value);
    release_resident_tiles(p);
}

/* The last side gives the first its turn. */
static void start_turns(pass *p)
{
    weft_tile_program *program = p->program;
    p->takes_turns = p->plan.alternates_in_loop;
    program->side = weft_new_tile_scalar(p->ir, "side", WEFT_I64);
    program->sides = p->takes_turns ? p->plan.warpgroups : 2;
    program->warpgroups_of_a_side = p->takes_turns ? 1 : p->plan.warpgroups;
    weft_tile_ops *outer =
        enter(p, (weft_tile_op){WEFT_TILE_IF, .value = weft_eqi(p->ir, program->side, program->sides - 1)});
    weft_put_turn(p, WEFT_TILE_PASS_TURN);
    p->out = outer;
}

/* Goes on in the branch for the side's own tiles. Without the turns, a side could get a lap ahead of the other, and
 * mistake an old phase for its own. */
static void alternate_over_tiles(pass *p, weft_tile_role *role)
{
    weft_ir *ir = p->ir;
    const weft_expr *rests = set(p, weft_new_tile_scalar(ir, "rests", WEFT_I32), weft_eqi(ir, p->program->side, 1));
    p->out = &role->each_tile;
    const weft_expr *skips = let(p, "skips", rests, NULL);
    set(p, rests, weft_not(ir, skips));
    weft_tile_op *choice = put(p, (weft_tile_op){WEFT_TILE_IF, .value = skips});
    p->out = &choice->body;
    for (const channel *c = p->channels; c < p->end; c++) {
        assert(!c->is_resident && !p->plan.overlaps);
        weft_skip_slots(p, c->reader, weft_max(ir, p->loop->value, weft_int(ir, 0)));
    }
    p->out = &choice->otherwise;
    weft_put_turn(p, WEFT_TILE_AWAIT_TURN);
}

/* It arrives with the first K block. */
static void put_resident_load(pass *p, weft_tile_op load)
{
    load.ring = load.result->ring;
    load.slot = weft_int(p->ir, 0);
    put(p, load);
}

static void put_consumer(pass *p, weft_tile_ops written, weft_tile_role *role)
{
    p->out = &role->before;
    if (completes(p, WEFT_BY_MBARRIER) && p->plan.roles == WEFT_UNIFORM)
        weft_start_cursors(p, true);
    if (completes(p, WEFT_BY_MBARRIER))
        weft_start_cursors(p, false);
    if (p->plan.roles == WEFT_PING_PONG && (!p->plan.alternates_in_loop || p->plan.warpgroups > 1))
        start_turns(p);
    if (p->program->side && !p->takes_turns)
        alternate_over_tiles(p, role);
    else
        p->out = &role->each_tile;
    WEFT_EACH (op, written) {
        assert(!is_async_dot(*op) && ((*op)->kind != WEFT_TILE_LOAD || (*op)->result->is_resident));
        if (*op == p->loop)
            put_loop(p);
        else if ((*op)->kind != WEFT_TILE_LOAD)
            put(p, **op);
        else if (!completes(p, WEFT_BY_MBARRIER))
            put_resident_load(p, **op);
    }
}

static void put_producer(pass *p, weft_tile_role *role)
{
    p->out = &role->before;
    weft_start_cursors(p, true);
    p->out = &role->each_tile;
    weft_load_k_block(p, NULL);
    enter_loop(p, p->loop->value, 1);
    weft_load_k_block(p, p->loop->var);
    if (p->plan.cluster == 1)
        return;
    p->out = &role->after; /* No block may end while another can still signal it. */
    enter(p, (weft_tile_op){WEFT_TILE_LOOP, .var = weft_new_tile_scalar(p->ir, "left", WEFT_I64),
                            .value = weft_int(p->ir, p->plan.slots), .unroll = 1});
    for (const channel *c = p->channels; c < p->end; c++)
        weft_advance_cursor(p, c->loader, weft_acquire_slot(p, c));
}

static void find_head_and_tail(pass *p)
{
    weft_tile_op *const *ops = p->loop->body.items;
    p->tail = p->loop->body.count;
    if (!p->plan.overlaps)
        return;
    while (ops[p->head]->kind != WEFT_TILE_MAP)
        p->head++;
    while (ops[p->tail - 1]->kind == WEFT_TILE_DOT)
        p->tail--;
    assert(p->plan.roles != WEFT_UNIFORM && p->tail < p->loop->body.count);
}

const weft_tile_program *weft_pipeline_tiles(weft_ir *ir, const weft_tile_program *written, weft_pipelining plan)
{
    weft_tile_program *program = WEFT_NEW(ir->arena, weft_tile_program);
    *program = (weft_tile_program){written->tiles, written->k_blocks,  written->first,
                                   written->all,   .written = written, .plan = plan};
    pass p = {.ir = ir, .program = program, .plan = plan};
    p.end = p.channels;
    WEFT_EACH (op, written->consumer.each_tile)
        p.loop = (*op)->kind == WEFT_TILE_LOOP ? *op : p.loop;
    assert(p.loop);
    find_head_and_tail(&p);
    weft_assign_rings(&p);
    if (plan.roles != WEFT_UNIFORM)
        put_producer(&p, &program->producer);
    put_consumer(&p, written->consumer.each_tile, &program->consumer);
    return program;
}
