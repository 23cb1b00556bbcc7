/* A sum of products on mma.sync. A warp's tile is made of 16 x 16 squares, each of which takes a fragment of A and one
 * of B. The instruction's own tile is repeated to fill them. */
#include "lower/placement.h"

extern const char weft_support_ldmatrix[];

typedef struct {
    weft_product product;
    const weft_matrix_op *op;
    const weft_expr *lane, *starts[2], *squares[2]; /* By side: the warp's first point, and the digit of its squares. */
    weft_placement square, whole; /* The accumulators of one square, as lane 0 has them; and those of the block. */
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
    const weft_matrix_op *op = tile->op;
    bool is_double = op->types[WEFT_A] == WEFT_F64, is_float = weft_types[op->types[WEFT_A]].is_float;
    const char *name = weft_format(l->arena, "weft_mma_of_%s_", weft_name_factors(l, &tile->product));
    const char *sum = is_double ? "double" : is_float ? "float" : "int", *word = is_double ? "double" : "unsigned";
    const char *written = is_double ? "+d" : is_float ? "+f" : "+r", *read = is_double ? "d" : "r";
    weft_text numbers[3], operands[3];
    for (int turn = 0, number = 0; turn < 3; turn++) {
        int which = (WEFT_ACCUMULATORS + turn) % 3; /* Outputs are numbered first. */
        numbers[which] = operands[which] = (weft_text){.arena = l->arena};
        for (int k = 0; k < weft_operand_registers(op, which); k++) {
            weft_append(&numbers[which], "%s%%%d", k ? ", " : "", number++);
            weft_append(&operands[which], "%s\"%s\"(%c[%d])", k ? ", " : "", turn ? read : written, "abd"[which], k);
        }
    }
    weft_support(l, weft_format(l->arena,
                                "static __device__ __forceinline__ void %s(%s *d, const %s *a, const %s *b)\n{\n"
                                "    asm(\"mma.sync.aligned.m%dn%dk%d.row.col.%s \"\n"
                                "        \"{%s}, {%s}, {%s}, {%s};\"\n        : %s\n        : %s, %s);\n}\n",
                                name, sum, word, word, op->m, op->n, op->k, op->spelling, numbers[2].bytes,
                                numbers[0].bytes, numbers[1].bytes, numbers[2].bytes, operands[2].bytes,
                                operands[0].bytes, operands[1].bytes));
    return name;
}

/* The registers of each instruction stay neighbours. */
static weft_layout fragment_layout(const weft_matrix_op *op, weft_side side)
{
    weft_layout layout = *op->layouts[side];
    if (side == WEFT_SIDE_M)
        weft_repeat_layout(&layout, WEFT_REGISTER, WEFT_FRAGMENT_POINTS / op->m, WEFT_AXIS_M, NULL);
    weft_repeat_layout(&layout, WEFT_REGISTER, weft_fragment_depth(op) / op->k, WEFT_AXIS_K, NULL);
    if (side == WEFT_SIDE_N)
        weft_repeat_layout(&layout, WEFT_REGISTER, WEFT_FRAGMENT_POINTS / op->n, WEFT_AXIS_N, NULL);
    return layout;
}

static int elements_in_register(const weft_layout *fragment)
{
    return weft_layout_count(fragment, WEFT_REGISTER) / WEFT_FRAGMENT_REGISTERS;
}

static const weft_expr *first_point(weft_ir *ir, const warp_tile *w, weft_side side) /* Of a square. */
{
    return weft_add(ir, w->starts[side], weft_muli(ir, w->squares[side], WEFT_FRAGMENT_POINTS));
}

/* Loads a fragment for each of the warp's squares along a side. Returns the LOAD of a fragment's first register.
 * ldmatrix fills each register from one matrix, whose rows are named by a run of lanes. */
static const weft_expr *load_fragments(weft_lowering *l, const warp_tile *w, const weft_operand *operand,
                                       weft_side side, const weft_expr *slot, const weft_expr *index)
{
    weft_ir *ir = l->ir;
    const weft_copy_op *loader = w->op->loader;
    bool is_double = w->product.type == WEFT_F64;
    const weft_expr *quarter = weft_new_digit(l, "quarter", WEFT_FRAGMENT_REGISTERS);
    weft_exprs digits = weft_digits_of(l, WEFT_ARGS(w->squares[side], quarter));
    const weft_expr *words = weft_fragment(l, side ? "b" : "a", is_double ? WEFT_F64 : WEFT_U32, digits);
    const weft_expr *first = weft_at(ir, words, quarter, weft_int(ir, 0));
    int rows = loader ? weft_layout_extent(loader->layout, WEFT_AXIS_M) : 1;
    weft_layout layout = fragment_layout(w->op, side);
    weft_placement p = weft_place_layout(ir, &layout);
    weft_set_source(ir, &p, WEFT_REGISTER,
                    weft_muli(ir, loader ? weft_divi(ir, w->lane, rows) : quarter, elements_in_register(&layout)));
    if (!loader)
        weft_set_source(ir, &p, WEFT_LANE, w->lane);
    const weft_expr *point = weft_add(ir, first_point(ir, w, side), weft_coordinate(ir, &p, (weft_tile_axis)side));
    index = weft_add(ir, index, weft_coordinate(ir, &p, WEFT_AXIS_K));
    weft_frame *outer = weft_open_digits(l, loader ? weft_without(l, digits, quarter) : digits, false);
    if (loader) {
        const weft_expr **row = operand->index_is_fastest ? &point : &index;
        *row = weft_add(ir, *row, weft_modi(ir, w->lane, rows));
        weft_put_call(
            l, operand->index_is_fastest ? "weft_load_matrices<false>" : "weft_load_matrices<true>",
            WEFT_ARGS(weft_address(ir, first->buffer, first->args[0]),
                      weft_address(ir, operand->buffer, weft_staged_offset(ir, operand, slot, point, index))));
    } else {
        const weft_expr *value = weft_load(ir, operand->buffer, weft_staged_offset(ir, operand, slot, point, index));
        weft_assign(l, words, is_double ? value : weft_invoke(ir, WEFT_U32, "weft_to_tf32", 1, &value));
    }
    weft_close(l, outer);
    return first;
}

