#include "lower/box.h"

#include "ir/affine.h"

enum { MAX_STEP = 8, MN_MAJOR_POINTS = WEFT_SWIZZLE_BYTES / 2 };

static bool add_dim(weft_ir *ir, weft_box *box, int axis, const weft_expr *subscript, int extent, int step)
{
    const weft_buffer *buffer = box->buffer;
    int at = box->map.rank++, bytes = weft_types[buffer->type].bytes;
    const weft_expr *stride = weft_muli(ir, buffer->strides[axis], bytes), *dim = buffer->dims[axis];
    if (at > 0 && weft_is_int(dim, 1))
        stride = weft_int(ir, WEFT_VECTOR_BYTES);
    bool is_chosen = subscript->has_memory && at > 0;
    if (is_chosen) /* By data, as a page is. Outside the array TMA gives zeros, as a read does. */
        subscript = weft_min(ir, weft_max(ir, subscript, weft_int(ir, -extent * step)), dim);
    box->map.dims[at] = dim;
    box->map.stride_bytes[at] = stride;
    box->map.box[at] = extent * step;
    box->map.steps[at] = step;
    box->subscripts[at] = subscript;
    if (extent * step > WEFT_MAX_BOX_SIDE || dim->least > INT32_MAX || (subscript->has_memory && !is_chosen) ||
        subscript->has_loop || (!subscript->free.count && !weft_fits_i32(subscript)) ||
        (weft_is_const(dim) && !weft_fits_i32(subscript)))
        return false;
    if (at == 0)
        return weft_is_int(stride, bytes);
    return weft_known_divisor(stride) >= WEFT_VECTOR_BYTES && stride->most > 0 && stride->least < (int64_t)1 << 40;
}

bool weft_describe_box(weft_ir *ir, const weft_buffer *buffer, const weft_expr *const *subscripts, int count,
                       const weft_var *const *vars, const int *extents, weft_box *box)
{
    bool taken[WEFT_MAX_RANK] = {0};
    box->map = (weft_tensor_map){.type = buffer->type, .swizzle_bytes = extents[0] * weft_types[buffer->type].bytes};
    box->buffer = buffer;
    if (buffer->space != WEFT_SPACE_GLOBAL || buffer->rank > WEFT_TENSOR_MAP_RANK ||
        buffer->align_bytes < WEFT_VECTOR_BYTES)
        return false;
    for (int k = 0; k < count; k++) {
        int axis = -1, users = 0;
        int64_t step;
        for (int d = 0; d < buffer->rank; d++) {
            users += weft_uses(subscripts[d], vars[k]);
            axis = weft_uses(subscripts[d], vars[k]) ? d : axis;
        }
        if (users != 1 || taken[axis] || !weft_coefficient(subscripts[axis], vars[k], &step) || step < 1 ||
            step > (k ? MAX_STEP : 1) || !add_dim(ir, box, axis, subscripts[axis], extents[k], (int)step))
            return false;
        taken[axis] = true;
    }
    for (int d = 0; d < buffer->rank; d++)
        if (!taken[d] && !add_dim(ir, box, d, subscripts[d], 1, 1))
            return false;
    const weft_expr *start = weft_substitute1(ir, box->subscripts[0], vars[0], weft_int(ir, 0));
    return weft_known_divisor(start) * weft_types[buffer->type].bytes >= WEFT_VECTOR_BYTES;
}

bool weft_ends_in_zeros(weft_ir *ir, const weft_expr *read, const weft_var *index, const weft_expr *end, int depth)
{
    if (weft_known_divisor(end) >= depth)
        return true;
    if (weft_is_op(end, WEFT_OP_MIN))
        return weft_ends_in_zeros(ir, read, index, end->args[0], depth) &&
               weft_ends_in_zeros(ir, read, index, end->args[1], depth);
    for (int k = 0; k < read->buffer->rank; k++) {
        int64_t step;
        const weft_expr *at = weft_substitute1(ir, read->args[k], index, end), *dim = read->buffer->dims[k];
        if (weft_coefficient(read->args[k], index, &step) && step == 1 &&
            (weft_proves_le(ir, dim, at) || dim == weft_max(ir, at, weft_int(ir, 0))))
            return true;
    }
    return false;
}

