/* The scalar functions of each type, through the compiler's printer. A pointer that is never followed tells the types'
 * overloads apart. Each function takes the same further arguments for every type. */
#include "mdh/mdh.h"
#include "print/print.h"

typedef struct {
    weft_ir *ir;
    weft_function *function;
    weft_expr_map values; /* From a READ to the argument that holds it. */
    weft_rewriter rewriter;
} signature;

static void add_value(signature *s, const weft_var *var)
{
    WEFT_PUSH(s->ir->arena, s->function->args, (weft_function_arg){.plan.kind = WEFT_ARG_SCALAR, .var = var});
}

static const weft_buffer *add_pointer(signature *s, const char *name, weft_type type, bool written)
{
    const weft_buffer *buffer = weft_new_temporary(s->ir, name, type, 0, NULL);
    WEFT_PUSH(s->ir->arena, s->function->args, (weft_function_arg){.buffer = buffer, .written = written});
    return buffer;
}

/* The templates give 0 outside a padded axis. */
static const weft_expr *argument_rule(void *data, const weft_expr *e)
{
    signature *s = data;
    const weft_expr *value = e->kind == WEFT_EXPR_READ ? weft_map_get(&s->values, e) : NULL,
                    *inside = weft_truth(s->ir, true);
    if (!value || e->args[e->count - 1] == weft_zero(s->ir, e->type))
        return value;
    for (int d = 0; d < e->buffer->rank; d++)
        if (e->buffer->edges[d] == WEFT_EDGE_PAD)
            inside = weft_and(s->ir, inside, weft_within(s->ir, e->args[d], weft_int(s->ir, 0), e->buffer->dims[d]));
    return weft_select(s->ir, inside, value, weft_rewrite(&s->rewriter, e->args[e->count - 1]));
}

static const weft_var *var_for(signature *s, const weft_expr *value, weft_var_role role, int position, const char *name,
                               weft_type type)
{
    for (int k = 0; k < value->free.count; k++)
        if (value->free.items[k]->role == role && value->free.items[k]->position == position)
            return value->free.items[k];
    return weft_new_var(s->ir, name, type, WEFT_VAR_LOCAL);
}

/* The sizes, the scalars, the indices, and the values of the reads. */
static void add_point(signature *s, const weft_mdh_form *form, const weft_mdh_body *body, const weft_expr *value,
                      bool in_finish)
{
    for (int k = 0; k < form->sizes.count; k++)
        add_value(s, var_for(s, value, WEFT_VAR_SIZE, k, form->sizes.items[k], WEFT_I64));
    for (int k = 0; k < body->tree->param_count; k++) {
        const weft_tensor *tensor = body->tree->tensors[k];
        if (!tensor->rank && !tensor->is_output)
            add_value(s, var_for(s, value, WEFT_VAR_SCALAR, k, tensor->name, weft_types[tensor->type].wide));
    }
    for (int k = 0; k < (in_finish ? body->kept : body->axis_count); k++)
        add_value(s, body->axes[k]);
    WEFT_EACH (each, body->reads) {
        const weft_buffer *buffer = each->read->buffer;
        bool is_half = buffer->type == WEFT_F16 || buffer->type == WEFT_BF16; /* It comes as its bits. */
        if (body->windows.items[each->window].in_finish != in_finish)
            continue;
        const weft_var *var =
            weft_new_var(s->ir, buffer->name, weft_types[is_half ? WEFT_U16 : buffer->type].wide, WEFT_VAR_LOCAL);
        const weft_expr *held = weft_convert(s->ir, is_half ? WEFT_U16 : buffer->type, var->expr);
        add_value(s, var);
        weft_map_put(s->ir->arena, &s->values, each->read,
                     is_half ? weft_operate(s->ir, WEFT_OP_BITCAST, buffer->type, &held) : held);
    }
}

static void add_function(weft_unit *unit, const weft_mdh_form *form, const weft_mdh_body *body, const char *name,
                         const weft_expr *value)
{
    signature s = {
        form->ir, WEFT_NEW(form->ir->arena, weft_function), {0}, {.ir = form->ir, .rule = argument_rule, .data = &s}};
    s.function->name = name;
    add_pointer(&s, "kind", body->type, false);
    const weft_buffer *out = add_pointer(&s, "result", value->type, true);
    if (value == body->finish)
        add_value(&s, body->total->var);
    if (body->loop && value == body->loop->next[0]) {
        add_value(&s, body->loop->state[0]);
        add_value(&s, body->loop->other[0]);
    }
    if (value == body->finish || *name == 't')
        add_point(&s, form, body, value, value == body->finish);
    weft_stmt store = {
        .kind = WEFT_STMT_STORE, .buffer = out, .offset = weft_int(s.ir, 0), .value = weft_rewrite(&s.rewriter, value)};
    WEFT_PUSH(s.ir->arena, s.function->body, weft_copy(s.ir->arena, &store, 1, sizeof store));
    WEFT_PUSH(s.ir->arena, unit->functions, s.function);
}

const char *weft_mdh_functions(const weft_mdh_form *form)
{
    weft_unit unit = {.is_portable = true};
    for (const weft_mdh_body *body = form->bodies; body < form->bodies + form->body_count; body++) {
        add_function(&unit, form, body, "term_of", body->term);
        if (!body->loop)
            continue;
        add_function(&unit, form, body, "identity_of", body->loop->first[0]);
        add_function(&unit, form, body, "join_of", body->loop->next[0]);
        add_function(&unit, form, body, "finish_of", body->finish);
    }
    return weft_print_unit(form->ir, &unit, &(weft_machine){.dialect = WEFT_DIALECT_CUDA}, 0);
}
