/* A scan in one pass. Each block scans one part in its registers, posts the part's total, and waits for those of the
 * parts before it, whose blocks have started earlier. The last block of each group of parts also posts the group's
 * total. No total waits for more than one other, and they are joined in a fixed order. */
#include "lower/lowering.h"

#include <math.h>

extern const char weft_support_relay[];

static const weft_expr *word_at(weft_lowering *l, const weft_expr *entry, int word)
{
    const weft_buffer *buffer = l->stage->relay;
    const weft_expr *row = weft_int(l->ir, 0);
    for (int k = 1; k < l->stage->axis_count; k++)
        if (l->stage->axes[k] != l->stage->swept)
            row = weft_add(l->ir, weft_mul(l->ir, row, l->stage->axes[k]->hi), l->origins[k]);
    return weft_address(l->ir, buffer,
                        weft_offset(l->ir, buffer, (const weft_expr *[]){row, entry, weft_int(l->ir, word)}));
}

static const weft_expr *thirty_two(weft_ir *ir)
{
    return weft_const(ir, WEFT_U64, (weft_number){.i = 32});
}

static void post(weft_lowering *l, const weft_loop *loop, const weft_expr *const *total, const weft_expr *entry)
{
    weft_ir *ir = l->ir;
    weft_frame *outer = weft_open_if(l, weft_eqi(ir, l->pace.member, 0));
    for (int k = 0, word = 0; k < loop->width; k++) {
        bool is_long = weft_types[total[k]->type].bytes == 8;
        const weft_expr *bits = weft_operate(ir, WEFT_OP_BITCAST, is_long ? WEFT_U64 : WEFT_U32, &total[k]);
        weft_put_call(l, "weft_post", WEFT_ARGS(word_at(l, entry, word++), weft_convert(ir, WEFT_U32, bits)));
        if (is_long)
            weft_put_call(l, "weft_post",
                          WEFT_ARGS(word_at(l, entry, word++),
                                    weft_convert(ir, WEFT_U32, weft_operate2(ir, WEFT_OP_SHR, bits, thirty_two(ir)))));
    }
    weft_close(l, outer);
}

static const weft_expr *await(weft_lowering *l, const weft_expr *entry, int word)
{
    return weft_let(l, "posted", weft_invoke(l->ir, WEFT_U32, "weft_await", WEFT_ARGS(word_at(l, entry, word))));
}

/* Joins `count` entries, from `first` on, into each member's state. */
static void gather(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *first,
                   const weft_expr *count)
{
    weft_ir *ir = l->ir;
    const weft_expr **values = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width), *step;
    weft_frame *outer = weft_open_for(l, "step", weft_ceil_div(ir, count, l->choice->team), 1, &step);
    const weft_expr *place = weft_add(ir, weft_muli(ir, step, l->choice->team), l->pace.member);
    weft_open_if(l, weft_lt(ir, place, count));
    for (int k = 0, word = 0; k < loop->width; k++) {
        const weft_expr *bits = await(l, weft_add(ir, first, place), word++);
        if (weft_types[state[k]->type].bytes == 8) {
            const weft_expr *high = weft_convert(ir, WEFT_U64, await(l, weft_add(ir, first, place), word++));
            bits = weft_operate2(ir, WEFT_OP_BIT_OR, weft_convert(ir, WEFT_U64, bits),
                                 weft_operate2(ir, WEFT_OP_SHL, high, thirty_two(ir)));
        }
        values[k] = weft_operate(ir, WEFT_OP_BITCAST, state[k]->type, &bits);
    }
    weft_merge(l, loop, state, state, values, weft_truth(ir, true));
    weft_close(l, outer);
}

static bool is_direct(const weft_expr *read, const weft_loop *loop)
{
    for (int k = 0; k < read->free.count; k++)
        if (read->free.items[k]->role == WEFT_VAR_STATE ||
            (read->free.items[k]->role == WEFT_VAR_INDEX && read->free.items[k] != loop->index))
            return false;
    return !read->has_loop;
}

/* While blocks wait for each other they load nothing. This keeps the memory busy meanwhile. */
static void prefetch(weft_lowering *l, const weft_loop *loop, const weft_expr *index)
{
    weft_ir *ir = l->ir;
    double rows = weft_points(l->pipeline, l->stage) / (double)weft_typical(l->pipeline, l->stage->axes[0]->hi);
    int64_t parts = (int64_t)ceil(l->choice->prefetch * l->machine->units / rows);
    index = weft_add(ir, weft_at(ir, index, l->pace.run, weft_int(ir, 0)), weft_muli(ir, l->stage->swept->hi, parts));
    weft_exprs reads = weft_collect(ir, loop->terms, loop->width, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if (!parts || (*read)->buffer->space != WEFT_SPACE_GLOBAL || !is_direct(*read, loop) ||
            weft_stride_along(l->pipeline, *read, loop->index) != 1)
            continue;
        weft_put_prefetch(l, weft_substitute1(ir, *read, loop->index, index));
    }
}

void weft_relay_scan(weft_lowering *l, const weft_loop *loop, const weft_expr *index, weft_state total,
                     weft_state results)
{
    weft_ir *ir = l->ir;
    const weft_expr *part = l->origins[0], *parts = l->stage->axes[0]->hi, *always = weft_truth(ir, true);
    const weft_expr *group = weft_divi(ir, part, WEFT_RELAY_GROUP), *place = weft_modi(ir, part, WEFT_RELAY_GROUP);
    weft_support(l, weft_support_relay);
    post(l, loop, total, part);
    prefetch(l, loop, index);
    weft_state before = weft_new_state(l, loop, (weft_exprs){0}, loop->first);
    gather(l, loop, before, weft_muli(ir, group, WEFT_RELAY_GROUP), place);

    weft_frame *outer = weft_open_if(l, weft_eqi(ir, place, WEFT_RELAY_GROUP - 1));
    weft_state of_group = weft_new_state(l, loop, (weft_exprs){0}, before);
    weft_join_team(l, loop, of_group);
    weft_merge(l, loop, of_group, of_group, total, always);
    post(l, loop, of_group, weft_add(ir, parts, group));
    weft_close(l, outer);

    gather(l, loop, before, parts, group);
    weft_join_team(l, loop, before);
    weft_open_digits(l, weft_digits_of(l, 1, results), false);
    weft_merge(l, loop, results, before, results, always);
    weft_close(l, outer);
}
