/* Makes and interns expressions. */
#include "ir/expr.h"

#include "ir/range.h"

#include <string.h>

enum { FIRST_SLOTS = 2048, MAX_EXPRS = 4000000, MAX_DEPTH = 6000 };

typedef struct { /* The fields that tell an expression from all others. */
    weft_expr_kind kind;
    weft_type type;
    weft_op op;
    int count;
    const weft_expr *const *args;
    weft_number value;
    const weft_var *var;
    const weft_buffer *buffer;
    const weft_loop *loop;
    const char *callee;
} identity;

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL;
    return hash ^ (hash >> 29);
}

static uint64_t hash_of(const identity *e)
{
    uint64_t hash = mix(mix(e->kind, e->type), e->op);
    hash = mix(mix(hash, (uint64_t)e->value.i), (uintptr_t)e->var);
    hash = mix(hash, e->loop ? (uintptr_t)e->loop->state[0] : (uintptr_t)e->buffer);
    for (int k = 0; k < e->count; k++)
        hash = mix(hash, (uint64_t)e->args[k]->id);
    return hash;
}

static bool same(const weft_expr *a, const identity *b)
{
    if (a->kind != b->kind || a->type != b->type || a->op != b->op || a->count != b->count ||
        a->value.i != b->value.i || a->var != b->var || a->buffer != b->buffer)
        return false;
    if (a->kind == WEFT_EXPR_CALL && strcmp(a->callee, b->callee) != 0)
        return false;
    if (a->kind == WEFT_EXPR_LOOP && (a->loop->index != b->loop->index || a->loop->state[0] != b->loop->state[0]))
        return false;
    for (int k = 0; k < a->count; k++)
        if (a->args[k] != b->args[k])
            return false;
    return true;
}

static uint8_t tag_of(uint64_t hash)
{
    return (uint8_t)(hash >> 56 | 1);
}

static const weft_expr *find(const weft_ir *ir, const identity *wanted, uint64_t hash)
{
    size_t mask = (size_t)ir->slot_count - 1;
    for (size_t at = hash & mask; ir->tags[at]; at = (at + 1) & mask)
        if (ir->tags[at] == tag_of(hash) && same(ir->slots[at], wanted))
            return ir->slots[at];
    return NULL;
}

static void insert(weft_ir *ir, const weft_expr *e)
{
    size_t mask = (size_t)ir->slot_count - 1, at = e->hash & mask;
    while (ir->tags[at])
        at = (at + 1) & mask;
    ir->slots[at] = e;
    ir->tags[at] = tag_of(e->hash);
}

static void grow(weft_ir *ir)
{
    const weft_expr **old = ir->slots;
    int old_count = ir->slot_count;
    ir->slot_count = old_count ? 4 * old_count : FIRST_SLOTS;
    ir->slots = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, ir->slot_count);
    ir->tags = WEFT_NEW_ARRAY(ir->arena, uint8_t, ir->slot_count);
    ir->visits = WEFT_NEW_ARRAY(ir->arena, int, ir->slot_count / 2);
    for (int k = 0; k < old_count; k++)
        if (old[k])
            insert(ir, old[k]);
}

static bool includes(weft_var_set a, weft_var_set b)
{
    int found = 0;
    for (int k = 0; k < a.count && found < b.count; k++)
        found += a.items[k] == b.items[found];
    return found == b.count;
}

static weft_var_set unite(weft_arena *arena, weft_var_set a, weft_var_set b)
{
    if (a.count >= b.count ? includes(a, b) : includes(b, a))
        return a.count >= b.count ? a : b;
    const weft_var **items = WEFT_NEW_ARRAY(arena, const weft_var *, a.count + b.count);
    int count = 0, i = 0, j = 0;
    while (i < a.count || j < b.count) {
        if (j == b.count || (i < a.count && a.items[i]->id < b.items[j]->id)) {
            items[count++] = a.items[i++];
        } else {
            i += i < a.count && a.items[i] == b.items[j];
            items[count++] = b.items[j++];
        }
    }
    return (weft_var_set){count, items};
}

static bool binds(const weft_loop *loop, const weft_var *var)
{
    for (int k = 0; k < loop->width; k++)
        if (var == loop->state[k] || (loop->other && var == loop->other[k]))
            return true;
    return var == loop->index;
}

