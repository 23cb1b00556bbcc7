/* Finds a chain of products in a stage and those that feed it. */
#include "stage/chain.h"

#include "stage/exponential.h"
#include "stage/scan.h"

#include <string.h>

enum { MAX_INNER_TRIPS = 256, FEW_ROWS = 32 };

/* Whether e is the sum of these weights, rounded or not, over the chain's range. */
static bool sums(weft_ir *ir, const weft_expr *e, const weft_expr *weight, const weft_chain *c)
{
    const weft_loop *loop = e->args[0]->loop;
    if (!weft_is_plain_reduction(ir, loop, WEFT_OP_ADD) || loop->lo != c->index->lo || loop->hi != c->index->hi)
        return false;
    const weft_expr *term = weft_substitute1(ir, loop->terms[0], loop->index, c->index->expr);
    const weft_expr *rounded = weft_convert(ir, WEFT_F32, weft_convert(ir, c->outers->product.type, weight));
    return term == weight || (c->top && term == rounded);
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

/* Takes the weight against a running maximum, if it can be. Gives it without the normalising. */
static const weft_expr *match_softmax(weft_ir *ir, const weft_expr *weight, weft_chain *c, const weft_expr **normalised)
{
    weft_exponential x;
    c->outers->score = weight;
    if (!weft_find_exponential(ir, c->outers->product.loop->loop, weight, &x) || x.power->type != WEFT_F32)
        return weight;
    weft_exponential whole = x;
    const weft_expr *found = find_normalised(ir, weight, &x, c->index);
    whole.power = found ? found : x.power;
    c->power = weft_new_var(ir, "power", WEFT_F32, WEFT_VAR_LOCAL);
    c->weight = weft_replace(ir, weight, whole.power, c->power->expr);
    if (!weft_is_proportional(ir, weight, &whole) || c->weight->has_loop)
        return weight;
    c->outers->score = x.score;
    c->top = x.top;
    c->rate = x.rate;
    c->exponential = x.power;
    *normalised = found;
    return weft_substitute1(ir, c->weight, c->power, x.power);
}

/* Gives the outer product this weight. A softmax's division moves out of the sum, to where its divisor is known. */
static bool match_weight(weft_ir *ir, weft_stage *whole, const weft_expr *weight, weft_chain *c)
{
    weft_product *product = &c->outers->product;
    const weft_expr *old = product->loop, *normalised = NULL;
    weft_level level;
    bool has_level = weft_find_level(ir, old->loop, weight, &level);
    if (has_level) {
        weft_rewriter totals = weft_lowering_of_totals(ir, &level);
        weight = weft_replace(ir, weft_rewrite(&totals, weight), level.power, level.lowered.power);
        weft_rewrite_stage(whole, &totals);
    }
    weight = match_softmax(ir, weight, c, &normalised);
    if (has_level && c->exponential != level.lowered.power)
        return false;
    product->factors[WEFT_SIDE_M] = weft_convert(ir, product->type, weight);
    const weft_expr *wide[] = {weight, product->factors[WEFT_SIDE_N]};
    product->loop = weft_sum_of_products(ir, old->loop, c->outers->terms > 1 ? wide : product->factors);
    const weft_expr *sum = weft_result(ir, product->loop, 0);
    sum = has_level ? weft_raise_to_level(ir, &level, sum) : sum;
    if (normalised) {
        const weft_expr *by = normalised->args[normalised->args[0] == c->exponential];
        sum = weft_select(ir, weft_lt(ir, c->index->lo, c->index->hi), weft_operate2(ir, normalised->op, sum, by), sum);
    }
    weft_replace_results(ir, whole, 1, &old, &sum);
    weft_exprs results = weft_stage_find(ir, whole, WEFT_EXPR_RESULT);
    WEFT_EACH (result, results)
        c->total = sums(ir, *result, c->top ? c->exponential : weight, c) ? (*result)->args[0] : c->total;
    return true;
}

/* Two terms of f16 are exact enough for weights of at most about 1, and two of bf16 for a result of 16 bits. */
static bool two_terms_suffice(const weft_stage *stage, const weft_chain *c)
{
    if (c->outers->product.type == WEFT_F16)
        return c->top && !c->weight->has_memory && !weft_uses_role(c->weight, WEFT_VAR_SCALAR);
    WEFT_EACH (store, stage->stores) {
        if (weft_types[store->buffer->type].is_float && weft_types[store->buffer->type].bytes > 2)
            return false;
    }
    return true;
}

const weft_var *weft_add_inner(weft_ir *ir, weft_chain *c, weft_inner inner)
{
    for (const weft_inner *known = c->inners; known < c->inners + c->inner_count; known++) {
        bool is_same = known->step->hi == inner.step->hi;
        for (int k = 0; k < 2 && is_same; k++)
            is_same = weft_substitute1(ir, inner.factors[k], inner.step, known->step->expr) == known->factors[k];
        if (is_same)
            return known->result;
    }
    if (c->inner_count == WEFT_MOST_LINKS)
        return NULL;
    c->inners[c->inner_count++] = inner;
    return inner.result;
}

static bool match_inners(weft_ir *ir, weft_chain *c)
{
    weft_outer *outer = c->outers;
    weft_exprs loops = weft_collect(ir, &outer->score, 1, WEFT_EXPR_LOOP);
    WEFT_EACH (each, loops) {
        const weft_loop *loop = (*each)->loop;
        const weft_expr *pair[2];
        if (!weft_find_factors(ir, loop, pair) || !weft_is_int(loop->lo, 0) || !weft_is_const(loop->hi) ||
            loop->hi->value.i < 1 || loop->hi->value.i > MAX_INNER_TRIPS || pair[0]->type != outer->product.type ||
            weft_uses(pair[0], c->index) == weft_uses(pair[1], c->index) || loop->terms[0]->has_loop)
            return false;
        bool swaps = weft_uses(pair[0], c->index);
        weft_inner inner = {
            loop->index, {pair[swaps], pair[!swaps]}, weft_new_var(ir, "product", WEFT_F32, WEFT_VAR_LOCAL)};
        const weft_var *result = weft_add_inner(ir, c, inner);
        if (!result)
            return false;
        outer->score = weft_replace(ir, outer->score, weft_result(ir, *each, 0), result->expr);
    }
    return loops.count;
}

static bool can_be_rows(const weft_chain *c, const weft_var *axis)
{
    bool can = !weft_uses(c->outers->product.factors[WEFT_SIDE_N], axis);
    for (const weft_inner *inner = c->inners; inner < c->inners + c->inner_count; inner++)
        can &= weft_uses(inner->factors[0], axis) && !weft_uses(inner->factors[1], axis);
    return can;
}

/* Where no two points share their keys, the rows are an axis of one point. The other rows of a tile are whatever
 * follows that one in its array. */
static bool add_lone_row(weft_ir *ir, weft_stage *whole, weft_chain *c)
{
    int columns = c->axes[WEFT_SIDE_N], along = whole->axis_count - 1;
    while (along >= 0 && (along == columns || !weft_uses(c->inners->factors[0], whole->axes[along])))
        along--;
    if (along < 0 || whole->axis_count >= WEFT_MAX_INDICES)
        return false;
    c->axes[WEFT_SIDE_M] = whole->axis_count;
    const weft_var *axis = whole->axes[along], *row = weft_add_axis(ir, whole, "row", weft_int(ir, 1));
    for (weft_inner *inner = c->inners; inner < c->inners + c->inner_count; inner++)
        inner->factors[0] = weft_substitute1(ir, inner->factors[0], axis, weft_add(ir, axis->expr, row->expr));
    return can_be_rows(c, row);
}

static bool match_axes(weft_ir *ir, weft_stage *whole, weft_chain *c)
{
    weft_product *product = &c->outers->product;
    const weft_loop *loop = product->loop->loop;
    int *rows = &c->axes[WEFT_SIDE_M], *columns = &c->axes[WEFT_SIDE_N];
    *rows = *columns = -1;
    for (int k = 0; k < whole->axis_count; k++) {
        const weft_var *axis = whole->axes[k];
        if (!weft_host_knows(axis->hi))
            return false;
        if (weft_uses(product->factors[WEFT_SIDE_N], axis) && !weft_uses(product->factors[WEFT_SIDE_M], axis) &&
            !weft_bounds_use(loop, axis))
            *columns = k;
        if (can_be_rows(c, axis) && (*rows < 0 || axis->hi->most >= whole->axes[*rows]->hi->most))
            *rows = k;
    }
    if (*columns < 0 || (*rows < 0 && !add_lone_row(ir, whole, c)))
        return false;
    for (int k = 0; k < whole->axis_count; k++)
        product->sides[k] = k == *rows ? WEFT_SIDE_M : k == *columns ? WEFT_SIDE_N : WEFT_SIDE_BATCH;
    return (loop->lo->least >= 0 || c->sound_steps) && !loop->lo->has_loop && !loop->hi->has_loop;
}

/* If at most a few points along one axis share the values, but groups along another do too, cuts that one in two. Its
 * inner part joins the first, as the rows. Gives the rewriter for whatever else uses the axes. */
static weft_rewriter group_rows(weft_ir *ir, weft_stage *whole, const weft_expr *values)
{
    const weft_var **old = WEFT_NEW_ARRAY(ir->arena, const weft_var *, 2);
    const weft_expr **fresh = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, 2);
    int grouped = -1, lone = -1;
    int64_t sharers = 0, rows = 1;
    for (int k = 0; k < whole->axis_count; k++) {
        const weft_var *axis = whole->axes[k];
        bool has_rows = !weft_uses(values, axis) && !weft_is_int(axis->hi, 1);
        if (has_rows && (!weft_is_const(axis->hi) || axis->hi->value.i > FEW_ROWS || rows != 1))
            return weft_substitution(ir, 0, old, fresh);
        lone = has_rows || (!weft_uses(values, axis) && rows == 1) ? k : lone;
        rows = has_rows ? axis->hi->value.i : rows;
        if (!sharers && (sharers = weft_count_sharers(ir, values, axis)))
            grouped = k;
    }
    if (grouped < 0 || (lone < 0 && whole->axis_count >= WEFT_MAX_INDICES))
        return weft_substitution(ir, 0, old, fresh);
    old[0] = whole->axes[grouped];
    old[1] = lone < 0 ? NULL : whole->axes[lone];
    if (lone < 0) {
        lone = grouped + 1;
        memmove(whole->axes + lone, whole->axes + grouped,
                (size_t)(whole->axis_count++ - grouped) * sizeof(weft_var *));
    }
    whole->axes[grouped] =
        weft_new_index(ir, "group", WEFT_VAR_INDEX, old[0]->lo, weft_ceil_div(ir, old[0]->hi, sharers));
    whole->axes[lone] = weft_new_index(ir, old[0]->name, WEFT_VAR_INDEX, old[0]->lo, weft_int(ir, rows * sharers));
    fresh[0] = weft_add(ir, weft_muli(ir, whole->axes[grouped]->expr, sharers),
                        weft_modi(ir, whole->axes[lone]->expr, sharers));
    fresh[1] = weft_divi(ir, whole->axes[lone]->expr, sharers);
    weft_rewriter rewriter = weft_substitution(ir, old[1] ? 2 : 1, old, fresh);
    weft_rewrite_stage(whole, &rewriter);
    WEFT_EACH (store, whole->stores)
        store->guard = weft_and(ir, store->guard, weft_lt(ir, fresh[0], old[0]->hi));
    return rewriter;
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
    const weft_var *old[WEFT_MAX_AXES + 2], *index = c->index;
    const weft_expr *forth[WEFT_MAX_AXES + 2], *back[WEFT_MAX_AXES + 2];
    weft_stage *copy = WEFT_NEW(ir->arena, weft_stage);
    if (weft_is_plain_read(ir, *factor))
        return true;
    for (int k = 0; k < whole->axis_count + 2; k++) {
        const weft_var *var = k < whole->axis_count ? whole->axes[k] : k == whole->axis_count ? index : last;
        const weft_expr *extent = weft_extreme_of(ir, var->hi, true);
        extent = extent || var != index ? extent : c->sound_steps;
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
    WEFT_PUSH(ir->arena, c->factors, copy);
    *factor = weft_read(ir, stored, back, NULL);
    return true;
}

const weft_expr *weft_unstored_factor(weft_ir *ir, const weft_chain *c, const weft_expr *read)
{
    WEFT_EACH (copy, c->factors) {
        if ((*copy)->stores.items->buffer == read->buffer)
            return weft_substitute(ir, (*copy)->stores.items->value, (*copy)->axis_count, (*copy)->axes, read->args);
    }
    return NULL;
}

static bool store_factors(weft_ir *ir, const weft_stage *whole, weft_chain *c)
{
    bool stores = true;
    for (int k = 0; k < 2 * c->inner_count; k++)
        stores = stores && store_factor(ir, whole, c, &c->inners[k / 2].factors[k % 2], c->inners[k / 2].step);
    return stores &&
           store_factor(ir, whole, c, &c->outers->product.factors[WEFT_SIDE_N], whole->axes[c->axes[WEFT_SIDE_N]]);
}

/* Each outer product has an epilogue of its own, so that TMA may take its store. */
void weft_share_out_stores(weft_ir *ir, weft_stage *whole, weft_chain *c)
{
    weft_stage *stages[WEFT_MOST_LINKS + 1];
    whole->chain = c;
    for (int k = 0; k <= c->outer_count; k++) {
        stages[k] = weft_copy_stage(ir->arena, whole);
        stages[k]->stores.count = 0;
    }
    WEFT_EACH (store, whole->stores) {
        int k = 0;
        while (k < c->outer_count && !weft_contains(ir, store->value, c->outers[k].product.loop))
            k++;
        WEFT_PUSH(ir->arena, stages[k]->stores, *store);
    }
    for (int k = 0; k < c->outer_count; k++)
        c->outers[k].stage = stages[k];
    c->rows = stages[c->outer_count]->stores.count ? stages[c->outer_count] : NULL;
}

/* `weights` says which factor of the outer product they are. */
static bool match_with(weft_absorbing *a, const weft_loop *written, int weights)
{
    weft_ir *ir = a->p->ir;
    weft_chain *c = WEFT_NEW(ir->arena, weft_chain);
    weft_outer *outer = &c->outers[c->outer_count++];
    const weft_expr *pair[2], *loop = find_outer(ir, a->whole, written->index);
    if (!loop)
        return false;
    outer->terms = find_factors(ir, loop->loop, pair);
    const weft_expr *weight =
        pair[weights]->kind == WEFT_EXPR_READ ? weft_absorb_read(a, pair[weights]) : pair[weights];
    if (weight && outer->terms == 1)
        weight = weft_is_op(weight, WEFT_OP_CAST) ? weight->args[0] : NULL;
    if (!weight || weight->type != WEFT_F32 || !weight->has_loop || (outer->terms > 1 && weights))
        return false;
    weft_take_over_stores(a);
    c->copies = a->checks;
    weft_rewriter regrouped = group_rows(ir, a->whole, pair[!weights]);
    outer->product = (weft_product){.loop = weft_rewrite(&regrouped, loop), .type = pair[!weights]->type};
    c->index = outer->product.loop->loop->index;
    c->sound_steps = weft_dim_indexed(written->terms[0], written->index);
    outer->product.factors[WEFT_SIDE_N] =
        weft_substitute1(ir, weft_rewrite(&regrouped, pair[!weights]), written->index, c->index->expr);
    weight = weft_substitute1(ir, weft_rewrite(&regrouped, weight), written->index, c->index->expr);
    if (!match_weight(ir, a->whole, weight, c) || !match_inners(ir, c) ||
        weft_outer_loops(ir, a->whole).count != 1 + !!c->top + !!c->total || !match_axes(ir, a->whole, c) ||
        (outer->terms > 1 && !two_terms_suffice(a->p->stages.items[a->at], c)) || !store_factors(ir, a->whole, c) ||
        !weft_store_extremes(ir, a->whole, c) || !weft_can_absorb(a))
        return false;
    weft_share_out_stores(ir, a->whole, c);
    return c->outers->stage->stores.count;
}

bool weft_match_chain(weft_pipeline *p, int at, weft_absorbing *a)
{
    const weft_expr *loop = find_outer(p->ir, p->stages.items[at], NULL);
    for (int way = 0; loop && way < 4; way++) { /* A backward pass may work out its forward pass's statistics first. */
        weft_start_absorbing(a, p, at, loop->loop->index, way >= 2);
        if (match_with(a, loop->loop, way % 2))
            return true;
    }
    return false;
}
