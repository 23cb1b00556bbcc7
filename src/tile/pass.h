/* What the parts of the pipelining share. */
#ifndef WEFT_TILE_PASS_H
#define WEFT_TILE_PASS_H

#include "tile/tile.h"

enum { MAX_RINGS = 8 };

typedef struct { /* A place in a ring: variables for a slot, and for the parity of the phase to wait for there. */
    const weft_ring *ring;
    const weft_expr *slot, *parity;
    const weft_expr *at; /* Of a reader: the slot that is being read, once it has been waited for. */
} cursor;

typedef struct {
    weft_ring *ring;
    bool is_resident;
    cursor loader, reader;
    cursor lagger; /* A second reader, if dots that are put off share the ring with others. */
    const weft_tile_op *first_dot, *last_dot; /* That read it. */
} channel;

typedef struct {
    weft_ir *ir;
    weft_tile_program *program;
    weft_pipelining plan;
    const weft_tile_op *loop; /* As it is written. */
    int head, tail;           /* The ops of its body that begin it with dots; the place of the first that is put off. */
    channel channels[MAX_RINGS], *end;
    WEFT_LIST(const weft_tile_op *) pending; /* Dots, the oldest first. */
    bool takes_turns, has_turn;              /* Around each run of dots, here. */
    weft_tile_ops *out;
} pass;

static inline weft_tile_op *put(pass *p, weft_tile_op op)
{
    return weft_add_tile_op(p->ir, p->out, op);
}

/* Goes on in the op's body. Returns where to go back to. */
static inline weft_tile_ops *enter(pass *p, weft_tile_op op)
{
    weft_tile_ops *outer = p->out;
    p->out = &put(p, op)->body;
    return outer;
}

static inline void put_barrier(pass *p)
{
    put(p, (weft_tile_op){.kind = WEFT_TILE_BARRIER});
}

static inline const weft_expr *let(pass *p, const char *name, const weft_expr *value, const weft_expr *limit)
{
    const weft_expr *var = weft_new_tile_scalar(p->ir, name, value->type);
    return put(p, (weft_tile_op){WEFT_TILE_LET, .var = var, .value = value, .limit = limit})->var;
}

static inline const weft_expr *set(pass *p, const weft_expr *var, const weft_expr *value)
{
    return put(p, (weft_tile_op){WEFT_TILE_SET, .var = var, .value = value})->var;
}

static inline bool completes(const pass *p, weft_completion how)
{
    return p->plan.copy->completion == how;
}

static inline bool is_async_dot(const weft_tile_op *op)
{
    return op->instruction && op->instruction->completion == WEFT_BY_GROUP;
}

/* rings.c */
channel *weft_channel_of(pass *p, const weft_tile *tile);
cursor *weft_reader_for(const pass *p, channel *c, const weft_tile_op *dot);
void weft_assign_rings(pass *p);
void weft_start_cursors(pass *p, bool loads);
const weft_expr *weft_slot_at(pass *p, cursor c);
void weft_advance_cursor(pass *p, cursor c, const weft_expr *at);
void weft_advance_readers(pass *p, bool resident); /* Those that have waited for a slot. */
void weft_skip_slots(pass *p, cursor c, const weft_expr *count);
const weft_expr *weft_acquire_slot(pass *p, const channel *c);
void weft_release_slot(pass *p, const channel *c, const weft_expr *slot, const weft_expr *condition);
const weft_expr *weft_k_block_of_tile(pass *p, const weft_expr *k);
void weft_put_loads(pass *p, weft_tile_op_kind kind, const channel *c, const weft_expr *k_block, const weft_expr *slot);
void weft_load_k_block(pass *p, const weft_expr *k); /* With NULL, the resident tiles. */
void weft_load_or_repeat(pass *p, const weft_expr *k);
void weft_load_if_any(pass *p, const weft_expr *k);

/* waits.c */
void weft_wait_for_dots(pass *p, int pending, weft_tile *tile);
void weft_retire_dots(pass *p, int count); /* Waits for the oldest, and releases what they were the last to read. */
const weft_expr *weft_await_slot(pass *p, channel *c, const weft_tile_op *dot);
void weft_put_turn(pass *p, weft_tile_op_kind kind);
/* Puts the ops of the loop's body from one place to another, for the k-th K block. */
void weft_put_tile_steps(pass *p, int from, int to, const weft_expr *k);
void weft_end_dots(pass *p); /* Passes the turn, if the warpgroup has taken one. */
void weft_put_loop_body(pass *p);
void weft_release_last_slots(pass *p, const weft_expr *k);

#endif
