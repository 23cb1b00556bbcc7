/* Narrows the range of a reduction to where its mask lets terms through, and checks subscripts at the two ends of a
 * range in place of at every step. Both see through lets, and leave a reduction that later passes find plain. Those
 * then also plan for a range from data to be long. */
#include "stage/range.h"

#include "ir/affine.h"
#include "stage/product.h"
#include "stage/sums.h"

#include <math.h>

enum { DEEPEST_VALUE = 24, MOST_MASKS = 8, MOST_VISITS = 2048, LEAST_STEPS = 8 };

typedef struct {
    weft_pipeline *p;
    int at, visits;
    weft_rewriter rewriter;
    bool has_long_range; /* A mask from data has narrowed a range. */
    bool seeks_data;     /* The masks to find are those that read data along the index, and not bounds. */
} ranging;

/* What a let holds where this reads it, if that is the same when the stage runs; else NULL. */
static const weft_expr *definition_of(ranging *r, const weft_expr *read)
{
    int from;
    const weft_expr *value = ++r->visits < MOST_VISITS ? weft_stored_value(r->p, r->at, read, &from) : NULL;
    return value && !weft_is_overwritten(r->p, r->p->stages.items[from], from, r->at) ? value : NULL;
}

static bool is_block(const weft_expr *e, const weft_var *index)
{
    return weft_is_op(e, WEFT_OP_DIV) && e->args[0] == index->expr && weft_is_const(e->args[1]) &&
           e->args[1]->value.i > 0;
}

/* The index over a constant, if the sum has that with the factor `step` and no other use of the index. Else the step is
 * 0. */
static const weft_expr *find_block(const weft_expr *sum, const weft_var *index, int64_t *step)
{
    weft_affine terms = weft_affine_of(sum);
    const weft_expr *block = NULL;
    int uses = 0;
    for (int k = 0; k < terms.count; k++) {
        uses += weft_uses(terms.terms[k].atom, index);
        if (is_block(terms.terms[k].atom, index)) {
            block = terms.terms[k].atom;
            *step = terms.terms[k].factor;
        }
    }
    bool fits = block && fmax((double)sum->most, -(double)sum->least) * (double)block->args[1]->value.i < 0x1p59;
    *step = fits && uses == 1 ? *step : 0;
    return block;
}

/* Gives the step, 1 or -1, if the condition is that step * index + rest is not negative. Else 0. */
static int64_t as_bound(weft_ir *ir, const weft_expr *condition, const weft_var *index, const weft_expr **rest)
{
    const weft_expr *slack = weft_slack(ir, condition);
    int64_t step = 0;
    if (!slack || slack->has_loop)
        return 0;
    const weft_expr *block = weft_coefficient(slack, index, &step) ? NULL : find_block(slack, index, &step);
    if (step != 1 && step != -1)
        return 0;
    if (!block) {
        *rest = weft_substitute1(ir, slack, index, weft_int(ir, 0));
        return step;
    }
    int64_t length = block->args[1]->value.i;
    *rest = weft_addi(ir, weft_muli(ir, weft_sub(ir, slack, weft_muli(ir, block, step)), length),
                      step < 0 ? length - 1 : 0);
    return step;
}

/* The comparisons that together say the same as a mask with this truth. Returns their number. */
static int as_comparisons(weft_ir *ir, const weft_expr *mask, bool truth, const weft_expr *parts[2])
{
    if (mask->op == WEFT_OP_LT) {
        parts[0] = truth ? mask : weft_not(ir, mask);
        return 1;
    }
    for (int k = 0; k < 2; k++)
        parts[k] = weft_le(ir, mask->args[k], mask->args[!k]);
    return truth ? 2 : 0;
}

/* Whether e says that the index lies in a given block, as in j / 64 == i / 64. */
static bool names_block(const weft_expr *e, const weft_var *index)
{
    int side = weft_is_op(e, WEFT_OP_EQ) && weft_uses(e->args[1], index);
    return weft_is_op(e, WEFT_OP_EQ) && is_block(e->args[side], index) && !weft_uses(e->args[!side], index);
}