int weft_row_padding(int bytes, bool is_k_major)
{
    return bytes < 4 ? WEFT_VECTOR_BYTES / bytes : bytes == 4 && !is_k_major ? 8 : 4;
}

/* For mma.sync the tile is one box without a swizzle. TMA fills the padding of its rows too, with what follows them. */
static bool describe_padded(weft_ir *ir, const weft_expr *factor, int count, const weft_var *const *vars,
                            const int *extents, weft_box *box)
{
    for (int is_k_major = 1; is_k_major >= (count > 2); is_k_major--) {
        const weft_var *order[WEFT_MAX_AXES + 1];
        int padded[WEFT_MAX_AXES + 1];
        for (int k = 0; k < count; k++) {
            order[k] = vars[is_k_major ? k : 1 - k];
            padded[k] = extents[is_k_major ? k : 1 - k] +
                        (k ? 0 : weft_row_padding(weft_types[factor->type].bytes, is_k_major));
        }
        *box = (weft_box){.is_k_major = is_k_major, .pieces = 1, .layers = 1};
        if (weft_describe_box(ir, factor->buffer, factor->args, count, order, padded, box)) {
            box->map.swizzle_bytes = 0;
            return true;
        }
    }
    return false;
}

bool weft_describe_factor(weft_ir *ir, const weft_stage *stage, const weft_product *product, const weft_choice *choice,
                          weft_side side, const weft_expr *factor, const weft_var *const *locals, const weft_var *index,
                          weft_box *box)
{
    const weft_var *vars[WEFT_MAX_AXES + 1] = {index};
    int extents[WEFT_MAX_AXES + 1] = {choice->tile_k}, count = 1, sharers = side == WEFT_SIDE_N ? choice->cluster : 1;
    const weft_loop *loop = product->loop->loop;
    if (!weft_is_plain_read(ir, product->factors[side]) ||
        !weft_ends_in_zeros(ir, product->factors[side], loop->index, loop->hi, choice->tile_k) ||
        factor->kind != WEFT_EXPR_READ)
        return false;
    for (int k = stage->axis_count - 1; k >= 0; k--) {
        if (product->sides[k] == side && locals[k]) {
            vars[count] = locals[k];
            extents[count++] = choice->tile[k];
        }
    }
    if (choice->unit == WEFT_UNIT_MMA)
        return describe_padded(ir, factor, count, vars, extents, box);
    int points = extents[count - 1], rows = weft_side_tile(stage, product, choice, side);
    *box = (weft_box){
        .is_k_major = true, .layers = 1, .cut = vars[count - 1], .pieces = points > WEFT_MAX_BOX_SIDE ? 2 : sharers};
    box->piece_points = extents[count - 1] /= box->pieces;
    box->piece_rows = rows / box->pieces;
    if (points % box->pieces == 0 && rows % (8 * box->pieces) == 0 &&
        weft_describe_box(ir, factor->buffer, factor->args, count, vars, extents, box))
        return true;
    /* wgmma can also transpose 16-bit rows of 64 points. A cluster shares an odd number of such blocks by steps. */
    int blocks = (points + MN_MAJOR_POINTS - 1) / MN_MAJOR_POINTS, layers = blocks % sharers ? sharers : 1;
    *box = (weft_box){.cut = vars[1],
                      .pieces = blocks * layers,
                      .piece_rows = MN_MAJOR_POINTS / layers,
                      .piece_points = MN_MAJOR_POINTS,
                      .layers = layers};
    return weft_types[factor->type].bytes == 2 && count == 2 &&
           weft_describe_box(ir, factor->buffer, factor->args, 2, (const weft_var *[]){vars[1], index},
                             (int[]){MN_MAJOR_POINTS, choice->tile_k / layers}, box);
}

