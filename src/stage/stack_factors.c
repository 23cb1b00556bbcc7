/* Finds the sums of a stage that can be stacked, and the table of their factors. */
#include "stage/product.h"
#include "stage/stack.h"
#include "stage/sums.h"

enum { DEEPEST_SUM = 4, DEEPEST_TERM = 12, MOST_MONOMIALS = 32, LEAST_STEPS = 4 };
enum { LEFT = 1, RIGHT = 2, BOTH = LEFT | RIGHT };

typedef struct {
    const weft_expr *factors[2];
    bool is_negated;
} monomial;

typedef struct {
    const weft_pipeline *p;
    weft_ir *ir;
    const weft_stage *stage;
    weft_exprs loops; /* Those of the stage that could take part. The first has the index. */
    weft_expr_map seen;
    weft_exprs sums, terms;   /* The values that add up the loops' results, and what each adds in a step. */
    int sides[WEFT_MAX_AXES]; /* LEFT, RIGHT or 0. */
    WEFT_LIST(monomial) monomials;
    weft_exprs lefts;
    const weft_expr *rights[WEFT_MOST_INTERLEAVED][WEFT_MOST_INTERLEAVED]; /* By left factor and sum. */
} stacking;

static const weft_expr *negated(weft_ir *ir, const weft_expr *e)
{
    return weft_operate(ir, WEFT_OP_NEG, e->type, &e);
}

static int position_in(weft_exprs list, const weft_expr *e)
{
    for (int k = 0; k < list.count; k++)
        if (list.items[k] == e)
            return k;
    return -1;
}

/* ---- The sums ---- */

static bool may_take_part(const stacking *s, const weft_expr *e)
{
    const weft_loop *loop = e->loop, *first = s->loops.count ? s->loops.items[0]->loop : loop;
    bool may = loop->terms && loop->lo == first->lo && loop->hi == first->hi && weft_host_knows(loop->lo) &&
               weft_host_knows(loop->hi) && !weft_is_recomputed(s->p, e);
    for (int k = 0; may && k < loop->width; k++)
        may = weft_types[loop->terms[k]->type].is_float && loop->terms[k]->type == first->terms[0]->type &&
              !loop->terms[k]->has_loop && loop->first[k] == weft_zero(s->ir, loop->terms[k]->type) &&
              weft_reduces_by(s->ir, loop, k, WEFT_OP_ADD);
    return may && weft_trips(s->p, e) >= LEAST_STEPS && weft_has_reuse(s->p, s->stage, e);
}

/* If e only adds and subtracts the loops' results, its term; else NULL. */
static const weft_expr *term_of(const stacking *s, const weft_expr *e, int depth)
{
    if (e->kind == WEFT_EXPR_RESULT && position_in(s->loops, e->args[0]) >= 0) {
        const weft_loop *own = e->args[0]->loop;
        return weft_substitute1(s->ir, own->terms[e->value.i], own->index, s->loops.items[0]->loop->index->expr);
    }
    if (e->kind != WEFT_EXPR_OP || e->op < WEFT_OP_NEG || e->op > WEFT_OP_SUB || !depth)
        return NULL;
    const weft_expr *last = term_of(s, e->args[e->count - 1], depth - 1);
    if (last && e->op != WEFT_OP_ADD && (e->op == WEFT_OP_NEG || e->args[0] == weft_zero(s->ir, e->type)))
        return negated(s->ir, last);
    const weft_expr *first = last ? term_of(s, e->args[0], depth - 1) : NULL;
    return first ? weft_operate2(s->ir, e->op, first, last) : NULL;
}

static void find_sums(stacking *s, const weft_expr *e)
{
    if (!e->has_loop || weft_map_get(&s->seen, e))
        return;
    weft_map_put(s->ir->arena, &s->seen, e, e);
    const weft_expr *term = weft_is_op(e, WEFT_OP_NEG) ? NULL : term_of(s, e, DEEPEST_SUM);
    if (term) {
        WEFT_PUSH(s->ir->arena, s->sums, e);
        WEFT_PUSH(s->ir->arena, s->terms, term);
    }
    for (int k = 0; !term && k < e->count; k++)
        find_sums(s, e->args[k]);
}

/* ---- Their factors ---- */

/* The innermost multiplication whose factors each have an axis of their own tells the sides. The right one has the last
 * such axis. */
