#include "export/launcher.h"

#include <inttypes.h>
#include <string.h>

enum { LONG_SIZE_BYTES = 400 };

static const char *spell_integer(weft_arena *arena, int64_t value)
{
    return value == INT64_MIN ? "INT64_MIN" : weft_format(arena, "%" PRId64, value);
}

static const char *spell_operation(const weft_launcher *l, weft_op op, weft_type type, const char *const *args)
{
    static const char *const signs[WEFT_OP_COUNT] = {
        [WEFT_OP_LT] = "<",   [WEFT_OP_LE] = "<=", [WEFT_OP_EQ] = "==",     [WEFT_OP_NE] = "!=",
        [WEFT_OP_AND] = "&&", [WEFT_OP_OR] = "||", [WEFT_OP_BIT_AND] = "&", [WEFT_OP_BIT_OR] = "|"};
    if (signs[op])
        return weft_format(l->arena, "(%s %s %s)", args[0], signs[op], args[1]);
    if (op == WEFT_OP_SELECT)
        return weft_format(l->arena, "(%s ? %s : %s)", args[0], args[1], args[2]);
    if (type == WEFT_I64 && op == WEFT_OP_CAST)
        return args[0];
    if (type == WEFT_I64 && op == WEFT_OP_NEG)
        return weft_format(l->arena, "weft_host_sub(0, %s)", args[0]);
    if (type != WEFT_I64 || !((op >= WEFT_OP_ADD && op <= WEFT_OP_MOD) || op == WEFT_OP_MIN || op == WEFT_OP_MAX))
        weft_throw(l->arena, WEFT_ERR_ARGUMENT, "a launcher cannot apply %s in %s to a dynamic size; bind it with -D",
                   weft_ops[op].name, weft_types[type].name);
    return weft_format(l->arena, "weft_host_%s(%s, %s)", weft_ops[op].name, args[0], args[1]);
}

/* Gives the call. */
static const char *define_size(const weft_launcher *l, const weft_expr *e, const char *text)
{
    weft_text params = {.arena = l->arena}, args = params;
    for (int k = 0; k < e->free.count; k++) {
        const char *size = weft_spell_size(l, e->free.items[k]->expr);
        weft_append(&params, "%sint64_t %s", k ? ", " : "", size);
        weft_append(&args, "%s%s", k ? ", " : "", size);
    }
    const char *name = weft_format(l->arena, "weft_host_size%d", l->long_sizes->calls.count);
    weft_append(&l->long_sizes->definitions,
                "\nstatic __attribute__((noinline)) int64_t %s(%s)\n{\n    return %s;\n}\n", name,
                weft_text_string(&params), text);
    const char *call = weft_format(l->arena, "%s(%s)", name, weft_text_string(&args));
    weft_map_put(l->arena, &l->long_sizes->calls, e, call);
    return call;
}

const char *weft_spell_size(const weft_launcher *l, const weft_expr *e)
{
    const char *args[3] = {"", "", ""};
    if (e->kind == WEFT_EXPR_CONST)
        return spell_integer(l->arena, e->value.i);
    for (int k = 0; e->var && k < l->plan->region_count; k++)
        if (l->plan->regions[k].turn == e->var)
            return weft_format(l->arena, "turn%d", l->plan->regions[k].depth);
    if (e->var && e->var->role == WEFT_VAR_SCALAR)
        return weft_export_param(l->arena, l->tree->tensors[e->var->position]);
    if (e->kind == WEFT_EXPR_VAR)
        return weft_format(l->arena, "size_%s", l->tree->size_names[e->var->position]);
    const char *text = weft_map_get(&l->long_sizes->calls, e);
    if (text)
        return text;
    for (int k = 0; k < e->count; k++)
        args[k] = weft_spell_size(l, e->args[k]);
    text = spell_operation(l, e->op, e->type, args);
    return strlen(text) > LONG_SIZE_BYTES ? define_size(l, e, text) : text;
}

const char *weft_spell_dim(const weft_launcher *l, const weft_node *node)
{
    const char *args[3] = {"", "", ""};
    if (node->kind == WEFT_NODE_CONST)
        return spell_integer(l->arena, node->value.i);
    if (node->kind == WEFT_NODE_SIZE)
        return weft_format(l->arena, "size_%s", l->tree->size_names[node->position]);
    for (int k = 0; k < node->arg_count; k++)
        args[k] = weft_spell_dim(l, node->args[k]);
    return spell_operation(l, node->op, node->type, args);
}

const char *weft_spell_bytes(const weft_launcher *l, const weft_tensor *tensor)
{
    const char *bytes = spell_integer(l->arena, weft_types[tensor->type].bytes);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes = weft_format(l->arena, "weft_host_mul(%s, %s)", bytes, weft_spell_dim(l, tensor->dims[axis]));
    return bytes;
}

const char *weft_spell_string(weft_arena *arena, const char *text)
{
    weft_text out = {.arena = arena};
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '\n')
            weft_append(&out, "\\n%s", at[1] ? "\"\n    \"" : "");
        else if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\' || (*at == '?' && at[1] == '?'))
            weft_append(&out, "\\%03o", *at);
        else
            weft_append(&out, "%c", *at);
    }
    return weft_format(arena, "\"%s\"", weft_text_string(&out));
}

const char *weft_spell_host_type(weft_type type)
{
    static const char *const names[WEFT_TYPE_COUNT] = {"uint8_t", "int8_t",   "uint8_t", "int16_t",  "uint16_t",
                                                       "int32_t", "uint32_t", "int64_t", "uint64_t", "void",
                                                       "void",    "float",    "double",  "void",     "void"};
    return names[type];
}