weft_box weft_fetching_box(weft_ir *ir, const weft_stage *stage, const weft_product *product, const weft_choice *choice,
                           weft_side side)
{
    const weft_var *locals[WEFT_MAX_AXES + 1] = {0}, *vars[WEFT_MAX_AXES + 1];
    const weft_expr *values[WEFT_MAX_AXES + 1], *zero = weft_int(ir, 0);
    int count = stage->axis_count;
    for (int k = 0; k <= count; k++) {
        int tile = k < count ? choice->tile[k] : choice->tile_k;
        vars[k] = k < count ? stage->axes[k] : product->loop->loop->index;
        locals[k] = tile > 1 ? weft_new_index(ir, "local", WEFT_VAR_INDEX, zero, weft_int(ir, tile)) : NULL;
        const weft_var *number = weft_new_index(ir, "tile", WEFT_VAR_LOCAL, zero, weft_ceil_div(ir, vars[k]->hi, tile));
        values[k] = weft_add(ir, weft_muli(ir, number->hi->most > 1 ? number->expr : zero, tile),
                             locals[k] ? locals[k]->expr : zero);
    }
    const weft_expr *factor = weft_substitute(ir, product->factors[side], count + 1, vars, values);
    weft_box box;
    return weft_describe_factor(ir, stage, product, choice, side, factor, locals, locals[count], &box) ? box
                                                                                                       : (weft_box){0};
}

bool weft_can_fetch(weft_ir *ir, const weft_stage *stage, const weft_product *product, const weft_choice *choice,
                    weft_side side)
{
    return weft_fetching_box(ir, stage, product, choice, side).pieces > 0;
}

void weft_pass_box(weft_lowering *l, weft_box *box)
{
    const weft_var *var =
        weft_new_var(l->ir, weft_format(l->arena, "map_of_%s", box->buffer->name), WEFT_U64, WEFT_VAR_LOCAL);
    weft_plan_arg plan = {.kind = WEFT_ARG_TENSOR_MAP,
                          .place = box->buffer->place,
                          .map = weft_copy(l->arena, &box->map, 1, sizeof box->map)};
    WEFT_PUSH(l->arena, l->function->args, (weft_function_arg){.plan = plan, .buffer = box->buffer, .var = var});
    box->argument = var->expr;
    weft_lowering early = *l;
    early.frame = l->preamble;
    weft_put_call(&early, "weft_prefetch_tensormap", 1, &box->argument);
}

static const char *define_move(weft_lowering *l, int rank, bool loads, int blocks)
{
    const char *name = weft_format(l->arena, "weft_tma_%s_%dd",
                                   !loads       ? "store"
                                   : blocks > 1 ? "multicast"
                                                : "load",
                                   rank);
    weft_text parameters = {.arena = l->arena}, numbers = parameters, operands = parameters;
    for (int k = 0; k < rank; k++) {
        weft_append(&parameters, ", int x%d", k);
        weft_append(&numbers, "%s%%%d", k ? ", " : "", k + 2 + loads);
        weft_append(&operands, ", \"r\"(x%d)", k);
    }
    const char *instruction = weft_format(l->arena, "global.shared::cta.bulk_group [%%1, {%s}], [%%0]", numbers.bytes);
    if (loads)
        instruction = weft_format(
            l->arena,
            "shared::cluster.global.mbarrier::complete_tx::bytes%s\"\n                 \" [%%0], [%%1, {%s}], [%%2]%s",
            blocks > 1 ? ".multicast::cluster" : "", numbers.bytes,
            blocks > 1 ? weft_format(l->arena, ", %d", (1 << blocks) - 1) : "");
    weft_support(l,
                 weft_format(l->arena,
                             "WEFT_DEVICE void %s(void *tile, const weft_tensor_map *map%s%s)\n{\n"
                             "    asm volatile(\"cp.async.bulk.tensor.%dd.%s;\"\n"
                             "                 :: \"r\"(weft_shared_address(tile)), \"l\"(map)%s%s : \"memory\");\n}\n",
                             name, loads ? ", void *barrier" : "", parameters.bytes, rank, instruction,
                             loads ? ", \"r\"(weft_shared_address(barrier))" : "", operands.bytes));
    return name;
}

