#include "stage/series.h"

#include <math.h>
#include <string.h>

enum { DEEPEST_SUM = 12, MOST_FACTORS = 12, LEAST_GROUP_STEPS = 16, MOST_GROUP_STEPS = 1024 };

#define WIDEST_FACTOR 0x1p20

/* The stage's axes, with a value that no launch stores. */
static weft_stage *stage_for(weft_ir *ir, const weft_stage *like, const weft_expr *value)
{
    weft_stage *stage = WEFT_NEW(ir->arena, weft_stage);
    stage->axis_count = like->axis_count;
    memcpy(stage->axes, like->axes, sizeof like->axes);
    weft_add_store(ir, stage, weft_temporary_for(ir, stage, "accumulators", value->type), value);
    return stage;
}

/* ---- Addends ---- */

/* If e is a constant times the part, plus something without it: that constant. Else 0. */
static double coefficient_of(weft_ir *ir, const weft_expr *e, const weft_expr *part, int depth)
{
    int holder = -1, holders = 0;
    if (e == part || e->kind != WEFT_EXPR_OP || depth > DEEPEST_SUM)
        return e == part;
    for (int k = 0; k < e->count; k++) {
        if (weft_contains(ir, e->args[k], part)) {
            holder = k;
            holders++;
        }
    }
    double inner = holders == 1 ? coefficient_of(ir, e->args[holder], part, depth + 1) : 0;
    if (e->op == WEFT_OP_MUL || (e->op == WEFT_OP_FMA && holder < 2))
        return inner != 0 && weft_is_const(e->args[!holder]) ? inner * e->args[!holder]->value.f : 0;
    if (e->op == WEFT_OP_NEG || e->op == WEFT_OP_SUB)
        return holder == e->count - 1 ? -inner : inner;
    return e->op == WEFT_OP_ADD || e->op == WEFT_OP_FMA ? inner : 0;
}

static void replace_in_stage(weft_ir *ir, weft_stage *stage, const weft_expr *old, const weft_expr *fresh)
{
    WEFT_EACH (store, stage->stores)
        store->value = weft_replace(ir, store->value, old, fresh);
}

/* The smallest value through which alone the stage uses its loops; or NULL. */
static const weft_expr *find_junction(weft_ir *ir, const weft_stage *stage)
{
    weft_exprs operations = weft_stage_find(ir, stage, WEFT_EXPR_OP);
    const weft_expr *hole = weft_new_var(ir, "junction", WEFT_F32, WEFT_VAR_LOCAL)->expr;
    WEFT_EACH (e, operations) {
        if ((*e)->type != WEFT_F32 || !(*e)->has_loop)
            continue;
        weft_stage *rest = weft_copy_stage(ir->arena, stage);
        replace_in_stage(ir, rest, *e, hole);
        if (!weft_stage_find(ir, rest, WEFT_EXPR_LOOP).count)
            return *e;
    }
    return NULL;
}

/* Keeps the longest product that can start from the rest of its sum, and makes that rest the stage's addend. */
static weft_stage *take_addend(const weft_pipeline *p, weft_stage *stage, weft_exprs loops)
{
    weft_ir *ir = p->ir;
    const weft_expr *junction = find_junction(ir, stage), *last = NULL;
    double factor = 0;
    WEFT_EACH (loop, loops) {
        double own = junction ? coefficient_of(ir, junction, weft_result(ir, *loop, 0), 0) : 0;
        if (fabs(own) <= WIDEST_FACTOR && fabs(own) >= 1 / WIDEST_FACTOR &&
            (!last || weft_trips(p, *loop) >= weft_trips(p, last->args[0]))) {
            last = weft_result(ir, *loop, 0);
            factor = own;
        }
    }
    if (!last)
        return NULL;
    const weft_expr *rest = weft_replace(ir, junction, last, weft_f32(ir, -0.0));
    weft_stage *addend = stage_for(ir, stage, weft_mul(ir, rest, weft_f32(ir, 1 / factor)));
    replace_in_stage(ir, stage, junction, weft_mul(ir, last, weft_f32(ir, factor)));
    stage->addend = addend;
    return addend;
}

bool weft_nest_addends(const weft_pipeline *p, weft_stage *whole)
{
    weft_exprs loops = weft_stage_find(p->ir, whole, WEFT_EXPR_LOOP);
    weft_product last, earlier;
    if (loops.count < 2 || loops.count > WEFT_MOST_ADDENDS || weft_outer_loops(p->ir, whole).count != loops.count)
        return false;
    for (weft_stage *stage = whole; loops.count > 1; loops = weft_stage_find(p->ir, stage, WEFT_EXPR_LOOP))
        if (!(stage = take_addend(p, stage, loops)))
            return false;
    bool nests = weft_match_product(p, whole, &last);
    for (const weft_stage *stage = whole->addend; nests && stage; stage = stage->addend)
        nests = weft_match_product(p, stage, &earlier) && memcmp(earlier.sides, last.sides, sizeof last.sides) == 0 &&
                earlier.factors[0]->type == last.factors[0]->type && earlier.factors[1]->type == last.factors[1]->type;
    return nests;
}

/* ---- Scales ---- */

typedef struct {
    int count;
    const weft_expr *items[MOST_FACTORS];
} factors;

