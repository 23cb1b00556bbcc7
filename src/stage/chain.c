/* Finds chains of products, and twins. The stages stay as they are, and a schedule may choose to absorb them. */
#include "stage/chain.h"

#include "stage/absorb.h"
#include "stage/exponential.h"
#include "stage/scan.h"

enum { MAX_INNER_TRIPS = 256 };

/* Whether e is the sum of these weights, rounded or not, over the same range as `like`. */
static bool sums(weft_ir *ir, const weft_expr *e, const weft_expr *weight, const weft_chain *c)
{
    const weft_loop *loop = e->args[0]->loop, *like = c->outer.loop->loop;
    if (!weft_is_plain_reduction(ir, loop, WEFT_OP_ADD) || loop->lo != like->lo || loop->hi != like->hi)
        return false;
    const weft_expr *term = weft_substitute1(ir, loop->terms[0], loop->index, like->index->expr);
    return term == weight || (c->top && term == weft_convert(ir, WEFT_F32, weft_convert(ir, c->outer.type, weight)));
}

/* The power times or over something that is known only at the row's end, such as the sum of the powers; or NULL. */
static const weft_expr *find_normalised(weft_ir *ir, const weft_expr *weight, const weft_exponential *x,
                                        const weft_var *index)
{
    weft_exprs operations = weft_collect(ir, &weight, 1, WEFT_EXPR_OP);
    WEFT_EACH (each, operations) {
        const weft_expr *e = *each;
        for (int k = 0; k < (e->op == WEFT_OP_MUL ? 2 : e->op == WEFT_OP_DIV); k++)
            if (e->args[k] == x->power && !weft_uses(e->args[!k], index) && weft_contains(ir, e->args[!k], x->top))
                return e;
    }
    return NULL;
}

/* Takes the weight against a running maximum, if it can be. Gives it without the normalising, which `normalised` has.
 */
static const weft_expr *match_softmax(weft_ir *ir, const weft_expr *weight, weft_chain *c, const weft_expr **normalised)
{
    weft_exponential x;
    c->score = weight;
    if (!weft_find_exponential(ir, c->outer.loop->loop, weight, &x) || x.power->type != WEFT_F32)
        return weight;
    weft_exponential whole = x;
    const weft_expr *found = find_normalised(ir, weight, &x, c->outer.loop->loop->index);
    whole.power = found ? found : x.power;
    c->power = weft_new_var(ir, "power", WEFT_F32, WEFT_VAR_LOCAL);
    c->weight = weft_replace(ir, weight, whole.power, c->power->expr);
    if (!weft_is_proportional(ir, weight, &whole) || c->weight->has_loop)
        return weight;
    c->score = x.score;
    c->top = x.top;
    c->rate = x.rate;
    c->exponential = x.power;
    *normalised = found;
    return weft_substitute1(ir, c->weight, c->power, x.power);
}

/* Gives the outer product this weight. A softmax's division moves out of the sum, to where its divisor is known. */
static void match_weight(weft_ir *ir, weft_stage *whole, const weft_expr *weight, weft_chain *c)
{
    const weft_expr *old = c->outer.loop, *normalised = NULL;
    const weft_loop *loop = old->loop;
    weight = match_softmax(ir, weight, c, &normalised);
    c->outer.factors[WEFT_SIDE_M] = weft_convert(ir, c->outer.type, weight);
    c->outer.loop = weft_sum_of_products(
        ir, loop, c->terms > 1 ? (const weft_expr *[]){weight, c->outer.factors[WEFT_SIDE_N]} : c->outer.factors);
    const weft_expr *sum = weft_result(ir, c->outer.loop, 0);
    if (normalised) {
        const weft_expr *by = normalised->args[normalised->args[0] == c->exponential];
        sum = weft_select(ir, weft_lt(ir, loop->lo, loop->hi), weft_operate2(ir, normalised->op, sum, by), sum);
    }
    weft_replace_results(ir, whole, 1, &old, &sum);
    weft_exprs results = weft_stage_find(ir, whole, WEFT_EXPR_RESULT);
    WEFT_EACH (result, results)
        c->total = sums(ir, *result, c->top ? c->exponential : weight, c) ? (*result)->args[0] : c->total;
}

/* Two terms of f16 are exact enough for weights of at most about 1, and two of bf16 for a result of 16 bits. */
static bool two_terms_suffice(const weft_stage *stage, const weft_chain *c)
{
    if (c->outer.type == WEFT_F16)
        return c->top && !c->weight->has_memory && !weft_uses_role(c->weight, WEFT_VAR_SCALAR);
    WEFT_EACH (store, stage->stores) {
        if (weft_types[store->buffer->type].is_float && weft_types[store->buffer->type].bytes > 2)
            return false;
    }
    return true;
}