static void describe(weft_arena *arena, weft_expr *e)
{
    e->has_memory = e->buffer != NULL;
    e->buffers = e->buffer ? weft_buffer_bit(e->buffer) : 0;
    e->has_loop = e->kind == WEFT_EXPR_LOOP;
    if (e->var)
        e->free = (weft_var_set){1, &e->var};
    for (int k = 0; k < e->count; k++) {
        e->has_memory |= e->args[k]->has_memory;
        e->buffers |= e->args[k]->buffers;
        e->has_loop |= e->args[k]->has_loop;
        e->depth = WEFT_MAX(e->depth, e->args[k]->depth + 1);
        e->free = unite(arena, e->free, e->args[k]->free);
    }
    if (e->loop) {
        const weft_var **items = WEFT_NEW_ARRAY(arena, const weft_var *, e->free.count);
        int count = 0;
        for (int k = 0; k < e->free.count; k++)
            if (!binds(e->loop, e->free.items[k]))
                items[count++] = e->free.items[k];
        e->free = (weft_var_set){count, items};
    }
    weft_find_range(e);
}

static const weft_expr *intern(weft_ir *ir, const identity *model)
{
    if (2 * ir->expr_count >= ir->slot_count)
        grow(ir);
    uint64_t hash = hash_of(model);
    const weft_expr *known = find(ir, model, hash);
    if (known)
        return known;
    weft_expr *e = WEFT_NEW(ir->arena, weft_expr);
    e->kind = model->kind;
    e->type = model->type;
    e->op = model->op;
    e->count = model->count;
    e->args = model->args;
    e->value = model->value;
    e->var = model->var;
    e->buffer = model->buffer;
    e->loop = model->loop;
    e->callee = model->callee;
    e->hash = hash;
    if (e->count && !e->loop)
        e->args = weft_copy(ir->arena, e->args, (size_t)e->count, sizeof(weft_expr *));
    e->id = ir->expr_count++;
    describe(ir->arena, e);
    if (e->id > MAX_EXPRS || e->depth > MAX_DEPTH)
        weft_throw(ir->arena, WEFT_ERR_SOURCE, "the kernel is too large: it passes %d operations or a depth of %d",
                   MAX_EXPRS, MAX_DEPTH);
    insert(ir, e);
    return e;
}

static weft_var *make_var(weft_ir *ir, weft_var model)
{
    weft_var *var = weft_copy(ir->arena, &model, 1, sizeof model);
    var->id = ir->var_count++;
    var->expr = intern(ir, &(identity){.kind = WEFT_EXPR_VAR, .type = var->type, .var = var});
    return var;
}

weft_var *weft_new_var(weft_ir *ir, const char *name, weft_type type, weft_var_role role)
{
    return make_var(ir, (weft_var){.name = name, .type = type, .role = role});
}

const weft_var *weft_new_index(weft_ir *ir, const char *name, weft_var_role role, const weft_expr *lo,
                               const weft_expr *hi)
{
    return make_var(ir, (weft_var){.name = name, .type = WEFT_I64, .role = role, .lo = lo, .hi = hi});
}

const weft_var *weft_index_like(weft_ir *ir, const weft_var *old, const weft_expr *lo, const weft_expr *hi)
{
    weft_var *index = (weft_var *)weft_new_index(ir, old->name, WEFT_VAR_INDEX, lo, hi);
    index->walked = old->walked;
    index->ranges = old->ranges;
    return index;
}

const weft_expr *weft_const(weft_ir *ir, weft_type type, weft_number value)
{
    return intern(ir, &(identity){.kind = WEFT_EXPR_CONST, .type = type, .value = value});
}

const weft_expr *weft_int(weft_ir *ir, int64_t value)
{
    if (value < 0 || value >= WEFT_SMALL_INTS)
        return weft_const(ir, WEFT_I64, (weft_number){.i = value});
    if (!ir->small[value])
        ir->small[value] = weft_const(ir, WEFT_I64, (weft_number){.i = value});
    return ir->small[value];
}

const weft_expr *weft_truth(weft_ir *ir, bool value)
{
    return weft_const(ir, WEFT_I32, (weft_number){.i = value});
}

const weft_expr *weft_zero(weft_ir *ir, weft_type type)
{
    return weft_const(ir, type, (weft_number){.i = 0});
}

static const weft_expr *access(weft_ir *ir, weft_expr_kind kind, const weft_buffer *buffer, int count,
                               const weft_expr *const *args)
{
    return intern(ir, &(identity){.kind = kind, .type = buffer->type, .buffer = buffer, .count = count, .args = args});
}

