/* Appends statements, and keeps track of the digits whose loops are open. */
#include "lower/lowering.h"

#include <inttypes.h>
#include <string.h>

extern const char weft_support_cluster_barrier[];

enum { MAX_FRAGMENT_VALUES = 8192, MAX_CPU_SCRATCH_BYTES = 8 << 20 };

weft_stmt *weft_put(weft_lowering *l, weft_stmt s)
{
    weft_stmt *copy = weft_copy(l->arena, &s, 1, sizeof s);
    WEFT_PUSH(l->arena, *l->frame->block, copy);
    return copy;
}

void weft_put_comment(weft_lowering *l, const char *text)
{
    weft_put(l, (weft_stmt){.kind = WEFT_STMT_COMMENT, .text = text});
}

void weft_put_barrier(weft_lowering *l)
{
    weft_put(l, (weft_stmt){.kind = WEFT_STMT_BARRIER});
}

void weft_put_cluster_barrier(weft_lowering *l)
{
    weft_support(l, weft_support_cluster_barrier);
    weft_put_call(l, "weft_cluster_barrier", 0, NULL);
}

void weft_put_call(weft_lowering *l, const char *callee, int count, const weft_expr *const *args)
{
    weft_put(l, (weft_stmt){.kind = WEFT_STMT_CALL, .value = weft_invoke(l->ir, WEFT_I32, callee, count, args)});
}

void weft_support(weft_lowering *l, const char *text)
{
    WEFT_EACH (each, l->unit->support) {
        if (strcmp(*each, text) == 0)
            return;
    }
    WEFT_PUSH(l->arena, l->unit->support, text);
}

void weft_rewrite_values(weft_block block, weft_rewriter *rewriter)
{
    WEFT_EACH (each, block) {
        weft_stmt *s = *each;
        s->value = s->value ? weft_rewrite(rewriter, s->value) : NULL;
        weft_rewrite_values(s->body, rewriter);
        weft_rewrite_values(s->otherwise, rewriter);
    }
}

static weft_frame *open_block(weft_lowering *l, weft_block *block, bool repeats)
{
    weft_frame *outer = l->frame;
    l->frame = WEFT_NEW(l->arena, weft_frame);
    *l->frame =
        (weft_frame){.outer = outer, .block = block, .facts = outer->facts, .repeats = outer->repeats || repeats};
    l->frame->facts.capacity = outer->facts.count; /* Growth then makes a copy. */
    return outer;
}

void weft_close(weft_lowering *l, weft_frame *outer)
{
    l->frame = outer;
}

weft_frame *weft_open_if(weft_lowering *l, const weft_expr *condition)
{
    if (weft_is_int(condition, 1))
        return l->frame;
    if (weft_is_const(condition))
        return open_block(l, WEFT_NEW(l->arena, weft_block), false);
    return open_block(l, &weft_put(l, (weft_stmt){.kind = WEFT_STMT_IF, .value = condition})->body, false);
}

void weft_open_else(weft_lowering *l)
{
    l->frame = l->frame->outer;
    open_block(l, &l->frame->block->items[l->frame->block->count - 1]->otherwise, false);
}

weft_frame *weft_open_for(weft_lowering *l, const char *name, const weft_expr *count, int hint, const weft_expr **step)
{
    *step = weft_int(l->ir, 0);
    if (count->most <= 1)
        return weft_open_if(l, weft_lt(l->ir, *step, count));
    const weft_var *var = weft_new_index(l->ir, name, WEFT_VAR_LOCAL, *step, count);
    weft_stmt *s =
        weft_put(l, (weft_stmt){.kind = WEFT_STMT_FOR, .var = var, .value = *step, .limit = count, .unroll = hint});
    *step = var->expr;
    return open_block(l, &s->body, true);
}

static void open_digit(weft_lowering *l, const weft_var *digit, weft_for_kind kind)
{
    weft_stmt loop = {.kind = WEFT_STMT_FOR, .var = digit, .value = digit->lo, .limit = digit->hi, .loop_kind = kind};
    open_block(l, &weft_put(l, loop)->body, true);
    l->frame->digit = digit;
}

static const weft_expr *simd_digit(const weft_lowering *l, weft_exprs digits)
{
    WEFT_EACH (digit, digits) {
        if (l->is_cpu && weft_listed(l->vectors, *digit))
            return *digit;
    }
    return NULL;
}

weft_frame *weft_open_digits(weft_lowering *l, weft_exprs digits, bool as_vector)
{
    weft_frame *outer = l->frame;
    const weft_expr *simd = as_vector ? simd_digit(l, digits) : NULL;
    WEFT_EACH (digit, digits) {
        if (*digit != simd && !weft_is_open(l, *digit))
            open_digit(l, (*digit)->var, WEFT_FOR_UNROLLED);
    }
    if (simd && !weft_is_open(l, simd))
        open_digit(l, simd->var, WEFT_FOR_VECTOR);
    return outer;
}

const weft_expr *weft_let(weft_lowering *l, const char *name, const weft_expr *value)
{
    if (value->count == 0)
        return value;
    const weft_var *var = weft_new_var(l->ir, name, value->type, WEFT_VAR_LOCAL);
    weft_put(l, (weft_stmt){.kind = WEFT_STMT_LET, .var = var, .value = value});
    return var->expr;
}

const weft_expr *weft_let_index(weft_lowering *l, const char *name, weft_var_role role, const weft_expr *value,
                                const weft_expr *count)
{
    if (count->most <= 1 || weft_is_const(value))
        return count->most <= 1 ? weft_int(l->ir, 0) : value;
    const weft_var *var = weft_new_index(l->ir, name, role, weft_int(l->ir, 0), count);
    weft_put(l, (weft_stmt){.kind = WEFT_STMT_LET, .var = var, .value = value});
    return var->expr;
}