static bool find_sides(stacking *s)
{
    weft_exprs operations = weft_collect(s->ir, s->terms.items, 1, WEFT_EXPR_OP);
    WEFT_EACH (each, operations) {
        int found = 0, last = 0;
        for (int k = 0; ((*each)->op == WEFT_OP_MUL || (*each)->op == WEFT_OP_FMA) && k < s->stage->axis_count; k++) {
            const weft_var *axis = s->stage->axes[k];
            s->sides[k] = (LEFT * weft_uses((*each)->args[0], axis) + RIGHT * weft_uses((*each)->args[1], axis)) % BOTH;
            found |= s->sides[k];
            last = s->sides[k] ? s->sides[k] : last;
        }
        if (found != BOTH || !weft_types[(*each)->type].is_float)
            continue;
        for (int k = 0; last == LEFT && k < s->stage->axis_count; k++)
            s->sides[k] = (BOTH - s->sides[k]) % BOTH;
        return true;
    }
    return false;
}

static int side_of(const stacking *s, const weft_expr *e)
{
    int sides = 0;
    for (int k = 0; k < s->stage->axis_count; k++)
        sides |= weft_uses(e, s->stage->axes[k]) ? s->sides[k] : 0;
    return sides;
}

static bool expand(stacking *s, const weft_expr *e, bool is_negated, int depth);

static const weft_expr *without_sign(const weft_expr *e, bool *is_negated)
{
    for (; weft_is_op(e, WEFT_OP_NEG); e = e->args[0])
        *is_negated ^= 1;
    return e;
}

static bool expand_product(stacking *s, weft_op op, const weft_expr *a, const weft_expr *b, bool is_negated, int depth)
{
    a = without_sign(a, &is_negated);
    b = without_sign(b, &is_negated);
    if (op == WEFT_OP_MUL && (side_of(s, b) == BOTH ? side_of(s, a) != BOTH : side_of(s, a) == RIGHT))
        return expand_product(s, op, b, a, is_negated, depth);
    if (op == WEFT_OP_MUL && side_of(s, a) == LEFT && side_of(s, b) == RIGHT) {
        WEFT_PUSH(s->ir->arena, s->monomials, (monomial){{a, b}, is_negated});
        return s->monomials.count <= MOST_MONOMIALS;
    }
    int first = s->monomials.count, side = side_of(s, b) != LEFT;
    if (side_of(s, b) == BOTH || !expand(s, a, is_negated, depth))
        return false;
    for (monomial *m = s->monomials.items + first; m < s->monomials.items + s->monomials.count; m++)
        m->factors[side] = weft_operate2(s->ir, op, m->factors[side], b);
    return true;
}

/* Only sums of products part: a product of differences could lose all its digits. */
static bool expand(stacking *s, const weft_expr *e, bool is_negated, int depth)
{
    if (e->kind != WEFT_EXPR_OP || side_of(s, e) != BOTH || !depth--)
        return false;
    const weft_expr *const *args = e->args;
    switch (e->op) {
    case WEFT_OP_NEG: return expand(s, args[0], !is_negated, depth);
    case WEFT_OP_ADD:
    case WEFT_OP_SUB:
        return expand(s, args[0], is_negated, depth) && expand(s, args[1], is_negated ^ (e->op == WEFT_OP_SUB), depth);
    case WEFT_OP_FMA:
        return expand(s, args[2], is_negated, depth) &&
               expand_product(s, WEFT_OP_MUL, args[0], args[1], is_negated, depth);
    case WEFT_OP_MUL:
    case WEFT_OP_DIV: return expand_product(s, e->op, args[0], args[1], is_negated, depth);
    default: return false;
    }
}

/* Fills the table of right factors. It may have no gap, which would be work for nothing, and 0 times infinity. */
static bool find_factors(stacking *s)
{
    int filled = 0;
    s->lefts.count = 0;
    for (int sum = 0; sum < s->sums.count; sum++) {
        for (int k = 0; k < WEFT_MOST_INTERLEAVED; k++)
            s->rights[k][sum] = NULL;
        s->monomials.count = 0;
        if (!expand(s, s->terms.items[sum], false, DEEPEST_TERM))
            return false;
        WEFT_EACH (m, s->monomials) {
            if (position_in(s->lefts, m->factors[0]) < 0)
                WEFT_PUSH(s->ir->arena, s->lefts, m->factors[0]);
            if (s->lefts.count > WEFT_MOST_INTERLEAVED)
                return false;
            const weft_expr **entry = &s->rights[position_in(s->lefts, m->factors[0])][sum];
            const weft_expr *right = m->is_negated ? negated(s->ir, m->factors[1]) : m->factors[1];
            filled += !*entry;
            *entry = *entry ? weft_add(s->ir, *entry, right) : right;
        }
    }
    return filled > 1 && filled == s->lefts.count * s->sums.count;
}

