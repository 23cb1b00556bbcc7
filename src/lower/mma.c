/* A sum of products on mma.sync. A warp's tile is made of 16 x 16 squares, each of which takes a fragment of A and one
 * of B. The instruction's own tile is repeated to fill them. */
#include "lower/tiles.h"

extern const char weft_support_ldmatrix[];

typedef struct {
    weft_tile_lowering base;
    weft_product product;
    const weft_expr *lane, *starts[2], *squares[2]; /* By side: the warp's first point, and the digit of its squares. */
    weft_placement square, whole; /* The accumulators of one square, as lane 0 has them; and those of the block. */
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
    const weft_matrix_op *op = tile->base.instruction;
    bool is_double = op->types[WEFT_A] == WEFT_F64, is_float = weft_types[op->types[WEFT_A]].is_float;
    const char *name =
        weft_format(l->arena, "weft_mma_m%dn%dk%d_%s", op->m, op->n, op->k, weft_name_factors(l, &tile->product));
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
    return (int)weft_layout_count(fragment, WEFT_REGISTER) / WEFT_FRAGMENT_REGISTERS;
}

static const weft_expr *first_point(weft_ir *ir, const warp_tile *w, weft_side side) /* Of a square. */
{
    return weft_add(ir, w->starts[side], weft_muli(ir, w->squares[side], WEFT_FRAGMENT_POINTS));
}

/* Loads a fragment for each of the warp's squares along a side. Returns the LOAD of a fragment's first register.
 * ldmatrix fills each register from one matrix, whose rows are named by a run of lanes. */
static const weft_expr *load_fragments(weft_lowering *l, const warp_tile *w, weft_tile_use use, const weft_expr *index)
{
    weft_ir *ir = l->ir;
    weft_side side = (weft_side)weft_side_of(use.tile);
    const weft_buffer *buffer = weft_held(use.tile)->buffer;
    const weft_copy_op *loader = w->base.instruction->loader;
    bool is_double = w->product.type == WEFT_F64;
    const weft_expr *quarter = weft_new_digit(l, "quarter", WEFT_FRAGMENT_REGISTERS);
    weft_exprs digits = weft_digits_of(l, WEFT_ARGS(w->squares[side], quarter));
    const weft_expr *words = weft_fragment(l, side ? "b" : "a", is_double ? WEFT_F64 : WEFT_U32, digits);
    const weft_expr *first = weft_at(ir, words, quarter, weft_int(ir, 0));
    int rows = loader ? weft_layout_extent(loader->layout, WEFT_AXIS_M) : 1;
    weft_layout layout = fragment_layout(w->base.instruction, side);
    weft_placement p = weft_place_layout(ir, &layout);
    weft_set_source(ir, &p, WEFT_REGISTER,
                    weft_muli(ir, loader ? weft_divi(ir, w->lane, rows) : quarter, elements_in_register(&layout)));
    if (!loader)
        weft_set_source(ir, &p, WEFT_LANE, w->lane);
    const weft_expr *point = weft_add(ir, first_point(ir, w, side), weft_coordinate(ir, &p, (weft_tile_axis)side));
    index = weft_add(ir, index, weft_coordinate(ir, &p, WEFT_AXIS_K));
    weft_frame *outer = weft_open_digits(l, loader ? weft_without(l, digits, quarter) : digits, false);
    if (loader) {
        const weft_expr **row = weft_is_k_major(use.tile) ? &point : &index;
        *row = weft_add(ir, *row, weft_modi(ir, w->lane, rows));
        weft_put_call(l, weft_is_k_major(use.tile) ? "weft_ldmatrix_x4<false>" : "weft_ldmatrix_x4<true>",
                      WEFT_ARGS(weft_address(ir, first->buffer, first->args[0]),
                                weft_address(ir, buffer, weft_offset_in_tile(ir, use.tile, use.slot, point, index))));
    } else {
        const weft_expr *value = weft_load(ir, buffer, weft_offset_in_tile(ir, use.tile, use.slot, point, index));
        weft_assign(l, words, is_double ? value : weft_invoke(ir, WEFT_U32, "weft_cvt_tf32", 1, &value));
    }
    weft_close(l, outer);
    return first;
}

