/* A reduction in which each step belongs to one point of an axis, its bin, which data names:
 *
 *     Y[k,d] = sum[n](label[n] == k ? X[n,d] : 0)
 *
 * As written, every point takes every step. A sum of integers becomes a scatter. Any other has its steps sorted by bin,
 * and each point takes its own, so that the result has the same bits in every run. */
#include "stage/keyed.h"
#include "stage/product.h"
#include "stage/rank.h"

enum { LEAST_PRODUCT_SIDE = 64, LEAST_STEPS = 16 };

typedef struct {
    weft_pipeline *p;
    const weft_stage *stage;
    const weft_expr *loop, *test;
    const weft_var *axis;
    const weft_expr *bin; /* An i64, at the loop's index. */
} binning;

static const weft_expr *uncast(const weft_expr *e)
{
    return weft_is_op(e, WEFT_OP_CAST) && e->exact ? e->args[0] : e;
}

/* The term of a step that is in the bin, or of one that is not. */
static const weft_expr *term_if(const binning *b, int k, bool is_inside)
{
    weft_ir *ir = b->p->ir;
    return weft_replace(ir, b->loop->loop->terms[k], b->test, weft_truth(ir, is_inside == (b->test->op == WEFT_OP_EQ)));
}

static bool is_scatter(const binning *b)
{
    const weft_loop *loop = b->loop->loop;
    return !weft_types[loop->terms[0]->type].is_float && weft_is_plain_reduction(b->p->ir, loop, WEFT_OP_ADD);
}

static bool match_test(binning *b, int at, const weft_expr *test)
{
    const weft_loop *loop = b->loop->loop;
    if ((test->op != WEFT_OP_EQ && test->op != WEFT_OP_NE) || weft_types[test->args[0]->type].is_float ||
        test->has_loop || !test->has_memory)
        return false;
    int side = weft_uses(test->args[1], loop->index), axis = weft_axis_of(b->stage, uncast(test->args[!side]));
    const weft_expr *bin = test->args[side];
    if (axis < 0 || !weft_uses(bin, loop->index) || weft_uses(bin, b->stage->axes[axis]))
        return false;
    for (int k = 0; k < loop->width; k++)
        if (!weft_masks_term(b->p, at, loop, k, test, test->op == WEFT_OP_NE))
            return false;
    b->test = test;
    b->axis = b->stage->axes[axis];
    b->bin = weft_convert(b->p->ir, WEFT_I64, bin);
    return is_scatter(b) || (loop->hi->most <= INT32_MAX && b->axis->hi->most < INT32_MAX);
}

static bool find_binning(weft_pipeline *p, int at, binning *b)
{
    const weft_stage *stage = p->stages.items[at];
    for (int k = 0; k < stage->axis_count; k++)
        if (!weft_host_knows(stage->axes[k]->hi) || stage->axis_count > WEFT_MOST_RANKED_ROWS)
            return false;
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    WEFT_EACH (each, loops) {
        const weft_loop *loop = (*each)->loop;
        if (!loop->terms || !weft_is_int(loop->lo, 0) || !weft_host_knows(loop->hi) || loop->hi->most < LEAST_STEPS ||
            weft_is_copied(p, *each) || weft_counts_keys(*each))
            continue;
        *b = (binning){.p = p, .stage = stage, .loop = *each};
        weft_exprs operations = weft_collect(p->ir, loop->terms, loop->width, WEFT_EXPR_OP);
        WEFT_EACH (test, operations) {
            if (match_test(b, at, *test))
                return true;
        }
    }
    return false;
}

/* Its rows are the axes other than the bins' that e uses. */
static weft_ranking rows_of(const binning *b, const weft_expr *e)
{
    weft_ranking r = {.p = b->p, .ir = b->p->ir, .name = "the bins"};
    for (int k = 0; k < b->stage->axis_count; k++)
        if (b->stage->axes[k] != b->axis && weft_uses(e, b->stage->axes[k]))
            r.rows[r.row_count++] = b->stage->axes[k];
    return r;
}

static const weft_expr **scatter_terms(const binning *b)
{
    weft_ir *ir = b->p->ir;
    weft_ranking r = rows_of(b, b->loop);
    const weft_loop *loop = b->loop->loop;
    const weft_expr *total = weft_store_rows(&r, "totals", b->axis, loop->first[0], "clears the totals");
    weft_stage *stage = weft_begin_rank_stage(&r, loop->index, NULL);
    const weft_expr *term = weft_substitute1(ir, term_if(b, 0, true), b->axis, b->bin);
    weft_store_at(&r, stage, weft_substitute1(ir, total, b->axis, b->bin), term,
                  weft_operate2(ir, WEFT_OP_NE, term, loop->first[0]));
    WEFT_EACH (store, stage->stores)
        store->adds = true;
    weft_end_rank_stage(&r, stage, "adds each term to its total");
    return weft_copy(ir->arena, &total, 1, sizeof(weft_expr *));
}

