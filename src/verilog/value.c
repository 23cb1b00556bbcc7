/* Values whose sums and views are still pending, and the making of their nodes. */
#include "base/number.h"
#include "verilog/build.h"

#include <string.h>

const hw_node **weft_hw_new_lanes(hw_builder *b, const hw_node *each)
{
    const hw_node **lanes = WEFT_NEW_ARRAY(b->arena, const hw_node *, b->lanes + 1);
    for (int lane = 0; lane <= b->lanes; lane++)
        lanes[lane] = each;
    return lanes;
}

static bool is_steady(const hw_builder *b, hw_lanes lanes)
{
    for (int lane = 1; lane <= b->lanes; lane++)
        if (lanes[lane] != lanes[0])
            return false;
    return lanes[0]->variation == HW_STEADY;
}

hw_value weft_hw_seen(hw_builder *b, const hw_view *view, hw_lanes lanes)
{
    if (is_steady(b, lanes) && lanes[0]->kind == HW_CONST)
        return (hw_value){.constant = lanes[0]->value};
    hw_term term = {1, is_steady(b, lanes) ? NULL : view, lanes};
    return (hw_value){1, weft_copy(b->arena, &term, 1, sizeof term), 0};
}

hw_value weft_hw_uniform(hw_builder *b, const hw_node *node)
{
    return node->kind == HW_CONST ? (hw_value){.constant = node->value}
                                  : weft_hw_seen(b, NULL, weft_hw_new_lanes(b, node));
}

static void merge(const hw_builder *b, hw_term *terms, hw_value *sum, hw_int factor, hw_value value)
{
    sum->constant += factor * value.constant;
    for (const hw_term *term = value.terms; factor && term && term < value.terms + value.count; term++) {
        int at = 0;
        while (at < sum->count &&
               (terms[at].view != term->view ||
                memcmp(terms[at].lanes, term->lanes, (size_t)(b->lanes + 1) * sizeof *term->lanes) != 0))
            at++;
        if (at == sum->count)
            terms[sum->count++] = (hw_term){0, term->view, term->lanes};
        if (!(terms[at].factor += factor * term->factor))
            terms[at] = terms[--sum->count];
    }
}

hw_value weft_hw_add(hw_builder *b, hw_value a, hw_int factor, hw_value c)
{
    hw_term *terms = WEFT_NEW_ARRAY(b->arena, hw_term, a.count + c.count);
    hw_value sum = {a.count, a.count ? memcpy(terms, a.terms, (size_t)a.count * sizeof *terms) : terms, a.constant};
    merge(b, terms, &sum, factor, c);
    return sum;
}

hw_value weft_hw_add_all(hw_builder *b, int count, const hw_value *values)
{
    int most = 0;
    for (int k = 0; k < count; k++)
        most += values[k].count;
    hw_term *terms = WEFT_NEW_ARRAY(b->arena, hw_term, most);
    hw_value sum = {.terms = terms};
    for (int k = 0; k < count; k++)
        merge(b, terms, &sum, 1, values[k]);
    return sum;
}

hw_range weft_hw_lanes_range(const hw_builder *b, hw_lanes lanes)
{
    hw_range range = lanes[0]->range;
    for (int lane = 1; lane <= b->lanes; lane++)
        range = weft_hw_hull(range, lanes[lane]->range);
    return range;
}

const hw_node *weft_hw_follow(hw_builder *b, const hw_view *view, int axis, int lane,
                              const hw_node *(*source)(void *data, const hw_run *run), void *data)
{
    const hw_run *longest = NULL;
    WEFT_EACH (run, *view)
        if (run->lane == lane && (!longest || run->last - run->first > longest->last - longest->first))
            longest = run;
    const hw_node *chosen = longest ? source(data, longest) : weft_hw_const(b->graph, 0);
    WEFT_EACH (run, *view) {
        if (run->lane == lane && run != longest) {
            const hw_node *is_there = weft_hw_within(b->graph, weft_hw_counter(b, axis), run->first, run->last);
            chosen = weft_hw_select(b->graph, is_there, source(data, run), chosen);
        }
    }
    return chosen;
}

