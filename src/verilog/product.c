/* A matrix product as a weight-stationary systolic array, with a row of cells for each lane and a column for each of
 * the result's. The left factor streams in, and passes from column to column through registers. Partial results run
 * down each column, to an accumulator if a row has several beats. A cell keeps its weights in a register, or if it has
 * several in a memory of two banks, so that the next matrix can come in meanwhile. */
#include "verilog/build.h"

#include <inttypes.h>

enum { MOST_CELLS = 8192 };

const hw_node *weft_hw_side_counter(hw_builder *b, int side, bool is_column)
{
    const hw_side_grid *grid = &b->layout->sides.items[side];
    int64_t last = is_column ? grid->columns - 1 : (grid->period - 1) / grid->columns;
    return weft_hw_node(
        b->graph, (hw_node){.kind = HW_COORDINATE, .index = WEFT_MAX_RANK + 2 * side + is_column, .range = {0, last}});
}

/* Where a matrix of weights comes in. */
typedef struct matrix {
    const hw_node *row, *column, *bank;
    int64_t columns, period;
    hw_lanes lanes;
} matrix;

static const hw_node *flag(hw_builder *b, hw_kind kind)
{
    return weft_hw_node(b->graph, (hw_node){.kind = kind, .range = {0, 1}});
}

/* The number of earlier matrices, modulo 2. */
static const hw_node *bank_of(hw_builder *b, int batch_axes)
{
    const hw_node *bank = weft_hw_const(b->graph, 0);
    for (int axis = batch_axes - 1; axis >= 0; axis--) {
        bank = weft_hw_op(b->graph, HW_XOR, bank, weft_hw_op_by(b->graph, HW_AND, weft_hw_counter(b, axis), 1));
        if (b->layout->extents[axis] % 2 == 0)
            return bank;
    }
    return weft_hw_op(b->graph, HW_XOR, bank, flag(b, HW_PARITY));
}

static matrix matrix_of(hw_builder *b, const weft_tensor *tensor)
{
    const hw_layout *layout = b->layout;
    int side = weft_hw_side_of(layout, tensor), axis = tensor->rank - 2;
    return (matrix){.row = side < 0 ? weft_hw_counter(b, axis) : weft_hw_side_counter(b, side, false),
                    .column = side < 0 ? weft_hw_counter(b, b->last) : weft_hw_side_counter(b, side, true),
                    .bank = bank_of(b, axis),
                    .columns = side < 0 ? layout->extents[b->last] : layout->sides.items[side].columns,
                    .period = layout->extents[axis] * layout->strides[axis],
                    .lanes = b->arrays[tensor->id].channels[0]};
}

static const hw_node *address(hw_builder *b, const matrix *m, const hw_node *slot, int64_t slots)
{
    slot = weft_hw_op_by(b->graph, HW_AND, slot, ((hw_int)1 << weft_hw_bits((hw_range){0, slots - 1})) - 1);
    return weft_hw_op(b->graph, HW_OR, weft_hw_op_by(b->graph, HW_MUL, slot, 2), m->bank);
}

/* The weight of the cell in row `lane` and column j, which has one for each beat of the product's index. */
static const hw_node *weight_of(hw_builder *b, const matrix *m, bool index_is_last, int64_t length, int lane, int64_t j)
{
    hw_graph *g = b->graph;
    int64_t slots = weft_hw_beats(b->layout, b->last, length), own_slots = (length - 1 - lane) / b->lanes + 1;
    int64_t row = index_is_last ? j : lane, column = index_is_last ? 0 : j / b->lanes,
            first = row * m->columns + column;
    const hw_node *value = m->lanes[index_is_last ? lane : j % b->lanes];
    const hw_node *in_row = weft_hw_op_by(g, HW_EQ, m->row, row),
                  *in_column = weft_hw_op_by(g, HW_EQ, m->column, column);
    if (slots == 1)
        return weft_hw_shift(g, weft_hw_hold(g, weft_hw_op(g, HW_AND, in_row, in_column), value, 1), first);
    const hw_node *slot = m->column, *lanes = weft_hw_const(g, b->lanes);
    if (index_is_last) {
        in_column = weft_hw_op_by(g, HW_LT, m->column, slots);
    } else {
        slot = weft_hw_divide(g, WEFT_OP_DIV, m->row, lanes);
        in_row = weft_hw_op(g, HW_AND, weft_hw_op_by(g, HW_EQ, weft_hw_divide(g, WEFT_OP_MOD, m->row, lanes), lane),
                            weft_hw_op_by(g, HW_LT, m->row, length));
    }
    const hw_node *enable = weft_hw_op(g, HW_AND, weft_hw_op(g, HW_AND, flag(b, HW_ACTIVE), in_row), in_column);
    const hw_node *write[] = {enable, address(b, m, slot, slots), value};
    const hw_node *read[] = {
        weft_hw_node(g,
                     (hw_node){.kind = HW_WRITE, .count = 3, .args = write, .value = 2 * slots, .range = value->range}),
        address(b, m, weft_hw_counter(b, b->last), slots)};
    /* It is read after its last weight has come, and before the first of the matrix after next. */
    int64_t last = first + (own_slots - 1) * (index_is_last ? 1 : b->lanes * m->columns);
    return weft_hw_node(g, (hw_node){.kind = HW_READ,
                                     .count = 2,
                                     .args = read,
                                     .value = last + 1,
                                     .index = m->period + first,
                                     .range = value->range});
}