/* ---- The product ---- */

static const weft_var *new_part(weft_ir *ir, int count)
{
    return weft_new_index(ir, "part", WEFT_VAR_INDEX, weft_int(ir, 0), weft_int(ir, count));
}

static const weft_var *longer_index(weft_ir *ir, const weft_var *index, int times)
{
    weft_var *longer = (weft_var *)weft_new_index(ir, index->name, WEFT_VAR_INDEX, weft_int(ir, 0),
                                                  weft_muli(ir, weft_sub(ir, index->hi, index->lo), times));
    struct weft_index_digit *digits =
        weft_copy(ir->arena, index->digits, (size_t)index->digit_count, sizeof *index->digits);
    if (index->digit_count)
        digits[index->digit_count - 1].count *= times;
    longer->digit_count = index->digit_count;
    longer->digits = digits;
    return longer;
}

/* Gives the sum that `part` numbers. */
static const weft_expr *stacked_sum(const stacking *s, const weft_var *part, bool *branches)
{
    weft_ir *ir = s->ir;
    const weft_var *old[] = {s->loops.items[0]->loop->index, new_part(ir, s->lefts.count)};
    const weft_var *index = longer_index(ir, old[0], s->lefts.count);
    const weft_expr *rows[WEFT_MOST_INTERLEAVED], *sizes[WEFT_MOST_INTERLEAVED], *signs[WEFT_MOST_INTERLEAVED];
    const weft_expr *row_signs[WEFT_MOST_INTERLEAVED];
    for (int k = 0; k < s->lefts.count; k++) {
        for (int sum = 0; sum < s->sums.count; sum++) {
            bool is_negated = false;
            sizes[sum] = without_sign(s->rights[k][sum], &is_negated);
            signs[sum] = weft_truth(ir, is_negated);
        }
        rows[k] = weft_choose_case(ir, part, sizes, branches);
        row_signs[k] = weft_choose_case(ir, part, signs, branches);
    }
    const weft_expr *right = weft_choose_case(ir, old[1], rows, branches);
    right = weft_select(ir, weft_choose_case(ir, old[1], row_signs, branches), negated(ir, right), right);
    const weft_expr *term = weft_mul(ir, weft_choose_case(ir, old[1], s->lefts.items, branches), right);
    const weft_expr *digits[] = {weft_add(ir, old[0]->lo, weft_div(ir, index->expr, old[1]->hi)),
                                 weft_mod(ir, index->expr, old[1]->hi)};
    term = weft_substitute(ir, term, 2, old, digits);
    return weft_result(ir, weft_plain_reduction(ir, "sum", WEFT_OP_ADD, index, term), 0);
}

static int last_right_axis(const stacking *s)
{
    int axis = s->stage->axis_count - 1;
    while (s->sides[axis] != RIGHT)
        axis--;
    return axis;
}

bool weft_find_stack(weft_pipeline *p, const weft_stage *stage, weft_stack *out)
{
    weft_ir *ir = p->ir;
    stacking s = {.p = p, .ir = ir, .stage = stage};
    weft_exprs loops = stage->swept || stage->only_checks ? (weft_exprs){0} : weft_outer_loops(ir, stage);
    WEFT_EACH (loop, loops) {
        if (may_take_part(&s, *loop))
            WEFT_PUSH(ir->arena, s.loops, *loop);
    }
    weft_exprs roots = s.loops.count ? weft_stage_roots(ir->arena, stage) : (weft_exprs){0};
    WEFT_EACH (root, roots)
        find_sums(&s, *root);
    for (int k = 0; k < stage->axis_count; k++)
        if (!weft_host_knows(stage->axes[k]->hi))
            return false;
    if (!s.sums.count || s.sums.count > WEFT_MOST_INTERLEAVED || !find_sides(&s))
        return false;
    if (!find_factors(&s)) { /* The sums may share their right factor, as a complex matrix does a real one. */
        for (int k = 0; k < stage->axis_count; k++)
            s.sides[k] = (BOTH - s.sides[k]) % BOTH;
        if (!find_factors(&s))
            return false;
    }
    bool branches = false;
    const weft_var *part = new_part(ir, s.sums.count);
    const weft_expr *product = stacked_sum(&s, part, &branches);
    /* Dual products and sums of products of separate arrays have fused forms, which need not choose among them. */
    bool is_fusible = branches && (s.sums.count == 1 || s.lefts.count == 1) && s.loops.items[0]->loop->width == 1;
    *out = (weft_stack){s.loops, s.sums, part, product, last_right_axis(&s)};
    return !is_fusible && weft_uses(product, stage->axes[out->axis]);
}