static bool match_inner(weft_ir *ir, weft_chain *c)
{
    weft_exprs loops = weft_collect(ir, &c->score, 1, WEFT_EXPR_LOOP);
    const weft_var *index = c->outer.loop->loop->index;
    const weft_expr *pair[2];
    if (loops.count != 1 || !weft_find_factors(ir, loops.items[0]->loop, pair))
        return false;
    const weft_loop *loop = (c->inner = loops.items[0])->loop;
    for (int k = 0; k < 2; k++)
        c->factors[k] = pair[k ^ weft_uses(pair[0], index)];
    c->product = weft_new_var(ir, "product", WEFT_F32, WEFT_VAR_LOCAL);
    c->score = weft_replace(ir, c->score, weft_result(ir, c->inner, 0), c->product->expr);
    return weft_is_int(loop->lo, 0) && weft_is_const(loop->hi) && loop->hi->value.i > 0 &&
           loop->hi->value.i <= MAX_INNER_TRIPS && !weft_uses(c->factors[0], index) && pair[0]->type == c->outer.type;
}

static bool match_axes(const weft_stage *whole, weft_chain *c)
{
    const weft_loop *loop = c->outer.loop->loop;
    c->axes[WEFT_SIDE_M] = c->axes[WEFT_SIDE_N] = -1;
    for (int k = 0; k < whole->axis_count; k++) {
        const weft_var *axis = whole->axes[k];
        bool in_n = weft_uses(c->outer.factors[WEFT_SIDE_N], axis);
        int *row = &c->axes[WEFT_SIDE_M];
        c->outer.sides[k] = WEFT_SIDE_BATCH;
        if (!weft_host_knows(axis->hi))
            return false;
        if (in_n && !weft_uses(c->outer.factors[WEFT_SIDE_M], axis) && !weft_bounds_use(loop, axis))
            c->axes[WEFT_SIDE_N] = k;
        if (!in_n && weft_uses(c->factors[0], axis) && !weft_uses(c->factors[1], axis) &&
            weft_slides_along(loop, axis) && (*row < 0 || axis->hi->most >= whole->axes[*row]->hi->most))
            *row = k;
    }
    for (int side = 0; side < 2; side++) {
        if (c->axes[side] < 0)
            return false;
        c->outer.sides[c->axes[side]] = side;
    }
    return loop->lo->least >= 0 && !loop->lo->has_loop && !loop->hi->has_loop;
}

/* A sum of products of 16-bit floats, or of one with an f32. Returns the number of 16-bit terms that takes, or 0. */
static int find_factors(weft_ir *ir, const weft_loop *loop, const weft_expr *factors[2])
{
    if (weft_find_factors(ir, loop, factors) && (factors[0]->type == WEFT_F16 || factors[0]->type == WEFT_BF16))
        return 1;
    return weft_find_mixed_factors(ir, loop, factors) ? 2 : 0;
}

static const weft_expr *find_outer(weft_ir *ir, const weft_stage *stage, const weft_var *index)
{
    weft_exprs loops = weft_outer_loops(ir, stage);
    WEFT_EACH (loop, loops) {
        if ((!index || (*loop)->loop->index == index) && find_factors(ir, (*loop)->loop, (const weft_expr *[2]){0}))
            return *loop;
    }
    return NULL;
}

/* TMA fetches arrays, so a factor that is worked out is stored first. `last` is the index along its rows. */
static bool store_factor(weft_ir *ir, const weft_stage *whole, weft_chain *c, const weft_expr **factor,
                         const weft_var *last)
{
    const weft_var *old[WEFT_MAX_AXES + 2], *index = c->outer.loop->loop->index;
    const weft_expr *forth[WEFT_MAX_AXES + 2], *back[WEFT_MAX_AXES + 2];
    weft_stage *copy = WEFT_NEW(ir->arena, weft_stage);
    if (weft_is_plain_read(ir, *factor))
        return true;
    for (int k = 0; k < whole->axis_count + 2; k++) {
        const weft_var *var = k < whole->axis_count ? whole->axes[k] : k == whole->axis_count ? index : last;
        const weft_expr *extent = weft_extreme_of(ir, var->hi, true);
        if (k <= whole->axis_count && (var == last || !weft_uses(*factor, var)))
            continue;
        if (!extent || copy->axis_count == WEFT_TENSOR_MAP_RANK || (*factor)->has_loop)
            return false;
        int own = copy->axis_count;
        back[own] = (old[own] = var)->expr;
        forth[own] = weft_add_axis(ir, copy, var->name, weft_max(ir, extent, weft_int(ir, 0)))->expr;
    }
    const weft_buffer *stored = weft_temporary_for(ir, copy, "factor", (*factor)->type);
    weft_add_store(ir, copy, stored, weft_substitute(ir, *factor, copy->axis_count, old, forth));
    copy->why = "stores a factor, since TMA can only fetch an array";
    WEFT_PUSH(ir->arena, c->copies, copy);
    *factor = weft_read(ir, stored, back, NULL);
    return true;
}