const weft_expr *weft_new_digit(weft_lowering *l, const char *name, int64_t count)
{
    const weft_expr *zero = weft_int(l->ir, 0);
    return count == 1 ? zero : weft_new_index(l->ir, name, WEFT_VAR_REGISTER, zero, weft_int(l->ir, count))->expr;
}

int64_t weft_digit_count(const weft_expr *digit)
{
    return digit->most + 1;
}

bool weft_is_open(const weft_lowering *l, const weft_expr *digit)
{
    for (const weft_frame *frame = l->frame; frame; frame = frame->outer)
        if (frame->digit && frame->digit == digit->var)
            return true;
    return !digit->var;
}

bool weft_listed(weft_exprs list, const weft_expr *e)
{
    WEFT_EACH (each, list) {
        if (*each == e)
            return true;
    }
    return false;
}

void weft_add_digits(const weft_lowering *l, const weft_expr *e, weft_exprs *digits)
{
    for (int k = 0; k < e->free.count; k++) {
        const weft_var *var = e->free.items[k];
        if (var->role == WEFT_VAR_REGISTER && !weft_is_open(l, var->expr) && !weft_listed(*digits, var->expr))
            WEFT_PUSH(l->arena, *digits, var->expr);
    }
}

weft_exprs weft_digits_of(const weft_lowering *l, int count, const weft_expr *const *exprs)
{
    weft_exprs digits = {0};
    for (int k = 0; k < count; k++)
        weft_add_digits(l, exprs[k], &digits);
    return digits;
}

weft_exprs weft_without(const weft_lowering *l, weft_exprs digits, const weft_expr *digit)
{
    weft_exprs rest = {0};
    WEFT_EACH (each, digits) {
        if (*each != digit)
            WEFT_PUSH(l->arena, rest, *each);
    }
    return rest;
}

const weft_expr *weft_flat_index(weft_ir *ir, weft_exprs digits, int64_t *count)
{
    const weft_expr *index = weft_int(ir, 0);
    *count = 1;
    WEFT_EACH (digit, digits) {
        index = weft_add(ir, weft_muli(ir, index, weft_digit_count(*digit)), *digit);
        *count = WEFT_MIN(*count * weft_digit_count(*digit), INT32_MAX);
    }
    return index;
}

const weft_expr *weft_at(weft_ir *ir, const weft_expr *e, const weft_expr *digit, const weft_expr *value)
{
    return digit->var ? weft_substitute1(ir, e, digit->var, value) : e;
}

const weft_expr *weft_fragment(weft_lowering *l, const char *name, weft_type type, weft_exprs digits)
{
    const weft_expr *simd = simd_digit(l, digits);
    weft_buffer *buffer = WEFT_NEW(l->arena, weft_buffer);
    *buffer = (weft_buffer){.name = name, .type = type, .space = WEFT_SPACE_REGISTER};
    if (simd) {
        digits = weft_without(l, digits, simd);
        WEFT_PUSH(l->arena, digits, simd);
        buffer->lanes = (int)weft_digit_count(simd);
    }
    const weft_expr *index = weft_flat_index(l->ir, digits, &buffer->count);
    if (buffer->count > MAX_FRAGMENT_VALUES)
        WEFT_ILLEGAL(l, "a thread would hold %" PRId64 " values of one kind", buffer->count);
    buffer->align_bytes = buffer->count > 1 && !l->is_cpu ? WEFT_VECTOR_BYTES : weft_types[type].bytes;
    weft_put(l, (weft_stmt){.kind = WEFT_STMT_DECLARE, .buffer = buffer});
    return weft_load(l->ir, buffer, index);
}

void weft_assign(weft_lowering *l, const weft_expr *load, const weft_expr *value)
{
    weft_put(l, (weft_stmt){.kind = WEFT_STMT_STORE, .buffer = load->buffer, .offset = load->args[0], .value = value});
}

void weft_assign_all(weft_lowering *l, const weft_expr *load, const weft_expr *value)
{
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &load), true);
    weft_assign(l, load, value);
    weft_close(l, outer);
}

const weft_expr *weft_keep(weft_lowering *l, const char *name, const weft_expr *value)
{
    const weft_expr *kept = weft_fragment(l, name, value->type, weft_digits_of(l, 1, &value));
    weft_assign_all(l, kept, value);
    return kept;
}

weft_buffer *weft_new_shared(weft_lowering *l, const char *name, weft_type type, int64_t count, int align_bytes)
{
    weft_function *f = l->function;
    weft_buffer *buffer = WEFT_NEW(l->arena, weft_buffer);
    int64_t offset = (f->shared_bytes + align_bytes - 1) / align_bytes * align_bytes;
    int64_t limit = l->is_cpu ? MAX_CPU_SCRATCH_BYTES : l->machine->shared_bytes;
    *buffer = (weft_buffer){.name = name,
                            .type = type,
                            .space = WEFT_SPACE_SHARED,
                            .align_bytes = WEFT_VECTOR_BYTES,
                            .count = count,
                            .offset_bytes = offset};
    f->shared_bytes = offset + WEFT_MIN(count, INT32_MAX) * weft_types[type].bytes;
    if (f->shared_bytes > limit)
        WEFT_ILLEGAL(l, "a block needs at least %" PRId64 " bytes of %s memory, and may have %" PRId64, f->shared_bytes,
                     l->is_cpu ? "scratch" : "shared", limit);
    WEFT_PUSH(l->arena, f->shared, buffer);
    return buffer;
}
