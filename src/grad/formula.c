/* The making of formulas. Only literals are folded, so a user's arithmetic stays as it was written. */
#include "base/number.h"
#include "grad/deriver.h"

#include <math.h>
#include <stdio.h>

enum { BUCKETS = 1 << 14, MAX_SIZE = 1 << 24, MAX_WORK = 20000000 };

/* By what they give. */
static const char gives_integer[] = " < > <= >= == != ! && || << >> & | ^ ~ popcount isnan isinf isfinite ";
static const char gives_operand[] = " + - * / % ? abs sign pow min max clamp fma floor ceil trunc round ";
static const char gives_float[] = " sqrt rsqrt cbrt hypot exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos "
                                  "atan atan2 sinh cosh tanh erf erfc lgamma sigmoid copysign uniform normal ";

static bool is_among(const char *name, const char *words)
{
    for (const char *at = words; *name && (at = strstr(at + 1, name));)
        if (at[-1] == ' ' && at[strlen(name)] == ' ')
            return true;
    return false;
}

bool weft_grad_is_builtin(const char *name)
{
    return is_among(name, gives_integer) || is_among(name, gives_operand) || is_among(name, gives_float);
}

void weft_grad_spend(deriver *d, int work)
{
    if ((d->work += work) > MAX_WORK)
        REFUSE(d, "the gradient would be too large");
}

static size_t mix(size_t hash, uintptr_t word)
{
    uint64_t mixed = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return (size_t)(mixed ^ mixed >> 32);
}

static struct memo_entry *entry_of(const memo *m, const void *key)
{
    size_t mask = (size_t)m->capacity - 1, at = mix(0, (uintptr_t)key) & mask;
    while (m->entries[at].key && m->entries[at].key != key)
        at = (at + 1) & mask;
    return &m->entries[at];
}

const void *weft_grad_recall(const memo *m, const void *key)
{
    return m->count ? entry_of(m, key)->value : NULL;
}

void weft_grad_remember(deriver *d, memo *m, const void *key, const void *value)
{
    weft_grad_spend(d, 1);
    if (2 * m->count >= m->capacity) {
        memo old = *m;
        m->capacity = WEFT_MAX(2 * old.capacity, 8);
        m->entries = WEFT_NEW_ARRAY(d->arena, struct memo_entry, m->capacity);
        for (int k = 0; k < old.capacity; k++)
            if (old.entries[k].key)
                *entry_of(m, old.entries[k].key) = old.entries[k];
    }
    struct memo_entry *entry = entry_of(m, key);
    m->count += !entry->key;
    *entry = (struct memo_entry){key, value};
}

bool weft_grad_has_name(weft_strings names, const char *name)
{
    WEFT_EACH (each, names)
        if (!strcmp(*each, name))
            return true;
    return false;
}

static bool are_alike(const formula *a, const formula *b)
{
    bool same = a->kind == b->kind && a->count == b->count && a->position == b->position &&
                a->is_float == b->is_float && a->is_reversed == b->is_reversed && a->variable == b->variable &&
                a->array == b->array && a->function == b->function && a->bound.count == b->bound.count &&
                !strcmp(a->name, b->name);
    for (int k = 0; same && k < a->count; k++)
        same = a->args[k] == b->args[k];
    for (int k = 0; same && k < a->bound.count; k++)
        same = a->bound.items[k] == b->bound.items[k];
    return same;
}

/* Keeps the list in order of age. */
static void add_free(deriver *d, formula *e, variable *v)
{
    if (lists(e->bound, v) || lists(e->free, v))
        return;
    WEFT_PUSH(d->arena, e->free, v);
    for (variable **at = e->free.items + e->free.count - 1; at > e->free.items && at[-1]->id > v->id; at--) {
        at[0] = at[-1];
        at[-1] = v;
    }
}

static void find_facts(deriver *d, formula *e)
{
    e->id = d->formula_count++;
    e->size = 1;
    e->has_data = e->kind == FORMULA_READ;
    e->has_loop = e->kind == FORMULA_LOOP;
    e->is_vague = e->function ? e->function->body->is_vague : e->kind == FORMULA_SYMBOL && e->position == SYMBOL_ANY;
    bool passes_type = e->kind == FORMULA_OP ? !is_among(e->name, gives_integer) : e->kind >= FORMULA_CALL;
    const char *type = weft_grad_type(e);
    bool is_derived = !type && !e->array && e->count && !is_among(e->name, gives_float) && e->kind != FORMULA_BITCAST;
    bool has_doubt =
        type ? weft_grad_has_name(d->doubtful, type) : e->array && e->array->value && e->array->value->is_doubtful;
    if (e->variable)
        add_free(d, e, e->variable);
    for (int k = 0; k < e->count; k++) {
        const formula *arg = e->args[k];
        e->size = WEFT_MIN(e->size + arg->size, MAX_SIZE);
        e->depth = WEFT_MAX(e->depth, arg->depth + 1);
        e->has_data |= arg->has_data;
        e->has_loop |= arg->has_loop;
        e->is_vague |= passes_type && arg->is_vague;
        is_derived &= !arg->is_float || arg->is_doubtful;
        WEFT_EACH (v, arg->free)
            add_free(d, e, *v);
    }
    e->is_doubtful = e->is_float && (has_doubt || is_derived);
    if (e->depth > WEFT_MAX_DEPTH)
        REFUSE(d, "the gradient would be a chain of more than %d operations", WEFT_MAX_DEPTH);
}