static bool store_factors(weft_ir *ir, const weft_stage *whole, weft_chain *c)
{
    return store_factor(ir, whole, c, &c->factors[0], c->inner->loop->index) &&
           store_factor(ir, whole, c, &c->factors[1], c->inner->loop->index) &&
           store_factor(ir, whole, c, &c->outer.factors[WEFT_SIDE_N], whole->axes[c->axes[WEFT_SIDE_N]]);
}

/* Leaves the stage with the stores that need the second product, so that TMA may take those. */
static void set_rows_apart(weft_ir *ir, weft_stage *whole, weft_chain *c)
{
    weft_stage *rows = weft_copy_stage(ir->arena, whole);
    int count = whole->stores.count;
    rows->stores.count = whole->stores.count = 0;
    for (int k = 0; k < count; k++) {
        const weft_store store = whole->stores.items[k];
        weft_stage *to = weft_contains(ir, store.value, c->outer.loop) ? whole : rows;
        to->stores.items[to->stores.count++] = store;
    }
    c->rows = rows->stores.count ? rows : NULL;
}

static void offer_fusion(const weft_absorbing *a, weft_fusion fusion)
{
    a->p->stages.items[a->at]->fusion = fusion;
    a->p->stages.items[a->at]->fused = a->whole;
}

static bool try_chain(weft_pipeline *p, int at, const weft_var *index, int weights)
{
    weft_ir *ir = p->ir;
    weft_absorbing a;
    weft_start_absorbing(&a, p, at, index);
    weft_chain *c = WEFT_NEW(ir->arena, weft_chain);
    const weft_expr *pair[2];
    if (!(c->outer.loop = find_outer(ir, a.whole, index)))
        return false;
    c->terms = find_factors(ir, c->outer.loop->loop, pair);
    const weft_expr *weight =
        pair[weights]->kind == WEFT_EXPR_READ ? weft_absorb_read(&a, pair[weights]) : pair[weights];
    if (weight && c->terms == 1)
        weight = weft_is_op(weight, WEFT_OP_CAST) ? weight->args[0] : NULL;
    if (!weight || weight->type != WEFT_F32 || (c->terms > 1 && weights) || !weft_take_over_stores(&a))
        return false;
    c->outer.type = pair[!weights]->type;
    c->outer.factors[WEFT_SIDE_N] = pair[!weights];
    match_weight(ir, a.whole, weight, c);
    if (!match_inner(ir, c) || !match_axes(a.whole, c) ||
        weft_outer_loops(ir, a.whole).count != 1 + !!c->top + !!c->total ||
        (c->terms > 1 && !two_terms_suffice(p->stages.items[at], c)) || !store_factors(ir, a.whole, c) ||
        !weft_finish_absorbing(&a))
        return false;
    set_rows_apart(ir, a.whole, c);
    a.whole->chain = p->stages.items[at]->chain = c;
    offer_fusion(&a, WEFT_FUSE_BACK_TO_BACK);
    return true;
}

static void try_dual(weft_pipeline *p, int at)
{
    weft_absorbing a;
    weft_product product, twin;
    weft_start_absorbing(&a, p, at, NULL);
    if (weft_match_product(p, a.whole, &product) && weft_match_dual(p, a.whole, &product, &twin) &&
        weft_finish_absorbing(&a))
        offer_fusion(&a, WEFT_FUSE_DUAL);
}

void weft_find_chains(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count; at++) {
        const weft_stage *stage = p->stages.items[at];
        const weft_expr *loop = stage->swept || stage->is_serial ? NULL : find_outer(p->ir, stage, NULL);
        if (loop && !try_chain(p, at, loop->loop->index, 0) && !try_chain(p, at, loop->loop->index, 1))
            try_dual(p, at);
    }
}