static void find_masks(ranging *r, const weft_expr *e, const weft_var *index, int depth, weft_exprs *masks)
{
    weft_ir *ir = r->p->ir;
    const weft_expr *rest, *value;
    if (!weft_uses(e, index) || depth > DEEPEST_VALUE || ++r->visits > MOST_VISITS || masks->count >= MOST_MASKS)
        return;
    bool is_test = e->kind == WEFT_EXPR_OP && e->op >= WEFT_OP_LT && e->op <= WEFT_OP_OR;
    if (r->seeks_data ? is_test && e->has_memory && !e->has_loop
                      : (weft_is_op(e, WEFT_OP_LT) && as_bound(ir, e, index, &rest)) || names_block(e, index))
        WEFT_PUSH(ir->arena, *masks, e);
    else if (e->kind == WEFT_EXPR_READ && (value = definition_of(r, e)))
        find_masks(r, value, index, depth + 1, masks);
    else
        for (int k = 0; k < e->count && e->kind == WEFT_EXPR_OP; k++)
            find_masks(r, e->args[k], index, depth + 1, masks);
}

typedef struct {
    ranging *r;
    const weft_var *index;
    const weft_expr *mask;
    bool truth;             /* That it has where the terms are left out. */
    const weft_expr *level; /* NULL, or a value that has been taken from -inf, and is taken to be a number. */
} assumption;

static bool is_value(const weft_expr *e, double value)
{
    return e && weft_is_const(e) && (weft_types[e->type].is_float ? e->value.f : (double)e->value.i) == value;
}

/* The constant that e is under the assumption, or NULL. A product with 0 counts as 0. */
static const weft_expr *masked_value(assumption *a, const weft_expr *e, int depth)
{
    weft_ir *ir = a->r->p->ir;
    const weft_expr *args[3] = {0};
    if (weft_is_const(e) || e == a->mask)
        return e == a->mask ? weft_truth(ir, a->truth) : e;
    if (!weft_uses(e, a->index) || depth > DEEPEST_VALUE || ++a->r->visits > MOST_VISITS)
        return NULL;
    if (e->kind != WEFT_EXPR_OP)
        return e->kind == WEFT_EXPR_READ && (e = definition_of(a->r, e)) ? masked_value(a, e, depth + 1) : NULL;
    args[0] = masked_value(a, e->args[0], depth + 1);
    if (e->op == WEFT_OP_SELECT) {
        const weft_expr *chosen = masked_value(a, e->args[!args[0] || args[0]->value.i ? 1 : 2], depth + 1);
        return args[0] || (chosen && chosen == masked_value(a, e->args[2], depth + 1)) ? chosen : NULL;
    }
    for (int k = 1; k < e->count; k++)
        args[k] = masked_value(a, e->args[k], depth + 1);
    const weft_expr *zero = weft_zero(ir, e->type);
    switch (e->op) {
    case WEFT_OP_AND: return is_value(args[0], 0) || is_value(args[1], 0) ? zero : NULL;
    case WEFT_OP_OR: return is_value(args[0], 1) || is_value(args[1], 1) ? weft_truth(ir, true) : NULL;
    case WEFT_OP_CAST: return args[0] ? weft_convert(ir, e->type, args[0]) : NULL;
    case WEFT_OP_EXP:
    case WEFT_OP_EXP2: return is_value(args[0], -INFINITY) ? zero : NULL;
    case WEFT_OP_MUL:
    case WEFT_OP_DIV:
        if (is_value(args[0], -INFINITY))
            return args[1] && args[1]->value.f > 0 && isfinite(args[1]->value.f) ? args[0] : NULL;
        return is_value(args[0], 0) || (e->op == WEFT_OP_MUL && is_value(args[1], 0)) ? zero : NULL;
    case WEFT_OP_ADD: return is_value(args[0], -INFINITY) ? args[0] : is_value(args[1], -INFINITY) ? args[1] : NULL;
    case WEFT_OP_FMA: return is_value(args[2], -INFINITY) ? args[2] : NULL;
    case WEFT_OP_SUB:
        if (!is_value(args[0], -INFINITY) || weft_uses(e->args[1], a->index) || (a->level && a->level != e->args[1]))
            return NULL;
        a->level = e->args[1];
        return args[0];
    default: return NULL;
    }
}

bool weft_masks_term(weft_pipeline *p, int at, const weft_loop *loop, int k, const weft_expr *mask, bool truth)
{
    assumption a = {&(ranging){.p = p, .at = at}, loop->index, mask, truth, NULL};
    return masked_value(&a, loop->terms[k], 0) == loop->first[k] && !a.level;
}

/* Its other parts are bounds already. */
static const weft_expr *tests_of_data(weft_ir *ir, const weft_expr *mask)
{
    weft_exprs parts = {0};
    const weft_expr *all = weft_truth(ir, true);
    weft_conjuncts(ir->arena, mask, &parts);
    WEFT_EACH (part, parts)
        all = (*part)->has_memory ? weft_and(ir, all, *part) : all;
    return all;
}