/* An instruction for each part of each square. Those that add to the same accumulators are as far apart as can be. */
static void multiply_fragments(weft_lowering *l, const warp_tile *w, const weft_expr *const *fragments)
{
    weft_ir *ir = l->ir;
    int own = w->op->layouts[WEFT_ACCUMULATORS]->count;
    const weft_expr *part = weft_new_digit(l, "part", weft_fragment_depth(w->op) / w->op->k), *sums = w->sums, *args[3];
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &part), false);
    weft_open_digits(l, weft_register_digits(l, &w->whole, own), false);
    weft_placement corner = w->square;
    for (int k = 0; k < own; k++) {
        sums = weft_at(ir, sums, corner.values[k], weft_int(ir, 0));
        corner.values[k] = weft_int(ir, 0);
    }
    args[0] = weft_address(ir, sums->buffer, sums->args[0]);
    for (weft_side side = 0; side < 2; side++) {
        weft_layout layout = fragment_layout(w->op, side);
        const weft_expr *element =
            weft_locate(ir, &layout, WEFT_REGISTER, weft_coordinate(ir, &corner, (weft_tile_axis)side),
                        weft_muli(ir, part, w->op->k));
        const weft_expr *word = weft_divi(ir, element, elements_in_register(&layout));
        args[1 + side] = weft_address(ir, fragments[side]->buffer, weft_add(ir, fragments[side]->args[0], word));
    }
    weft_put_call(l, define_instruction(l, w), 3, args);
    weft_close(l, outer);
}

static void consume(weft_lowering *l, const weft_staging *staging, const weft_expr *slot, const weft_expr *base)
{
    (void)base;
    const warp_tile *w = staging->data;
    int depth = weft_fragment_depth(w->op);
    const weft_expr *step = weft_new_digit(l, "step", l->choice->depth / depth), *fragments[2];
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &step), false);
    for (int side = 0; side < 2; side++)
        fragments[side] =
            load_fragments(l, w, &staging->operands.items[side], side, slot, weft_muli(l->ir, step, depth));
    multiply_fragments(l, w, fragments);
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
    weft_exprs digits = weft_register_digits(l, &w->whole, 0);
    weft_sum_blocks blocks = weft_plan_sum_blocks(l, loop->loop, weft_chunks_as_turns(l, loop->loop, w->op->k));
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

static void place_accumulators(weft_lowering *l, warp_tile *w)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    weft_layout square = *w->op->layouts[WEFT_ACCUMULATORS];
    weft_repeat_layout(&square, WEFT_REGISTER, WEFT_FRAGMENT_POINTS / w->op->m, WEFT_AXIS_M, "half");
    weft_repeat_layout(&square, WEFT_REGISTER, WEFT_FRAGMENT_POINTS / w->op->n, WEFT_AXIS_N, "eighth");
    w->square = weft_place_layout(ir, &square);
    weft_vary_registers(l, &w->square);
    WEFT_PUSH(l->arena, l->vectors, w->square.values[0]);
    w->lane = weft_let_index(l, "lane", WEFT_VAR_THREAD, weft_modi(ir, l->thread, WEFT_WARP_THREADS),
                             weft_int(ir, WEFT_WARP_THREADS));
    w->whole = w->square;
    weft_set_source(ir, &w->whole, WEFT_LANE, w->lane);
    const weft_expr *warp = weft_divi(ir, l->thread, WEFT_WARP_THREADS);
    const weft_expr *warps[] = {weft_divi(ir, warp, c->warps_n), weft_modi(ir, warp, c->warps_n)};
    for (int side = 0; side < 2; side++) {
        int count = side ? c->warps_n : c->warps_m, points = weft_side_tile(l->stage, &w->product, c, side) / count;
        w->squares[side] = weft_new_digit(l, side ? "square_n" : "square_m", points / WEFT_FRAGMENT_POINTS);
        warps[side] = weft_let_index(l, side ? "warp_n" : "warp_m", WEFT_VAR_THREAD, warps[side], weft_int(ir, count));
        w->starts[side] = weft_muli(ir, warps[side], points);
        weft_place_side(l, &w->product, side,
                        weft_add(ir, first_point(ir, w, side), weft_coordinate(ir, &w->whole, side)));
    }
    for (int side = 1; side >= 0; side--) {
        weft_add_digit(&w->whole, WEFT_REGISTER, side, w->squares[side]);
        weft_add_digit(&w->whole, WEFT_WARP, side, warps[side]);
    }
}

void weft_lower_mma(weft_lowering *l)
{
    warp_tile w = {.product = weft_product_of(l->pipeline, l->stage)};
    w.op = weft_instruction_for(l->pipeline->request, WEFT_UNIT_MMA, &w.product);
    weft_support(l, weft_support_ldmatrix);
    weft_plan_grid(l, -1);
    place_accumulators(l, &w);
    weft_append(&l->remarks, "mma.sync m%dn%dk%d %s\n", w.op->m, w.op->n, w.op->k, w.op->spelling);
    weft_frame *outer = weft_open_tiles(l, -1);
    weft_put_versions(l, weft_guards_of(l, weft_placed_stage(l, false)), put_tile, &w);
    weft_close(l, outer);
}
