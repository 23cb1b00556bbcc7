/* A product's results leave through shared memory, where each warp has buffers of its own and waits for no other. With
 * TMA the warps can go on to their next tile at once. */
#include "lower/warpgroup.h"

enum { WARP_ROWS = 16, MOST_RESULTS = 4, COLUMN_GRANULE = 8 };

/* With swapped sides a strip leaves transposed, so it may have any number of columns that a warp's buffers hold: all of
 * them in one, or a part in each of two. */
int weft_strip_columns(const weft_choice *choice, int columns, int bytes)
{
    int strip = WEFT_SWIZZLE_BYTES / bytes;
    if (!weft_swaps_sides(choice))
        return strip;
    if (columns <= 2 * strip)
        return columns;
    while (strip > COLUMN_GRANULE && columns % (2 * strip))
        strip -= COLUMN_GRANULE;
    return strip;
}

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
    return !store->adds && weft_is_int(store->guard, 1);
}

static weft_box describe_strip(weft_lowering *l, const weft_product *product, int number, int columns)
{
    const weft_store *store = &weft_placed_stage(l, false)->stores.items[number];
    const weft_var *vars[2 * WEFT_MAX_AXES];
    int extents[2 * WEFT_MAX_AXES], count = 0;
    bool fits = number < MOST_RESULTS && covers_exactly(l, &l->stage->stores.items[number]) &&
                store->buffer->type == l->stage->stores.items->buffer->type;
    for (int turn = 0; turn < 2; turn++) { /* The side of the result's last axis comes first. */
        int side = turn == weft_swaps_sides(l->choice), left = side ? columns : WARP_ROWS;
        for (int k = l->stage->axis_count - 1; k >= 0 && left > 1; k--) {
            if (product->sides[k] != (weft_side)side || !l->locals[k])
                continue;
            vars[count] = l->locals[k];
            extents[count] = turn ? WEFT_MIN(left, l->choice->tile[k]) : left;
            fits &= left % extents[count] == 0 && l->choice->tile[k] % extents[count] == 0;
            left /= extents[count++];
        }
    }
    weft_box box;
    if (!fits || !weft_describe_box(l->ir, store->buffer, store->subscripts, count, vars, extents, &box) ||
        box.map.swizzle_bytes < weft_target_of(l->machine)->copies[WEFT_COPY_TMA_STORE]->least_bytes)
        WEFT_ILLEGAL(l, "TMA cannot store this result");
    weft_pass_box(l, &box);
    return box;
}

/* One lane hands the warp's strip to the copy engine. */
static void send_strip(weft_lowering *l, const weft_product *product, const weft_group_tile *mine, const weft_box *box,
                       const weft_expr *address)
{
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
    weft_rewriter to_corner = weft_substitution(l->ir, count, vars, values);
    weft_frame *outer = weft_open_if(l, weft_eqi(l->ir, mine->lane, 0));
    weft_move_box(l, box, address, NULL, 1, &to_corner);
    weft_put_call(l, "weft_cp_async_bulk_commit_group", 0, NULL);
    weft_close(l, outer);
}

