/* The rings of a pipeline: which tiles they hold, the places in them, and the loads that fill them. */
#include "tile/pass.h"

#include <assert.h>

channel *weft_channel_of(pass *p, const weft_tile *tile)
{
    for (channel *c = p->channels; c < p->end; c++)
        if (c->ring == tile->ring)
            return c;
    return NULL;
}

static bool is_put_off(const pass *p, const weft_tile_op *op)
{
    for (int k = p->tail; k < p->loop->body.count; k++)
        if (p->loop->body.items[k] == op)
            return true;
    return false;
}

cursor *weft_reader_for(const pass *p, channel *c, const weft_tile_op *dot)
{
    return !c->is_resident && is_put_off(p, dot) && !is_put_off(p, c->first_dot) ? &c->lagger : &c->reader;
}

static channel *new_channel(pass *p, bool is_resident, const weft_tile_op *dot)
{
    assert(p->end < p->channels + MAX_RINGS);
    assert(!is_resident || (p->plan.roles != WEFT_UNIFORM && p->plan.cluster == 1));
    weft_ring ring = {is_resident ? 1 : p->plan.slots, p->plan.copy, .releases = p->plan.warpgroups * p->plan.cluster};
    *p->end = (channel){weft_copy(p->ir->arena, &ring, 1, sizeof ring), is_resident, .first_dot = dot};
    WEFT_PUSH(p->ir->arena, p->program->rings, p->end->ring);
    return p->end++;
}

void weft_assign_rings(pass *p)
{
    bool has_async_dot = false;
    WEFT_EACH (tile, p->program->tiles)
        (*tile)->ring = NULL;
    channel *open[2] = {0}; /* That takes the next tile of the loop; the next resident one. */
    WEFT_EACH (op, p->loop->body) {
        has_async_dot |= is_async_dot(*op);
        open[0] = completes(p, WEFT_BY_MBARRIER) ? NULL : open[0];
        WEFT_EACH (input, (*op)->inputs) {
            weft_tile *tile = input->tile;
            if (tile->memory != WEFT_IN_SHARED)
                continue;
            if (!tile->ring) {
                bool is_apart = tile->is_resident && completes(p, WEFT_BY_MBARRIER);
                channel **c = &open[is_apart];
                *c = *c ? *c : new_channel(p, is_apart, *op);
                tile->ring = (*c)->ring;
                tile->ring->bytes += (int)weft_layout_count(&tile->layout, WEFT_OFFSET) * weft_types[tile->type].bytes;
            }
            assert(!is_async_dot(*op) || completes(p, WEFT_BY_MBARRIER)); /* A barrier does not wait for such a dot. */
            weft_channel_of(p, tile)->last_dot = *op;
        }
    }
    WEFT_EACH (tile, p->program->tiles)
        (*tile)->is_async = has_async_dot && (*tile)->memory == WEFT_IN_REGISTERS;
}

/* A new mbarrier acts as if a phase of parity 1 had just ended, so the loader finds every slot empty. */
static void start_cursor(pass *p, cursor *own, const weft_ring *ring, bool loads)
{
    weft_ir *ir = p->ir;
    own->ring = ring;
    own->slot = weft_truth(ir, false);
    if (ring->slots > 1)
        own->slot = set(p, weft_new_tile_scalar(ir, "slot", WEFT_I32), own->slot);
    own->parity = set(p, weft_new_tile_scalar(ir, "parity", WEFT_I32), weft_truth(ir, loads));
}

void weft_start_cursors(pass *p, bool loads)
{
    for (channel *c = p->channels; c < p->end; c++) {
        start_cursor(p, loads ? &c->loader : &c->reader, c->ring, loads);
        if (!loads && weft_reader_for(p, c, c->last_dot) == &c->lagger)
            start_cursor(p, &c->lagger, c->ring, false);
    }
}

const weft_expr *weft_slot_at(pass *p, cursor c)
{
    return let(p, "at", weft_convert(p->ir, WEFT_I64, c.slot), weft_int(p->ir, c.ring->slots));
}

static void move_cursor(pass *p, cursor c, const weft_expr *slot, const weft_expr *flips)
{
    if (c.ring->slots > 1)
        set(p, c.slot, weft_convert(p->ir, WEFT_I32, slot));
    set(p, c.parity, weft_operate2(p->ir, WEFT_OP_BIT_XOR, c.parity, flips));
}

void weft_advance_cursor(pass *p, cursor c, const weft_expr *at)
{
    const weft_expr *laps = weft_eqi(p->ir, at, c.ring->slots - 1);
    move_cursor(p, c, weft_select(p->ir, laps, weft_int(p->ir, 0), weft_addi(p->ir, at, 1)), laps);
}

