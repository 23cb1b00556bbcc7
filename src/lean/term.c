#include "lean/term.h"

#include <string.h>

enum { MAX_SIZE = 1 << 20 };

struct weft_term_entry {
    const weft_term *key;
    const void *value;
};

static bool is_same(const weft_term *a, const weft_term *b)
{
    return a == b || (a->hash == b->hash && a->kind == b->kind && a->value == b->value && a->least == b->least &&
                      a->most == b->most && memcmp(a->args, b->args, sizeof a->args) == 0 &&
                      (!a->name || strcmp(a->name, b->name) == 0));
}

static struct weft_term_entry *entry_for(const weft_term_map *map, const weft_term *key)
{
    size_t at = key->hash % (size_t)map->capacity;
    while (map->entries[at].key && !is_same(map->entries[at].key, key))
        at = (at + 1) % (size_t)map->capacity;
    return &map->entries[at];
}

const void *weft_term_get(const weft_term_map *map, const weft_term *key)
{
    return map->count ? entry_for(map, key)->value : NULL;
}

void weft_term_put(weft_arena *arena, weft_term_map *map, const weft_term *key, const void *value)
{
    if (2 * map->count + 2 > map->capacity) {
        weft_term_map larger = {.capacity = 3 * map->capacity + 17};
        larger.entries = WEFT_NEW_ARRAY(arena, struct weft_term_entry, larger.capacity);
        for (int k = 0; k < map->capacity; k++)
            if (map->entries[k].key)
                weft_term_put(arena, &larger, map->entries[k].key, map->entries[k].value);
        *map = larger;
    }
    struct weft_term_entry *entry = entry_for(map, key);
    map->count += !entry->key;
    entry->key = key;
    entry->value = value;
}

static const weft_term *intern(weft_term_pool *pool, weft_term t)
{
    t.hash = (uint64_t)t.value * 31 + t.kind;
    t.size = 1;
    for (int k = 0; k < t.count; k++) {
        t.hash = t.hash * 1000003 + (uint64_t)t.args[k]->id;
        t.size = t.kind == WEFT_TERM_LET ? 1 : WEFT_MIN(t.size + t.args[k]->size, MAX_SIZE);
        t.varies |= t.args[k]->varies;
    }
    t.hash = t.hash * 0x9E3779B97F4A7C15ULL >> 16;
    const weft_term *known = weft_term_get(&pool->all, &t);
    if (known)
        return known;
    t.id = pool->all.count;
    known = weft_copy(pool->arena, &t, 1, sizeof t);
    weft_term_put(pool->arena, &pool->all, known, known);
    return known;
}

const weft_term *weft_term_number(weft_term_pool *pool, weft_wide value)
{
    return intern(pool, (weft_term){.kind = WEFT_TERM_NUMBER, .value = value, .least = value, .most = value});
}

const weft_term *weft_term_variable(weft_term_pool *pool, const char *name, weft_wide least, weft_wide most,
                                    unsigned varies)
{
    weft_term t = {.kind = WEFT_TERM_VARIABLE, .name = name, .least = least, .most = most, .varies = varies};
    t.value = pool->all.count;
    return intern(pool, t);
}

const weft_term *weft_term_let_within(weft_term_pool *pool, const char *name, const weft_term *value, weft_wide least,
                                      weft_wide most)
{
    weft_term t = {.kind = WEFT_TERM_LET, .count = 1, .args = {value}, .name = name, .least = least, .most = most};
    return value->kind == WEFT_TERM_NUMBER ? value : intern(pool, t);
}

const weft_term *weft_term_let(weft_term_pool *pool, const char *name, const weft_term *value)
{
    return weft_term_let_within(pool, name, value, value->least, value->most);
}

static void span(weft_term *t, weft_wide a, weft_wide b, weft_wide c, weft_wide d)
{
    weft_wide least = WEFT_MIN(WEFT_MIN(a, b), WEFT_MIN(c, d)), most = WEFT_MAX(WEFT_MAX(a, b), WEFT_MAX(c, d));
    if (least > -WEFT_UNBOUNDED && most < WEFT_UNBOUNDED) {
        t->least = least;
        t->most = most;
    }
}

static weft_wide product(weft_wide a, weft_wide b)
{
    weft_wide result;
    return __builtin_mul_overflow(a, b, &result) ? WEFT_UNBOUNDED : result;
}

