/* Walks over expressions that visit each distinct node once. */
#include "ir/expr.h"

#include <string.h>

enum { RECALLED_SUBSTITUTIONS = 256, RECALLED_VARS = 6 };

struct weft_expr_entry {
    const weft_expr *key;
    const void *value;
};

static struct weft_expr_entry *find(const weft_expr_map *map, const weft_expr *key)
{
    size_t mask = (size_t)map->capacity - 1, at = key->hash & mask;
    while (map->entries[at].key && map->entries[at].key != key)
        at = (at + 1) & mask;
    return &map->entries[at];
}

const void *weft_map_get(const weft_expr_map *map, const weft_expr *key)
{
    return map->capacity ? find(map, key)->value : NULL;
}

void weft_map_put(weft_arena *arena, weft_expr_map *map, const weft_expr *key, const void *value)
{
    if (2 * map->count >= map->capacity) {
        weft_expr_map old = *map;
        map->capacity = old.capacity ? 4 * old.capacity : 16;
        map->entries = WEFT_NEW_ARRAY(arena, struct weft_expr_entry, map->capacity);
        for (int k = 0; k < old.capacity; k++)
            if (old.entries[k].key)
                *find(map, old.entries[k].key) = old.entries[k];
    }
    struct weft_expr_entry *entry = find(map, key);
    map->count += !entry->key;
    *entry = (struct weft_expr_entry){key, value};
}

/* An index knows its bounds, so a loop whose bounds change gets a new one: the same for the same change, or a loop
 * that is rewritten twice would come out as two. */
static const weft_var *index_between(weft_ir *ir, const weft_var *old, const weft_expr *lo, const weft_expr *hi)
{
    const weft_expr *key = weft_invoke(ir, WEFT_I64, "index", 3, (const weft_expr *[]){old->expr, lo, hi});
    const weft_var *index = weft_map_get(&ir->indices, key);
    if (!index) {
        index = weft_index_like(ir, old, lo, hi);
        weft_map_put(ir->arena, &ir->indices, key, index);
    }
    return index;
}

static const weft_expr *rebuild_loop(weft_ir *ir, const weft_expr *e, const weft_expr *const *args)
{
    weft_loop loop = *e->loop;
    if (args[0] != loop.lo || args[1] != loop.hi) {
        const weft_expr **fresh = weft_copy(ir->arena, args, (size_t)e->count, sizeof(weft_expr *));
        loop.index = index_between(ir, loop.index, args[0], args[1]);
        for (int k = 2; k < e->count; k++)
            fresh[k] = weft_substitute1(ir, args[k], e->loop->index, loop.index->expr);
        args = fresh;
    }
    loop.lo = args[0];
    loop.hi = args[1];
    loop.first = args + 2;
    loop.next = loop.first + loop.width;
    loop.terms = loop.terms ? loop.next + loop.width : NULL;
    return weft_loop_expr(ir, &loop);
}

const weft_expr *weft_rebuild(weft_ir *ir, const weft_expr *e, const weft_expr *const *args)
{
    switch (e->kind) {
    case WEFT_EXPR_OP: return weft_operate(ir, e->op, e->type, args);
    case WEFT_EXPR_READ: return weft_read(ir, e->buffer, args, args[e->count - 1]);
    case WEFT_EXPR_LOOP: return rebuild_loop(ir, e, args);
    case WEFT_EXPR_RESULT: return weft_result(ir, args[0], (int)e->value.i);
    case WEFT_EXPR_LOAD:
        return e->count == 1 ? weft_load(ir, e->buffer, args[0])
                             : weft_load_if(ir, e->buffer, args[0], args[1], args[2]);
    case WEFT_EXPR_ADDRESS: return weft_address(ir, e->buffer, args[0]);
    case WEFT_EXPR_CALL:
        return e->value.i ? weft_invoke_within(ir, e->callee, e->count, args, e->value.i)
                          : weft_invoke(ir, e->type, e->callee, e->count, args);
    default: return e;
    }
}