const weft_expr *weft_find_score_mask(weft_pipeline *p, int at, const weft_loop *loop, const weft_expr **level)
{
    ranging r = {.p = p, .at = at, .seeks_data = true};
    weft_exprs masks = {0};
    bool is_maximum = weft_is_plain_reduction(p->ir, loop, WEFT_OP_MAX) && is_value(loop->first[0], -INFINITY);
    if (is_maximum || weft_is_plain_reduction(p->ir, loop, WEFT_OP_ADD))
        find_masks(&r, loop->terms[0], loop->index, 0, &masks);
    for (int k = 0; k < 2 * masks.count; k++) {
        assumption a = {&r, loop->index, masks.items[k / 2], k % 2, NULL};
        r.visits = 0;
        if (masked_value(&a, loop->terms[0], 0) == loop->first[0] && is_maximum == !a.level) {
            *level = a.level;
            return tests_of_data(p->ir, a.truth ? weft_not(p->ir, a.mask) : a.mask);
        }
    }
    return NULL;
}

const weft_expr *weft_narrow_loop(weft_pipeline *p, const weft_expr *loop, const weft_expr *lo, const weft_expr *hi,
                                  const weft_expr *term, const weft_expr *level, bool *is_long)
{
    weft_ir *ir = p->ir;
    const weft_loop *own = loop->loop;
    const weft_expr **args = weft_copy(ir->arena, loop->args, (size_t)loop->count, sizeof(weft_expr *));
    args[0] = lo;
    args[1] = hi;
    args[loop->count - 1] = term;
    const weft_expr *narrowed = weft_rebuild(ir, loop, args), *result = weft_result(ir, narrowed, 0);
    if (narrowed->loop && !narrowed->loop->index->walked && weft_sub(ir, hi, lo)->has_memory && weft_is_int(own->lo, 0))
        *is_long = (((weft_var *)narrowed->loop->index)->walked = own->hi);
    if (!level || !weft_types[result->type].is_float)
        return result;
    /* With every term masked, the maximum is -inf too, and the program's sum is NaN. */
    const weft_expr *is_void = weft_and(ir, weft_lt(ir, own->lo, own->hi), weft_le(ir, hi, lo));
    const weft_expr *is_number = weft_lt(ir, weft_const(ir, level->type, (weft_number){.f = -INFINITY}), level);
    return weft_select(ir, weft_and(ir, is_void, weft_not(ir, is_number)),
                       weft_const(ir, result->type, (weft_number){.f = NAN}), result);
}

static const weft_expr *apply_masks(ranging *r, const weft_expr *loop)
{
    weft_ir *ir = r->p->ir;
    const weft_loop *own = loop->loop;
    const weft_expr *args[] = {own->lo, own->hi}, *rest;
    const weft_expr *term = own->terms[0], *level = NULL;
    weft_exprs masks = {0};
    r->visits = 0;
    find_masks(r, term, own->index, 0, &masks);
    for (int k = 0; k < 2 * masks.count; k++) {
        assumption a = {r, own->index, masks.items[k / 2], k % 2, level};
        r->visits = 0;
        if (masked_value(&a, own->terms[0], 0) != own->first[0])
            continue;
        const weft_expr *parts[2];
        int count = as_comparisons(ir, a.mask, !a.truth, parts), bounds = 0;
        for (int each = 0; each < count; each++) {
            int64_t step = as_bound(ir, parts[each], own->index, &rest);
            if (step)
                args[step < 0] = step > 0 ? weft_max(ir, args[0], weft_muli(ir, rest, -1))
                                          : weft_min(ir, args[1], weft_addi(ir, rest, 1));
            bounds += step != 0;
        }
        if (!bounds)
            continue;
        term = bounds == count ? weft_replace(ir, term, a.mask, weft_truth(ir, !a.truth)) : term;
        level = a.level;
    }
    bool narrows = args[0] != own->lo || args[1] != own->hi;
    return narrows ? weft_narrow_loop(r->p, loop, args[0], args[1], term, level, &r->has_long_range) : NULL;
}

static bool is_straight(const weft_expr *e, const weft_var *index)
{
    return !weft_uses(e, index) || e == index->expr || (e->exact && weft_coefficient(e, index, &(int64_t){0}));
}