/* Several results of one type take the buffers in turn. */
void weft_put_bulk_store(weft_lowering *l, const weft_product *product, const weft_group_tile *mine)
{
    weft_ir *ir = l->ir;
    const weft_store *stores = weft_placed_stage(l, true)->stores.items;
    weft_type type = stores->value->type;
    int results = l->stage->stores.count, bytes = weft_types[type].bytes;
    int columns = COLUMN_GRANULE * (int)weft_digit_count(mine->eighth), unit = WEFT_VECTOR_BYTES / bytes;
    weft_box *boxes = WEFT_NEW_ARRAY(l->arena, weft_box, results);
    for (int k = 0; k < results; k++)
        boxes[k] = describe_strip(l, product, k, columns);
    int64_t strips;
    weft_exprs digits = weft_digits_of(l, WEFT_ARGS(mine->band, mine->strip));
    const weft_expr *strip = weft_flat_index(ir, digits, &strips);
    int buffers = strips * results % 2 ? 1 : 2;
    const weft_buffer *shared = weft_new_shared(
        l, "leaving", type, weft_digit_count(mine->warp) * buffers * WARP_ROWS * columns, WEFT_SWIZZLE_ALIGN_BYTES);
    bool swaps = weft_swaps_sides(l->choice);
    int width = swaps ? WARP_ROWS : columns; /* Of a row in the buffer. */
    const weft_expr *row = mine->within[swaps], *column = mine->within[!swaps];
    const weft_expr *line = weft_modi(ir, weft_divi(ir, row, WEFT_SWIZZLE_BYTES / (width * bytes)), width / unit);
    const weft_expr *swizzled = weft_operate2(ir, WEFT_OP_BIT_XOR, weft_divi(ir, column, unit), line);
    const weft_expr *offset = weft_add(ir, weft_muli(ir, row, width),
                                       weft_add(ir, weft_muli(ir, swizzled, unit), weft_modi(ir, column, unit)));

    weft_frame *outside = weft_open_digits(l, digits, false);
    for (int k = 0; k < results; k++) {
        const weft_expr *number = weft_addi(ir, weft_muli(ir, strip, results), k);
        const weft_expr *first = weft_muli(
            ir, weft_add(ir, weft_muli(ir, mine->warp, buffers), weft_modi(ir, number, buffers)), WARP_ROWS * columns);
        const weft_expr *value = weft_keep(l, "result", weft_share_divisors(l, weft_lower(l, stores[k].value)));
        weft_put_call(l, weft_format(l->arena, "weft_cp_async_bulk_wait_group_read<%d>", buffers - 1), 0, NULL);
        weft_put_call(l, "__syncwarp", 0, NULL);
        weft_put_store(l, weft_load(ir, shared, weft_add(ir, first, offset)), value);
        weft_put_call(l, "weft_fence_proxy_async", 0, NULL);
        weft_put_call(l, "__syncwarp", 0, NULL);
        send_strip(l, product, mine, &boxes[k], weft_address(ir, shared, first));
    }
    weft_close(l, outside);
}

/* For a result that TMA cannot store. A warp turns 8 rows at a time in shared memory, and stores along them. */
void weft_put_row_store(weft_lowering *l, const weft_product *product, const weft_group_tile *mine)
{
    enum { ROWS = WARP_ROWS / 2, LANES = 32 };
    weft_ir *ir = l->ir;
    const weft_store *store = weft_placed_stage(l, true)->stores.items;
    if (l->stage->stores.count > 1 || !covers_exactly(l, l->stage->stores.items) || weft_swaps_sides(l->choice))
        WEFT_ILLEGAL(l, "only a whole array can be stored by rows, and not with swapped sides");
    int columns = COLUMN_GRANULE * (int)weft_digit_count(mine->eighth), pitch = columns / 16 * 16 + 8;
    const weft_buffer *shared = weft_new_shared(l, "leaving", store->value->type,
                                                weft_digit_count(mine->warp) * ROWS * pitch, WEFT_VECTOR_BYTES);
    const weft_expr *first = weft_muli(ir, mine->warp, ROWS * pitch), *row;
    weft_frame *outside = weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(mine->band, mine->strip, mine->half)), false);
    const weft_expr *place = weft_add(ir, weft_muli(ir, weft_divi(ir, mine->lane, 4), pitch), mine->within[1]);
    weft_put_store(l, weft_load(ir, shared, weft_add(ir, first, place)),
                   weft_share_divisors(l, weft_lower(l, store->value)));
    weft_put_call(l, "__syncwarp", 0, NULL);

    weft_frame *outer = weft_open_for(l, "row", weft_int(ir, ROWS), ROWS, &row);
    const weft_expr *turn = weft_new_digit(l, "turn", (columns + LANES - 1) / LANES);
    const weft_expr *column = weft_add(ir, weft_muli(ir, turn, LANES), mine->lane);
    const weft_expr *is_mine = weft_lti(ir, column, columns);
    const weft_expr *value =
        weft_keep(l, "result",
                  weft_load_if(ir, shared, weft_add(ir, first, weft_add(ir, weft_muli(ir, row, pitch), column)),
                               is_mine, weft_zero(ir, shared->type)));
    weft_lowering along = *l;
    weft_place_side(&along, product, 0,
                    weft_add(ir, mine->corner[0], weft_add(ir, weft_muli(ir, mine->half, ROWS), row)));
    weft_place_side(&along, product, 1, weft_add(ir, mine->corner[1], column));
    store = weft_placed_stage(&along, true)->stores.items;
    const weft_expr *guard = weft_and(ir, is_mine, weft_inside(ir, store->buffer, store->subscripts));
    const weft_expr *offset = weft_lower(l, weft_offset(ir, store->buffer, store->subscripts));
    weft_put_store(l, weft_load_if(ir, store->buffer, offset, weft_lower(l, guard), weft_zero(ir, shared->type)),
                   value);
    weft_close(l, outer);
    weft_put_call(l, "__syncwarp", 0, NULL);
    weft_close(l, outside);
}
