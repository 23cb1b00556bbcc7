/* A product's results leave through shared memory and TMA, so that the warps can go on to their next tile. Each warp
 * has two buffers of its own, and waits for no other warp. */
#include "lower/wgmma.h"

enum { WARP_ROWS = 16, SWIZZLE_ALIGN_BYTES = 1024 };

/* The copy engine stops at the array's ends, so those must be the ends of the axes. */
static bool covers_exactly(const weft_lowering *l, const weft_store *store)
{
    for (int k = 0; k < l->stage->axis_count; k++) {
        bool is_matched = !l->locals[k];
        for (int d = 0; d < store->buffer->rank; d++)
            is_matched |=
                store->subscripts[d] == l->stage->axes[k]->expr && store->buffer->dims[d] == l->stage->axes[k]->hi;
        if (!is_matched)
            return false;
    }
    return l->stage->stores.count == 1 && !store->adds && weft_is_int(store->guard, 1);
}

static weft_box describe_strip(weft_lowering *l, const weft_product *product, int columns)
{
    const weft_store *store = weft_placed_stage(l, false)->stores.items;
    const weft_var *vars[2 * WEFT_MAX_AXES];
    int extents[2 * WEFT_MAX_AXES], count = 0;
    bool fits = covers_exactly(l, l->stage->stores.items);
    for (int side = 1; side >= 0; side--) {
        int left = side ? columns : WARP_ROWS;
        for (int k = l->stage->axis_count - 1; k >= 0 && left > 1; k--) {
            if (product->sides[k] != (weft_side)side || !l->locals[k])
                continue;
            vars[count] = l->locals[k];
            extents[count] = side ? left : WEFT_MIN(left, l->choice->tile[k]);
            fits &= left % extents[count] == 0 && l->choice->tile[k] % extents[count] == 0;
            left /= extents[count++];
        }
    }
    weft_box box;
    if (!fits || !weft_describe_box(l->ir, store->buffer, store->subscripts, count, vars, extents, &box))
        WEFT_ILLEGAL(l, "TMA cannot store this result");
    weft_pass_box(l, &box);
    return box;
}

void weft_put_bulk_store(weft_lowering *l, const weft_product *product, const weft_group_tile *mine)
{
    weft_ir *ir = l->ir;
    const weft_expr *value = weft_placed_stage(l, true)->stores.items->value;
    int bytes = weft_types[value->type].bytes, columns = WEFT_ROW_BYTES / bytes, unit = WEFT_VECTOR_BYTES / bytes;
    weft_box box = describe_strip(l, product, columns);
    int64_t strips;
    weft_exprs digits = weft_digits_of(l, WEFT_ARGS(mine->band, mine->strip));
    const weft_expr *number = weft_flat_index(ir, digits, &strips);
    int buffers = strips % 2 ? 1 : 2;
    const weft_buffer *shared =
        weft_new_shared(l, "leaving", value->type, (int64_t)4 * l->choice->warps_m * buffers * WARP_ROWS * columns,
                        SWIZZLE_ALIGN_BYTES);
    const weft_expr *first = weft_muli(
        ir, weft_add(ir, weft_muli(ir, mine->warp, buffers), weft_modi(ir, number, buffers)), WARP_ROWS * columns);
    const weft_expr *row = mine->within[0], *column = mine->within[1];
    const weft_expr *swizzled = weft_operate2(ir, WEFT_OP_BIT_XOR, weft_divi(ir, column, unit), weft_modi(ir, row, 8));
    const weft_expr *offset = weft_add(ir, weft_muli(ir, row, columns),
                                       weft_add(ir, weft_muli(ir, swizzled, unit), weft_modi(ir, column, unit)));

    weft_frame *outside = weft_open_digits(l, digits, false);
    value = weft_keep(l, "result", weft_lower(l, value));
    weft_put_call(l, weft_format(l->arena, "weft_wait_stores<%d>", buffers - 1), 0, NULL);
    weft_put_call(l, "__syncwarp", 0, NULL);
    weft_put_store(l, weft_load(ir, shared, weft_add(ir, first, offset)), value);
    weft_put_call(l, "weft_fence_async", 0, NULL);
    weft_put_call(l, "__syncwarp", 0, NULL);

    weft_lowering at_corner = *l;
    const weft_var *vars[WEFT_MAX_AXES];
    const weft_expr *values[WEFT_MAX_AXES];
    int count = 0;
    for (int side = 0; side < 2; side++)
        weft_place_side(&at_corner, product, side, mine->corner[side]);
    for (int k = 0; k < l->stage->axis_count; k++) {
        vars[count] = l->locals[k];
        values[count] = at_corner.places[k];
        count += l->locals[k] != NULL;
    }
    weft_rewriter to_corner = weft_substitution(ir, count, vars, values);
    weft_open_if(l, weft_eqi(ir, mine->lane, 0));
    weft_move_box(l, &box, weft_address(ir, shared, first), NULL, 1, &to_corner);
    weft_put_call(l, "weft_commit_stores", 0, NULL);
    weft_close(l, outside);
}
