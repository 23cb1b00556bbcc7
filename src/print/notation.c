/* Expressions in the notation of the language, for explanations. */
#include "print/printer.h"

#include <inttypes.h>

enum { MAX_BYTES = 100 };

static void put(weft_text *text, const weft_expr *e, bool bracketed);

static void put_arguments(weft_text *text, const weft_expr *const *args, int count)
{
    for (int k = 0; k < count; k++) {
        weft_append(text, "%s", k ? ", " : "");
        put(text, args[k], false);
    }
}

static void put_operation(weft_text *text, const weft_expr *e, bool bracketed)
{
    static const char *const symbols[WEFT_OP_COUNT] = {
        [WEFT_OP_ADD] = "+", [WEFT_OP_SUB] = "-", [WEFT_OP_MUL] = "*", [WEFT_OP_DIV] = "/",
        [WEFT_OP_MOD] = "%", [WEFT_OP_LT] = "<",  [WEFT_OP_LE] = "<=", [WEFT_OP_EQ] = "==",
        [WEFT_OP_NE] = "!=", [WEFT_OP_OR] = "||", [WEFT_OP_AND] = "&&"};
    if (e->op == WEFT_OP_CAST && weft_types[e->args[0]->type].wide == e->type) {
        put(text, e->args[0], bracketed);
    } else if (symbols[e->op]) {
        bool is_sum = e->op == WEFT_OP_ADD || e->op == WEFT_OP_SUB;
        weft_append(text, "%s", bracketed ? "(" : "");
        put(text, e->args[0], !is_sum);
        weft_append(text, " %s ", symbols[e->op]);
        put(text, e->args[1], !is_sum || !weft_is_op(e->args[1], WEFT_OP_MUL));
        weft_append(text, "%s", bracketed ? ")" : "");
    } else {
        weft_append(text, "%s(", e->op == WEFT_OP_CAST ? weft_types[e->type].name : weft_ops[e->op].name);
        put_arguments(text, e->args, e->count);
        weft_append(text, ")");
    }
}

static void put(weft_text *text, const weft_expr *e, bool bracketed)
{
    if (text->length > MAX_BYTES) {
        weft_append(text, "_");
    } else if (e->kind == WEFT_EXPR_CONST && weft_types[e->type].is_float) {
        weft_append(text, "%g", e->value.f);
    } else if (e->kind == WEFT_EXPR_CONST) {
        weft_append(text, "%" PRId64, e->value.i);
    } else if (e->kind == WEFT_EXPR_VAR) {
        weft_append(text, "%s", e->var->name);
    } else if (e->kind == WEFT_EXPR_OP) {
        put_operation(text, e, bracketed);
    } else if (e->buffer) {
        int count = e->kind == WEFT_EXPR_READ ? e->buffer->rank : 1;
        weft_append(text, "%s%s", e->buffer->name, count ? "[" : "");
        put_arguments(text, e->args, count);
        weft_append(text, "%s", count ? "]" : "");
    } else if (e->kind == WEFT_EXPR_RESULT) {
        const weft_loop *loop = e->args[0]->loop;
        weft_append(text, "%s[%s](", loop->terms ? "reduce" : "fold", loop->index->name);
        put(text, (loop->terms ? loop->terms : loop->next)[e->value.i], false);
        weft_append(text, ")");
    }
}

const char *weft_print_expr(weft_ir *ir, const weft_expr *e)
{
    weft_text text = {.arena = ir->arena};
    put(&text, e, false);
    return weft_text_string(&text);
}