void weft_advance_readers(pass *p, bool resident)
{
    for (channel *c = p->channels; c < p->end; c++) {
        cursor *readers[] = {&c->reader, &c->lagger};
        for (int k = 0; k < WEFT_COUNT(readers) && c->is_resident == resident; k++) {
            if (readers[k]->at)
                weft_advance_cursor(p, *readers[k], readers[k]->at);
            readers[k]->at = NULL;
        }
    }
}

void weft_skip_slots(pass *p, cursor c, const weft_expr *count)
{
    weft_ir *ir = p->ir;
    const weft_expr *place = weft_add(ir, weft_slot_at(p, c), count), *laps = weft_divi(ir, place, c.ring->slots);
    move_cursor(p, c, weft_modi(ir, place, c.ring->slots), weft_eqi(ir, weft_modi(ir, laps, 2), 1));
}

const weft_expr *weft_acquire_slot(pass *p, const channel *c)
{
    const weft_expr *at = weft_slot_at(p, c->loader);
    return put(p, (weft_tile_op){WEFT_TILE_ACQUIRE, .ring = c->ring, .slot = at, .value = c->loader.parity})->slot;
}

void weft_release_slot(pass *p, const channel *c, const weft_expr *slot, const weft_expr *condition)
{
    put(p, (weft_tile_op){WEFT_TILE_RELEASE, .ring = c->ring, .slot = slot, .value = condition});
}

/* The number in its tile of the k-th K block that the block takes. */
const weft_expr *weft_k_block_of_tile(pass *p, const weft_expr *k)
{
    return p->program->first ? let(p, "of_tile", weft_add(p->ir, p->program->first, k), p->program->all) : k;
}

void weft_put_loads(pass *p, weft_tile_op_kind kind, const channel *c, const weft_expr *k_block, const weft_expr *slot)
{
    weft_tile_ops ops = c->is_resident ? p->program->written->consumer.each_tile : p->loop->body;
    WEFT_EACH (op, ops) {
        if ((*op)->kind != WEFT_TILE_LOAD || (*op)->result->ring != c->ring)
            continue;
        weft_tile_op *load = put(p, **op);
        load->kind = kind;
        load->k_block = k_block;
        load->ring = c->ring;
        load->slot = slot;
    }
}

void weft_load_k_block(pass *p, const weft_expr *k)
{
    const weft_expr *k_block = k ? weft_k_block_of_tile(p, k) : NULL;
    if (k && !completes(p, WEFT_BY_MBARRIER)) {
        weft_put_loads(p, WEFT_TILE_LOAD, p->channels, k_block, weft_modi(p->ir, k, p->plan.slots));
        return;
    }
    for (const channel *c = p->channels; c < p->end; c++) {
        if (c->is_resident != !k)
            continue;
        const weft_expr *at = weft_acquire_slot(p, c);
        put(p, (weft_tile_op){WEFT_TILE_COMMIT, .ring = c->ring, .slot = at});
        weft_put_loads(p, WEFT_TILE_LOAD, c, k_block, at);
        weft_advance_cursor(p, c->loader, at);
    }
}

/* A group is committed even if it is empty, so that the waits count alike up to the loop's end. */
void weft_load_if_any(pass *p, const weft_expr *k)
{
    const weft_expr *count = p->loop->value;
    weft_tile_op_kind kind = completes(p, WEFT_BY_MBARRIER) ? WEFT_TILE_ELECT : WEFT_TILE_IF;
    weft_tile_ops *outer = enter(p, (weft_tile_op){kind, .value = weft_lt(p->ir, k, count)});
    weft_load_k_block(p, let(p, "next", k, count));
    p->out = outer;
    if (completes(p, WEFT_BY_GROUP))
        put(p, (weft_tile_op){WEFT_TILE_COMMIT, .ring = p->channels->ring});
}

/* Past the end the last K block is fetched again. Without a branch, the copies can start between the dot's
 * instructions. */
void weft_load_or_repeat(pass *p, const weft_expr *k)
{
    const weft_expr *count = p->loop->value,
                    *next = let(p, "next", weft_min(p->ir, k, weft_addi(p->ir, count, -1)), count);
    weft_put_loads(p, WEFT_TILE_LOAD, p->channels, weft_k_block_of_tile(p, next), weft_modi(p->ir, k, p->plan.slots));
    put(p, (weft_tile_op){WEFT_TILE_COMMIT, .ring = p->channels->ring});
}
