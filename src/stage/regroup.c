/* Regroups sums of products. What does not change with the index leaves the sum, a sum of several products becomes
 * several sums, and three or more factors are contracted in pairs, in the order with the least work. The result is sums
 * of products of two factors, nested; extract.c gives the inner ones stages of their own. */
#include "ir/range.h"
#include "stage/complex.h"
#include "stage/product.h"

#include <math.h>

enum {
    MOST_FACTORS = 8,
    MOST_ADDENDS = 6,
    MOST_INDICES = 48,
    LEAST_STEPS = 4,
    STORE_COST = 32 /* Of an element of an inner sum, in multiply-adds. */
};

typedef uint64_t index_set;

/* A product, summed over the first `summed` indices. The others are those that its factors use. */
typedef struct {
    weft_pipeline *p;
    const weft_loop *like;
    bool is_negated, is_too_large;
    weft_exprs factors, invariants, divisors, indices;
    weft_exprs opened; /* The states of the inner sums whose indices it has taken over. */
    int summed;
    index_set uses[1 << MOST_FACTORS]; /* By a set of factors, as are the next two. */
    double costs[1 << MOST_FACTORS];
    int lefts[1 << MOST_FACTORS];
} contraction;

typedef struct {
    weft_pipeline *p;
    weft_rewriter rewriter;
    weft_expr_map opened;
} regrouping;

static bool is_sum(const weft_pipeline *p, const weft_expr *e)
{
    return e->kind == WEFT_EXPR_RESULT && weft_is_plain_reduction(p->ir, e->args[0]->loop, WEFT_OP_ADD) &&
           !weft_is_recomputed(p, e->args[0]);
}

static bool has_fixed_range(const weft_loop *loop)
{
    return weft_host_knows(loop->lo) && weft_host_knows(loop->hi);
}

/* Adds an index for each digit of the loop's, and gives the term in terms of them. */
static const weft_expr *open_sum(contraction *c, const weft_loop *loop, const weft_expr *term)
{
    weft_ir *ir = c->p->ir;
    const weft_var *index = loop->index;
    const weft_expr *flat = weft_int(ir, 0);
    for (int k = 0; k < WEFT_MAX(index->digit_count, 1); k++) {
        const weft_var *digit = index->digit_count ? weft_new_index(ir, index->digits[k].name, WEFT_VAR_INDEX, loop->lo,
                                                                    weft_int(ir, index->digits[k].count))
                                                   : weft_index_like(ir, index, loop->lo, loop->hi);
        flat = weft_add(ir, weft_mul(ir, flat, digit->hi), digit->expr);
        WEFT_PUSH(ir->arena, c->indices, digit->expr);
    }
    c->summed = c->indices.count;
    return weft_substitute1(ir, term, index, flat);
}

static bool is_summed_over(const contraction *c, const weft_expr *e)
{
    for (int k = 0; k < c->summed; k++)
        if (weft_uses(e, c->indices.items[k]->var))
            return true;
    return false;
}

static bool is_addition(const weft_expr *e)
{
    return weft_is_op(e, WEFT_OP_ADD) || weft_is_op(e, WEFT_OP_SUB) || weft_is_op(e, WEFT_OP_FMA);
}

/* A square stays whole, so that a sum of squares cannot come out negative. */
static void find_factors(contraction *c, const weft_expr *e)
{
    weft_arena *arena = c->p->ir->arena;
    c->is_too_large |= c->factors.count > MOST_FACTORS || c->summed > WEFT_MAX_INDICES;
    if (c->is_too_large)
        return;
    if (!is_summed_over(c, e)) {
        WEFT_PUSH(arena, c->invariants, e);
    } else if (weft_is_op(e, WEFT_OP_NEG)) {
        c->is_negated ^= 1;
        find_factors(c, e->args[0]);
    } else if (weft_is_op(e, WEFT_OP_MUL) && e->args[0] != e->args[1]) {
        find_factors(c, e->args[0]);
        find_factors(c, e->args[1]);
    } else if (weft_is_op(e, WEFT_OP_DIV) && weft_types[e->type].is_float && !is_summed_over(c, e->args[1])) {
        WEFT_PUSH(arena, c->divisors, e->args[1]);
        find_factors(c, e->args[0]);
    } else if (is_sum(c->p, e) && has_fixed_range(c->like) && has_fixed_range(e->args[0]->loop) &&
               !is_addition(e->args[0]->loop->terms[0])) {
        WEFT_PUSH(arena, c->opened, e->args[0]->loop->state[0]->expr);
        find_factors(c, open_sum(c, e->args[0]->loop, e->args[0]->loop->terms[0]));
    } else {
        WEFT_PUSH(arena, c->factors, e);
    }
}