void weft_move_box(weft_lowering *l, const weft_box *box, const weft_expr *shared, const weft_expr *barrier, int blocks,
                   weft_rewriter *to_corner)
{
    const weft_expr *args[3 + WEFT_TENSOR_MAP_RANK] = {shared, box->argument, barrier};
    int count = barrier ? 3 : 2;
    for (int k = 0; k < box->map.rank; k++)
        args[count++] = weft_lower(l, weft_rewrite(to_corner, box->subscripts[k]));
    weft_put_call(l, define_move(l, box->map.rank, barrier, blocks), count, args);
}

/* The source's K block, with `index` for the steps in it. */
static weft_box box_of(weft_lowering *l, weft_held_tile *held, int source, const weft_expr *k_block,
                       const weft_var *index)
{
    const weft_product *product = &held->products[source];
    const weft_expr *at = weft_add(l->ir, weft_muli(l->ir, k_block, l->choice->tile_k), index->expr);
    const weft_expr *factor =
        weft_in_tile(l, weft_substitute1(l->ir, held->tile.sources[source], product->loop->loop->index, at));
    weft_box box;
    if (!weft_describe_factor(l->ir, l->stage, product, l->choice, (weft_side)weft_side_of(&held->tile), factor,
                              l->locals, index, &box) ||
        box.is_k_major != weft_is_k_major(&held->tile))
        WEFT_ILLEGAL(l, "TMA cannot fetch such tiles of the product's factors");
    if (!held->maps[source]) {
        weft_pass_box(l, &box);
        held->maps[source] = box.argument;
    }
    box.argument = held->maps[source];
    return box;
}

/* In a cluster each block fetches its share of B's pieces for all. */
void weft_copy_by_tma(weft_tile_lowering *t, const weft_tile_op *load)
{
    weft_lowering *l = t->l;
    weft_ir *ir = l->ir;
    weft_held_tile *held = weft_held(load->result);
    int depth = l->choice->tile_k, sharers = weft_side_of(&held->tile) == WEFT_AXIS_N ? l->choice->cluster : 1;
    const weft_expr *zero = weft_int(ir, 0);
    for (int source = 0; source < WEFT_COUNT(held->maps) && held->tile.sources[source]; source++) {
        const weft_var *vars[WEFT_MAX_AXES + 1] = {weft_new_index(ir, "k", WEFT_VAR_INDEX, zero, weft_int(ir, depth))};
        const weft_expr *values[WEFT_MAX_AXES + 1];
        weft_box box = box_of(l, held, source, load->k_block, vars[0]);
        const weft_expr *turn = weft_new_digit(l, "piece", box.pieces / sharers);
        const weft_expr *piece = weft_add(ir, weft_muli(ir, turn, sharers), weft_modi(ir, l->block, sharers));
        int count = 1;
        for (int k = 0; k < l->stage->axis_count; k++) {
            vars[count] = l->locals[k];
            values[count] =
                l->locals[k] == box.cut ? weft_muli(ir, weft_divi(ir, piece, box.layers), box.piece_points) : zero;
            count += l->locals[k] != NULL;
        }
        values[0] = weft_muli(ir, weft_modi(ir, piece, box.layers), depth / box.layers);
        weft_rewriter to_corner = weft_substitution(ir, count, vars, values);
        const weft_expr *offset =
            weft_add(ir, weft_offset_in_tile(ir, &held->tile, load->slot, zero, zero),
                     weft_muli(ir, weft_addi(ir, piece, source * box.pieces), box.piece_rows * depth));
        weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &turn), false);
        weft_move_box(l, &box, weft_address(ir, held->buffer, offset), weft_address(ir, load->ring->full, load->slot),
                      sharers, &to_corner);
        weft_close(l, outer);
    }
}
