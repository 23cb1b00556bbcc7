/* A product that differs with the remainder of an axis, as a transposed convolution does with a stride. It gets a stage
 * for each remainder, or phase. A mask then lets through every so-manyth step of one index, and the others are dropped.
 */
#include "stage/product.h"

enum { LONGEST_PERIOD = 4, MOST_PHASES = 16, LEAST_STEPS = 16 };

static int64_t period_of(const weft_expr *e)
{
    bool is_remainder = weft_is_op(e, WEFT_OP_MOD) && e->type == WEFT_I64 && !e->has_memory && !e->has_loop &&
                        weft_is_const(e->args[1]);
    return is_remainder && e->args[1]->value.i > 1 && e->args[1]->value.i <= LONGEST_PERIOD ? e->args[1]->value.i : 0;
}

static const weft_expr *find_sum(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_expr *loop = weft_main_loop(p, stage);
    return loop && weft_is_plain_reduction(p->ir, loop->loop, WEFT_OP_ADD) && !weft_is_copied(p, loop) ? loop : NULL;
}

/* The test of a remainder, without which a step adds nothing. */
static bool is_mask(weft_pipeline *p, int at, const weft_loop *loop, const weft_expr *e)
{
    return e->op == WEFT_OP_EQ && period_of(e->args[0]) && weft_is_const(e->args[1]) && weft_uses(e, loop->index) &&
           weft_masks_term(p, at, loop, 0, e, false);
}

static bool chooses_factor(weft_ir *ir, const weft_expr *loop, const weft_expr *remainder, const weft_var *axis)
{
    weft_exprs reads = weft_collect(ir, &loop, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if (weft_uses(*read, loop->loop->index) && weft_contains(ir, *read, remainder) &&
            !weft_uses(weft_replace(ir, *read, remainder, axis->lo), axis))
            return true;
    }
    return false;
}

/* Sets the period of each axis, and returns the number of phases. */
static int64_t find_periods(weft_pipeline *p, int at, int64_t *periods)
{
    const weft_stage *stage = p->stages.items[at];
    const weft_expr *loop = find_sum(p, stage);
    weft_exprs operations =
        loop && weft_trips(p, loop) >= LEAST_STEPS ? weft_collect(p->ir, &loop, 1, WEFT_EXPR_OP) : (weft_exprs){0};
    int64_t phases = 1;
    for (int k = 0; k < stage->axis_count; k++) {
        const weft_var *axis = stage->axes[k];
        periods[k] = 1;
        WEFT_EACH (e, operations) {
            if (periods[k] > 1 || !weft_uses(*e, axis) || !weft_host_knows(axis->hi))
                continue;
            if (is_mask(p, at, loop->loop, *e))
                periods[k] = period_of((*e)->args[0]);
            else if (period_of(*e) && chooses_factor(p->ir, loop, *e, axis))
                periods[k] = period_of(*e);
        }
        phases *= periods[k];
    }
    WEFT_EACH (store, stage->stores)
        phases = phases > 1 && (store->stays || weft_stage_reads(p->ir, stage, store->buffer)) ? 1 : phases;
    return phases;
}

static weft_stage *take_phase(weft_ir *ir, const weft_stage *whole, const int64_t *periods, int64_t number)
{
    weft_stage *stage = weft_copy_stage(ir->arena, whole);
    const weft_expr *values[WEFT_MAX_AXES];
    for (int k = whole->axis_count - 1; k >= 0; number /= periods[k--]) {
        const weft_var *old = whole->axes[k];
        int64_t first = number % periods[k];
        stage->axes[k] =
            weft_index_like(ir, old, old->lo, weft_ceil_div(ir, weft_addi(ir, old->hi, -first), periods[k]));
        values[k] = weft_addi(ir, weft_muli(ir, stage->axes[k]->expr, periods[k]), first);
    }
    weft_substitute_stage(ir, stage, whole->axis_count, whole->axes, values);
    return stage;
}

/* An index that takes every so-manyth value of one digit, from `first` on. Sets the old index in terms of it. */
static const weft_var *thin_index(weft_ir *ir, const weft_var *old, int digit, int64_t first, int64_t period,
                                  const weft_expr **value)
{
    struct weft_index_digit *digits = weft_copy(ir->arena, old->digits, (size_t)old->digit_count, sizeof *digits);
    digits[digit].count = (digits[digit].count - first + period - 1) / period;
    int64_t steps = old->hi->value.i / old->digits[digit].count * digits[digit].count;
    weft_var *index = (weft_var *)weft_new_index(ir, old->name, WEFT_VAR_INDEX, old->lo, weft_int(ir, steps));
    index->digits = digits;
    index->digit_count = old->digit_count;
    const weft_expr *rest = index->expr;
    int64_t unit = 1;
    *value = old->lo;
    for (int k = old->digit_count - 1; k >= 0 && steps; unit *= old->digits[k--].count) {
        const weft_expr *own = k ? weft_modi(ir, rest, digits[k].count) : rest;
        own = k == digit ? weft_addi(ir, weft_muli(ir, own, period), first) : own;
        *value = weft_add(ir, *value, weft_muli(ir, own, unit));
        rest = weft_divi(ir, rest, digits[k].count);
    }
    return index;
}

/* The sum without the steps that the mask drops, if those are all but one phase of a digit; else NULL. */
static const weft_expr *thin_sum(weft_ir *ir, const weft_loop *loop, const weft_expr *mask)
{
    int64_t period = period_of(mask->args[0]);
    for (int digit = 0; digit < loop->index->digit_count; digit++) {
        const weft_expr *term = NULL, *value;
        const weft_var *kept = NULL;
        bool decides = true;
        for (int64_t first = 0; first < WEFT_MIN(period, loop->index->digits[digit].count) && decides; first++) {
            const weft_var *index = thin_index(ir, loop->index, digit, first, period, &value);
            const weft_expr *truth = weft_substitute1(ir, mask, loop->index, value);
            decides = weft_is_int(truth, 0) || (weft_is_int(truth, 1) && !kept);
            if (weft_is_int(truth, 1)) {
                kept = index;
                term = weft_substitute1(ir, loop->terms[0], loop->index, value);
            }
        }
        if (decides)
            return kept ? weft_result(ir, weft_reduce_over(ir, loop, kept, &term), 0) : loop->first[0];
    }
    return NULL;
}

static bool drop_masked_steps(weft_pipeline *p, int at)
{
    const weft_expr *loop = find_sum(p, p->stages.items[at]);
    weft_exprs operations = loop ? weft_collect(p->ir, &loop, 1, WEFT_EXPR_OP) : (weft_exprs){0};
    WEFT_EACH (e, operations) {
        const weft_expr *sum = is_mask(p, at, loop->loop, *e) ? thin_sum(p->ir, loop->loop, *e) : NULL;
        if (sum) {
            weft_replace_results(p->ir, p->stages.items[at], 1, &loop, &sum);
            return true;
        }
    }
    return false;
}

void weft_cut_phases(weft_pipeline *p)
{
    for (int at = p->stages.count - 1; at >= 0; at--) {
        const weft_stage *whole = p->stages.items[at];
        int64_t periods[WEFT_MAX_AXES], phases = find_periods(p, at, periods);
        if (phases == 1 || phases > MOST_PHASES || !weft_decide(p, WEFT_PHASES, at))
            continue;
        for (int64_t number = phases - 1; number >= 0; number--) {
            weft_insert_stage(p, at, take_phase(p->ir, whole, periods, number));
            while (drop_masked_steps(p, at))
                continue;
        }
        weft_remove_stage(p, at + (int)phases);
    }
}