/* Stores a factor with its steps in their sorted order, and gives the read of that. */
static const weft_expr *store_sorted(const binning *b, const weft_expr *factor, const weft_var *step)
{
    weft_ir *ir = b->p->ir;
    weft_exprs indices = {0};
    const weft_var *all = weft_new_index(ir, step->name, WEFT_VAR_INDEX, b->loop->loop->lo, b->loop->loop->hi);
    WEFT_PUSH(ir->arena, indices, all->expr);
    for (int k = 0; k < b->stage->axis_count; k++)
        if (weft_uses(factor, b->stage->axes[k]))
            WEFT_PUSH(ir->arena, indices, b->stage->axes[k]->expr);
    weft_spanning span = weft_span_indices(ir, b->stage, indices);
    WEFT_PUSH(ir->arena, b->p->stages, span.stage);
    span.stage->why = "stores a factor in the order of the bins, so that the matrix units read whole rows";
    const weft_expr *read = weft_store_spanned(
        ir, &span, "sorted_factor", weft_rewrite(&span.forth, weft_substitute1(ir, factor, step, all->expr)));
    span.stage->stores.items->stays = true;
    return weft_substitute1(ir, read, all, step->expr);
}

/* The sum with its factors stored, if it is a large matrix product. */
static const weft_expr *with_sorted_factors(const binning *b, const weft_expr *sum)
{
    weft_ir *ir = b->p->ir;
    const weft_expr *factors[2];
    bool is_large = weft_find_factors(ir, sum->loop, factors) && !sum->loop->terms[0]->has_loop &&
                    b->stage->axis_count < WEFT_MAX_RANK;
    for (int side = 0; side < 2 && is_large; side++) {
        double points = 1;
        for (int k = 0; k < b->stage->axis_count; k++)
            if (weft_uses(factors[side], b->stage->axes[k]) && !weft_uses(factors[!side], b->stage->axes[k]))
                points *= (double)weft_typical(b->p, b->stage->axes[k]->hi);
        is_large = points >= LEAST_PRODUCT_SIDE && !weft_uses(factors[side], b->axis);
    }
    for (int side = 0; side < 2 && is_large; side++)
        factors[side] = store_sorted(b, factors[side], sum->loop->index);
    return is_large ? weft_sum_of_products(ir, sum->loop, factors) : sum;
}

static const weft_expr **sort_steps(const binning *b)
{
    weft_ir *ir = b->p->ir;
    weft_ranking r = rows_of(b, b->bin);
    const weft_loop *loop = b->loop->loop;
    const weft_expr *bins = b->axis->hi;
    weft_records sorted = weft_sort_by_bin(&r, loop->index, b->bin, bins);

    const weft_var *edge = weft_rank_index(&r, b->axis->name, weft_addi(ir, bins, 1));
    const weft_expr *start =
        weft_count_lesser(&r, sorted, weft_key_of(&r, weft_convert(ir, r.type, edge->expr), false));
    start = weft_store_rows(&r, "offsets", edge, weft_convert(ir, WEFT_I32, start), "finds where each one starts");
    start = weft_convert(ir, WEFT_I64, start);
    weft_var *step =
        (weft_var *)weft_new_index(ir, "at", WEFT_VAR_INDEX, weft_substitute1(ir, start, edge, b->axis->expr),
                                   weft_substitute1(ir, start, edge, weft_addi(ir, b->axis->expr, 1)));
    step->walked = loop->hi;
    step->ranges = weft_min(ir, edge->hi,
                            weft_addi(ir, weft_divi(ir, loop->hi, LEAST_STEPS), 1)); /* Few bins may have most steps. */
    const weft_expr *place = weft_divi(ir, weft_record_at(&r, sorted, step->expr).tag, 2);
    const weft_expr **terms = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++)
        terms[k] = weft_substitute1(ir, term_if(b, k, true), loop->index, place);
    b->p->expects_long_ranges = true;
    return weft_results_of(ir, with_sorted_factors(b, weft_reduce_over(ir, loop, step, terms)));
}

void weft_bin_steps(weft_pipeline *p)
{
    for (int last = p->stages.count - 1; last >= 0; last--) {
        binning b;
        if (!find_binning(p, last, &b) || !weft_decide(p, WEFT_BINS, last))
            continue;
        int at = last;
        do {
            int end = p->stages.count;
            const weft_expr **results = is_scatter(&b) ? scatter_terms(&b) : sort_steps(&b);
            weft_replace_results(p->ir, p->stages.items[at], 1, &b.loop, results);
            for (; end < p->stages.count; end++) {
                weft_stage *added = p->stages.items[end];
                weft_remove_stage(p, end);
                weft_insert_stage(p, at++, added);
            }
        } while (find_binning(p, at, &b));
    }
}