const weft_expr *weft_rewrite(weft_rewriter *rewriter, const weft_expr *e)
{
    const weft_expr *result = weft_map_get(&rewriter->done, e);
    if (result)
        return result;
    result = rewriter->rule(rewriter->data, e);
    if (!result) {
        const weft_expr *few[3] = {0};
        const weft_expr **args = e->count <= 3 ? few : WEFT_NEW_ARRAY(rewriter->ir->arena, const weft_expr *, e->count);
        bool changed = false;
        for (int k = 0; k < e->count; k++) {
            args[k] = weft_rewrite(rewriter, e->args[k]);
            changed |= args[k] != e->args[k];
        }
        result = changed ? weft_rebuild(rewriter->ir, e, args) : e;
    }
    if (result != e || e->count)
        weft_map_put(rewriter->ir->arena, &rewriter->done, e, result);
    return result;
}

static const weft_expr *replace_rule(void *data, const weft_expr *e)
{
    const weft_expr *const *pair = data;
    return e == pair[0] ? pair[1] : e->depth <= pair[0]->depth ? e : NULL;
}

const weft_expr *weft_replace(weft_ir *ir, const weft_expr *e, const weft_expr *old, const weft_expr *fresh)
{
    const weft_expr *pair[] = {old, fresh};
    return weft_rewrite(&(weft_rewriter){.ir = ir, .rule = replace_rule, .data = (void *)pair}, e);
}

typedef struct {
    weft_ir *ir;
    int count;
    const weft_var *const *vars;
    const weft_expr *const *values;
} substitution;

/* A loop that binds one of the variables, or one that a value uses, takes new names first. */
static const weft_expr *substitute_in_loop(const substitution *s, const weft_expr *e)
{
    weft_loop loop = *e->loop;
    bool clashes = false;
    for (int k = 0; k < s->count; k++)
        clashes |= s->vars[k] == loop.index || weft_uses(s->values[k], loop.index);
    if (!clashes)
        return NULL;
    const weft_var *index = index_between(s->ir, loop.index, loop.lo, loop.hi);
    const weft_expr **body = WEFT_NEW_ARRAY(s->ir->arena, const weft_expr *, loop.width);
    for (int k = 0; k < loop.width; k++)
        body[k] = weft_substitute1(s->ir, (loop.terms ? loop.terms : loop.next)[k], loop.index, index->expr);
    *(loop.terms ? &loop.terms : &loop.next) = body;
    loop.index = index;
    return weft_substitute(s->ir, weft_loop_expr(s->ir, &loop), s->count, s->vars, s->values);
}

static const weft_expr *substitute_rule(void *data, const weft_expr *e)
{
    const substitution *s = data;
    for (int k = 0; k < s->count; k++)
        if (weft_uses(e, s->vars[k]))
            return e->var ? s->values[k] : e->loop ? substitute_in_loop(s, e) : NULL;
    return e;
}

/* The passes ask the same questions of a stage many times. */
struct weft_recalled {
    const weft_expr *e, *result;
    int ids[RECALLED_VARS][2]; /* Of a variable, plus 1; and of its value. */
};

const weft_expr *weft_substitute(weft_ir *ir, const weft_expr *e, int count, const weft_var *const *vars,
                                 const weft_expr *const *values)
{
    substitution s = {ir, count, vars, values};
    weft_rewriter rewriter = {.ir = ir, .rule = substitute_rule, .data = &s};
    if (!e->count || count > RECALLED_VARS || ir->log)
        return weft_rewrite(&rewriter, e);
    struct weft_recalled asked = {.e = e};
    uint64_t hash = e->hash;
    for (int k = 0; k < count; k++) {
        asked.ids[k][0] = vars[k]->id + 1;
        asked.ids[k][1] = values[k]->id;
        hash = 31 * hash + (values[k]->hash ^ (uint64_t)vars[k]->id);
    }
    if (!ir->recalled)
        ir->recalled = WEFT_NEW_ARRAY(ir->arena, struct weft_recalled, RECALLED_SUBSTITUTIONS);
    struct weft_recalled *known = &ir->recalled[hash % RECALLED_SUBSTITUTIONS];
    if (known->e != e || memcmp(known->ids, asked.ids, sizeof asked.ids) != 0) {
        asked.result = weft_rewrite(&rewriter, e);
        *known = asked;
    }
    return known->result;
}

