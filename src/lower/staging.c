/* Takes the main loop in chunks, whose operands the whole block copies to shared memory: one chunk at a time, the next
 * one through registers meanwhile, or several ahead with cp.async. */
#include "lower/lowering.h"

extern const char weft_support_async[];

void weft_lay_out_operand(weft_lowering *l, weft_operand *operand, bool index_is_fastest, int padding)
{
    int depth = l->choice->depth;
    operand->index_is_fastest = index_is_fastest;
    operand->pitch = (index_is_fastest ? depth : operand->points) + padding;
    int64_t count = (int64_t)operand->pitch * (index_is_fastest ? operand->points : depth);
    weft_exprs reads = weft_collect(l->ir, &operand->value, 1, WEFT_EXPR_READ);
    const char *name =
        weft_format(l->arena, "staged_%s", reads.count ? reads.items[reads.count - 1]->buffer->name : "factor");
    operand->buffer = weft_new_shared(l, name, operand->value->type, count * l->choice->stages, WEFT_VECTOR_BYTES);
    operand->slot_count = (int)count;
}

const weft_expr *weft_staged_offset(weft_ir *ir, const weft_operand *operand, const weft_expr *slot,
                                    const weft_expr *point, const weft_expr *index)
{
    const weft_expr *row = operand->index_is_fastest ? point : index,
                    *column = operand->index_is_fastest ? index : point;
    return weft_add(ir, weft_muli(ir, slot, operand->slot_count),
                    weft_add(ir, weft_muli(ir, row, operand->pitch), column));
}

/* A thread's share of one operand's chunk. */
typedef struct {
    const weft_expr *value, *mask; /* In thread space; 0 is wanted outside the mask. */
    const weft_expr *to;           /* A LOAD of its place, under the condition that it has one. */
} share;

/* Neighbouring threads take neighbouring runs of the operand as it lies in memory. */
static share share_out(weft_lowering *l, const weft_staging *staging, const weft_operand *operand,
                       const weft_expr *chunk, const weft_expr *slot)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    int dense = operand->dense_axis < 0 ? c->depth : c->tile[operand->dense_axis], threads = l->function->threads;
    int width =
        WEFT_MIN(dense & -dense, weft_copy_for(l->machine, c)->most_bytes / weft_types[operand->value->type].bytes);
    int total = operand->points * c->depth;
    while (width > 1 && total / width < threads && !c->async)
        width /= 2;
    const weft_expr *turn = weft_new_digit(l, "turn", (total / width + threads - 1) / threads);
    const weft_expr *element = weft_new_digit(l, "element", width);
    if (element->var)
        WEFT_PUSH(l->arena, l->vectors, element);
    const weft_expr *item = weft_add(ir, weft_muli(ir, turn, threads), l->thread),
                    *has_item = weft_lti(ir, item, total / width);
    const weft_expr *first = weft_add(ir, weft_muli(ir, weft_modi(ir, item, dense / width), width), element);
    const weft_expr *rest = weft_divi(ir, item, dense / width), *index = first, *values[WEFT_MAX_AXES + 1];
    const weft_var *vars[WEFT_MAX_AXES + 1];
    for (int k = operand->axis_count - 1; k >= 0; k--) {
        int axis = operand->axes[k];
        vars[k] = l->locals[axis];
        values[k] = axis == operand->dense_axis ? first : weft_modi(ir, rest, c->tile[axis]);
        rest = axis == operand->dense_axis ? rest : weft_divi(ir, rest, c->tile[axis]);
    }
    if (operand->dense_axis >= 0)
        index = weft_modi(ir, rest, c->depth);
    const weft_expr *point = weft_int(ir, 0);
    for (int k = 0; k < operand->axis_count; k++)
        point = weft_add(ir, weft_muli(ir, point, c->tile[operand->axes[k]]), values[k]);
    const weft_expr *at =
        weft_add(ir, weft_lower(l, staging->loop->lo), weft_add(ir, weft_muli(ir, chunk, c->depth), index));
    vars[operand->axis_count] = staging->loop->index;
    values[operand->axis_count] = at;
    return (share){weft_substitute(ir, operand->value, operand->axis_count + 1, vars, values),
                   staging->zero_fills ? weft_lt(ir, at, staging->loop->hi) : weft_truth(ir, true),
                   weft_load_if(ir, operand->buffer, weft_staged_offset(ir, operand, slot, point, index), has_item,
                                weft_zero(ir, operand->value->type))};
}

static const weft_expr *fetch_share(weft_lowering *l, const share *s)
{
    if (s->value->kind == WEFT_EXPR_READ)
        return weft_fetch(l, weft_guarded_load(l, s->value, s->mask));
    return weft_select(l->ir, s->mask, weft_lower(l, s->value), weft_zero(l->ir, s->value->type));
}

static bool copy_async(weft_lowering *l, const share *s)
{
    weft_ir *ir = l->ir;
    const weft_expr *load = s->value->kind == WEFT_EXPR_READ ? weft_guarded_load(l, s->value, s->mask) : NULL;
    if (!load || load->kind != WEFT_EXPR_LOAD || load->buffer->space != WEFT_SPACE_GLOBAL ||
        (load->count > 1 && load->args[2] != weft_zero(ir, load->type)))
        return false;
    const weft_expr *zero = weft_int(ir, 0), *always = weft_truth(ir, true), *to = s->to;
    weft_run from_run, to_run;
    if (weft_find_run(l, load, &from_run) && weft_find_run(l, to, &to_run) && to_run.width >= from_run.width)
        to = weft_at(ir, to, from_run.digit, weft_muli(ir, from_run.piece, from_run.width));
    else
        from_run = (weft_run){zero, zero, 1, load};
    int bytes = from_run.width * weft_types[load->type].bytes;
    if (bytes < weft_copy_for(l->machine, l->choice)->least_bytes)
        return false;
    weft_frame *outer = weft_open_runs(l, weft_digits_of(l, WEFT_ARGS(load, s->to)), &from_run);
    const weft_expr *from = from_run.load, *exists = from->count > 1 ? from->args[1] : always;
    weft_open_if(l, to->count > 1 ? to->args[1] : always);
    weft_put_call(
        l, weft_format(l->arena, "weft_copy_async<%d>", bytes),
        WEFT_ARGS(weft_address(ir, to->buffer, to->args[0]), weft_address(ir, from->buffer, from->args[0]), exists));
    weft_close(l, outer);
    return true;
}