typedef struct looking {
    hw_builder *b;
    hw_lanes lanes;
} looking;

static const hw_node *shifted_lane(void *data, const hw_run *run)
{
    const looking *look = data;
    return weft_hw_shift(look->b->graph, look->lanes[run->source], run->offset);
}

static hw_lanes look_through(hw_builder *b, const hw_view *view, hw_lanes lanes)
{
    if (!view)
        return lanes;
    const hw_node **seen = weft_hw_new_lanes(b, NULL);
    for (int lane = 0; lane < b->lanes; lane++)
        seen[lane] = weft_hw_follow(b, view, b->last, lane, shifted_lane, &(looking){b, lanes});
    seen[b->lanes] = seen[0];
    return seen;
}

static hw_lanes sum_lanes(hw_builder *b, int count, const hw_term *terms, hw_int constant)
{
    if (count == 1 && terms->factor == 1 && !constant)
        return terms->lanes;
    const hw_node **sums = weft_hw_new_lanes(b, NULL), **nodes = WEFT_NEW_ARRAY(b->arena, const hw_node *, count + 1);
    hw_int *factors = WEFT_NEW_ARRAY(b->arena, hw_int, count + 1);
    nodes[count] = weft_hw_const(b->graph, constant);
    factors[count] = 1;
    for (int lane = 0; lane <= b->lanes; lane++) {
        for (int k = 0; k < count; k++) {
            nodes[k] = terms[k].lanes[lane];
            factors[k] = terms[k].factor;
        }
        sums[lane] = weft_hw_sum(b->graph, count + 1, nodes, factors);
    }
    return sums;
}

/* The sum of the terms that have the view. Their common factor stays outside, so that the columns of a separable
 * stencil are one node. */
static hw_term sum_column(hw_builder *b, hw_value value, const hw_view *view)
{
    hw_term *column = WEFT_NEW_ARRAY(b->arena, hw_term, value.count), *oldest = column;
    hw_int common = 0;
    int count = 0;
    for (int k = 0; k < value.count; k++) {
        if (value.terms[k].view != view)
            continue;
        column[count] = value.terms[k];
        common = weft_common_divisor(common, column[count].factor);
        oldest = column[count].lanes[0]->id < oldest->lanes[0]->id ? &column[count] : oldest;
        count++;
    }
    common *= oldest->factor < 0 ? -1 : 1;
    for (int k = 0; k < count; k++)
        column[k].factor /= common;
    return (hw_term){common, NULL, look_through(b, view, sum_lanes(b, count, column, 0))};
}

/* Whether the terms that are not steady all have one view. */
static bool share_view(const hw_builder *b, int count, const hw_term *terms, const hw_view **view)
{
    const hw_term *first = NULL;
    for (int k = 0; k < count; k++) {
        if (is_steady(b, terms[k].lanes))
            continue;
        if (first && terms[k].view != first->view)
            return false;
        first = &terms[k];
    }
    *view = first ? first->view : NULL;
    return true;
}

hw_term weft_hw_collapse(hw_builder *b, hw_value value)
{
    const hw_view *view;
    if (share_view(b, value.count, value.terms, &view))
        return (hw_term){1, view, sum_lanes(b, value.count, value.terms, value.constant)};
    hw_term *columns = WEFT_NEW_ARRAY(b->arena, hw_term, value.count);
    int count = 0;
    for (int k = 0; k < value.count; k++) {
        int first = 0;
        while (value.terms[first].view != value.terms[k].view)
            first++;
        if (first == k)
            columns[count++] = sum_column(b, value, value.terms[k].view);
    }
    return (hw_term){1, NULL, sum_lanes(b, count, columns, value.constant)};
}

hw_lanes weft_hw_force(hw_builder *b, hw_value value)
{
    hw_term term = weft_hw_collapse(b, value);
    return look_through(b, term.view, term.lanes);
}

