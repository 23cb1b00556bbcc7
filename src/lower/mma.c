/* A sum of products on mma.sync. A warp's tile is made of 16 x 16 squares, each of them two instructions wide. */
#include "lower/lowering.h"

extern const char weft_support_ldmatrix[];

typedef struct {
    weft_product product;
    const weft_instruction *instruction;
    const weft_expr *lane, *starts[2], *squares[2]; /* By side: the warp's first point, and the digit of its squares. */
    const weft_expr *eighth, *half, *pair;          /* The digits within a square. */
    const weft_expr *sums;
} warp_tile;

void weft_place_side(weft_lowering *l, const weft_product *product, weft_side side, const weft_expr *flat)
{
    int left = weft_side_tile(l->stage, product, l->choice, side);
    for (int k = l->stage->axis_count - 1; k >= 0; k--) {
        if (product->sides[k] == side) {
            left /= l->choice->tile[k];
            l->places[k] = left > 1 || !l->locals[k] ? weft_modi(l->ir, flat, l->choice->tile[k]) : flat;
            flat = weft_divi(l->ir, flat, l->choice->tile[k]);
        }
    }
}

const char *weft_name_factors(weft_lowering *l, const weft_product *product)
{
    const char *a = weft_types[product->factors[0]->type].name, *b = weft_types[product->factors[1]->type].name;
    return a == b ? a : weft_format(l->arena, "%s_%s", a, b);
}

static const char *define_instruction(weft_lowering *l, const warp_tile *tile)
{
    const weft_instruction *instruction = tile->instruction;
    bool is_double = instruction->type == WEFT_F64, is_float = weft_types[instruction->type].is_float;
    const char *name = weft_format(l->arena, "weft_mma_of_%s_", weft_name_factors(l, &tile->product));
    const char *sum = is_double ? "double" : is_float ? "float" : "int", *word = is_double ? "double" : "unsigned";
    char s = is_double ? 'd' : is_float ? 'f' : 'r', w = is_double ? 'd' : 'r';
    weft_support(
        l, weft_format(
               l->arena,
               "static __device__ __forceinline__ void %s(%s *d, const %s *a, const %s *b)\n{\n"
               "    asm(\"mma.sync.aligned.m16n8k%d.row.col.%s \"\n"
               "        \"{%%0, %%1, %%2, %%3}, {%%4, %%5, %%6, %%7}, {%%8, %%9}, {%%0, %%1, %%2, %%3};\"\n"
               "        : \"+%c\"(d[0]), \"+%c\"(d[1]), \"+%c\"(d[2]), \"+%c\"(d[3])\n"
               "        : \"%c\"(a[0]), \"%c\"(a[1]), \"%c\"(a[2]), \"%c\"(a[3]), \"%c\"(b[0]), \"%c\"(b[1]));\n}\n",
               name, sum, word, word, instruction->depth, instruction->types, s, s, s, s, w, w, w, w, w, w));
    return name;
}

static const weft_expr *address_of(weft_ir *ir, const weft_expr *load)
{
    return weft_address(ir, load->buffer, load->args[0]);
}

/* Four registers for each square: one for each of its halves along the side and along the depth. A takes the side's
 * halves first, and B the depth's. Returns the address of a square's first register. */
static const weft_expr *load_squares(weft_lowering *l, const warp_tile *w, const weft_operand *operand, weft_side side,
                                     const weft_expr *slot, const weft_expr *index)
{
    weft_ir *ir = l->ir;
    bool by_matrices = weft_types[w->product.type].bytes < 4, is_double = w->product.type == WEFT_F64;
    const weft_expr *quarter = weft_new_digit(l, "quarter", 4);
    weft_exprs digits = weft_digits_of(l, WEFT_ARGS(w->squares[side], quarter));
    const weft_expr *words = weft_fragment(l, side ? "b" : "a", is_double ? WEFT_F64 : WEFT_U32, digits);
    const weft_expr *first = address_of(ir, weft_at(ir, words, quarter, weft_int(ir, 0)));
    const weft_expr *which = by_matrices ? weft_divi(ir, w->lane, 8) : quarter;
    const weft_expr *halves[] = {weft_modi(ir, which, 2), weft_divi(ir, which, 2)};
    const weft_expr *point = weft_add(
        ir, w->starts[side], weft_add(ir, weft_muli(ir, w->squares[side], 16), weft_muli(ir, halves[side], 8)));
    index = weft_add(ir, index, weft_muli(ir, halves[!side], w->instruction->depth / 2));
    weft_frame *outer = weft_open_digits(l, by_matrices ? weft_without(l, digits, quarter) : digits, false);
    if (by_matrices) {
        const weft_expr **row = operand->index_is_fastest ? &point : &index;
        *row = weft_add(ir, *row, weft_modi(ir, w->lane, 8));
        weft_put_call(
            l, operand->index_is_fastest ? "weft_load_matrices<false>" : "weft_load_matrices<true>",
            WEFT_ARGS(first, weft_address(ir, operand->buffer, weft_staged_offset(ir, operand, slot, point, index))));
    } else {
        point = weft_add(ir, point, weft_divi(ir, w->lane, 4));
        index = weft_add(ir, index, weft_modi(ir, w->lane, 4));
        const weft_expr *value = weft_load(ir, operand->buffer, weft_staged_offset(ir, operand, slot, point, index));
        weft_assign(l, words, is_double ? value : weft_invoke(ir, WEFT_U32, "weft_to_tf32", 1, &value));
    }
    weft_close(l, outer);
    return first;
}

