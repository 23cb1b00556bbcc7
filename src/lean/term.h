/* Terms of Lean over the integers, which do not wrap, and propositions about them.
 *
 * They are interned, and written out just as they are made. Nothing here uses the compiler's simplifier or its ranges,
 * since those are what the theorems are about. */
#ifndef WEFT_LEAN_TERM_H
#define WEFT_LEAN_TERM_H

#include "base/arena.h"

__extension__ typedef __int128 weft_wide;

#define WEFT_UNBOUNDED ((weft_wide)1 << 120)

typedef enum {
    WEFT_TERM_NUMBER,
    WEFT_TERM_VARIABLE,
    WEFT_TERM_LET, /* A name for args[0]. */
    WEFT_TERM_NEG,
    WEFT_TERM_ADD,
    WEFT_TERM_SUB,
    WEFT_TERM_MUL,
    WEFT_TERM_DIV, /* Lean's quotient and remainder, which are Weft's if the divisor is positive. */
    WEFT_TERM_MOD,
    WEFT_TERM_MIN,
    WEFT_TERM_MAX,
    WEFT_TERM_IF,
    WEFT_TERM_SHIFT_RIGHT,
    WEFT_TERM_BIT_AND,
    WEFT_TERM_BIT_OR,
    WEFT_TERM_BIT_XOR,
    /* The propositions: */
    WEFT_TERM_TRUE,
    WEFT_TERM_FALSE,
    WEFT_TERM_LE,
    WEFT_TERM_LT,
    WEFT_TERM_EQ,
    WEFT_TERM_WITHIN, /* args[1] <= args[0] < args[2] */
    WEFT_TERM_NOT,
    WEFT_TERM_AND,
    WEFT_TERM_OR,
    WEFT_TERM_IFF
} weft_term_kind;

typedef enum {
    WEFT_VARIES_BY_COUNTER = 1, /* A block, a thread, or the step of a loop. */
    WEFT_VARIES_BY_DATA = 2     /* A value from memory that may differ among those. */
} weft_variation;

typedef struct weft_term {
    weft_term_kind kind;
    int id, count;
    const struct weft_term *args[3];
    weft_wide value;  /* NUMBER. VARIABLE: tells it from others. */
    const char *name; /* VARIABLE and LET: a hint. */
    /* A variable's are a hypothesis of each theorem that has it. Those of other terms follow from them. */
    weft_wide least, most;
    int size;        /* Symbols in its text, where a LET has one. */
    unsigned varies; /* The weft_variation of any variable in it. */
    uint64_t hash;
} weft_term;

typedef WEFT_LIST(const weft_term *) weft_terms;

typedef struct weft_term_map { /* Starts as {0}. */
    struct weft_term_entry *entries;
    int count, capacity;
} weft_term_map;

typedef struct weft_term_pool { /* Starts as {arena}. */
    weft_arena *arena;
    weft_term_map all;
} weft_term_pool;

const void *weft_term_get(const weft_term_map *map, const weft_term *key); /* NULL if absent. */
void weft_term_put(weft_arena *arena, weft_term_map *map, const weft_term *key, const void *value);

const weft_term *weft_term_number(weft_term_pool *pool, weft_wide value);
const weft_term *weft_term_variable(weft_term_pool *pool, const char *name, weft_wide least, weft_wide most,
                                    unsigned varies); /* A new one each time. */
const weft_term *weft_term_let(weft_term_pool *pool, const char *name, const weft_term *value);
/* Its range must be proved apart. */
const weft_term *weft_term_let_within(weft_term_pool *pool, const char *name, const weft_term *value, weft_wide least,
                                      weft_wide most);
/* Takes as many arguments as the kind has. A number that multiplies is put last. */
const weft_term *weft_term_of(weft_term_pool *pool, weft_term_kind kind, const weft_term *const *args);
#define WEFT_TERM(pool, kind, ...) weft_term_of(pool, WEFT_TERM_##kind, (const weft_term *[3]){__VA_ARGS__})

const weft_term *weft_term_between(weft_term_pool *pool, const weft_term *t, weft_wide least, weft_wide most);
const weft_term *weft_term_join(weft_term_pool *pool, weft_term_kind and_or_or, weft_terms parts);
void weft_term_conjuncts(weft_arena *arena, const weft_term *proposition, weft_terms *list); /* Appends new ones. */
/* With a number, and without the steps that change nothing. The kind is ADD, MUL, DIV or MOD. */
const weft_term *weft_term_by(weft_term_pool *pool, const weft_term *t, weft_term_kind kind, weft_wide number);

/* Puts in what the map has for t or for its parts. The map gains what is worked out. */
const weft_term *weft_term_substitute(weft_term_pool *pool, const weft_term *t, weft_term_map *map);
/* The distinct parts of the roots, each after its own. */
weft_terms weft_term_parts(weft_arena *arena, weft_terms roots);

typedef struct weft_addend {
    const weft_term *atom;
    weft_wide factor;
} weft_addend;

typedef struct weft_sum { /* Starts as {0}. */
    WEFT_LIST(weft_addend) addends;
    weft_wide constant;
} weft_sum;

/* Adds factor * t. A LET is an atom. Returns false on overflow. */
bool weft_sum_add(weft_arena *arena, weft_sum *sum, const weft_term *t, weft_wide factor);
const weft_term *weft_sum_term(weft_term_pool *pool, const weft_sum *sum);

const char *weft_wide_digits(weft_arena *arena, weft_wide value);

static inline bool weft_is_proposition(const weft_term *t)
{
    return t->kind >= WEFT_TERM_TRUE;
}

/* Its outermost step keeps a sum linear. */
static inline bool weft_is_linear_step(const weft_term *t)
{
    return (t->kind >= WEFT_TERM_NEG && t->kind <= WEFT_TERM_SUB) ||
           (t->kind == WEFT_TERM_MUL && t->args[1]->kind == WEFT_TERM_NUMBER);
}

static inline weft_wide weft_wide_floor(weft_wide a, weft_wide positive)
{
    return a / positive - (a % positive < 0);
}

static inline weft_wide weft_wide_abs(weft_wide a)
{
    return a < 0 ? -a : a;
}

#endif