/* An instruction for each part of each square. Those that add to the same accumulators are as far apart as can be. */
static void multiply_fragments(weft_lowering *l, const warp_tile *w, const weft_expr *sums,
                               const weft_expr *const *fragments)
{
    weft_ir *ir = l->ir;
    int own = w->base.instruction->layouts[WEFT_ACCUMULATORS]->count;
    const weft_expr *part =
                        weft_new_digit(l, "part", weft_fragment_depth(w->base.instruction) / w->base.instruction->k),
                    *args[3];
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &part), false);
    weft_open_digits(l, weft_register_digits(l, &w->whole, own), false);
    weft_placement corner = w->square;
    for (int k = 0; k < own; k++) {
        sums = weft_at(ir, sums, corner.values[k], weft_int(ir, 0));
        corner.values[k] = weft_int(ir, 0);
    }
    args[0] = weft_address(ir, sums->buffer, sums->args[0]);
    for (weft_side side = 0; side < 2; side++) {
        weft_layout layout = fragment_layout(w->base.instruction, side);
        const weft_expr *element =
            weft_locate(ir, &layout, WEFT_REGISTER, weft_coordinate(ir, &corner, (weft_tile_axis)side),
                        weft_muli(ir, part, w->base.instruction->k));
        const weft_expr *word = weft_divi(ir, element, elements_in_register(&layout));
        args[1 + side] = weft_address(ir, fragments[side]->buffer, weft_add(ir, fragments[side]->args[0], word));
    }
    weft_put_call(l, define_instruction(l, w), 3, args);
    weft_close(l, outer);
}

static void put_dot(weft_tile_lowering *t, const weft_tile_op *op)
{
    weft_lowering *l = t->l;
    const warp_tile *w = (warp_tile *)t;
    int depth = weft_fragment_depth(t->instruction);
    const weft_expr *step = weft_new_digit(l, "step", l->choice->tile_k / depth), *fragments[2];
    weft_open_digits(l, weft_digits_of(l, 1, &step), false);
    for (int side = 0; side < 2; side++)
        fragments[side] = load_fragments(l, w, op->inputs.items[side], weft_muli(l->ir, step, depth));
    multiply_fragments(l, w, weft_held(op->result)->values, fragments);
}

/* Returns its points. The padding puts the rows that one load touches in different banks. */
static int add_operand(weft_lowering *l, warp_tile *w, weft_side side)
{
    const weft_loop *loop = w->base.loop->loop;
    int bytes = weft_types[w->product.type].bytes;
    const weft_expr *factor = weft_in_tile(l, w->product.factors[side]);
    factor = weft_substitute1(l->ir, factor, w->product.loop->loop->index, loop->index->expr);
    weft_operand operand = weft_describe_operand(l, loop, factor);
    operand.axis_count = 0;
    for (int k = 0; k < l->stage->axis_count; k++)
        if (w->product.sides[k] == side && l->locals[k])
            operand.axes[operand.axis_count++] = k;
    operand.points = weft_side_tile(l->stage, &w->product, l->choice, side);
    bool is_k_major = bytes == 1 || operand.dense_axis != operand.axes[operand.axis_count - 1];
    int padding = bytes < 4 ? WEFT_VECTOR_BYTES / bytes : bytes == 4 && !is_k_major ? 8 : 4;
    weft_stage_operand(&w->base, operand, (weft_tile_axis)side, is_k_major, padding);
    return operand.points;
}

static void put_tile(weft_lowering *l, void *data)
{
    warp_tile *w = data;
    weft_tile_lowering *t = &w->base;
    weft_begin_tiles(t, false);
    weft_enter_tile(t, w->product.loop, t->instruction->k);
    int rows = add_operand(l, w, WEFT_SIDE_M), columns = add_operand(l, w, WEFT_SIDE_N);
    weft_write_main_loop(t, rows, columns, false);
    weft_plan_pipeline(t);
    weft_lay_out_accumulators(t, &w->whole);
    weft_put_tile_ops(t, t->program->consumer.each_tile);
}

static void place_accumulators(weft_lowering *l, warp_tile *w)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    weft_layout square = *w->base.instruction->layouts[WEFT_ACCUMULATORS];
    weft_repeat_layout(&square, WEFT_REGISTER, WEFT_FRAGMENT_POINTS / w->base.instruction->m, WEFT_AXIS_M, "half");
    weft_repeat_layout(&square, WEFT_REGISTER, WEFT_FRAGMENT_POINTS / w->base.instruction->n, WEFT_AXIS_N, "eighth");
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
    warp_tile w = {{l, .put_dot = put_dot}, .product = weft_product_of(l->pipeline, l->stage)};
    const weft_matrix_op *op = w.base.instruction =
        weft_instruction_for(l->pipeline->request, WEFT_UNIT_MMA, &w.product);
    w.product.type = op->types[WEFT_A];
    for (int side = 0; side < 2; side++)
        w.product.factors[side] = weft_convert(l->ir, op->types[side], w.product.factors[side]);
    weft_support(l, weft_support_ldmatrix);
    weft_plan_grid(l, -1);
    place_accumulators(l, &w);
    weft_append(&l->remarks, "mma.sync m%dn%dk%d %s\n", op->m, op->n, op->k, op->spelling);
    weft_frame *outer = weft_open_tiles(l, -1);
    weft_put_versions(l, weft_guards_of(l, weft_placed_stage(l, false)), put_tile, &w);
    weft_close(l, outer);
}