const formula *weft_grad_make(deriver *d, formula e)
{
    e.name = e.name ? e.name : "";
    size_t hash = mix(mix(mix(e.kind, (uintptr_t)e.variable), (uintptr_t)e.array), (uintptr_t)e.function);
    for (const char *letter = e.name; *letter; letter++)
        hash = mix(hash, (unsigned char)*letter);
    for (int k = 0; k < e.count; k++)
        hash = mix(hash, (uintptr_t)e.args[k]);
    d->buckets = d->buckets ? d->buckets : WEFT_NEW_ARRAY(d->arena, const formula *, BUCKETS);
    const formula **bucket = &d->buckets[hash % BUCKETS];
    weft_grad_spend(d, 1);
    for (const formula *known = *bucket; known; known = known->same_hash)
        if (are_alike(known, &e))
            return known;

    weft_grad_spend(d, 32);
    formula *made = weft_copy(d->arena, &e, 1, sizeof e);
    made->name = weft_format(d->arena, "%s", e.name);
    made->args = weft_copy(d->arena, e.args, (size_t)e.count, sizeof *e.args);
    made->bound.items = weft_copy(d->arena, e.bound.items, (size_t)e.bound.count, sizeof *e.bound.items);
    made->bound.capacity = e.bound.count;
    made->free = (variables){0};
    made->hint = NULL;
    made->depth = 0;
    made->epoch = -1;
    find_facts(d, made);
    if ((e.kind == FORMULA_SYMBOL || e.kind == FORMULA_OP) && !weft_grad_has_name(d->reserved, e.name))
        WEFT_PUSH(d->arena, d->reserved, made->name);
    made->same_hash = *bucket;
    return *bucket = made;
}

/* Has the fewest digits that give the number back, and a point in any locale. */
static void spell_real(char *text, size_t bytes, double number)
{
    for (int digits = 15; digits <= 17; digits++) {
        char local[40], *end = text;
        (void)snprintf(local, sizeof local, "%.*g", digits, number);
        for (const char *letter = local; *letter; letter++)
            if (strchr("0123456789+-e", *letter))
                *end++ = *letter;
            else if (end[-1] != '.')
                *end++ = '.';
        *end = '\0';
        (void)snprintf(end, bytes - (size_t)(end - text), "%s", strpbrk(text, ".e") ? "" : ".0");
        weft_number back;
        if (weft_number_parse(WEFT_F64, text, &back) && back.f == number)
            return;
    }
}

const formula *weft_grad_number(deriver *d, double number, bool is_float)
{
    if (!isfinite(number)) {
        const formula *named = weft_grad_symbol(d, isnan(number) ? "nan" : "inf", SYMBOL_ANY);
        return number < 0 ? unary(d, "-", named) : named;
    }
    char text[48];
    is_float |= number != floor(number) || fabs(number) > 0x1p53;
    if (is_float)
        spell_real(text, sizeof text, number);
    else
        (void)snprintf(text, sizeof text, "%lld", (long long)number);
    return weft_grad_make(d, (formula){FORMULA_NUMBER, text, number, .is_float = is_float});
}

const formula *weft_grad_symbol(deriver *d, const char *name, symbol_kind kind)
{
    return weft_grad_make(
        d, (formula){FORMULA_SYMBOL, name, .position = (int)kind, .is_float = is_among(name, " inf nan pi ")});
}

static const formula *fold_literals(deriver *d, const char *name, int count, const formula *const *args)
{
    const formula *a = args[0], *b = args[count - 1];
    if (!strcmp(name, "?") && (is_named(a, FORMULA_SYMBOL, "true") || is_named(a, FORMULA_SYMBOL, "false"))) {
        const formula *chosen = args[*a->name == 't' ? 1 : 2];
        return chosen->is_float == (args[1]->is_float || b->is_float) ? chosen : NULL;
    }
    if (!strcmp(name, "pow") && a->is_float && is_number(b, 1))
        return a;
    if (a->kind != FORMULA_NUMBER || b->kind != FORMULA_NUMBER || fabs(a->number) + fabs(b->number) > 0x1p31)
        return NULL;
    if (!strcmp(name, "-"))
        return weft_grad_number(d, count == 1 ? -a->number : a->number - b->number, a->is_float || b->is_float);
    if (!strcmp(name, "=="))
        return weft_grad_symbol(d, a->number == b->number ? "true" : "false", SYMBOL_INTEGER);
    return NULL;
}

