/* Loop partitioning on the CPU. A loop whose body is one branch, on conditions that are affine in its index, becomes a
 * loop without the test over the steps that take it, between two over the others. The steps keep their order, and no
 * code is repeated. The C compiler does as well by itself where the sizes are constants. */
#include "lower/lowering.h"

typedef struct {
    const weft_expr *from, *to;
} stretch;

static bool find_stretch(weft_lowering *l, const weft_stmt *loop, const weft_expr *condition, stretch *out)
{
    weft_ir *ir = l->ir;
    const weft_expr *from = loop->value, *to = loop->limit;
    weft_exprs conditions = {0};
    weft_conjuncts(l->arena, condition, &conditions);
    WEFT_EACH (each, conditions) {
        const weft_expr *fact = weft_slack(ir, *each);
        int64_t factor;
        if (!fact || fact->has_memory || !weft_coefficient(fact, loop->var, &factor))
            return false;
        const weft_expr *rest = weft_substitute1(ir, fact, loop->var, weft_int(ir, 0));
        if (factor > 0)
            from = weft_max(ir, from, weft_ceil_div(ir, weft_muli(ir, rest, -1), factor));
        else if (factor < 0)
            to = weft_min(ir, to, weft_addi(ir, weft_divi(ir, rest, -factor), 1));
        else
            to = weft_select(ir, *each, to, loop->value);
    }
    out->from = weft_min(ir, from, loop->limit);
    out->to = weft_max(ir, to, out->from);
    return true;
}

static weft_stmt *copy_of(weft_lowering *l, weft_stmt s)
{
    return weft_copy(l->arena, &s, 1, sizeof s);
}

static weft_stmt *loop_over(weft_lowering *l, const weft_stmt *loop, stretch steps, weft_block body)
{
    weft_stmt *part = copy_of(l, *loop);
    part->value = steps.from;
    part->limit = steps.to;
    part->body = body;
    return part;
}

static void partition(weft_lowering *l, weft_stmt *loop)
{
    weft_ir *ir = l->ir;
    const weft_stmt *branch = loop->body.items[0];
    stretch inner;
    if (!weft_uses_role(branch->value, WEFT_VAR_SIZE) || !weft_uses(branch->value, loop->var) ||
        !find_stretch(l, loop, branch->value, &inner))
        return;
    const weft_var *side = weft_new_index(ir, "side", WEFT_VAR_LOCAL, weft_int(ir, 0), weft_int(ir, 2));
    const weft_expr *is_first = weft_eqi(ir, side->expr, 0);
    stretch edge = {weft_select(ir, is_first, loop->value, inner.to),
                    weft_select(ir, is_first, inner.from, loop->limit)};
    weft_stmt *middle = copy_of(l, (weft_stmt){.kind = WEFT_STMT_IF, .value = is_first});
    WEFT_PUSH(l->arena, middle->body, loop_over(l, loop, inner, branch->body));
    weft_block body = {0};
    WEFT_PUSH(l->arena, body, loop_over(l, loop, edge, branch->otherwise));
    WEFT_PUSH(l->arena, body, middle);
    *loop = (weft_stmt){
        .kind = WEFT_STMT_FOR, .var = side, .value = side->lo, .limit = side->hi, .unroll = 1, .body = body};
}

void weft_partition_loops(weft_lowering *l, weft_block block)
{
    WEFT_EACH (each, block) {
        weft_stmt *s = *each;
        weft_partition_loops(l, s->body);
        weft_partition_loops(l, s->otherwise);
        if (s->kind == WEFT_STMT_FOR && s->loop_kind == WEFT_FOR_SERIAL && !s->step && !s->limit->has_memory &&
            !s->value->has_memory && s->body.count == 1 && s->body.items[0]->kind == WEFT_STMT_IF &&
            s->body.items[0]->otherwise.count)
            partition(l, s);
    }
}
