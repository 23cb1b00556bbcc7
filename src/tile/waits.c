/* A loop's dots and what uses their tiles, each after the waits that it needs. A dot that completes by group is waited
 * for only when something needs one of its tiles. */
#include "tile/pass.h"

static bool reads(const weft_tile_op *op, const weft_tile *tile)
{
    WEFT_EACH (input, op->inputs) {
        if (input->tile == tile)
            return true;
    }
    return false;
}

static bool must_wait(const weft_tile_op *op, const weft_tile_op *dot)
{
    return op != dot && op->kind != WEFT_TILE_LOAD &&
           (op->result == dot->result || reads(op, dot->result) || reads(dot, op->result));
}

void weft_wait_for_dots(pass *p, int pending, weft_tile *tile)
{
    put(p, (weft_tile_op){WEFT_TILE_WAIT, .result = tile, .value = weft_int(p->ir, pending)});
}

/* Waits for the oldest `count` dots, and releases what they were the last to read. */
static void retire(pass *p, int count)
{
    for (; count > 0; count--) {
        const weft_tile_op *dot = *p->pending.items++;
        p->pending.capacity--;
        weft_wait_for_dots(p, --p->pending.count, dot->result);
        for (const channel *c = p->channels; c < p->end; c++)
            if (c->last_dot == dot)
                weft_release_slot(p, c, c->at, weft_truth(p->ir, true));
    }
}

static int count_needed_by(const pass *p, const weft_tile_op *op)
{
    int count = p->pending.count;
    while (count && !must_wait(op, p->pending.items[count - 1]))
        count--;
    return count;
}

static const weft_expr *await_slot(pass *p, channel *c)
{
    if (!completes(p, WEFT_BY_MBARRIER))
        return weft_modi(p->ir, p->loop->var, p->plan.slots);
    if (!c->at) {
        c->at = weft_slot_at(p, c->reader);
        put(p, (weft_tile_op){WEFT_TILE_WAIT, .ring = c->ring, .slot = c->at, .value = c->reader.parity});
    }
    return c->at;
}

static void put_step(pass *p, const weft_tile_op *written, const weft_expr *k_block)
{
    weft_tile_op op = *written;
    if (op.kind == WEFT_TILE_FLUSH) { /* It is rare, so it has a wait of its own. */
        weft_tile_ops *outer = enter(p, op);
        if (op.result->is_async)
            weft_wait_for_dots(p, 0, op.result);
        p->out = outer;
        return;
    }
    retire(p, count_needed_by(p, written));
    op.k_block = op.k_block ? k_block : NULL;
    op.inputs.items = weft_copy(p->ir->arena, op.inputs.items, (size_t)op.inputs.count, sizeof *op.inputs.items);
    WEFT_EACH (input, op.inputs)
        input->slot = input->tile->ring ? await_slot(p, weft_channel_of(p, input->tile)) : NULL;
    put(p, op);
    if (is_async_dot(written)) {
        put(p, (weft_tile_op){.kind = WEFT_TILE_COMMIT});
        WEFT_PUSH(p->ir->arena, p->pending, written);
    }
}

void weft_put_loop_body(pass *p)
{
    const weft_expr *k_block = NULL;
    WEFT_EACH (op, p->loop->body) {
        if ((*op)->kind != WEFT_TILE_LOAD && (*op)->k_block && !k_block)
            k_block = weft_k_block_of_tile(p, p->loop->var);
    }
    WEFT_EACH (op, p->loop->body) {
        if ((*op)->kind != WEFT_TILE_LOAD)
            put_step(p, *op, k_block);
    }
    WEFT_EACH (op, p->loop->body) { /* Only a dot that the next K block does not wait for may run on into it. */
        if ((*op)->kind != WEFT_TILE_FLUSH)
            retire(p, count_needed_by(p, *op));
    }
}

/* The pending dots of the K block before the reader's are done, if there was one. */
void weft_release_last_slots(pass *p, const weft_expr *k)
{
    weft_ir *ir = p->ir;
    WEFT_EACH (dot, p->pending) {
        for (const channel *c = p->channels; c < p->end; c++) {
            if (c->last_dot != *dot)
                continue;
            const weft_expr *at = c->at ? c->at : weft_slot_at(p, c->reader);
            weft_release_slot(
                p, c, weft_select(ir, weft_eqi(ir, at, 0), weft_int(ir, p->plan.slots - 1), weft_addi(ir, at, -1)),
                weft_lt(ir, weft_int(ir, 0), k));
        }
    }
}