static bool widens(const weft_expr *e)
{
    if (!weft_is_op(e, WEFT_OP_CAST))
        return false;
    const weft_expr *from = e->args[0];
    bool is_exact_product = weft_is_op(from, WEFT_OP_MUL) && from->exact;
    return weft_types[from->type].is_float ? weft_types[from->type].wide == e->type
                                           : e->type == WEFT_F32 || e->type == weft_types[from->type].wide ||
                                                 (is_exact_product && e->type == WEFT_I64);
}

/* Down to the values as they are before they are widened. Returns false if there are too many. */
static bool add_factors(factors *list, const weft_expr *e)
{
    if (weft_is_op(e, WEFT_OP_MUL) && (e->type == WEFT_F32 || e->exact))
        return add_factors(list, e->args[0]) && add_factors(list, e->args[1]);
    if (widens(e))
        return add_factors(list, e->args[0]);
    if (list->count == MOST_FACTORS)
        return false;
    list->items[list->count++] = e;
    return true;
}

/* Lays the steps of an inner sum end to end. Gives the factors in terms of one index over them all, or NULL. */
static const weft_var *flatten(weft_ir *ir, const weft_loop *outer, factors *list)
{
    int at = 0;
    while (at < list->count && list->items[at]->kind != WEFT_EXPR_RESULT)
        at++;
    if (at == list->count)
        return outer->index;
    const weft_loop *inner = list->items[at]->args[0]->loop;
    list->items[at] = list->items[--list->count];
    if (!weft_is_plain_reduction(ir, inner, WEFT_OP_ADD) || !weft_is_int(inner->lo, 0) || !weft_is_const(inner->hi) ||
        inner->hi->value.i < LEAST_GROUP_STEPS || inner->hi->value.i > MOST_GROUP_STEPS ||
        !add_factors(list, inner->terms[0]))
        return NULL;
    const weft_var *index =
        weft_new_index(ir, inner->index->name, WEFT_VAR_INDEX, inner->lo, weft_mul(ir, outer->hi, inner->hi));
    const weft_expr *digits[] = {weft_div(ir, index->expr, inner->hi), weft_mod(ir, index->expr, inner->hi)};
    for (int k = 0; k < list->count; k++)
        list->items[k] =
            weft_substitute(ir, list->items[k], 2, (const weft_var *[]){outer->index, inner->index}, digits);
    return index;
}

/* The index over the steps of a group, as one of the factors has it; or NULL. */
static const weft_expr *find_group(weft_ir *ir, const factors *list, const weft_var *index)
{
    weft_exprs operations = weft_collect(ir, list->items, list->count, WEFT_EXPR_OP);
    WEFT_EACH (e, operations) {
        const weft_expr *steps = (*e)->args[(*e)->count - 1];
        if ((*e)->op == WEFT_OP_DIV && (*e)->args[0] == index->expr && weft_is_const(steps) && steps->value.i > 0 &&
            steps->value.i % LEAST_GROUP_STEPS == 0)
            return *e;
    }
    return NULL;
}

const weft_scaling *weft_find_scaling(const weft_pipeline *p, const weft_stage *stage)
{
    weft_ir *ir = p->ir;
    weft_exprs loops = weft_outer_loops(ir, stage);
    const weft_loop *loop = loops.count == 1 ? loops.items[0]->loop : NULL;
    factors list = {0}, pair = {0};
    if (!loop || !weft_is_plain_reduction(ir, loop, WEFT_OP_ADD) || loop->terms[0]->type != WEFT_F32 ||
        !weft_is_int(loop->lo, 0) || !add_factors(&list, loop->terms[0]) || list.count < 2)
        return NULL;
    const weft_var *index = flatten(ir, loop, &list);
    const weft_expr *group = index ? find_group(ir, &list, index) : NULL;
    if (!group)
        return NULL;
    weft_scaling s = {.loop = loops.items[0], .scale = weft_f32(ir, 1), .steps = group->args[1]->value.i};
    s.group = weft_new_index(ir, "group", WEFT_VAR_INDEX, index->lo, weft_ceil_div(ir, index->hi, s.steps));
    for (int k = 0; k < list.count; k++) {
        const weft_expr *e = weft_replace(ir, list.items[k], group, s.group->expr);
        if (e->has_loop)
            return NULL;
        if (weft_uses(e, index))
            pair.items[pair.count++] = list.items[k];
        else
            s.scale = weft_mul(ir, s.scale, weft_convert(ir, WEFT_F32, e));
    }
    if (pair.count != 2 || !weft_uses(s.scale, s.group) || weft_types[pair.items[0]->type].bytes > 2 ||
        weft_types[pair.items[1]->type].bytes > 2)
        return NULL;
    bool is_float = weft_types[pair.items[0]->type].is_float || weft_types[pair.items[1]->type].is_float;
    weft_type type = is_float ? WEFT_F32 : WEFT_I32;
    const weft_expr *term = weft_mul(ir, weft_convert(ir, type, pair.items[0]), weft_convert(ir, type, pair.items[1]));
    s.product = stage_for(ir, stage, weft_result(ir, weft_plain_reduction(ir, "sum", WEFT_OP_ADD, index, term), 0));
    weft_product product;
    bool is_narrow = weft_match_product(p, s.product, &product) && weft_types[product.type].bytes <= 2;
    return is_narrow ? weft_copy(ir->arena, &s, 1, sizeof s) : NULL;
}