static index_set indices_of(contraction *c, const weft_expr *e)
{
    index_set set = 0;
    for (int k = 0; k < e->free.count; k++) {
        const weft_var *var = e->free.items[k];
        int at = 0;
        while (at < c->indices.count && c->indices.items[at] != var->expr)
            at++;
        if (var->role != WEFT_VAR_INDEX || (c->is_too_large |= at == MOST_INDICES))
            continue;
        if (at == c->indices.count)
            WEFT_PUSH(c->p->ir->arena, c->indices, var->expr);
        set |= (index_set)1 << at;
    }
    return set;
}

static int all_factors(const contraction *c)
{
    return (1 << c->factors.count) - 1;
}

/* The summed indices that no other factor uses. */
static index_set summed_within(const contraction *c, int factors)
{
    index_set summed = ((index_set)1 << c->summed) - 1;
    return factors == all_factors(c) ? summed : summed & c->uses[factors] & ~c->uses[all_factors(c) & ~factors];
}

static index_set left_of(const contraction *c, int factors)
{
    return c->uses[factors] & ~summed_within(c, factors);
}

static double volume(const double *extents, index_set set)
{
    double points = 1;
    for (; set; set &= set - 1)
        points *= extents[__builtin_ctzll(set)];
    return points;
}

static bool is_single(int factors)
{
    return !(factors & (factors - 1));
}

/* The factors that use the k-th summed index only to shift one outer index, as under a filter, or use neither. */
static int find_shifted(const contraction *c, int k)
{
    const weft_var *shift = c->indices.items[k]->var;
    for (int outer = c->summed; outer < c->indices.count && c->summed > 1 && weft_is_const(shift->hi); outer++) {
        int shifted = 0, others = 0, first = 0;
        for (int each = 0; each < c->factors.count; each++) {
            int sign = weft_sign_of_shift(c->p->ir, c->factors.items[each], c->indices.items[outer]->var, shift);
            first = first ? first : sign;
            shifted |= (sign && sign == first) << each;
            others |= !(c->uses[1 << each] & ((index_set)1 << k | (index_set)1 << outer)) << each;
        }
        if (shifted)
            return shifted | others;
    }
    return 0;
}

/* Between equals, a factor that stands alone wins: the matrix units can take it as it is. */
static void find_order(contraction *c)
{
    double extents[MOST_INDICES];
    for (int k = 0; k < c->indices.count; k++)
        extents[k] = weft_volume(c->p, (weft_exprs){c->indices.items + k, 1, 1});
    int shifted[MOST_INDICES];
    for (int k = 0; k < c->summed; k++)
        shifted[k] = find_shifted(c, k);
    for (int set = 1; set <= all_factors(c); set++)
        c->uses[set] = c->uses[set & -set] | c->uses[set & (set - 1)];
    for (int set = 1; set <= all_factors(c); set++) {
        c->costs[set] = is_single(set) ? (summed_within(c, set) != 0) * volume(extents, c->uses[set]) : INFINITY;
        double repeats = 1; /* extract.c stores such a sum once for all the shifts that lead to it. */
        for (int k = 0; k < c->summed && summed_within(c, set); k++)
            repeats *= !(set & ~shifted[k]) && left_of(c, set) >> k & 1 ? extents[k] : 1;
        for (int left = (set - 1) & set; left; left = (left - 1) & set) {
            int right = set & ~left;
            bool sums = summed_within(c, set) != (summed_within(c, left) | summed_within(c, right));
            double own =
                volume(extents, left_of(c, left) | left_of(c, right)) * (is_single(left) || is_single(right) ? 1 : 1.1);
            double cost = c->costs[left] + c->costs[right] +
                          (own + sums * STORE_COST * volume(extents, left_of(c, set))) / (sums ? repeats : 1);
            if (left & set & -set && cost < c->costs[set]) {
                c->costs[set] = cost;
                c->lefts[set] = left;
            }
        }
    }
}

static bool is_digit(const weft_var *index)
{
    return weft_is_int(index->lo, 0) && weft_is_const(index->hi) && index->hi->value.i > 0;
}