const weft_expr *weft_read(weft_ir *ir, const weft_buffer *buffer, const weft_expr *const *subscripts,
                           const weft_expr *outside)
{
    const weft_expr *args[WEFT_MAX_RANK + 1];
    bool known = buffer->table != NULL;
    int64_t at = 0;
    for (int k = 0; k < buffer->rank; k++) {
        args[k] = subscripts[k];
        known = known && weft_is_const(args[k]) && args[k]->value.i >= 0 && args[k]->value.i < buffer->dims[k]->value.i;
        if (known)
            at += args[k]->value.i * buffer->strides[k]->value.i;
    }
    if (known)
        return weft_const(ir, buffer->type, buffer->table[at]);
    args[buffer->rank] = outside ? outside : weft_zero(ir, buffer->type);
    return access(ir, WEFT_EXPR_READ, buffer, buffer->rank + 1, args);
}

const weft_expr *weft_loop_expr(weft_ir *ir, const weft_loop *loop)
{
    int width = loop->width, count = 2 + (loop->terms ? 3 : 2) * width;
    const weft_expr **args = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, count);
    weft_loop *copy = weft_copy(ir->arena, loop, 1, sizeof *loop);
    args[0] = loop->lo;
    args[1] = loop->hi;
    for (int k = 0; k < width; k++) {
        args[2 + k] = loop->first[k];
        args[2 + width + k] = loop->next[k];
        if (loop->terms)
            args[2 + 2 * width + k] = loop->terms[k];
    }
    copy->first = args + 2;
    copy->next = copy->first + width;
    copy->state = weft_copy(ir->arena, loop->state, (size_t)width, sizeof(weft_var *));
    if (loop->terms) {
        copy->terms = copy->next + width;
        copy->other = weft_copy(ir->arena, loop->other, (size_t)width, sizeof(weft_var *));
    }
    return intern(ir,
                  &(identity){.kind = WEFT_EXPR_LOOP, .type = WEFT_I32, .loop = copy, .count = count, .args = args});
}

const weft_expr *weft_result(weft_ir *ir, const weft_expr *loop, int position)
{
    const weft_expr *first = loop->loop->first[position];
    if (loop->loop->hi->most <= loop->loop->lo->least)
        return first;
    return intern(
        ir, &(identity){.kind = WEFT_EXPR_RESULT, .type = first->type, .value.i = position, .count = 1, .args = &loop});
}

const weft_expr *weft_load(weft_ir *ir, const weft_buffer *buffer, const weft_expr *offset)
{
    if (buffer->table && weft_is_const(offset) && offset->value.i >= 0 && offset->value.i < buffer->count)
        return weft_const(ir, buffer->type, buffer->table[offset->value.i]);
    return access(ir, WEFT_EXPR_LOAD, buffer, 1, &offset);
}

const weft_expr *weft_load_if(weft_ir *ir, const weft_buffer *buffer, const weft_expr *offset,
                              const weft_expr *condition, const weft_expr *otherwise)
{
    if (weft_is_const(condition))
        return condition->value.i ? weft_load(ir, buffer, offset) : otherwise;
    return access(ir, WEFT_EXPR_LOAD, buffer, 3, (const weft_expr *[]){offset, condition, otherwise});
}

const weft_expr *weft_address(weft_ir *ir, const weft_buffer *buffer, const weft_expr *offset)
{
    return access(ir, WEFT_EXPR_ADDRESS, buffer, 1, &offset);
}

const weft_expr *weft_invoke(weft_ir *ir, weft_type type, const char *callee, int count, const weft_expr *const *args)
{
    return intern(ir,
                  &(identity){.kind = WEFT_EXPR_CALL, .type = type, .callee = callee, .count = count, .args = args});
}

const weft_expr *weft_invoke_within(weft_ir *ir, const char *callee, int count, const weft_expr *const *args,
                                    int64_t most)
{
    identity call = {.kind = WEFT_EXPR_CALL, .type = WEFT_I32, .callee = callee, .count = count, .args = args};
    call.value.i = most;
    return intern(ir, &call);
}

const weft_expr *weft_raw_op(weft_ir *ir, weft_op op, weft_type type, const weft_expr *const *args)
{
    return intern(ir,
                  &(identity){.kind = WEFT_EXPR_OP, .type = type, .op = op, .count = weft_ops[op].arity, .args = args});
}

bool weft_uses(const weft_expr *e, const weft_var *var)
{
    for (int k = 0; k < e->free.count; k++)
        if (e->free.items[k] == var)
            return true;
    return false;
}

bool weft_uses_role(const weft_expr *e, weft_var_role role)
{
    for (int k = 0; k < e->free.count; k++)
        if (e->free.items[k]->role == role)
            return true;
    return false;
}
