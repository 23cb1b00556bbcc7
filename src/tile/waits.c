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

static void release_slots_of(pass *p, const weft_tile_op *dot)
{
    for (channel *c = p->channels; c < p->end; c++)
        if (c->last_dot == dot && !c->is_resident)
            weft_release_slot(p, c, weft_reader_for(p, c, dot)->at, weft_truth(p->ir, true));
}

void weft_retire_dots(pass *p, int count)
{
    for (; count > 0; count--) {
        const weft_tile_op *dot = *p->pending.items++;
        p->pending.capacity--;
        weft_wait_for_dots(p, --p->pending.count, dot->result);
        release_slots_of(p, dot);
    }
}

static int count_needed_by(const pass *p, const weft_tile_op *op)
{
    int count = p->pending.count;
    while (count && !must_wait(op, p->pending.items[count - 1]))
        count--;
    return count;
}

const weft_expr *weft_await_slot(pass *p, channel *c, const weft_tile_op *dot)
{
    if (!completes(p, WEFT_BY_MBARRIER))
        return weft_modi(p->ir, p->loop->var, p->plan.slots);
    cursor *reader = weft_reader_for(p, c, dot);
    if (!reader->at) {
        reader->at = weft_slot_at(p, *reader);
        put(p, (weft_tile_op){WEFT_TILE_WAIT, .ring = c->ring, .slot = reader->at, .value = reader->parity});
    }
    return reader->at;
}

void weft_put_turn(pass *p, weft_tile_op_kind kind)
{
    const weft_expr *side = weft_addi(p->ir, p->program->side, kind == WEFT_TILE_PASS_TURN);
    put(p, (weft_tile_op){kind, .value = weft_modi(p->ir, side, p->program->sides)});
}

void weft_end_dots(pass *p)
{
    if (p->has_turn)
        weft_put_turn(p, WEFT_TILE_PASS_TURN);
    p->has_turn = false;
}

static bool is_rare(const weft_tile_op *op)
{
    return op->kind == WEFT_TILE_FLUSH || op->only_if;
}

/* It has a wait of its own, so that the usual K block needs none. */
static void put_rare_step(pass *p, weft_tile_op op)
{
    weft_tile_ops *outer = enter(p, op.only_if ? (weft_tile_op){WEFT_TILE_IF, .value = op.only_if} : op);
    if (op.result->is_async)
        weft_wait_for_dots(p, 0, op.result);
    if (op.only_if)
        put(p, op);
    p->out = outer;
}

static void put_step(pass *p, const weft_tile_op *written, const weft_expr *k_block)
{
    weft_tile_op op = *written;
    op.written = written;
    if (is_rare(written)) {
        put_rare_step(p, op);
        return;
    }
    if (op.kind != WEFT_TILE_DOT)
        weft_end_dots(p);
    weft_retire_dots(p, count_needed_by(p, written));
    op.k_block = op.k_block ? k_block : NULL;
    op.inputs.items = weft_copy(p->ir->arena, op.inputs.items, (size_t)op.inputs.count, sizeof *op.inputs.items);
    WEFT_EACH (input, op.inputs)
        input->slot = !input->tile->ring ? NULL
                      : input->tile->is_resident && !completes(p, WEFT_BY_MBARRIER)
                          ? weft_int(p->ir, 0)
                          : weft_await_slot(p, weft_channel_of(p, input->tile), written);
    if (op.kind == WEFT_TILE_DOT && p->takes_turns && !p->has_turn) {
        weft_put_turn(p, WEFT_TILE_AWAIT_TURN);
        p->has_turn = true;
    }
    put(p, op);
    if (is_async_dot(written)) {
        put(p, (weft_tile_op){.kind = WEFT_TILE_COMMIT});
        WEFT_PUSH(p->ir->arena, p->pending, written);
    } else if (completes(p, WEFT_BY_MBARRIER)) {
        release_slots_of(p, written);
    }
}

void weft_put_tile_steps(pass *p, int from, int to, const weft_expr *k)
{
    weft_tile_op *const *ops = p->loop->body.items;
    const weft_expr *k_block = NULL;
    for (int at = from; at < to && !k_block; at++)
        k_block = ops[at]->kind != WEFT_TILE_LOAD && ops[at]->k_block ? weft_k_block_of_tile(p, k) : NULL;
    for (int at = from; at < to; at++)
        if (ops[at]->kind != WEFT_TILE_LOAD)
            put_step(p, ops[at], k_block);
}

void weft_put_loop_body(pass *p)
{
    weft_put_tile_steps(p, 0, p->loop->body.count, p->loop->var);
    weft_end_dots(p);
    WEFT_EACH (op, p->loop->body) { /* Only a dot that the next K block does not wait for may run on into it. */
        if (!is_rare(*op))
            weft_retire_dots(p, count_needed_by(p, *op));
    }
}

/* The pending dots of the K block before the reader's are done, if there was one. */
void weft_release_last_slots(pass *p, const weft_expr *k)
{
    weft_ir *ir = p->ir;
    WEFT_EACH (dot, p->pending) {
        for (const channel *c = p->channels; c < p->end; c++) {
            if (c->last_dot != *dot || c->is_resident)
                continue;
            const weft_expr *at = c->reader.at ? c->reader.at : weft_slot_at(p, c->reader);
            weft_release_slot(
                p, c, weft_select(ir, weft_eqi(ir, at, 0), weft_int(ir, p->plan.slots - 1), weft_addi(ir, at, -1)),
                weft_lt(ir, weft_int(ir, 0), k));
        }
    }
}