/* Indices of constant extent become the digits of one, as they do where a sum is translated. */
static const weft_expr *sum_over(const contraction *c, index_set set, const weft_expr *term)
{
    weft_ir *ir = c->p->ir;
    for (int last = c->summed - 1; last >= 0; last--) {
        if (!(set >> last & 1))
            continue;
        const weft_var *index = c->indices.items[last]->var;
        for (int k = last - 1; k >= 0 && is_digit(index); k--) {
            const weft_var *slow = c->indices.items[k]->var, *fast = index;
            if (!(set >> k & 1) || !is_digit(slow) || slow->hi->value.i > WEFT_SIZE_LIMIT / fast->hi->value.i)
                continue;
            set &= ~((index_set)1 << k);
            index = weft_new_index(ir, weft_format(ir->arena, "%s%s", slow->name, fast->name), WEFT_VAR_INDEX, fast->lo,
                                   weft_mul(ir, slow->hi, fast->hi));
            term = weft_substitute(
                ir, term, 2, (const weft_var *[]){slow, fast},
                (const weft_expr *[]){weft_div(ir, index->expr, fast->hi), weft_mod(ir, index->expr, fast->hi)});
        }
        term = weft_result(ir, weft_reduce_over(ir, c->like, index, &term), 0);
    }
    return term;
}

static const weft_expr *contract(const contraction *c, int set)
{
    int left = c->lefts[set], right = set & ~left;
    if (is_single(set))
        return sum_over(c, summed_within(c, set), c->factors.items[__builtin_ctz((unsigned)set)]);
    return sum_over(c, summed_within(c, set) & ~summed_within(c, left) & ~summed_within(c, right),
                    weft_mul(c->p->ir, contract(c, left), contract(c, right)));
}

/* NULL if it has no factor that changes with an index, or too many. */
static contraction *study(regrouping *r, const weft_loop *loop, const weft_expr *term)
{
    contraction *c = WEFT_NEW(r->p->ir->arena, contraction);
    c->p = r->p;
    c->like = loop;
    find_factors(c, open_sum(c, loop, term));
    if (c->is_too_large || !c->factors.count || c->factors.count > MOST_FACTORS)
        return NULL;
    for (int k = 0; k < c->factors.count; k++)
        c->uses[1 << k] = indices_of(c, c->factors.items[k]);
    return c->is_too_large ? NULL : c;
}

/* An empty sum is 0, whatever stood in it. */
static const weft_expr *regrouped(regrouping *r, contraction *c)
{
    weft_ir *ir = r->p->ir;
    find_order(c);
    weft_exprs written = weft_collect(ir, c->like->terms, 1, WEFT_EXPR_LOOP);
    WEFT_EACH (loop, written) {
        WEFT_EACH (state, c->opened) {
            if (*state == (*loop)->loop->state[0]->expr)
                weft_map_put(ir->arena, &r->opened, *loop, *loop);
        }
    }
    WEFT_EACH (factor, c->factors)
        *factor = weft_rewrite(&r->rewriter, *factor);
    const weft_expr *sum = contract(c, all_factors(c)), *has_terms = weft_truth(ir, true), *value = sum;
    WEFT_EACH (factor, c->invariants)
        value = weft_mul(ir, value, weft_rewrite(&r->rewriter, *factor));
    WEFT_EACH (divisor, c->divisors)
        value = weft_div(ir, value, weft_rewrite(&r->rewriter, *divisor));
    for (int k = 0; k < c->summed && value != sum; k++)
        has_terms = weft_and(ir, has_terms, weft_lt(ir, c->indices.items[k]->var->lo, c->indices.items[k]->var->hi));
    const weft_expr *zero = weft_zero(ir, sum->type);
    return weft_select(ir, has_terms, c->is_negated ? weft_sub(ir, zero, value) : value, zero);
}

static void find_addends(weft_ir *ir, const weft_expr *e, bool is_negated, weft_exprs *addends)
{
    if (!is_addition(e) || addends->count > MOST_ADDENDS) {
        WEFT_PUSH(ir->arena, *addends, is_negated ? weft_operate(ir, WEFT_OP_NEG, e->type, &e) : e);
        return;
    }
    find_addends(ir, e->op == WEFT_OP_FMA ? weft_mul(ir, e->args[0], e->args[1]) : e->args[0], is_negated, addends);
    find_addends(ir, e->args[e->count - 1], is_negated ^ (e->op == WEFT_OP_SUB), addends);
}

/* Only products part: a sum of differences could lose all its digits as a difference of sums. */
static const weft_expr *distribute(regrouping *r, const weft_loop *loop)
{
    weft_exprs addends = {0};
    contraction *parts[MOST_ADDENDS];
    find_addends(r->p->ir, loop->terms[0], false, &addends);
    for (int k = 0; k < addends.count; k++)
        if (k == MOST_ADDENDS || !(parts[k] = study(r, loop, addends.items[k])) || parts[k]->factors.count < 2)
            return NULL;
    const weft_expr *sum = NULL;
    for (int k = 0; k < addends.count; k++)
        sum = k ? weft_add(r->p->ir, sum, regrouped(r, parts[k])) : regrouped(r, parts[k]);
    return sum;
}

