/* The factors of a chain in shared memory, and how TMA or the threads fetch them. */
#include "lower/chain.h"

enum { LEAST_RUN = 8 }; /* The rows of one swizzle. */
enum { PADDING = 8 };   /* Without a swizzle, it puts the rows of one ldmatrix in different banks. */

/* A panel's piece in so many rows, which start at `row`. `vars` gets the variables that run along it and across. */
static bool describe_run(weft_chaining *c, const weft_panel *panel, const weft_expr *row, int rows,
                         const weft_expr *k_block, const weft_var *vars[2], weft_box *box)
{
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    bool is_k_major = weft_is_k_major(panel->tile);
    const weft_var *along[] = {is_k_major ? panel->step : panel->point, is_k_major ? panel->point : panel->step};
    const weft_expr *zero = weft_int(ir, 0), *read = panel->tile->sources[0];
    int extents[] = {panel->tile->shape[is_k_major ? WEFT_AXIS_K : weft_side_of(panel->tile)], rows};
    for (int k = 0; k < 2; k++) {
        int axis = weft_axis_of(l->stage, along[k]->expr);
        vars[k] = axis >= 0 ? l->locals[axis] : weft_new_index(ir, "k", WEFT_VAR_INDEX, zero, weft_int(ir, extents[k]));
        const weft_expr *start = along[k] == c->chain->index ? weft_muli(ir, k_block, l->choice->tile_k) : zero;
        if (axis < 0)
            read =
                weft_substitute1(ir, read, along[k], weft_add(ir, weft_add(ir, start, k ? row : zero), vars[k]->expr));
    }
    read = weft_in_tile(l, read);
    extents[0] = WEFT_PANEL_WIDTH;
    return read->kind == WEFT_EXPR_READ && weft_describe_box(ir, read->buffer, read->args, 2, vars, extents, box);
}

/* Rows that a table chooses, as the pages of a cache, come in the longest runs that are neighbours in their array. */
static void fetch_panel(void *chaining, const weft_tile_op *load)
{
    weft_chaining *c = chaining;
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_panel *panel = &c->panels[load->number];
    const weft_tile *tile = panel->tile;
    bool is_k_major = weft_is_k_major(tile);
    int width = tile->shape[is_k_major ? WEFT_AXIS_K : weft_side_of(tile)];
    int height = tile->shape[is_k_major ? weft_side_of(tile) : WEFT_AXIS_K], rows = height;
    const weft_var *vars[2];
    const weft_expr *zero = weft_int(ir, 0), *run = zero;
    weft_box box;
    while (!describe_run(c, panel, weft_muli(ir, run, rows), rows, load->k_block, vars, &box)) {
        if ((is_k_major ? panel->point : panel->step) != c->chain->index || rows == LEAST_RUN)
            WEFT_ILLEGAL(l, "TMA cannot fetch tiles of %s as it lies", tile->sources[0]->buffer->name);
        rows = rows % (2 * LEAST_RUN) || rows & (rows - 1) ? rows & -rows : rows / 2;
        run = weft_new_digit(l, "run", height / rows);
    }
    weft_pass_box(l, &box);
    const weft_expr *piece = weft_new_digit(l, "piece", width / WEFT_PANEL_WIDTH);
    const weft_expr *corner[] = {weft_muli(ir, piece, WEFT_PANEL_WIDTH), zero}, *row = weft_muli(ir, run, rows);
    const weft_expr *offset =
        weft_offset_in_tile(ir, tile, load->slot, is_k_major ? row : corner[0], is_k_major ? corner[0] : row);
    weft_rewriter to_corner = weft_substitution(ir, 2, vars, corner);
    weft_exprs entries = weft_collect(ir, box.subscripts, box.map.rank, WEFT_EXPR_READ);
    WEFT_EACH (entry, entries) { /* A load after a copy would wait for its turn, so the table is read first. */
        const weft_expr *read = weft_rewrite(&to_corner, *entry);
        if (run->var && weft_uses(read, run->var))
            weft_remember(l, read, weft_keep(l, read->buffer->name, weft_lower(l, read)));
    }
    weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(run, piece)), false);
    weft_move_box(l, &box, weft_address(ir, weft_held(panel->tile)->buffer, offset),
                  weft_address(ir, load->ring->full, load->slot), 1, &to_corner);
}