weft_rewriter weft_substitution(weft_ir *ir, int count, const weft_var *const *vars, const weft_expr *const *values)
{
    substitution *s = weft_copy(ir->arena, &(substitution){ir, count, vars, values}, 1, sizeof *s);
    return (weft_rewriter){.ir = ir, .rule = substitute_rule, .data = s};
}

const weft_expr *weft_substitute1(weft_ir *ir, const weft_expr *e, const weft_var *var, const weft_expr *value)
{
    return weft_substitute(ir, e, 1, &var, &value);
}

static void collect(weft_ir *ir, const weft_expr *e, weft_expr_kind kind, weft_exprs *found)
{
    bool is_loop = kind == WEFT_EXPR_LOOP || kind == WEFT_EXPR_RESULT;
    bool is_access = kind == WEFT_EXPR_READ || kind == WEFT_EXPR_LOAD;
    if ((is_loop && !e->has_loop) || (is_access && !e->has_memory) || ir->visits[e->id] == ir->walk)
        return;
    ir->visits[e->id] = ir->walk;
    for (int k = 0; k < e->count; k++)
        collect(ir, e->args[k], kind, found);
    if (e->kind == kind)
        WEFT_PUSH(ir->arena, *found, e);
}

weft_exprs weft_glance(weft_ir *ir, const weft_expr *const *roots, int count, weft_expr_kind kind)
{
    ir->walk++;
    ir->found.count = 0;
    for (int k = 0; k < count; k++)
        collect(ir, roots[k], kind, &ir->found);
    return ir->found;
}

weft_exprs weft_collect(weft_ir *ir, const weft_expr *const *roots, int count, weft_expr_kind kind)
{
    weft_exprs found = weft_glance(ir, roots, count, kind);
    return (weft_exprs){weft_copy(ir->arena, found.items, (size_t)found.count, sizeof *found.items), found.count,
                        found.count};
}

int weft_count_nodes(weft_ir *ir, const weft_expr *const *roots, int count)
{
    int operations = weft_glance(ir, roots, count, WEFT_EXPR_OP).count;
    return operations + weft_glance(ir, roots, count, WEFT_EXPR_READ).count;
}

static bool reaches(weft_ir *ir, const weft_expr *e, const weft_expr *part)
{
    if (e->depth <= part->depth || e->id < part->id || (part->buffers & ~e->buffers) || ir->visits[e->id] == ir->walk)
        return e == part;
    ir->visits[e->id] = ir->walk;
    for (int k = 0; k < e->count; k++)
        if (reaches(ir, e->args[k], part))
            return true;
    return false;
}

bool weft_contains(weft_ir *ir, const weft_expr *e, const weft_expr *part)
{
    ir->walk++;
    return reaches(ir, e, part);
}

static bool accesses(weft_ir *ir, const weft_expr *e, const weft_buffer *buffer)
{
    if (!(e->buffers & weft_buffer_bit(buffer)) || ir->visits[e->id] == ir->walk)
        return false;
    ir->visits[e->id] = ir->walk;
    bool found = e->buffer == buffer;
    for (int k = 0; k < e->count && !found; k++)
        found = accesses(ir, e->args[k], buffer);
    return found;
}

bool weft_accesses(weft_ir *ir, const weft_expr *e, const weft_buffer *buffer)
{
    ir->walk++;
    return accesses(ir, e, buffer);
}

const weft_expr *weft_enter_all(void *data, const weft_expr *e)
{
    (void)data;
    return e->count ? NULL : e;
}

const weft_expr *weft_enter_reads(void *data, const weft_expr *e)
{
    (void)data;
    return e->has_memory ? NULL : e;
}
