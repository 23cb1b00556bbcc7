/* Stream K. Blocks take whole tiles for as long as all have one. The chunks of the remaining tiles are then laid end to
 * end and cut into equal shares, so that a tile may fall into pieces. The block with its last piece finishes it.
 *
 * A block takes its share from back to front. So it hands over its one unfinished piece before it waits for any, and it
 * waits only for blocks that started before it: there is no deadlock, however few are resident. */
#include "lower/lowering.h"

extern const char weft_support_relay[];

const weft_expr *weft_open_pieces(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    const weft_loop *loop = weft_main_loop(l->pipeline, l->stage)->loop;
    const weft_expr *zero = weft_int(ir, 0), *one = weft_int(ir, 1), *turn;
    const weft_expr *worker = weft_divi(ir, l->block, c->cluster), *workers = weft_divi(ir, l->blocks, c->cluster);
    const weft_expr *real = weft_max(ir, weft_ceil_div(ir, weft_sub(ir, loop->hi, loop->lo), c->tile_k), zero);
    const weft_expr *chunks = weft_max(ir, real, one); /* A tile is stored even if its loop is empty. */
    const weft_expr *waves = weft_div(ir, weft_add(ir, l->tiles, weft_addi(ir, workers, -1)), workers);
    const weft_expr *whole = weft_max(ir, weft_addi(ir, waves, -c->stream_k), zero);
    const weft_expr *total = weft_mul(ir, weft_sub(ir, l->tiles, weft_mul(ir, whole, workers)), chunks);
    const weft_expr *share = weft_max(ir, weft_div(ir, weft_add(ir, total, weft_addi(ir, workers, -1)), workers), one);
    const weft_expr *begin = weft_mul(ir, worker, share), *end = weft_min(ir, weft_add(ir, begin, share), total);
    const weft_expr *last = weft_div(ir, weft_addi(ir, end, -1), chunks);
    const weft_expr *pieces = weft_select(ir, weft_lt(ir, begin, end),
                                          weft_sub(ir, weft_addi(ir, last, 1), weft_div(ir, begin, chunks)), zero);
    weft_open_for(l, "turn", weft_add(ir, whole, pieces), 1, &turn);

    const weft_expr *is_whole = weft_lt(ir, turn, whole), *number = weft_sub(ir, last, weft_sub(ir, turn, whole));
    const weft_expr *start = weft_mul(ir, number, chunks), *bound = weft_addi(ir, chunks, 1);
    const weft_expr *first = weft_select(ir, is_whole, zero, weft_max(ir, weft_sub(ir, begin, start), zero));
    const weft_expr *stop = weft_select(ir, is_whole, real, weft_min(ir, weft_sub(ir, end, start), real));
    first = weft_let_index(l, "first_chunk", WEFT_VAR_LOCAL, first, chunks);
    stop = weft_let_index(l, "end_chunk", WEFT_VAR_LOCAL, stop, bound);
    l->piece = (weft_piece){.chunks = chunks,
                            .first = first,
                            .count = weft_let_index(l, "chunks", WEFT_VAR_LOCAL, weft_sub(ir, stop, first), bound),
                            .is_unfinished = weft_lt(ir, stop, real),
                            .earlier = weft_div(ir, weft_add(ir, first, weft_addi(ir, share, -1)), share),
                            .handed = WEFT_NEW_ARRAY(l->arena, const weft_buffer *, loop->width)};
    return weft_let_index(l, "tile", WEFT_VAR_LOCAL,
                          weft_select(ir, is_whole, weft_add(ir, weft_mul(ir, turn, workers), worker),
                                      weft_add(ir, weft_mul(ir, whole, workers), number)),
                          l->tiles);
}

static const weft_expr *flag_of(weft_lowering *l, const weft_expr *block)
{
    return weft_address(l->ir, l->stage->relay,
                        weft_add(l->ir, weft_muli(l->ir, block, l->function->threads), l->thread));
}