/* A term has both bounds or neither. They show where an operation of the IR cannot wrap. */
static void find_bounds(weft_term *t)
{
    const weft_term *a = t->args[t->kind == WEFT_TERM_IF], *b = t->args[t->count - 1];
    bool is_bounded = a->most < WEFT_UNBOUNDED && b->most < WEFT_UNBOUNDED;
    if (t->kind == WEFT_TERM_MOD && b->least > 0)
        span(t, 0, 0, 0, a->least >= 0 ? WEFT_MIN(a->most, b->most - 1) : b->most - 1);
    else if (t->kind == WEFT_TERM_MOD)
        span(t, a->least, a->most, 0, WEFT_MAX(b->most, -b->least));
    weft_wide ones = 0;
    switch (is_bounded ? t->kind : WEFT_TERM_VARIABLE) {
    case WEFT_TERM_NEG: span(t, -a->least, -a->least, -a->most, -a->most); break;
    case WEFT_TERM_ADD: span(t, a->least + b->least, a->least + b->most, a->most + b->least, a->most + b->most); break;
    case WEFT_TERM_SUB: span(t, a->least - b->least, a->least - b->most, a->most - b->least, a->most - b->most); break;
    case WEFT_TERM_MUL:
        span(t, product(a->least, b->least), product(a->least, b->most), product(a->most, b->least),
             product(a->most, b->most));
        break;
    case WEFT_TERM_DIV:
        if (b->least > 0)
            span(t, weft_wide_floor(a->least, b->least), weft_wide_floor(a->least, b->most),
                 weft_wide_floor(a->most, b->least), weft_wide_floor(a->most, b->most));
        else
            span(t, a->least, a->most, -a->least, -a->most);
        break;
    case WEFT_TERM_MIN: t->least = WEFT_MIN(a->least, b->least), t->most = WEFT_MIN(a->most, b->most); break;
    case WEFT_TERM_MAX: t->least = WEFT_MAX(a->least, b->least), t->most = WEFT_MAX(a->most, b->most); break;
    case WEFT_TERM_IF: span(t, a->least, a->most, b->least, b->most); break;
    case WEFT_TERM_SHIFT_RIGHT: span(t, a->least, a->most, 0, 0); break;
    case WEFT_TERM_BIT_AND:
    case WEFT_TERM_BIT_OR:
    case WEFT_TERM_BIT_XOR:
        while (ones < WEFT_MAX(a->most, b->most) || -ones - 1 > WEFT_MIN(a->least, b->least))
            ones = 2 * ones + 1;
        span(t, 0, 0, a->least < 0 || b->least < 0 ? -ones - 1 : 0, ones);
        break;
    default: break;
    }
}

const weft_term *weft_term_of(weft_term_pool *pool, weft_term_kind kind, const weft_term *const *args)
{
    weft_term t = {.kind = kind, .least = -WEFT_UNBOUNDED, .most = WEFT_UNBOUNDED};
    for (; t.count < 3 && args[t.count]; t.count++)
        t.args[t.count] = args[t.count];
    if (kind == WEFT_TERM_NEG && args[0]->kind == WEFT_TERM_NUMBER)
        return weft_term_number(pool, -args[0]->value);
    if (kind == WEFT_TERM_MUL && args[0]->kind == WEFT_TERM_NUMBER && args[1]->kind != WEFT_TERM_NUMBER)
        return WEFT_TERM(pool, MUL, args[1], args[0]);
    if (!weft_is_proposition(&t))
        find_bounds(&t);
    return intern(pool, t);
}

const weft_term *weft_term_between(weft_term_pool *pool, const weft_term *t, weft_wide least, weft_wide most)
{
    const weft_term *lo = weft_term_number(pool, least);
    return WEFT_TERM(pool, WITHIN, t, lo, weft_term_number(pool, most + 1));
}

const weft_term *weft_term_join(weft_term_pool *pool, weft_term_kind and_or_or, weft_terms parts)
{
    if (!parts.count)
        return and_or_or == WEFT_TERM_AND ? WEFT_TERM(pool, TRUE, NULL) : WEFT_TERM(pool, FALSE, NULL);
    const weft_term *all = parts.items[parts.count - 1];
    for (int k = parts.count - 2; k >= 0; k--)
        all = weft_term_of(pool, and_or_or, (const weft_term *[3]){parts.items[k], all});
    return all;
}

void weft_term_conjuncts(weft_arena *arena, const weft_term *proposition, weft_terms *list)
{
    bool is_new = proposition->kind != WEFT_TERM_AND && proposition->kind != WEFT_TERM_TRUE;
    for (int k = 0; proposition->kind == WEFT_TERM_AND && k < 2; k++)
        weft_term_conjuncts(arena, proposition->args[k], list);
    WEFT_EACH (known, *list)
        is_new &= *known != proposition;
    if (is_new)
        WEFT_PUSH(arena, *list, proposition);
}

