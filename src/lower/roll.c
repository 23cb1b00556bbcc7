/* Keeps a CPU function small enough for the C compiler. Its time is estimated from the code as it will be unrolled, and
 * loops are rolled up until that fits. A hint goes first, since a rolled digit also takes its fragment out of the
 * registers. */
#include "lower/lowering.h"

/* In microseconds, fitted to GCC 12 at -O3 on a Zen 3, over 225 kernels. The fit is good to a factor of about two. */
enum {
    INDEX_OPERATION = 30,
    OPERATION = 300,
    DYNAMIC_STRIDE = 2000,
    LOAD = 1100,
    GUARDED_LOAD = 2200,
    LOOP_OVER_LANES = 4000,
    LANE = 800, /* Of a gather, or of a vector that is wider than the registers. */
    HALF_CONVERSION = 2000,
    SATURATION = 8000,
    DIVISION = 10000,
    INLINED_FUNCTION = 25000,
    CALLED_FUNCTION = 2000,
    MOST_WITH_HINTS = 1200000,
    MOST_WITH_DIGITS = 2400000
};

enum { MOST_INLINED_FUNCTIONS = 32, EDGE_PREFERENCE = 8 };

typedef struct {
    weft_lowering *l;
    const weft_var *lane; /* Of the open vector loop. */
    weft_expr_map seen;
    double functions;
    weft_for_kind kind; /* Of the loops that may be rolled. */
    weft_stmt *best;
    double best_gain;
} estimate;

static int lanes_of(const estimate *s, const weft_expr *e)
{
    return s->lane && weft_uses(e, s->lane) ? (int)weft_digit_count(s->lane->expr) : 1;
}

static int cost_of_load(const estimate *s, const weft_expr *e)
{
    int64_t step;
    bool is_run = lanes_of(s, e) == 1 || (weft_coefficient(e->args[0], s->lane, &step) && (step == 0 || step == 1));
    if (e->buffer->space == WEFT_SPACE_REGISTER)
        return OPERATION;
    if (e->count > 1 && lanes_of(s, e->args[1]) > 1 && (!is_run || weft_types[e->type].bytes < 4))
        return LOOP_OVER_LANES;
    return !is_run ? LANE * lanes_of(s, e) : e->count > 1 ? GUARDED_LOAD : LOAD;
}

static int cost_of_operation(const estimate *s, const weft_expr *e)
{
    const weft_expr *last = e->args[e->count - 1];
    const weft_type_info *from = &weft_types[last->type], *to = &weft_types[e->type];
    int lanes = lanes_of(s, e), bytes = WEFT_MAX(from->bytes, to->bytes);
    if (weft_is_costly_function(e->op))
        return s->l->unit->calls_functions ? CALLED_FUNCTION : INLINED_FUNCTION;
    if (e->op == WEFT_OP_CAST && from->is_float && !to->is_float)
        return SATURATION * (bytes == 8 ? lanes : 1);
    if (e->op == WEFT_OP_CAST && (weft_is_narrow_float(last->type) || weft_is_narrow_float(e->type)))
        return HALF_CONVERSION;
    if ((e->op == WEFT_OP_MOD && to->is_float) ||
        ((e->op == WEFT_OP_MOD || e->op == WEFT_OP_DIV) && !to->is_float && !weft_is_const(last)))
        return DIVISION * lanes;
    if (!e->has_memory && e->type == WEFT_I64)
        return e->op == WEFT_OP_MUL && !weft_is_const(last) ? DYNAMIC_STRIDE : INDEX_OPERATION;
    bool is_short = last->type == WEFT_I64 && weft_fits_i32(e->args[0]) && weft_fits_i32(last);
    return lanes * bytes > s->l->machine->simd_bytes && !is_short ? LANE * lanes : OPERATION;
}

static double cost_of_value(estimate *s, const weft_expr *e, double copies)
{
    if (!e || !e->count || weft_map_get(&s->seen, e))
        return 0;
    weft_map_put(s->l->arena, &s->seen, e, e);
    if (weft_is_costly_function(e->op))
        s->functions += copies * (e->op == WEFT_OP_POW || e->op >= WEFT_OP_UNIFORM ? 4 : 1);
    double cost = copies * (e->kind == WEFT_EXPR_LOAD ? cost_of_load(s, e) : cost_of_operation(s, e));
    for (int k = 0; k < e->count; k++)
        cost += cost_of_value(s, e->args[k], copies);
    return cost;
}

static int64_t copies_of_body(const weft_stmt *s)
{
    if (s->kind != WEFT_STMT_FOR || s->loop_kind == WEFT_FOR_VECTOR)
        return 1;
    return s->loop_kind == WEFT_FOR_UNROLLED ? s->limit->most : WEFT_MAX(WEFT_MIN(s->limit->most, s->unroll), 1);
}

/* Also notes the loop that it gains most to roll. Only the edges of the arrays take an else branch. */
static double cost_of_block(estimate *s, weft_block block, double copies, double preference)
{
    double cost = 0;
    WEFT_EACH (each, block) {
        weft_stmt *statement = *each;
        const weft_var *outer_lane = s->lane;
        s->seen = (weft_expr_map){0};
        cost += cost_of_value(s, statement->value, copies) + cost_of_value(s, statement->offset, copies);
        if (statement->kind == WEFT_STMT_FOR && statement->loop_kind == WEFT_FOR_VECTOR)
            s->lane = statement->var;
        double times = (double)copies_of_body(statement),
               body = cost_of_block(s, statement->body, copies * times, preference);
        if (statement->loop_kind == s->kind && preference * body * (1 - 1 / times) > s->best_gain) {
            s->best_gain = preference * body * (1 - 1 / times);
            s->best = statement;
        }
        s->lane = outer_lane;
        cost += body + cost_of_block(s, statement->otherwise, copies, EDGE_PREFERENCE);
    }
    return cost;
}

static void roll(weft_lowering *l, weft_for_kind kind, double most)
{
    for (;;) {
        estimate s = {.l = l, .kind = kind};
        double cost = cost_of_block(&s, l->function->body, 1, 1);
        if (s.functions > MOST_INLINED_FUNCTIONS && !l->unit->calls_functions) {
            l->unit->calls_functions = true;
        } else if (cost > most && s.best) {
            s.best->loop_kind = WEFT_FOR_SERIAL;
            s.best->unroll = 1;
        } else {
            return;
        }
    }
}

void weft_roll_loops(weft_lowering *l)
{
    double share = l->pipeline->stages.count > 1 ? 2.0 / 3 : 1; /* The stages are compiled together. */
    roll(l, WEFT_FOR_SERIAL, share * MOST_WITH_HINTS);
    roll(l, WEFT_FOR_UNROLLED, share * MOST_WITH_DIGITS);
}