/* Whether the steps at which e is 0, or at which it is not, have no gap between them. */
static bool has_no_gap(weft_ir *ir, const weft_expr *e, const weft_var *index, bool where_zero, int depth)
{
    const weft_expr *const *args = e->args;
    if (!weft_uses(e, index) || e->kind != WEFT_EXPR_OP || depth > DEEPEST_VALUE)
        return !weft_uses(e, index);
    switch (e->op) {
    case WEFT_OP_LT: return is_straight(args[0], index) && is_straight(args[1], index);
    case WEFT_OP_EQ:
    case WEFT_OP_NE:
        return weft_is_int(args[1], 0) && e->args[0]->type == WEFT_I32 &&
               has_no_gap(ir, args[0], index, where_zero ^ (e->op == WEFT_OP_EQ), depth + 1);
    case WEFT_OP_AND:
    case WEFT_OP_OR:
    case WEFT_OP_MAX:
        return (where_zero == (e->op != WEFT_OP_AND) || !weft_uses(args[0], index) || !weft_uses(args[1], index)) &&
               e->least >= 0 && args[0]->least >= 0 && args[1]->least >= 0 &&
               has_no_gap(ir, args[0], index, where_zero, depth + 1) &&
               has_no_gap(ir, args[1], index, where_zero, depth + 1);
    case WEFT_OP_SELECT: {
        bool takes_first_fault = args[0] == weft_operate2(ir, WEFT_OP_NE, args[1], weft_truth(ir, false));
        if (!weft_uses(args[0], index) || (where_zero && takes_first_fault))
            return has_no_gap(ir, args[1], index, where_zero, depth + 1) &&
                   has_no_gap(ir, args[2], index, where_zero, depth + 1);
        return where_zero && weft_is_int(args[1], 0) && args[2]->least > 0 &&
               has_no_gap(ir, args[0], index, false, depth + 1);
    }
    default: return false;
    }
}

/* A reduction's last scalar may gather the faults of its steps. */
static bool can_check_ends(weft_ir *ir, const weft_loop *loop)
{
    int last = loop->width - 1;
    return loop->terms && loop->state[last]->reducer == weft_any_fault &&
           weft_reduces_by(ir, loop, last, WEFT_OP_MAX) && has_no_gap(ir, loop->terms[last], loop->index, true, 0);
}

static const weft_expr *check_ends(ranging *r, const weft_loop *loop, int position)
{
    weft_ir *ir = r->p->ir;
    weft_loop rest = *loop;
    if (position < --rest.width)
        return weft_rewrite(&r->rewriter, weft_result(ir, weft_loop_expr(ir, &rest), position));
    const weft_expr *ends =
        weft_max(ir, weft_substitute1(ir, loop->terms[position], loop->index, loop->lo),
                 weft_substitute1(ir, loop->terms[position], loop->index, weft_addi(ir, loop->hi, -1)));
    return weft_rewrite(&r->rewriter, weft_select(ir, weft_lt(ir, loop->lo, loop->hi), ends, loop->first[position]));
}

static const weft_expr *range_rule(void *data, const weft_expr *e)
{
    ranging *r = data;
    weft_ir *ir = r->p->ir;
    if (e->kind != WEFT_EXPR_RESULT)
        return e->has_loop ? NULL : e;
    if (can_check_ends(ir, e->args[0]->loop))
        return check_ends(r, e->args[0]->loop, (int)e->value.i);
    const weft_expr *loop = weft_rewrite(&r->rewriter, e->args[0]);
    bool is_plain = weft_is_plain_reduction(ir, loop->loop, WEFT_OP_ADD) || weft_is_plain_min_or_max(ir, loop->loop);
    return is_plain && weft_trips(r->p, loop) >= LEAST_STEPS ? apply_masks(r, loop) : NULL;
}

void weft_narrow_ranges(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count; at++) {
        ranging r = {p, at, 0, {.ir = p->ir, .rule = range_rule, .data = &r}, false, false};
        weft_exprs loops = weft_stage_find(p->ir, p->stages.items[at], WEFT_EXPR_LOOP);
        WEFT_EACH (loop, loops) {
            if ((*loop)->loop->index->walked && weft_decide(p, WEFT_RANGE, at))
                p->expects_long_ranges = true;
        }
        weft_offer_rewrite(p, WEFT_RANGE, at, &r.rewriter);
        p->expects_long_ranges |= r.has_long_range && weft_decide(p, WEFT_RANGE, at);
    }
}
