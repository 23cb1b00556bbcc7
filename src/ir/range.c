#include "ir/range.h"

__extension__ typedef __int128 wide;

typedef struct {
    wide least, most;
} span;

int64_t weft_floor_quotient(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return b ? (int64_t)(0 - (uint64_t)a) : 0;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int64_t weft_floor_remainder(int64_t a, int64_t b)
{
    return b ? (int64_t)((uint64_t)a - (uint64_t)weft_floor_quotient(a, b) * (uint64_t)b) : 0;
}

static span type_span(weft_type type)
{
    const weft_type_info *info = &weft_types[type];
    int bits = 8 * info->bytes;
    if (type == WEFT_BOOL)
        return (span){0, 1};
    if (info->is_float || bits == 64)
        return (span){INT64_MIN, INT64_MAX};
    return info->is_signed ? (span){-((wide)1 << (bits - 1)), ((wide)1 << (bits - 1)) - 1}
                           : (span){0, ((wide)1 << bits) - 1};
}

static span span_of(const weft_expr *e)
{
    return e->type == WEFT_U64 && e->least < 0 ? (span){0, UINT64_MAX} : (span){e->least, e->most};
}

static span hull(wide a, wide b, wide c, wide d)
{
    return (span){WEFT_MIN(WEFT_MIN(a, b), WEFT_MIN(c, d)), WEFT_MAX(WEFT_MAX(a, b), WEFT_MAX(c, d))};
}

static wide floor_wide(wide a, wide positive)
{
    return a / positive - (a % positive < 0);
}

/* Returns false if nothing is known. The operands are within the range of i64. */
static bool arithmetic_span(weft_op op, span a, span b, span *out)
{
    switch (op) {
    case WEFT_OP_ADD: *out = (span){a.least + b.least, a.most + b.most}; return true;
    case WEFT_OP_SUB: *out = (span){a.least - b.most, a.most - b.least}; return true;
    case WEFT_OP_MUL: *out = hull(a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most); return true;
    case WEFT_OP_DIV:
        if (b.least > 0)
            *out = hull(floor_wide(a.least, b.least), floor_wide(a.least, b.most), floor_wide(a.most, b.least),
                        floor_wide(a.most, b.most));
        else
            *out = hull(a.least, a.most, 0, 0);
        return b.least >= 0;
    case WEFT_OP_MOD:
        *out = (span){0, WEFT_MAX(b.most - 1, 0)};
        if (a.least >= 0)
            out->most = WEFT_MIN(out->most, a.most);
        return b.least >= 0;
    case WEFT_OP_MIN: *out = (span){WEFT_MIN(a.least, b.least), WEFT_MIN(a.most, b.most)}; return true;
    case WEFT_OP_MAX: *out = (span){WEFT_MAX(a.least, b.least), WEFT_MAX(a.most, b.most)}; return true;
    case WEFT_OP_SHR:
        *out = hull(a.least, a.most, 0, 0);
        if (a.least >= 0 && b.least >= 0 && b.most < 32)
            out->most >>= b.least;
        return true;
    case WEFT_OP_BIT_AND:
        *out = (span){0, a.least < 0 ? b.most : b.least < 0 ? a.most : WEFT_MIN(a.most, b.most)};
        return a.least >= 0 || b.least >= 0;
    case WEFT_OP_BIT_OR:
    case WEFT_OP_BIT_XOR:
        *out = (span){0, 0};
        while (out->most < a.most || out->most < b.most)
            out->most = 2 * out->most + 1;
        return a.least >= 0 && b.least >= 0;
    default: return false;
    }
}

static bool op_span(const weft_expr *e, span *out)
{
    const weft_expr *last = e->args[e->count - 1];
    span a = span_of(e->args[e->op == WEFT_OP_SELECT]), b = span_of(last);
    if (e->op >= WEFT_OP_LT && e->op <= WEFT_OP_OR) {
        *out = (span){0, 1};
        return true;
    }
    if (weft_types[last->type].is_float || a.most > INT64_MAX || b.most > INT64_MAX)
        return false;
    switch (e->op) {
    case WEFT_OP_CAST: *out = a; return true;
    case WEFT_OP_NEG: *out = (span){-a.most, -a.least}; return true;
    case WEFT_OP_ABS: *out = (span){0, WEFT_MAX(-a.least, a.most)}; return true;
    case WEFT_OP_SELECT: *out = hull(a.least, a.most, b.least, b.most); return true;
    default: return arithmetic_span(e->op, a, b, out);
    }
}

static span var_span(const weft_var *var)
{
    if (var->role == WEFT_VAR_SIZE && !var->lo)
        return (span){0, WEFT_SIZE_LIMIT};
    if (!var->lo)
        return type_span(var->type);
    span range = {var->lo->least, WEFT_MIN((wide)var->hi->most - 1, (wide)var->lo->most + WEFT_SIZE_LIMIT)};
    range.most = WEFT_MAX(range.most, range.least);
    return range;
}

static span table_span(const weft_expr *e)
{
    span range = {0, 0};
    if (e->count > 1)
        range = span_of(e->args[e->count - 1]);
    for (int64_t k = 0; k < e->buffer->count; k++)
        range = hull(range.least, range.most, e->buffer->table[k].i, e->buffer->table[k].i);
    return range;
}

void weft_find_range(weft_expr *e)
{
    span all = type_span(e->type), range = all;
    bool known = !weft_types[e->type].is_float;
    if (known && e->kind == WEFT_EXPR_CONST)
        range = (span){e->value.i, e->value.i};
    else if (known && e->kind == WEFT_EXPR_VAR)
        range = var_span(e->var);
    else if (known && e->kind == WEFT_EXPR_OP)
        known = op_span(e, &range);
    else if (known && e->kind == WEFT_EXPR_CALL && e->value.i)
        range = (span){-e->value.i, e->value.i};
    else if (known && e->buffer && e->buffer->table)
        range = table_span(e);
    known = known && range.least >= (e->type == WEFT_U64 ? 0 : all.least) && range.most <= all.most;
    e->exact = known && e->kind == WEFT_EXPR_OP;
    e->least = (int64_t)(known ? range : all).least;
    e->most = (int64_t)(known ? range : all).most;
}

int64_t weft_expr_evaluate(const weft_expr *e, const int64_t *sizes)
{
    if (e->kind == WEFT_EXPR_CONST)
        return e->value.i;
    if (e->kind == WEFT_EXPR_VAR)
        return sizes[e->var->position];
    if (e->op == WEFT_OP_SELECT)
        return weft_expr_evaluate(e->args[weft_expr_evaluate(e->args[0], sizes) ? 1 : 2], sizes);
    int64_t a = weft_expr_evaluate(e->args[0], sizes), b = e->count > 1 ? weft_expr_evaluate(e->args[1], sizes) : 0;
    span range;
    if (e->op >= WEFT_OP_ADD && e->op <= WEFT_OP_MUL && arithmetic_span(e->op, (span){a, a}, (span){b, b}, &range))
        return (int64_t)WEFT_MAX(WEFT_MIN(range.most, INT64_MAX), INT64_MIN);
    weft_number result = {0};
    weft_fold(e->op, e->args[0]->type, e->type, (weft_number){.i = a}, (weft_number){.i = b}, &result);
    return result.i;
}