static void copy_chunk(weft_lowering *l, const weft_staging *staging, const weft_expr *chunk, const weft_expr *slot)
{
    chunk = weft_chunk_of_piece(l, chunk);
    WEFT_EACH (operand, staging->operands) {
        share s = share_out(l, staging, operand, chunk, slot);
        if (!l->choice->async || !copy_async(l, &s))
            weft_put_store(l, s.to, fetch_share(l, &s));
    }
}

static void consume(weft_lowering *l, const weft_staging *staging, const weft_expr *chunk)
{
    const weft_expr *base = weft_add(l->ir, weft_lower(l, staging->loop->lo),
                                     weft_muli(l->ir, weft_chunk_of_piece(l, chunk), l->choice->depth));
    weft_flush_if_full(l, staging->blocks, chunk);
    staging->consume(l, staging, weft_modi(l->ir, chunk, l->choice->stages), base);
}

static void run_async(weft_lowering *l, const weft_staging *staging, const weft_expr *chunks)
{
    weft_ir *ir = l->ir;
    int ahead = l->choice->stages - 1;
    const weft_expr *chunk;
    weft_support(l, weft_support_async);
    for (int in_loop = 0; in_loop < 2; in_loop++) {
        weft_frame *outer = weft_open_for(l, "chunk", in_loop ? chunks : weft_int(ir, ahead), in_loop, &chunk);
        const weft_expr *next = weft_addi(ir, chunk, in_loop ? ahead : 0);
        if (in_loop) {
            weft_put_call(l, weft_format(l->arena, "weft_wait_copies<%d>", ahead - 1), 0, NULL);
            weft_put_barrier(l);
        }
        weft_frame *body = weft_open_if(l, weft_lt(ir, next, chunks));
        next = weft_let_index(l, "next", WEFT_VAR_LOCAL, next, chunks);
        copy_chunk(l, staging, next, weft_modi(ir, next, ahead + 1));
        weft_close(l, body);
        weft_put_call(l, "weft_commit_copies", 0, NULL);
        if (in_loop)
            consume(l, staging, chunk);
        weft_close(l, outer);
    }
    if (l->frame->repeats)
        weft_put_barrier(l);
}

static void run_double(weft_lowering *l, const weft_staging *staging, const weft_expr *chunks)
{
    weft_ir *ir = l->ir;
    const weft_expr *chunk;
    share *shares = WEFT_NEW_ARRAY(l->arena, share, staging->operands.count);
    copy_chunk(l, staging, weft_int(ir, 0), weft_int(ir, 0));
    weft_put_barrier(l);
    weft_frame *outer = weft_open_for(l, "chunk", chunks, 1, &chunk);
    /* The last turn fetches its own chunk again, which costs less than a branch. */
    const weft_expr *after = weft_addi(ir, chunk, 1);
    const weft_expr *next =
        weft_let_index(l, "next", WEFT_VAR_LOCAL, weft_min(ir, after, weft_addi(ir, chunks, -1)), chunks);
    next = weft_chunk_of_piece(l, next);
    for (int k = 0; k < staging->operands.count; k++) {
        shares[k] = share_out(l, staging, &staging->operands.items[k], next, weft_modi(ir, after, 2));
        const weft_expr *value = fetch_share(l, &shares[k]);
        bool is_kept = value->kind == WEFT_EXPR_LOAD && value->buffer->space == WEFT_SPACE_REGISTER;
        shares[k].value = is_kept ? value : weft_keep(l, "ahead", value);
    }
    consume(l, staging, chunk);
    for (int k = 0; k < staging->operands.count; k++)
        weft_put_store(l, shares[k].to, shares[k].value);
    weft_put_barrier(l);
    weft_close(l, outer);
}

weft_turns weft_chunks_as_turns(weft_lowering *l, const weft_loop *loop, int terms_in_addition)
{
    int depth = l->choice->depth;
    const weft_expr *length = weft_sub(l->ir, weft_lower(l, loop->hi), weft_lower(l, loop->lo));
    return (weft_turns){weft_ceil_div(l->ir, length, depth), depth, depth / terms_in_addition, true};
}

void weft_run_chunks(weft_lowering *l, const weft_staging *staging)
{
    const weft_expr *length = weft_sub(l->ir, weft_lower(l, staging->loop->hi), weft_lower(l, staging->loop->lo)),
                    *chunk;
    const weft_expr *chunks = l->choice->stream_k ? l->piece.count : weft_ceil_div(l->ir, length, l->choice->depth);
    if (l->choice->stages > 1) {
        (l->choice->async ? run_async : run_double)(l, staging, chunks);
        return;
    }
    weft_frame *outer = weft_open_for(l, "chunk", chunks, 1, &chunk);
    copy_chunk(l, staging, chunk, weft_int(l->ir, 0));
    weft_put_barrier(l);
    consume(l, staging, chunk);
    weft_put_barrier(l);
    weft_close(l, outer);
}