hw_value weft_hw_read_weight(hw_builder *b, const weft_node *read)
{
    const weft_tensor *tensor = read->tensor;
    const weft_variable *k = b->product->indices[0];
    bool index_is_last = read->args[tensor->rank - 1]->variable == k;
    int64_t length = weft_hw_fixed_extent(k), j = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        hw_value at = weft_hw_add(b, weft_hw_evaluate(b, read->args[axis]).value, -1,
                                  (hw_value){.constant = tensor->origins[axis]->value.i});
        bool is_column = axis == tensor->rank - 1 - index_is_last;
        hw_value off = is_column
                           ? (hw_value){0}
                           : weft_hw_add(b, at, -1, weft_hw_coordinate(b, axis < tensor->rank - 2 ? axis : b->last));
        if (off.count || off.constant || weft_hw_may_leave(b, at, b->arrays[tensor->id].valid[axis]))
            weft_hw_refuse(b->layout, read->loc, "a product that reads '%s' at an offset or past its edge",
                           tensor->name);
        j = is_column ? (int64_t)at.constant : j;
    }
    matrix m = matrix_of(b, tensor);
    const hw_node **lanes = weft_hw_new_lanes(b, NULL);
    for (int lane = 0; lane <= b->lanes; lane++)
        lanes[lane] = lane < WEFT_MIN(length, b->lanes) ? weight_of(b, &m, index_is_last, length, lane, j) : lanes[0];
    return weft_hw_seen(b, NULL, lanes);
}

hw_value weft_hw_pass_along(hw_builder *b, const weft_node *user, const weft_node *operand, hw_value value)
{
    const weft_variable *j = b->layout->columns[b->product->id];
    if (!weft_hw_uses_index(b->layout, user, j) || weft_hw_uses_index(b->layout, operand, j) ||
        !weft_hw_uses_index(b->layout, operand, b->product->indices[0]) ||
        !weft_hw_uses(b->layout, operand)->reads_data)
        return value;
    const hw_node **lanes = weft_copy(b->arena, weft_hw_force(b, value), (size_t)b->lanes + 1, sizeof *lanes);
    for (int lane = 0; lane <= b->lanes; lane++)
        for (int passed = 0; passed < b->skew; passed++)
            lanes[lane] = weft_hw_register(b->graph, lanes[lane]);
    return weft_hw_seen(b, NULL, lanes);
}

/* Gives j's value at the grid's first column. */
static hw_int check_product(hw_builder *b, const weft_node *result, const weft_variable *j)
{
    hw_value start = weft_hw_add(b, b->bindings[j->id].value, -1, weft_hw_coordinate(b, b->last));
    bool is_plain = !start.count && !b->product && b->bindings[j->id].axes;
    WEFT_EACH (variable, weft_hw_uses(b->layout, result)->variables)
        is_plain &= *variable == j || !(b->bindings[(*variable)->id].axes >> b->last & 1);
    if (!is_plain)
        weft_hw_refuse(b->layout, result->loc, "a product inside another, or inside a fold; give it a let");
    return start.constant;
}

void weft_hw_run_product(hw_builder *b, const weft_node *result, int64_t *at, hw_lanes *results, hw_faults *faults)
{
    const weft_tree_loop *loop = result->loop;
    const weft_variable *j = b->layout->columns[loop->id];
    const hw_binding bound = b->bindings[j->id];
    hw_graph *g = b->graph;
    hw_int start = check_product(b, result, j);
    int64_t first = (int64_t)b->box.axes[b->last].least, end = (int64_t)b->box.axes[b->last].most + 1;
    int64_t length = weft_hw_fixed_extent(loop->indices[0]), rows = WEFT_MIN(length, b->lanes);
    if (rows * (end - first) > MOST_CELLS)
        weft_hw_refuse(b->layout, result->loc,
                       "a systolic array of %" PRId64 " x %" PRId64
                       " cells; the most is %d, and it has a row for each lane",
                       rows, end - first, MOST_CELLS);
    WEFT_PUSH(b->arena, b->notes,
              weft_format(b->arena, "%" PRId64 " x %" PRId64 " cells, each with %" PRId64 " of the weights", rows,
                          end - first, weft_hw_beats(b->layout, b->last, length)));
    const hw_node **collected[WEFT_MAX_TUPLE];
    for (int k = 0; k < loop->width; k++)
        results[k] = collected[k] = weft_hw_new_lanes(b, NULL);
    b->product = loop;
    b->box.axes[b->last] = (hw_range){0, length - 1};
    for (int64_t column = first; column < end; column++) {
        int64_t beat = column / b->lanes, lane = column % b->lanes;
        hw_lanes sums[WEFT_MAX_TUPLE];
        /* A column's result is due one tick after that of the beat before, and passes one selector fewer. */
        b->skew = (int)(2 * (beat - first / b->lanes) + lane);
        g->label = weft_format(b->arena, "col%" PRId64, column);
        weft_hw_bind(b, j, (hw_value){.constant = start + column}, 0);
        weft_hw_reduce_stream(b, result, 1U << b->last, at, sums, faults);
        for (int k = 0; k < loop->width; k++) {
            const hw_node *sum = weft_hw_shift(g, sums[k][0], at[b->last] / b->lanes - beat),
                          *others = collected[k][lane];
            collected[k][lane] =
                others ? weft_hw_select(g, weft_hw_op_by(g, HW_EQ, weft_hw_counter(b, b->last), beat), sum, others)
                       : sum;
        }
    }
    for (int k = 0; k < loop->width; k++)
        for (int lane = 0; lane <= b->lanes; lane++)
            collected[k][lane] = collected[k][lane] ? collected[k][lane]
                                 : lane             ? collected[k][0]
                                                    : collected[k][first % b->lanes];
    g->label = NULL;
    b->product = NULL;
    at[b->last] = HW_FOLLOWS;
    weft_hw_bind(b, j, bound.value, bound.axes);
}
