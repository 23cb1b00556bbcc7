/* While a block waits at its barriers it loads nothing. Asking the L2 cache for later rows keeps the memory busy. */
#include "lower/lowering.h"

extern const char weft_support_prefetch[];

void weft_put_prefetch(weft_lowering *l, const weft_expr *read)
{
    weft_ir *ir = l->ir;
    if (read->kind != WEFT_EXPR_READ)
        return;
    const weft_expr *offset = weft_lower(l, weft_offset(ir, read->buffer, read->args));
    const weft_expr *inside = weft_lower(l, weft_inside(ir, read->buffer, read->args));
    weft_support(l, weft_support_prefetch);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(offset, inside)), false);
    weft_open_if(l, inside);
    weft_put_call(l, "weft_prefetch", WEFT_ARGS(weft_address(ir, read->buffer, offset)));
    weft_close(l, outer);
}

void weft_prefetch_rows(weft_lowering *l, const weft_expr *turn)
{
    weft_ir *ir = l->ir;
    const weft_stage *stage = l->stage;
    const weft_choice *c = l->choice;
    int axis = stage->serial_axis ? weft_axis_of(stage, stage->serial_axis->expr) : stage->axis_count - 2;
    const weft_var *row = stage->axes[axis];
    int64_t ahead = stage->serial_axis ? c->prefetch : c->prefetch * l->machine->units / c->cluster * c->tile[axis],
            steps;
    const weft_expr *digits[] = {l->pace.unroll, l->pace.member};
    const weft_expr *values[] = {weft_addi(ir, turn ? turn : row->expr, ahead),
                                 weft_muli(ir, weft_flat_index(ir, (weft_exprs){digits, 2, 2}, &steps), c->run)};
    weft_exprs reads = weft_stage_find(ir, stage, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if (!weft_uses(*read, row) || weft_steps_of_element(ir, *read, stage->swept) != 1 ||
            weft_own_stride(l->pipeline, *read, stage->swept) != 1)
            continue;
        const weft_expr *later = weft_substitute(ir, *read, 2, (const weft_var *[]){row, stage->swept}, values);
        later = weft_in_thread(l, weft_in_tile(l, later));
        if (!weft_uses_role(later, WEFT_VAR_INDEX) && !weft_uses_role(later, WEFT_VAR_STATE) && !later->has_loop)
            weft_put_prefetch(l, later);
    }
}