const weft_term *weft_term_by(weft_term_pool *pool, const weft_term *t, weft_term_kind kind, weft_wide number)
{
    if (kind == WEFT_TERM_ADD ? number == 0 : kind != WEFT_TERM_MOD && number == 1)
        return t;
    bool subtracts = kind == WEFT_TERM_ADD && number < 0;
    t = weft_term_of(pool, subtracts ? WEFT_TERM_SUB : kind,
                     (const weft_term *[3]){t, weft_term_number(pool, subtracts ? -number : number)});
    bool is_constant = t->args[0]->kind == WEFT_TERM_NUMBER && t->least == t->most;
    return is_constant || (kind == WEFT_TERM_MOD && number == 1) ? weft_term_number(pool, t->least) : t;
}

const weft_term *weft_term_substitute(weft_term_pool *pool, const weft_term *t, weft_term_map *map)
{
    const weft_term *result = weft_term_get(map, t), *args[3] = {0};
    if (result || !t->count)
        return result ? result : t;
    for (int k = 0; k < t->count; k++)
        args[k] = weft_term_substitute(pool, t->args[k], map);
    result = memcmp(args, t->args, sizeof args) == 0 ? t
             : t->kind == WEFT_TERM_LET              ? weft_term_let(pool, t->name, args[0])
                                                     : weft_term_of(pool, t->kind, args);
    weft_term_put(pool->arena, map, t, result);
    return result;
}

static void add_parts(weft_arena *arena, const weft_term *t, weft_term_map *seen, weft_terms *parts)
{
    if (weft_term_get(seen, t))
        return;
    weft_term_put(arena, seen, t, t);
    for (int k = 0; k < t->count; k++)
        add_parts(arena, t->args[k], seen, parts);
    WEFT_PUSH(arena, *parts, t);
}

weft_terms weft_term_parts(weft_arena *arena, weft_terms roots)
{
    weft_term_map seen = {0};
    weft_terms parts = {0};
    WEFT_EACH (root, roots)
        add_parts(arena, *root, &seen, &parts);
    return parts;
}

bool weft_sum_add(weft_arena *arena, weft_sum *sum, const weft_term *t, weft_wide factor)
{
    weft_wide scaled;
    if (t->kind == WEFT_TERM_NUMBER)
        return !__builtin_mul_overflow(t->value, factor, &scaled) &&
               !__builtin_add_overflow(sum->constant, scaled, &sum->constant);
    if (weft_is_linear_step(t) && t->kind == WEFT_TERM_MUL)
        return !__builtin_mul_overflow(t->args[1]->value, factor, &scaled) &&
               weft_wide_abs(scaled / 2) < WEFT_UNBOUNDED && weft_sum_add(arena, sum, t->args[0], scaled);
    if (weft_is_linear_step(t))
        return (t->count == 1 || weft_sum_add(arena, sum, t->args[0], factor)) &&
               weft_sum_add(arena, sum, t->args[t->count - 1], t->kind == WEFT_TERM_ADD ? factor : -factor);
    WEFT_EACH (addend, sum->addends) {
        if (addend->atom != t)
            continue;
        if (__builtin_add_overflow(addend->factor, factor, &addend->factor))
            return false;
        if (!addend->factor)
            *addend = sum->addends.items[--sum->addends.count];
        return true;
    }
    if (factor)
        WEFT_PUSH(arena, sum->addends, (weft_addend){t, factor});
    return true;
}

const weft_term *weft_sum_term(weft_term_pool *pool, const weft_sum *sum)
{
    const weft_term *t = NULL;
    WEFT_EACH (addend, sum->addends) {
        const weft_term *next =
            weft_term_by(pool, addend->atom, WEFT_TERM_MUL, t ? weft_wide_abs(addend->factor) : addend->factor);
        t = !t ? next : addend->factor < 0 ? WEFT_TERM(pool, SUB, t, next) : WEFT_TERM(pool, ADD, t, next);
    }
    return t ? weft_term_by(pool, t, WEFT_TERM_ADD, sum->constant) : weft_term_number(pool, sum->constant);
}

const char *weft_wide_digits(weft_arena *arena, weft_wide value)
{
    const long long split = 1000000000000000000;
    if (value > -split && value < split)
        return weft_format(arena, "%lld", (long long)value);
    return weft_format(arena, "%s%018lld", weft_wide_digits(arena, value / split),
                       (long long)weft_wide_abs(value % split));
}
