#include "lower/panel.h"

weft_cursor weft_new_cursor(weft_lowering *l, const weft_ring *ring, bool fills)
{
    const weft_expr *slot = ring->slots > 1 ? weft_keep(l, "slot", weft_truth(l->ir, false)) : weft_int(l->ir, 0);
    return (weft_cursor){ring, slot, weft_keep(l, "parity", weft_truth(l->ir, fills))};
}

static const weft_expr *slot_of(weft_lowering *l, weft_cursor c)
{
    return weft_let_index(l, "at", WEFT_VAR_LOCAL, weft_convert(l->ir, WEFT_I64, c.slot),
                          weft_int(l->ir, c.ring->slots));
}

void weft_advance(weft_lowering *l, weft_cursor c, const weft_expr *slot)
{
    weft_ir *ir = l->ir;
    const weft_expr *laps = weft_eqi(ir, slot, c.ring->slots - 1);
    const weft_expr *next = weft_select(ir, laps, weft_int(ir, 0), weft_addi(ir, slot, 1));
    if (c.ring->slots > 1)
        weft_assign(l, c.slot, weft_convert(ir, WEFT_I32, next));
    weft_assign(l, c.parity, weft_operate2(ir, WEFT_OP_BIT_XOR, c.parity, laps));
}

static const weft_expr *await_empty(weft_lowering *l, weft_cursor c, int bytes)
{
    const weft_expr *slot = slot_of(l, c);
    weft_put_call(l, "weft_mbarrier_wait", WEFT_ARGS(weft_address(l->ir, c.ring->empty, slot), c.parity));
    weft_put_call(l, "weft_mbarrier_arrive_expect_tx",
                  WEFT_ARGS(weft_address(l->ir, c.ring->full, slot), weft_int(l->ir, bytes)));
    return slot;
}

const weft_expr *weft_await_full(weft_lowering *l, weft_cursor c)
{
    const weft_expr *slot = slot_of(l, c);
    weft_put_call(l, "weft_mbarrier_wait", WEFT_ARGS(weft_address(l->ir, c.ring->full, slot), c.parity));
    return slot;
}

static int slot_elements(const weft_panel *panel)
{
    return panel->points * panel->depth;
}

void weft_lay_out_panel(weft_lowering *l, weft_panel *panel)
{
    if (!weft_is_plain_read(l->ir, panel->read))
        WEFT_ILLEGAL(l, "a chain's factors must be arrays, with zeros outside");
    bool is_mn_major = weft_stride_along(l->pipeline, panel->read, panel->step) != 1;
    panel->form = is_mn_major ? WEFT_MN_MAJOR : WEFT_K_MAJOR;
    panel->ring.releases = l->choice->warps_m;
    panel->tiles = weft_new_shared(l, weft_format(l->arena, "ring_%s", panel->read->buffer->name), panel->read->type,
                                   (int64_t)panel->ring.slots * slot_elements(panel), WEFT_SWIZZLE_ALIGN_BYTES);
}

void weft_fetch_panel(weft_lowering *l, const weft_panel *panel, const weft_var *index, const weft_expr *base)
{
    weft_ir *ir = l->ir;
    bool is_mn_major = panel->form == WEFT_MN_MAJOR;
    const weft_expr *zero = weft_int(ir, 0), *read = panel->read;
    const weft_var *along[] = {is_mn_major ? panel->point : panel->step, is_mn_major ? panel->step : panel->point},
                   *vars[2];
    int extents[] = {is_mn_major ? panel->points : panel->depth, is_mn_major ? panel->depth : panel->points};
    for (int k = 0; k < 2; k++) {
        int axis = weft_axis_of(l->stage, along[k]->expr);
        vars[k] = axis >= 0 ? l->locals[axis] : weft_new_index(ir, "k", WEFT_VAR_INDEX, zero, weft_int(ir, extents[k]));
        if (axis < 0)
            read = weft_substitute1(ir, read, along[k], weft_add(ir, along[k] == index ? base : zero, vars[k]->expr));
    }
    read = weft_in_tile(l, read);
    weft_box box;
    if (read->kind != WEFT_EXPR_READ ||
        !weft_describe_box(ir, read->buffer, read->args, 2, vars, (int[]){WEFT_PANEL_WIDTH, extents[1]}, &box))
        WEFT_ILLEGAL(l, "TMA cannot fetch tiles of %s as it lies", panel->read->buffer->name);
    weft_pass_box(l, &box);
    const weft_expr *slot = await_empty(l, panel->cursor, slot_elements(panel) * weft_types[read->type].bytes);
    const weft_expr *piece = weft_new_digit(l, "piece", extents[0] / WEFT_PANEL_WIDTH);
    const weft_expr *corner[] = {weft_muli(ir, piece, WEFT_PANEL_WIDTH), zero};
    const weft_expr *offset =
        weft_add(ir, weft_muli(ir, slot, slot_elements(panel)), weft_muli(ir, corner[0], extents[1]));
    weft_rewriter to_corner = weft_substitution(ir, 2, vars, corner);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &piece), false);
    weft_move_box(l, &box, weft_address(ir, panel->tiles, offset), weft_address(ir, panel->ring.full, slot), 1,
                  &to_corner);
    weft_close(l, outer);
    weft_advance(l, panel->cursor, slot);
}

const weft_expr *weft_describe_panel(weft_lowering *l, const weft_panel *panel, const weft_expr *slot,
                                     const weft_expr *first, const weft_expr *step)
{
    enum { UNIT_ELEMENTS = 8, STEPS_IN_A_PIECE = WEFT_PANEL_WIDTH / WEFT_PANEL_STEP };
    weft_ir *ir = l->ir;
    bool is_mn_major = panel->form == WEFT_MN_MAJOR;
    const weft_expr *start = weft_add(ir, weft_muli(ir, slot, slot_elements(panel)),
                                      weft_muli(ir, first, is_mn_major ? panel->depth : WEFT_PANEL_WIDTH));
    const weft_expr *block_bytes = weft_int(ir, is_mn_major ? panel->depth * WEFT_SWIZZLE_BYTES : WEFT_VECTOR_BYTES);
    const weft_expr *tile =
        weft_invoke(ir, WEFT_U64, "weft_matrix_descriptor",
                    WEFT_ARGS(weft_address(ir, panel->tiles, start), weft_int(ir, WEFT_SWIZZLE_BYTES), block_bytes));
    const weft_expr *ahead =
        is_mn_major
            ? weft_muli(ir, step, WEFT_PANEL_STEP * WEFT_PANEL_WIDTH)
            : weft_add(ir, weft_muli(ir, weft_divi(ir, step, STEPS_IN_A_PIECE), panel->points * WEFT_PANEL_WIDTH),
                       weft_muli(ir, weft_modi(ir, step, STEPS_IN_A_PIECE), WEFT_PANEL_STEP));
    return weft_add(ir, weft_let(l, "tile", tile), weft_convert(ir, WEFT_U64, weft_divi(ir, ahead, UNIT_ELEMENTS)));
}