/* A thread whose points all lie past the end of the slowest tiled axis has nothing to pass on. */
static const weft_expr *has_points(weft_lowering *l)
{
    int axis = 0;
    while (axis < l->stage->axis_count && !l->locals[axis])
        axis++;
    if (axis == l->stage->axis_count)
        return weft_truth(l->ir, true);
    const weft_expr *least = l->places[axis];
    weft_exprs digits = weft_digits_of(l, 1, &least);
    WEFT_EACH (digit, digits)
        least = weft_at(l->ir, least, *digit, weft_int(l->ir, 0));
    return weft_lt(l->ir, weft_add(l->ir, l->origins[axis], least), l->stage->axes[axis]->hi);
}

/* Opens a loop over runs of the state. `mine` gets their LOADs, and `there` those of a block's place in the workspace,
 * where neighbouring threads have neighbouring runs. */
static weft_frame *open_runs(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *block,
                             weft_state mine, weft_state there)
{
    weft_ir *ir = l->ir;
    int64_t count = state[0]->buffer->count, width = WEFT_MIN(count & -count, 4), threads = l->function->threads;
    const weft_expr *run = weft_new_digit(l, "run", count / width), *element = weft_new_digit(l, "element", width);
    const weft_expr *row = weft_add(ir, weft_muli(ir, block, count / width), run);
    const weft_expr *place =
        weft_add(ir, weft_muli(ir, weft_add(ir, weft_muli(ir, row, threads), l->thread), width), element);
    const weft_expr *size = weft_muli(ir, l->blocks, threads * count);
    if (element->var)
        WEFT_PUSH(l->arena, l->vectors, element);
    for (int k = 0; k < loop->width; k++) {
        if (!l->piece.handed[k])
            l->piece.handed[k] = weft_new_temporary(ir, "handed", state[k]->type, 1, &size);
        mine[k] = weft_load(ir, state[k]->buffer, weft_add(ir, weft_muli(ir, run, width), element));
        there[k] = weft_load(ir, l->piece.handed[k], place);
    }
    return weft_open_digits(l, weft_digits_of(l, 1, &run), false);
}

void weft_join_pieces(weft_lowering *l, const weft_loop *loop, weft_state state)
{
    weft_ir *ir = l->ir;
    if (!l->choice->stream_k)
        return;
    weft_state mine = WEFT_NEW_ARRAY(l->arena, const weft_expr *, 2 * loop->width), there = mine + loop->width;
    const weft_expr *has = has_points(l), *back;
    weft_support(l, weft_support_relay);
    if (weft_target_of(l->machine)->has_dependent_launch) {
        l->function->awaits_late = true;
        weft_put_call(l, "weft_await_leader", 0, NULL);
    }
    weft_frame *outer = weft_open_if(l, weft_and(ir, l->piece.is_unfinished, has));
    weft_frame *posting = open_runs(l, loop, state, l->block, mine, there);
    for (int k = 0; k < loop->width; k++)
        weft_put_store(l, there[k], mine[k]);
    weft_close(l, posting);
    weft_put_call(l, "weft_st_release", WEFT_ARGS(flag_of(l, l->block)));
    weft_close(l, outer);
    weft_put_call(l, "__syncwarp", 0, NULL);

    weft_open_if(l, weft_not(ir, l->piece.is_unfinished));
    outer = weft_open_if(l, has);
    weft_open_for(l, "back", l->piece.earlier, 1, &back);
    const weft_expr *giver = weft_sub(ir, l->block, weft_muli(ir, weft_addi(ir, back, 1), l->choice->cluster));
    giver = weft_let_index(l, "giver", WEFT_VAR_LOCAL, giver, l->blocks);
    weft_put_call(l, "weft_ld_acquire_until_set", WEFT_ARGS(flag_of(l, giver)));
    open_runs(l, loop, state, giver, mine, there);
    for (int k = 0; k < loop->width; k++)
        there[k] = weft_fetch(l, there[k]);
    weft_open_digits(l, weft_digits_of(l, 1, mine), false);
    weft_merge(l, loop, mine, there, mine, weft_truth(ir, true));
    weft_close(l, outer);
    weft_put_call(l, "__syncwarp", 0, NULL);
}
