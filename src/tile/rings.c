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

static channel *new_channel(pass *p)
{
    assert(p->end < p->channels + MAX_RINGS);
    weft_ring ring = {p->plan.slots, p->plan.copy, .releases = p->plan.warpgroups * p->plan.cluster};
    p->end->ring = weft_copy(p->ir->arena, &ring, 1, sizeof ring);
    WEFT_PUSH(p->ir->arena, p->program->rings, p->end->ring);
    return p->end++;
}

void weft_assign_rings(pass *p)
{
    bool has_async_dot = false;
    WEFT_EACH (tile, p->program->tiles)
        (*tile)->ring = NULL;
    channel *c = NULL;
    WEFT_EACH (op, p->loop->body) {
        has_async_dot |= is_async_dot(*op);
        c = completes(p, WEFT_BY_MBARRIER) ? NULL : c;
        WEFT_EACH (input, (*op)->inputs) {
            weft_tile *tile = input->tile;
            if (tile->memory != WEFT_IN_SHARED)
                continue;
            if (!tile->ring) {
                c = c ? c : new_channel(p);
                tile->ring = c->ring;
                c->ring->bytes += (int)weft_layout_count(&tile->layout, WEFT_OFFSET) * weft_types[tile->type].bytes;
            }
            /* A barrier does not wait for a warpgroup's dot, and a release speaks for a whole warpgroup. */
            assert(is_async_dot(*op) == completes(p, WEFT_BY_MBARRIER));
            weft_channel_of(p, tile)->last_dot = *op;
        }
    }
    WEFT_EACH (tile, p->program->tiles)
        (*tile)->is_async = has_async_dot && (*tile)->memory == WEFT_IN_REGISTERS;
}

/* A new mbarrier acts as if a phase of parity 1 had just ended, so the loader finds every slot empty. */
void weft_start_cursors(pass *p, bool loads)
{
    weft_ir *ir = p->ir;
    for (channel *c = p->channels; c < p->end; c++) {
        cursor *own = loads ? &c->loader : &c->reader;
        own->slot = set(p, weft_new_tile_scalar(ir, "slot", WEFT_I32), weft_truth(ir, false));
        own->parity = set(p, weft_new_tile_scalar(ir, "parity", WEFT_I32), weft_truth(ir, loads));
    }
}

const weft_expr *weft_slot_at(pass *p, cursor c)
{
    return let(p, "at", weft_convert(p->ir, WEFT_I64, c.slot), weft_int(p->ir, p->plan.slots));
}

static void move_cursor(pass *p, cursor c, const weft_expr *slot, const weft_expr *flips)
{
    set(p, c.slot, weft_convert(p->ir, WEFT_I32, slot));
    set(p, c.parity, weft_operate2(p->ir, WEFT_OP_BIT_XOR, c.parity, flips));
}

void weft_advance_cursor(pass *p, cursor c, const weft_expr *at)
{
    const weft_expr *laps = weft_eqi(p->ir, at, p->plan.slots - 1);
    move_cursor(p, c, weft_select(p->ir, laps, weft_int(p->ir, 0), weft_addi(p->ir, at, 1)), laps);
}

void weft_skip_slots(pass *p, cursor c, const weft_expr *count)
{
    weft_ir *ir = p->ir;
    const weft_expr *place = weft_add(ir, weft_slot_at(p, c), count), *laps = weft_divi(ir, place, p->plan.slots);
    move_cursor(p, c, weft_modi(ir, place, p->plan.slots), weft_eqi(ir, weft_modi(ir, laps, 2), 1));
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
    WEFT_EACH (op, p->loop->body) {
        if ((*op)->kind == WEFT_TILE_LOAD && (*op)->result->ring == c->ring)
            put(p, (weft_tile_op){kind, .result = (*op)->result, .k_block = k_block, .ring = c->ring, .slot = slot});
    }
}

void weft_load_k_block(pass *p, const weft_expr *k)
{
    const weft_expr *k_block = weft_k_block_of_tile(p, k);
    if (!completes(p, WEFT_BY_MBARRIER)) {
        weft_put_loads(p, WEFT_TILE_LOAD, p->channels, k_block, weft_modi(p->ir, k, p->plan.slots));
        return;
    }
    for (const channel *c = p->channels; c < p->end; c++) {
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