/* A mask on a product moves to both factors, if that gives neither another index. It then hides NaN in either. */
static const weft_expr *mask_factors(regrouping *r, const weft_loop *loop)
{
    weft_ir *ir = r->p->ir;
    const weft_expr *term = loop->terms[0], *zero = weft_zero(ir, term->type), *factors[2];
    int kept = term->args[2] == zero ? 1 : term->args[1] == zero ? 2 : 0;
    weft_loop bare = *loop;
    bare.terms = &term->args[kept];
    if (!kept || term->has_loop || !weft_find_factors(ir, &bare, factors) ||
        !weft_varies_alone(loop, factors[0], factors[1]) || !weft_varies_alone(loop, factors[1], factors[0]))
        return NULL;
    for (int k = 0; k < 2; k++) {
        if (weft_varies_alone(loop, term->args[0], factors[k]))
            return NULL;
        const weft_expr *none = weft_zero(ir, factors[k]->type);
        factors[k] = weft_select(ir, term->args[0], kept == 1 ? factors[k] : none, kept == 1 ? none : factors[k]);
    }
    return weft_result(ir, weft_sum_of_products(ir, loop, factors), 0);
}

static const weft_expr *regroup_rule(void *data, const weft_expr *e);

static const weft_expr *regroup_complex(regrouping *r, const weft_expr *e)
{
    weft_ir *ir = r->p->ir;
    const weft_expr *loop = e->args[0], *sum = weft_sum_of_placeholders(ir, loop->loop), *parts[2];
    if (!sum || weft_is_recomputed(r->p, loop) || !(sum = regroup_rule(r, sum)))
        return NULL;
    weft_resolve_placeholders(ir, loop->loop, sum, parts);
    weft_map_put(ir->arena, &r->rewriter.done, weft_result(ir, loop, !e->value.i), parts[!e->value.i]);
    return parts[e->value.i];
}

static const weft_expr *regroup_rule(void *data, const weft_expr *e)
{
    regrouping *r = data;
    if (e->kind == WEFT_EXPR_RESULT && e->args[0]->loop->width == 2)
        return regroup_complex(r, e);
    if (!is_sum(r->p, e) || weft_trips(r->p, e->args[0]) < LEAST_STEPS)
        return e->has_loop ? NULL : e;
    const weft_loop *loop = e->args[0]->loop;
    if (is_addition(loop->terms[0]))
        return distribute(r, loop);
    const weft_expr *bytes = weft_multiply_out_offsets(r->p->ir, loop);
    if (bytes)
        return bytes;
    const weft_expr *masked = weft_is_op(loop->terms[0], WEFT_OP_SELECT) ? mask_factors(r, loop) : NULL;
    if (masked)
        return masked;
    contraction *c = study(r, loop, loop->terms[0]);
    if (!c)
        return NULL;
    bool shares_indices = c->factors.count < 2 || !((c->uses[1] ^ c->uses[2]) & (((index_set)1 << c->summed) - 1));
    bool is_plain = !c->is_negated && !c->invariants.count && !c->divisors.count && c->factors.count <= 2;
    return is_plain && shares_indices ? NULL : regrouped(r, c);
}

static int count_copies(weft_exprs loops, const weft_copied_loop *copied, const weft_expr_map *ignored)
{
    int count = 0;
    WEFT_EACH (loop, loops)
        count += (*loop)->loop->state[0] == copied->state && !weft_map_get(ignored, *loop);
    return count;
}

/* Two copies of a reduction could be added in different orders, and a named value must be the same everywhere outside
 * other reductions. A copy that has become part of another sum no longer counts. */
void weft_regroup_sums(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count; at++) {
        regrouping r = {p, {.ir = p->ir, .rule = regroup_rule, .data = &r}, {0}};
        weft_exprs before = weft_stage_find(p->ir, p->stages.items[at], WEFT_EXPR_LOOP);
        weft_offer_rewrite(p, WEFT_REGROUP, at, &r.rewriter);
        weft_exprs after = weft_stage_find(p->ir, p->stages.items[at], WEFT_EXPR_LOOP);
        WEFT_EACH (copied, p->copied) {
            copied->copies +=
                WEFT_MAX(count_copies(before, copied, &r.opened), count_copies(after, copied, &(weft_expr_map){0}));
            if (copied->copies > 1)
                weft_throw(
                    p->ir->arena, WEFT_ERR_SCHEDULE,
                    "the schedule is illegal: %s cannot be recomputed, since copies of its reduction could round "
                    "differently",
                    copied->let);
        }
    }
}
