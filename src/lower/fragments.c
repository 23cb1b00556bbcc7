#include "lower/fragments.h"

extern const char weft_support_ldmatrix[];

static const char *define_instruction(weft_lowering *l, const weft_warp_tile *w)
{
    const weft_matrix_op *op = w->instruction;
    bool is_double = op->types[WEFT_A] == WEFT_F64, is_float = weft_types[op->types[WEFT_A]].is_float;
    const char *name =
        weft_format(l->arena, "weft_mma_m%dn%dk%d_%s", op->m, op->n, op->k, weft_name_factors(l, w->product));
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

static const weft_expr *first_point(weft_ir *ir, const weft_warp_tile *w, weft_side side) /* Of a square. */
{
    return weft_add(ir, w->starts[side], weft_muli(ir, w->squares[side], WEFT_FRAGMENT_POINTS));
}

weft_warp_tile weft_new_warp_tile(weft_lowering *l, const weft_matrix_op *instruction, const weft_product *product,
                                  const int points[2])
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    weft_warp_tile w = {instruction, product, .lane = NULL};
    weft_support(l, weft_support_ldmatrix);
    weft_layout square = *instruction->layouts[WEFT_ACCUMULATORS];
    weft_repeat_layout(&square, WEFT_REGISTER, WEFT_FRAGMENT_POINTS / instruction->m, WEFT_AXIS_M, "half");
    weft_repeat_layout(&square, WEFT_REGISTER, WEFT_FRAGMENT_POINTS / instruction->n, WEFT_AXIS_N, "eighth");
    w.square = weft_place_layout(ir, &square);
    weft_vary_registers(l, &w.square);
    w.lane = weft_let_index(l, "lane", WEFT_VAR_THREAD, weft_modi(ir, l->thread, WEFT_WARP_THREADS),
                            weft_int(ir, WEFT_WARP_THREADS));
    w.whole = w.square;
    weft_set_source(ir, &w.whole, WEFT_LANE, w.lane);
    const weft_expr *warp = weft_divi(ir, l->thread, WEFT_WARP_THREADS);
    const weft_expr *warps[] = {weft_divi(ir, warp, c->warps_n), weft_modi(ir, warp, c->warps_n)};
    for (int side = 0; side < 2; side++) {
        int count = side ? c->warps_n : c->warps_m, own = points[side] / count;
        w.squares[side] = weft_new_digit(l, side ? "square_n" : "square_m", own / WEFT_FRAGMENT_POINTS);
        warps[side] = weft_let_index(l, side ? "warp_n" : "warp_m", WEFT_VAR_THREAD, warps[side], weft_int(ir, count));
        w.starts[side] = weft_muli(ir, warps[side], own);
    }
    for (int side = 1; side >= 0; side--) {
        weft_add_digit(&w.whole, WEFT_REGISTER, side, w.squares[side]);
        weft_add_digit(&w.whole, WEFT_WARP, side, warps[side]);
    }
    return w;
}

weft_fragments weft_new_fragments(weft_lowering *l, const weft_warp_tile *w, weft_side side)
{
    weft_layout layout = fragment_layout(w->instruction, side);
    weft_fragments f = {.quarter = weft_new_digit(l, "quarter", WEFT_FRAGMENT_REGISTERS),
                        .elements = elements_in_register(&layout)};
    f.words = weft_fragment(l, side ? "b" : "a", w->product->type == WEFT_F64 ? WEFT_F64 : WEFT_U32,
                            weft_digits_of(l, WEFT_ARGS(w->squares[side], f.quarter)));
    f.first = weft_at(l->ir, f.words, f.quarter, weft_int(l->ir, 0));
    return f;
}

void weft_find_element(weft_ir *ir, const weft_warp_tile *w, weft_side side, const weft_expr *lane,
                       const weft_expr *element, const weft_expr **point, const weft_expr **step)
{
    weft_layout layout = fragment_layout(w->instruction, side);
    weft_placement p = weft_place_layout(ir, &layout);
    weft_set_source(ir, &p, WEFT_REGISTER, element);
    weft_set_source(ir, &p, WEFT_LANE, lane);
    *point = weft_add(ir, first_point(ir, w, side), weft_coordinate(ir, &p, (weft_tile_axis)side));
    *step = weft_coordinate(ir, &p, WEFT_AXIS_K);
}

/* ldmatrix fills each register from one matrix, whose rows are named by a run of lanes. */
const weft_expr *weft_load_fragments(weft_lowering *l, const weft_warp_tile *w, weft_side side, weft_tile_use use,
                                     const weft_expr *index)
{
    weft_ir *ir = l->ir;
    const weft_buffer *buffer = weft_held(use.tile)->buffer;
    const weft_copy_op *loader = w->instruction->loader;
    weft_fragments f = weft_new_fragments(l, w, side);
    int rows = loader ? weft_layout_extent(loader->layout, WEFT_AXIS_M) : 1;
    const weft_expr *point, *step, *word = loader ? weft_divi(ir, w->lane, rows) : f.quarter;
    weft_find_element(ir, w, side, loader ? weft_int(ir, 0) : w->lane, weft_muli(ir, word, f.elements), &point, &step);
    step = weft_add(ir, index, step);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, loader ? &f.first : &f.words), false);
    if (loader) {
        bool is_k_major = weft_is_k_major(use.tile) != use.is_transposed;
        const weft_expr **row = is_k_major ? &point : &step;
        *row = weft_add(ir, *row, weft_modi(ir, w->lane, rows));
        weft_put_call(l, is_k_major ? "weft_ldmatrix_x4<false>" : "weft_ldmatrix_x4<true>",
                      WEFT_ARGS(weft_address(ir, f.first->buffer, f.first->args[0]),
                                weft_address(ir, buffer, weft_offset_in_use(ir, use, use.slot, point, step))));
    } else {
        const weft_expr *value = weft_load(ir, buffer, weft_offset_in_use(ir, use, use.slot, point, step));
        weft_assign(l, f.words,
                    value->type == WEFT_F64 ? value : weft_invoke(ir, WEFT_U32, "weft_cvt_tf32", 1, &value));
    }
    weft_close(l, outer);
    return f.first;
}

/* An instruction for each part of each square. Those that add to the same accumulators are as far apart as can be. */
void weft_multiply_fragments(weft_lowering *l, const weft_warp_tile *w, const weft_expr *sums,
                             const weft_expr *const *fragments)
{
    weft_ir *ir = l->ir;
    int own = w->instruction->layouts[WEFT_ACCUMULATORS]->count;
    const weft_expr *part = weft_new_digit(l, "part", weft_fragment_depth(w->instruction) / w->instruction->k),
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
        weft_layout layout = fragment_layout(w->instruction, side);
        const weft_expr *element =
            weft_locate(ir, &layout, WEFT_REGISTER, weft_coordinate(ir, &corner, (weft_tile_axis)side),
                        weft_muli(ir, part, w->instruction->k));
        const weft_expr *word = weft_divi(ir, element, elements_in_register(&layout));
        args[1 + side] = weft_address(ir, fragments[side]->buffer, weft_add(ir, fragments[side]->args[0], word));
    }
    weft_put_call(l, define_instruction(l, w), 3, args);
    weft_close(l, outer);
}
