#include "stage/keyed.h"

static const char count_by_key[] = "count";

const weft_expr *weft_count_key(weft_ir *ir, const weft_var *index, const weft_expr *key, const weft_expr *wanted)
{
    const weft_expr *loop = weft_plain_reduction(ir, "count", WEFT_OP_ADD, index, weft_eq(ir, key, wanted));
    ((weft_var *)loop->loop->state[0])->reducer = count_by_key;
    return weft_result(ir, loop, 0);
}

bool weft_counts_keys(const weft_expr *loop)
{
    return loop->loop->state[0]->reducer == count_by_key;
}

static weft_keyed match(weft_ir *ir, const weft_expr *e, const weft_var *axis)
{
    const weft_loop *loop = e->loop;
    if (!weft_counts_keys(e) || loop->width > 1 || !weft_is_op(loop->terms[0], WEFT_OP_EQ) ||
        loop->terms[0]->has_loop || !weft_is_int(loop->lo, 0) || !weft_is_const(axis->hi))
        return (weft_keyed){0};
    int side = weft_uses(loop->terms[0]->args[1], loop->index);
    const weft_expr *key = loop->terms[0]->args[side], *wanted = loop->terms[0]->args[!side];
    bool ranks = loop->hi == axis->expr && wanted == weft_substitute1(ir, key, loop->index, axis->expr);
    bool totals =
        weft_is_const(loop->hi) && axis->hi->value.i <= WEFT_KEYS && wanted == weft_convert(ir, key->type, axis->expr);
    bool is_key = key->least >= 0 && key->most < WEFT_KEYS && !weft_uses(key, axis);
    return (weft_keyed){is_key && (ranks || totals) ? e : NULL, key, ranks};
}

weft_keyed weft_find_keyed(weft_ir *ir, const weft_stage *stage)
{
    weft_exprs loops = stage->swept ? weft_stage_find(ir, stage, WEFT_EXPR_LOOP) : (weft_exprs){0};
    return loops.count == 1 ? match(ir, loops.items[0], stage->swept) : (weft_keyed){0};
}

void weft_sweep_keys(weft_pipeline *p)
{
    WEFT_EACH (each, p->stages) {
        weft_stage *stage = *each;
        if (stage->swept || !stage->axis_count)
            continue;
        stage->swept = stage->axes[stage->axis_count - 1];
        stage->swept = weft_find_keyed(p->ir, stage).loop ? stage->swept : NULL;
        WEFT_EACH (store, stage->stores)
            store->in_sweep = stage->swept;
    }
}
