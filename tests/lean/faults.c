#include "lean/faults.h"

#include "compile/launches.h"

#include <string.h>

typedef struct {
    weft_ir *ir;
    const char *name;
    bool is_planted;
} planter;

static bool wants(const planter *p, const char *name)
{
    return !p->is_planted && strcmp(p->name, name) == 0;
}

static const weft_expr *raw(weft_ir *ir, weft_op op, const weft_expr *a, const weft_expr *b)
{
    return weft_raw_op(ir, op, op == WEFT_OP_ADD ? a->type : WEFT_I32, (const weft_expr *[]){a, b});
}

static const weft_expr *moved(planter *p, const weft_expr *e, int by)
{
    p->is_planted = true;
    return weft_is_const(e) ? weft_int(p->ir, e->value.i + by)
                            : raw(p->ir, WEFT_OP_ADD, e, weft_const(p->ir, e->type, (weft_number){.i = by}));
}

/* Moves the limit of a conjunction's last comparison. */
static const weft_expr *with_limit_moved(planter *p, const weft_expr *condition, int by)
{
    if (weft_is_op(condition, WEFT_OP_AND))
        return raw(p->ir, WEFT_OP_AND, condition->args[0], with_limit_moved(p, condition->args[1], by));
    return weft_is_op(condition, WEFT_OP_LT)
               ? raw(p->ir, WEFT_OP_LT, condition->args[0], moved(p, condition->args[1], by))
               : condition;
}

static const weft_expr *with_argument_moved(planter *p, const weft_expr *call, int position)
{
    const weft_expr **args = weft_copy(p->ir->arena, call->args, (size_t)call->count, sizeof *args);
    args[position] = moved(p, args[position], 1);
    return weft_rebuild(p->ir, call, args);
}

static const weft_expr *spoil(void *data, const weft_expr *e)
{
    planter *p = data;
    bool is_global = e->kind == WEFT_EXPR_LOAD && e->buffer->space == WEFT_SPACE_GLOBAL;
    if (is_global && e->count > 1 && wants(p, "loose_load_guard"))
        return weft_load_if(p->ir, e->buffer, e->args[0], with_limit_moved(p, e->args[1], 1), e->args[2]);
    if (is_global && e->count == 1 && wants(p, "load_offset"))
        return weft_load(p->ir, e->buffer, moved(p, e->args[0], 1));
    if (e->kind == WEFT_EXPR_ADDRESS && e->buffer->space == WEFT_SPACE_SHARED && e->args[0]->count &&
        wants(p, "address"))
        return weft_address(p->ir, e->buffer, moved(p, e->args[0], 1));
    if (e->kind == WEFT_EXPR_CALL && strstr(e->callee, "tma_store") && wants(p, "box_corner"))
        return with_argument_moved(p, e, e->count - 1);
    if (e->kind == WEFT_EXPR_CALL && strstr(e->callee, "wgmma") && e->count > 2 && wants(p, "descriptor"))
        return with_argument_moved(p, e, 2);
    if (weft_is_op(e, WEFT_OP_ADD) && e->type == WEFT_I64 && e->most == (int64_t)INT32_MAX + 1 && wants(p, "wraps")) {
        ((weft_expr *)e)->most--;
        p->is_planted = true;
    }
    return NULL;
}

static bool stores_output(const weft_stmt *s)
{
    bool stores = s->buffer && s->buffer->space == WEFT_SPACE_GLOBAL && s->buffer->place.param >= 0;
    WEFT_EACH (each, s->body)
        stores |= stores_output(*each);
    return stores;
}

/* The last and innermost place comes first: that is where the edges of the arrays are. */
static void plant_in(planter *p, weft_block block)
{
    for (int k = block.count - 1; k >= 0; k--) {
        weft_stmt *s = block.items[k];
        plant_in(p, s->otherwise);
        plant_in(p, s->body);
        weft_rewriter spoiler = {.ir = p->ir, .rule = spoil, .data = p};
        s->offset = s->offset ? weft_rewrite(&spoiler, s->offset) : NULL;
        s->value = s->value ? weft_rewrite(&spoiler, s->value) : NULL;
        if (s->kind == WEFT_STMT_LET && s->var->lo && s->value->count && wants(p, "let_range"))
            s->value = moved(p, s->value, 1);
        if (!stores_output(s))
            continue;
        if (s->kind == WEFT_STMT_IF && (wants(p, "loose_store_guard") || wants(p, "tight_store_guard")))
            s->value = with_limit_moved(p, s->value, wants(p, "loose_store_guard") ? 1 : -1);
        if (s->kind == WEFT_STMT_FOR && wants(p, "short_loop"))
            s->limit = moved(p, s->limit, -1);
        if (s->kind == WEFT_STMT_FOR && s->step && wants(p, "short_stride"))
            s->step = moved(p, s->step, -1);
        if (s->buffer && wants(p, "store_offset"))
            s->offset = moved(p, s->offset, -1);
    }
}

bool plant_fault(const weft_plan *plan, const char *name)
{
    const weft_pipeline *pipeline = plan->build->pipeline;
    planter p = {pipeline->ir, name, false};
    WEFT_EACH (launch, plan->build->launches) {
        const weft_function *f = launch->lowered.function;
        plant_in(&p, f->body);
        if (f->shared.count > 1 && wants(&p, "shared_place")) {
            ((weft_buffer *)f->shared.items[1])->offset_bytes--;
            p.is_planted = true;
        }
    }
    WEFT_EACH (entry, pipeline->request->log->entries) {
        if (entry->op == WEFT_OP_DIV && entry->result->count && !weft_is_op(entry->result, WEFT_OP_DIV) &&
            wants(&p, "rewrite"))
            entry->result = moved(&p, entry->result, 1);
    }
    if (wants(&p, "few_blocks")) {
        weft_plan_launch *last = (weft_plan_launch *)&plan->launches[plan->launch_count - 1];
        last->blocks = moved(&p, last->blocks, -1);
    }
    return p.is_planted;
}
