/* Finds chains of products, and twins. The stages stay as they are, and a schedule may choose to absorb them. */
#include "stage/chain.h"

enum { MAX_ABSORBED_READS = 32, MAX_INNER_TRIPS = 256 };

typedef struct {
    weft_pipeline *p;
    int at, reads;
    bool *absorbed; /* By stage. */
    weft_rewriter rewriter;
} absorbing;

/* The value that an earlier stage stores where this reads, or NULL. */
static const weft_expr *stored_value(absorbing *a, const weft_expr *read)
{
    const weft_store *source = NULL;
    const weft_var *axes[WEFT_MAX_RANK];
    const weft_expr *at[WEFT_MAX_RANK];
    int writes = 0, from = 0;
    if (read->kind != WEFT_EXPR_READ || read->buffer->place.param != WEFT_IN_WORKSPACE ||
        ++a->reads > MAX_ABSORBED_READS)
        return NULL;
    for (int k = 0; k < a->p->stages.count; k++) {
        WEFT_EACH (store, a->p->stages.items[k]->stores) {
            if (store->buffer != read->buffer)
                continue;
            writes++;
            source = store;
            from = k;
        }
    }
    const weft_stage *stage = a->p->stages.items[from];
    if (writes != 1 || from >= a->at || source->adds || !weft_is_int(source->guard, 1) ||
        !weft_is_one_to_one(stage, source))
        return NULL;
    for (int k = 0; k < read->buffer->rank; k++) {
        if (weft_axis_of(stage, source->subscripts[k]) < 0)
            return NULL;
        axes[k] = source->subscripts[k]->var;
        at[k] = read->args[k];
    }
    a->absorbed[from] = true;
    return weft_rewrite(&a->rewriter, weft_substitute(a->p->ir, source->value, read->buffer->rank, axes, at));
}

static const weft_expr *absorb_rule(void *data, const weft_expr *e)
{
    return !e->has_memory ? e : e->type == WEFT_F32 ? stored_value(data, e) : NULL;
}

/* Only the chain needs the absorbed stages, and what it reads stays as it was when they would have run. */
static bool stands_alone(const absorbing *a, const weft_stage *whole)
{
    const weft_stages stages = a->p->stages;
    bool has_begun = false;
    for (int k = 0; k <= a->at; k++) {
        has_begun |= a->absorbed[k];
        WEFT_EACH (store, stages.items[k]->stores) {
            bool is_wanted = store->buffer->place.param != WEFT_IN_WORKSPACE;
            for (int other = 0; other < stages.count && a->absorbed[k]; other++)
                is_wanted |= other != a->at && !a->absorbed[other] &&
                             weft_stage_reads(a->p->ir, stages.items[other], store->buffer);
            if (a->absorbed[k] &&
                (is_wanted || stages.items[k]->chain || stages.items[k]->twins || stages.items[k]->absorber))
                return false;
            if ((has_begun || k == a->at) && weft_stage_reads(a->p->ir, whole, store->buffer))
                return false;
        }
    }
    return true;
}

static bool absorb(const absorbing *a, const weft_stage *whole)
{
    if (!stands_alone(a, whole))
        return false;
    for (int k = 0; k < a->at; k++)
        if (a->absorbed[k])
            a->p->stages.items[k]->absorber = a->at;
    return true;
}

/* Whether e is the result of a plain reduction of this term, over the same range as `like`. */
static bool reduces(weft_ir *ir, const weft_expr *e, weft_op op, const weft_expr *term, const weft_loop *like)
{
    const weft_loop *loop = e->kind == WEFT_EXPR_RESULT ? e->args[0]->loop : NULL;
    return loop && weft_is_plain_reduction(ir, loop, op) && loop->lo == like->lo && loop->hi == like->hi &&
           weft_substitute1(ir, loop->terms[0], loop->index, like->index->expr) == term;
}

static void match_exponential(weft_ir *ir, const weft_expr *weight, weft_chain *c)
{
    const weft_expr *e = weft_is_op(weight, WEFT_OP_EXP) ? weight->args[0] : NULL, *score = NULL, *top = NULL;
    if (e && weft_is_op(e, WEFT_OP_SUB)) {
        score = e->args[0];
        top = e->args[1];
    } else if (e && weft_is_op(e, WEFT_OP_FMA) && weft_is_op(e->args[2], WEFT_OP_NEG)) {
        score = weft_mul(ir, e->args[0], e->args[1]);
        top = e->args[2]->args[0];
    }
    bool matches = top && reduces(ir, top, WEFT_OP_MAX, score, c->outer.loop->loop);
    c->score = matches ? score : weight;
    c->top = matches ? top->args[0] : NULL;
}