const formula *weft_grad_op(deriver *d, const char *name, int count, const formula *const *args)
{
    const formula *folded = fold_literals(d, name, count, args);
    if (folded)
        return folded;
    bool is_float = is_among(name, gives_float);
    for (int k = *name == '?'; k < count && is_among(name, gives_operand); k++)
        is_float |= args[k]->is_float;
    return weft_grad_make(d, (formula){FORMULA_OP, name, .is_float = is_float, .count = count, .args = args});
}

const char *weft_grad_type(const formula *e)
{
    return e->kind == FORMULA_READ ? e->array->type : e->kind == FORMULA_CAST ? e->name : NULL;
}

const formula *weft_grad_cast(deriver *d, const char *type, bool is_float, const formula *e)
{
    if (weft_grad_type(e) && !strcmp(weft_grad_type(e), type))
        return e;
    return weft_grad_make(d, (formula){FORMULA_CAST, type, .is_float = is_float, .count = 1, .args = &e});
}

const formula *weft_grad_as_float(deriver *d, const formula *e)
{
    if (e->kind == FORMULA_NUMBER)
        return weft_grad_number(d, e->number, true);
    return e->is_float ? e : binary(d, weft_grad_number(d, 1, true), "*", e);
}

const formula *weft_grad_read(deriver *d, array *from, const formula *const *at)
{
    return weft_grad_make(
        d, (formula){FORMULA_READ, .is_float = from->is_float, .array = from, .count = from->rank, .args = at});
}

const formula *weft_grad_element(deriver *d, array *from, variables at)
{
    const formula *subscripts[WEFT_MAX_RANK];
    for (int axis = 0; axis < from->rank; axis++)
        subscripts[axis] = at.items[axis]->node;
    return weft_grad_read(d, from, subscripts);
}

const formula *weft_grad_call(deriver *d, function *callee, const formula *const *args)
{
    return weft_grad_make(d, (formula){FORMULA_CALL, .is_float = callee->body->is_float, .function = callee,
                                       .count = callee->params.count, .args = args});
}

static const formula *make_loop(deriver *d, formula loop, int count, const formula *const *values)
{
    formulas args = {0};
    WEFT_EACH (index, indices_of(&loop)) {
        WEFT_PUSH(d->arena, args, (*index)->lo);
        WEFT_PUSH(d->arena, args, (*index)->hi);
    }
    for (int k = 0; k < count; k++)
        WEFT_PUSH(d->arena, args, values[k]);
    loop.count = args.count;
    loop.args = args.items;
    return weft_grad_make(d, loop);
}

const formula *weft_grad_reduce(deriver *d, const char *name, variables indices, const formula *term)
{
    bool is_float = term->is_float && strncmp(name, "arg", 3) != 0;
    return make_loop(
        d, (formula){FORMULA_LOOP, name, .position = indices.count, .is_float = is_float, .bound = indices}, 1, &term);
}

const formula *weft_grad_fold(deriver *d, variables bound, bool is_reversed, const formula *const *values)
{
    formula loop = {FORMULA_LOOP, "fold", .position = 1, .is_reversed = is_reversed, .bound = bound};
    WEFT_EACH (state, bound)
        loop.is_float |= (*state)->is_float;
    return make_loop(d, loop, 2 * (bound.count - 1), values);
}

const formula *weft_grad_part(deriver *d, const formula *loop, int position)
{
    bool is_float =
        is_named(loop, FORMULA_LOOP, "fold") ? loop->bound.items[1 + position]->is_float : loop->is_float && !position;
    return weft_grad_make(
        d, (formula){FORMULA_PART, .position = position, .is_float = is_float, .count = 1, .args = &loop});
}

variable *weft_grad_scalar(deriver *d, const char *name, bool is_float)
{
    variable *made = WEFT_NEW(d->arena, variable);
    *made = (variable){name, ++d->variable_count, .is_float = is_float};
    made->node = weft_grad_make(d, (formula){FORMULA_VARIABLE, .is_float = is_float, .variable = made});
    return made;
}

variable *weft_grad_variable(deriver *d, const char *name, const formula *lo, const formula *hi)
{
    variable *made = weft_grad_scalar(d, name, false);
    made->lo = lo;
    made->hi = hi;
    return made;
}