/* An inner product takes whole instructions, so it needs zeros past its last step. */
static void copy_panel(void *chaining, const weft_tile_op *load)
{
    weft_chaining *c = chaining;
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_panel *panel = &c->panels[load->number];
    const weft_tile *tile = panel->tile;
    if (load->kind == WEFT_TILE_DEPOSIT) {
        weft_copy_by_threads(&c->base, load);
        return;
    }
    bool is_k_major = weft_is_k_major(tile);
    int points = tile->shape[weft_side_of(tile)], depth = tile->shape[WEFT_AXIS_K];
    weft_cut cut = weft_cut_into_runs(l, load, is_k_major ? depth : points, points * depth);
    const weft_var *vars[] = {panel->point, panel->step};
    const weft_expr *within[] = {is_k_major ? cut.row : cut.place, is_k_major ? cut.place : cut.row}, *values[2];
    for (int k = 0; k < 2; k++) {
        int axis = weft_axis_of(l->stage, vars[k]->expr);
        values[k] = axis >= 0 ? weft_add(ir, l->origins[axis], within[k])
                    : vars[k] == c->chain->index
                        ? weft_add(ir, weft_muli(ir, load->k_block, l->choice->tile_k), within[k])
                        : within[k];
    }
    const weft_expr *offset = weft_offset_in_tile(ir, tile, load->slot, within[0], within[1]);
    const weft_expr *value = l->choice->decode ? weft_unstored_factor(ir, c->chain, tile->sources[0]) : NULL;
    weft_copy_share(
        l, load,
        (weft_share){weft_in_tile(l, weft_substitute(ir, value ? value : tile->sources[0], 2, vars, values)),
                     panel->step == c->chain->index ? weft_truth(ir, true) : weft_lt(ir, values[1], panel->step->hi),
                     weft_load_if(ir, weft_held(panel->tile)->buffer, offset, cut.exists, weft_zero(ir, tile->type))});
}

weft_tile *weft_add_panel(weft_chaining *c, weft_tile_ops *ops, const weft_expr *k_block, const weft_expr *read,
                          const weft_var *point, const weft_var *step, int points, int depth)
{
    weft_lowering *l = c->base.l;
    bool by_tma = l->choice->unit == WEFT_UNIT_WGMMA;
    if (!weft_is_plain_read(l->ir, read))
        WEFT_ILLEGAL(l, "a chain's factors must be arrays, with zeros outside");
    weft_tile tile = {weft_format(l->arena, "ring_%s", read->buffer->name), read->type,        WEFT_IN_SHARED,
                      .swizzle_bytes = by_tma ? WEFT_SWIZZLE_BYTES : 0,     .sources = {read}, .is_resident = !k_block};
    weft_tile_axis side = k_block ? WEFT_AXIS_N : WEFT_AXIS_M;
    bool is_k_major = false;
    for (int k = 0; k < read->buffer->rank; k++)
        is_k_major |= weft_is_int(read->buffer->strides[k], 1) && weft_uses(read->args[k], step);
    weft_tile_axis along = is_k_major ? WEFT_AXIS_K : side, across = is_k_major ? side : WEFT_AXIS_K;
    tile.shape[side] = points;
    tile.shape[WEFT_AXIS_K] = depth;
    weft_repeat_layout(&tile.layout, WEFT_OFFSET, by_tma ? WEFT_PANEL_WIDTH : tile.shape[along] + PADDING, along, NULL);
    weft_repeat_layout(&tile.layout, WEFT_OFFSET, tile.shape[across], across, NULL);
    if (by_tma)
        weft_repeat_layout(&tile.layout, WEFT_OFFSET, tile.shape[along] / WEFT_PANEL_WIDTH, along, NULL);
    weft_panel *panel = &c->panels[c->panel_count];
    *panel = (weft_panel){&weft_new_tile(&c->base, tile)->tile, point, step};
    weft_add_tile_op(l->ir, ops,
                     (weft_tile_op){WEFT_TILE_LOAD, .result = panel->tile, .k_block = k_block,
                                    .write = by_tma ? fetch_panel : copy_panel, .number = c->panel_count++});
    return panel->tile;
}
