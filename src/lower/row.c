/* On the CPU, a costly function that both a row's reduction and its sweep need, as exp in softmax, is worked out once
 * and kept in scratch memory. */
#include "lower/lowering.h"

enum { LONGEST_ROW = 1 << 16, ROW_ALIGN_BYTES = 64 };

typedef struct {
    const weft_var *swept;
    const weft_expr *value;
    const weft_buffer *buffer;
} row;

static bool is_worth_keeping(const weft_lowering *l, const weft_expr *e, const weft_var *swept)
{
    bool is_worth = e->op > WEFT_OP_RSQRT && (e->op < WEFT_OP_FLOOR || e->op > WEFT_OP_ROUND) && weft_uses(e, swept) &&
                    !weft_digits_of(l, 1, &e).count && !weft_uses_role(e, WEFT_VAR_STATE);
    for (int k = 0; k < e->free.count; k++)
        is_worth &= e->free.items[k]->role != WEFT_VAR_INDEX || e->free.items[k] == swept;
    return is_worth;
}

static void keep_step(weft_lowering *l, void *data, const weft_expr *index, const weft_expr *mask)
{
    const row *r = data;
    (void)mask; /* The buffer has room for a whole last turn. */
    weft_assign_all(l, weft_load(l->ir, r->buffer, index),
                    weft_lower(l, weft_substitute1(l->ir, r->value, r->swept, index)));
}

static void keep(weft_lowering *l, weft_stage *placed, const weft_expr *value, const weft_var *index, int64_t count)
{
    weft_ir *ir = l->ir;
    row r = {placed->swept, value, weft_new_shared(l, "row", value->type, count, ROW_ALIGN_BYTES)};
    weft_hoist(l, value);
    weft_put_steps(l, weft_int(ir, 0), r.swept->hi, l->pace, keep_step, &r);
    weft_rewriter to_loads = {.ir = ir, .rule = weft_enter_all};
    weft_map_put(l->arena, &to_loads.done, value, weft_load(ir, r.buffer, r.swept->expr));
    weft_map_put(l->arena, &to_loads.done, weft_substitute1(ir, value, r.swept, index->expr),
                 weft_load(ir, r.buffer, index->expr));
    weft_rewrite_stage(placed, &to_loads);
}

void weft_keep_row(weft_lowering *l, weft_stage *placed)
{
    weft_ir *ir = l->ir;
    const weft_var *swept = placed->swept;
    int64_t turn = weft_digit_count(l->pace.unroll) * weft_digit_count(l->pace.run);
    if (!l->is_cpu || !swept || swept->hi->most <= turn || swept->hi->most > LONGEST_ROW ||
        weft_stage_scan(ir, l->stage))
        return;
    weft_exprs operations = weft_stage_find(ir, placed, WEFT_EXPR_OP),
               loops = weft_stage_find(ir, placed, WEFT_EXPR_LOOP);
    WEFT_EACH (e, operations) {
        if (!is_worth_keeping(l, *e, swept))
            continue;
        WEFT_EACH (each, loops) {
            const weft_loop *loop = (*each)->loop;
            if (weft_is_int(loop->lo, 0) && loop->hi == swept->hi &&
                weft_listed(operations, weft_substitute1(ir, *e, swept, loop->index->expr))) {
                keep(l, placed, *e, loop->index, (swept->hi->most + turn - 1) / turn * turn);
                return;
            }
        }
    }
}