hw_value weft_hw_wrap_to(hw_builder *b, weft_type type, hw_value value)
{
    hw_range range = {value.constant, value.constant}, fits = weft_hw_type_range(type);
    for (int k = 0; k < value.count; k++) {
        hw_range term = weft_hw_lanes_range(b, value.terms[k].lanes);
        hw_int factor = value.terms[k].factor;
        range.least += factor * (factor < 0 ? term.most : term.least);
        range.most += factor * (factor < 0 ? term.least : term.most);
    }
    if (weft_hw_covers(fits, range))
        return value;
    hw_term whole = weft_hw_collapse(b, value);
    const hw_node **lanes = weft_hw_new_lanes(b, NULL);
    for (int lane = 0; lane <= b->lanes; lane++)
        lanes[lane] = weft_hw_narrow(b->graph, whole.lanes[lane], fits);
    return weft_hw_seen(b, whole.view, lanes);
}

static bool is_small_constant(hw_value value)
{
    return !value.count && value.constant >= -INT32_MAX && value.constant <= INT32_MAX;
}

/* Integer operations that only change a sum's factors. Returns false for any other. */
static bool apply_linear(hw_builder *b, weft_op op, const hw_value *args, hw_value *out)
{
    const hw_value zero = {0};
    if (op == WEFT_OP_CAST)
        *out = args[0];
    else if (op == WEFT_OP_NEG)
        *out = weft_hw_add(b, zero, -1, args[0]);
    else if (op == WEFT_OP_ADD || op == WEFT_OP_SUB)
        *out = weft_hw_add(b, args[0], op == WEFT_OP_ADD ? 1 : -1, args[1]);
    else if (op == WEFT_OP_MUL && (is_small_constant(args[0]) || is_small_constant(args[1])))
        *out = weft_hw_add(b, zero, args[!is_small_constant(args[0])].constant, args[is_small_constant(args[0])]);
    else
        return false;
    return true;
}

static _Noreturn void refuse_operation(hw_builder *b, weft_op op, weft_type from, weft_type to, weft_loc loc)
{
    weft_type type = weft_types[to].is_float && to != WEFT_F32 ? to : from;
    if (type == WEFT_F64)
        weft_hw_refuse(b->layout, loc,
                       "f64, which a 64-bit integer or an integer sum becomes unless it is cast to f32");
    if (weft_types[type].is_float && type != WEFT_F32)
        weft_hw_refuse(b->layout, loc, "%s", weft_types[type].name);
    weft_hw_refuse(b->layout, loc, "%s%s", op == WEFT_OP_MOD ? "% of floats" : weft_ops[op].name,
                   op == WEFT_OP_POW ? ", unless the exponent is a small whole constant" : "");
}

hw_value weft_hw_apply(hw_builder *b, weft_op op, weft_type from, weft_type to, const hw_value *args, weft_loc loc)
{
    hw_value linear;
    if (!weft_types[from].is_float && !weft_types[to].is_float && to != WEFT_BOOL && apply_linear(b, op, args, &linear))
        return weft_hw_wrap_to(b, to, linear);
    int count = weft_ops[op].arity;
    hw_term terms[3] = {0};
    const hw_view *view = NULL;
    for (int k = 0; k < count; k++)
        terms[k] = weft_hw_collapse(b, args[k]);
    if (!share_view(b, count, terms, &view))
        for (int k = 0; k < count; k++)
            terms[k].lanes = look_through(b, terms[k].view, terms[k].lanes);
    const hw_node **lanes = weft_hw_new_lanes(b, NULL), *operands[3];
    for (int lane = 0; lane <= b->lanes; lane++) {
        for (int k = 0; k < count; k++)
            operands[k] = terms[k].lanes[lane];
        if (!(lanes[lane] = weft_hw_operate(b->graph, op, from, to, operands)))
            refuse_operation(b, op, from, to, loc);
    }
    return weft_hw_seen(b, view, lanes);
}