static void consume(weft_lowering *l, const weft_staging *staging, const weft_expr *slot, const weft_expr *base)
{
    (void)base;
    weft_ir *ir = l->ir;
    const warp_tile *w = staging->data;
    const weft_expr *step = weft_new_digit(l, "step", l->choice->depth / w->instruction->depth), *words[2],
                    *zero = weft_int(ir, 0);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &step), false);
    for (int side = 0; side < 2; side++)
        words[side] =
            load_squares(l, w, &staging->operands.items[side], side, slot, weft_muli(ir, step, w->instruction->depth));
    weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(w->squares[0], w->squares[1], w->eighth)), false);
    const weft_expr *sums = weft_at(ir, weft_at(ir, w->sums, w->half, zero), w->pair, zero);
    const weft_expr *b =
        weft_address(ir, words[1]->buffer, weft_add(ir, words[1]->args[0], weft_muli(ir, w->eighth, 2)));
    weft_put_call(l, define_instruction(l, w), WEFT_ARGS(address_of(ir, sums), words[0], b));
    weft_close(l, outer);
}

/* The padding puts the rows that one load touches in different banks. */
static weft_operand lay_out_factor(weft_lowering *l, const warp_tile *w, const weft_loop *loop, weft_side side)
{
    int bytes = weft_types[w->product.type].bytes;
    const weft_expr *factor = weft_in_tile(l, w->product.factors[side]);
    factor = weft_substitute1(l->ir, factor, w->product.loop->loop->index, loop->index->expr);
    weft_operand operand = weft_describe_operand(l, loop, factor);
    operand.axis_count = 0;
    for (int k = 0; k < l->stage->axis_count; k++)
        if (w->product.sides[k] == side && l->locals[k])
            operand.axes[operand.axis_count++] = k;
    operand.points = weft_side_tile(l->stage, &w->product, l->choice, side);
    bool index_is_fastest = bytes == 1 || operand.dense_axis != operand.axes[operand.axis_count - 1];
    weft_lay_out_operand(l, &operand, index_is_fastest,
                         bytes < 4                         ? WEFT_VECTOR_BYTES / bytes
                         : bytes == 4 && !index_is_fastest ? 8
                                                           : 4);
    return operand;
}

static void put_tile(weft_lowering *l, void *data)
{
    warp_tile *w = data;
    const weft_expr *loop = weft_in_tile(l, w->product.loop);
    weft_exprs digits = weft_digits_of(l, WEFT_ARGS(w->squares[0], w->squares[1], w->eighth, w->half, w->pair));
    weft_sum_blocks blocks =
        weft_plan_sum_blocks(l, loop->loop, weft_chunks_as_turns(l, loop->loop, w->instruction->depth));
    weft_state state = weft_open_sum_blocks(l, &blocks, digits, NULL);
    weft_staging staging = {loop->loop, {0}, true, consume, w, &blocks};
    for (int side = 0; side < 2; side++) {
        weft_operand operand = lay_out_factor(l, w, loop->loop, side);
        WEFT_PUSH(l->arena, staging.operands, operand);
    }
    w->sums = state[0];
    weft_run_chunks(l, &staging);
    state = weft_add_totals(l, &blocks, state);
    weft_frame *outer = l->frame;
    weft_join_pieces(l, loop->loop, state);
    weft_remember(l, weft_in_thread(l, loop), state);
    weft_finish_points(l);
    weft_close(l, outer);
}

void weft_lower_mma(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    warp_tile w = {.eighth = weft_new_digit(l, "eighth", 2),
                   .half = weft_new_digit(l, "half", 2),
                   .pair = weft_new_digit(l, "pair", 2)};
    w.product = weft_product_of(l->pipeline, l->stage);
    w.instruction = weft_instruction_for(l->pipeline->request, WEFT_UNIT_MMA, &w.product);
    weft_support(l, weft_support_ldmatrix);
    weft_plan_grid(l, -1);
    w.lane = weft_let_index(l, "lane", WEFT_VAR_THREAD, weft_modi(ir, l->thread, 32), weft_int(ir, 32));
    const weft_expr *warps[] = {weft_divi(ir, l->thread, 32 * c->warps_n),
                                weft_modi(ir, weft_divi(ir, l->thread, 32), c->warps_n)};
    const weft_expr *within[] = {
        weft_add(ir, weft_muli(ir, w.half, 8), weft_divi(ir, w.lane, 4)),
        weft_add(ir, weft_muli(ir, w.eighth, 8), weft_add(ir, weft_muli(ir, weft_modi(ir, w.lane, 4), 2), w.pair))};
    for (int side = 0; side < 2; side++) {
        int count = side ? c->warps_n : c->warps_m, points = weft_side_tile(l->stage, &w.product, c, side) / count;
        w.squares[side] = weft_new_digit(l, side ? "square_n" : "square_m", points / 16);
        w.starts[side] = weft_muli(
            ir, weft_let_index(l, side ? "warp_n" : "warp_m", WEFT_VAR_THREAD, warps[side], weft_int(ir, count)),
            points);
        weft_place_side(l, &w.product, side,
                        weft_add(ir, w.starts[side], weft_add(ir, weft_muli(ir, w.squares[side], 16), within[side])));
    }
    WEFT_PUSH(l->arena, l->vectors, w.pair);
    weft_append(&l->remarks, "mma.sync m16n8k%d %s\n", w.instruction->depth, w.instruction->types);
    weft_frame *outer = weft_open_tiles(l, -1);
    weft_put_versions(l, weft_guards_of(l, weft_placed_stage(l, false)), put_tile, &w);
    weft_close(l, outer);
}