/* Gives the outer product this weight. A softmax's division moves out of the sum, where its divisor is known. */
static void match_weight(weft_ir *ir, weft_stage *whole, const weft_expr *weight, weft_chain *c)
{
    const weft_expr *old = c->outer.loop, *divisor = NULL;
    weft_loop loop = *old->loop;
    if (weft_is_op(weight, WEFT_OP_DIV) && reduces(ir, weight->args[1], WEFT_OP_ADD, weight->args[0], &loop)) {
        match_exponential(ir, weight->args[0], c);
        divisor = c->top ? weight->args[1] : NULL;
        weight = c->top ? weight->args[0] : weight;
    }
    match_exponential(ir, weight, c);
    c->outer.factors[WEFT_SIDE_M] = weft_convert(ir, c->outer.type, weight);
    c->outer.loop = weft_sum_of_products(ir, &loop, c->outer.factors);
    const weft_expr *sum = weft_result(ir, c->outer.loop, 0);
    if (divisor)
        sum = weft_select(ir, weft_lt(ir, loop.lo, loop.hi), weft_div(ir, sum, divisor), sum);
    weft_replace_results(ir, whole, 1, &old, &sum);
    weft_exprs results = weft_stage_find(ir, whole, WEFT_EXPR_RESULT);
    WEFT_EACH (result, results)
        c->total = reduces(ir, *result, WEFT_OP_ADD, weight, &loop) ? (*result)->args[0] : c->total;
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

static const weft_expr *find_outer(weft_ir *ir, const weft_stage *stage, const weft_var *index,
                                   const weft_expr *factors[2])
{
    weft_exprs loops = weft_outer_loops(ir, stage);
    WEFT_EACH (loop, loops) {
        if ((!index || (*loop)->loop->index == index) && weft_find_factors(ir, (*loop)->loop, factors) &&
            (factors[0]->type == WEFT_F16 || factors[0]->type == WEFT_BF16))
            return *loop;
    }
    return NULL;
}

static weft_stage *write_in_earlier(absorbing *a, weft_pipeline *p, int at)
{
    *a = (absorbing){p, at, 0, WEFT_NEW_ARRAY(p->ir->arena, bool, p->stages.count), {p->ir, absorb_rule, a, {0}}};
    weft_stage *whole = weft_copy_stage(p->ir->arena, p->stages.items[at]);
    weft_rewrite_stage(whole, &a->rewriter);
    return whole;
}

static bool try_chain(weft_pipeline *p, int at, const weft_var *index, int weights)
{
    weft_ir *ir = p->ir;
    absorbing a;
    weft_stage *whole = write_in_earlier(&a, p, at);
    weft_chain *c = WEFT_NEW(ir->arena, weft_chain);
    const weft_expr *pair[2];
    if (!(c->outer.loop = find_outer(ir, whole, index, pair)))
        return false;
    const weft_expr *narrow = pair[weights]->kind == WEFT_EXPR_READ ? stored_value(&a, pair[weights]) : pair[weights];
    if (!narrow || !weft_is_op(narrow, WEFT_OP_CAST) || narrow->args[0]->type != WEFT_F32)
        return false;
    c->outer.type = narrow->type;
    c->outer.factors[WEFT_SIDE_N] = pair[!weights];
    match_weight(ir, whole, narrow->args[0], c);
    weft_exprs loops = weft_outer_loops(ir, whole);
    if (!match_inner(ir, c) || !match_axes(whole, c) || loops.count != 1 + !!c->top + !!c->total || !absorb(&a, whole))
        return false;
    c->stage = whole;
    whole->chain = p->stages.items[at]->chain = c;
    return true;
}

static void try_twins(weft_pipeline *p, int at)
{
    absorbing a;
    weft_product product, twin;
    const weft_stage *whole = write_in_earlier(&a, p, at);
    if (weft_match_product(p, whole, &product) && weft_match_twin(p, whole, &product, &twin) && absorb(&a, whole))
        p->stages.items[at]->twins = whole;
}

void weft_find_chains(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count; at++) {
        const weft_stage *stage = p->stages.items[at];
        const weft_expr *pair[2],
            *loop = stage->swept || stage->is_serial ? NULL : find_outer(p->ir, stage, NULL, pair);
        if (loop && !try_chain(p, at, loop->loop->index, 0) && !try_chain(p, at, loop->loop->index, 1))
            try_twins(p, at);
    }
}
