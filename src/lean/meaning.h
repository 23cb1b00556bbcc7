/* What the IR's integers mean, as terms. This is trusted: it restates base/op.h. An operation that may wrap, by the
 * terms' own bounds, says so with a remainder. What cannot be followed, such as a load, is any value of its type. */
#ifndef WEFT_LEAN_MEANING_H
#define WEFT_LEAN_MEANING_H

#include "ir/expr.h"
#include "lean/term.h"

typedef struct weft_span {
    weft_wide least, most;
} weft_span;

typedef struct weft_meaning {
    weft_term_pool *pool;
    /* Gives the term of an expression that is no constant, or NULL to have it worked out. */
    const weft_term *(*rule)(void *data, const weft_expr *e);
    void *data;
    weft_expr_map integers, unreduced, propositions; /* What has been worked out. */
} weft_meaning;

const weft_term *weft_integer_of(weft_meaning *m, const weft_expr *e);
const weft_term *weft_proposition_of(weft_meaning *m, const weft_expr *e); /* That it is not 0. */
const weft_term *weft_unreduced(weft_meaning *m, const weft_expr *e);      /* Equal to it modulo its type's size. */
/* An operation's exact result, or NULL if it is not followed. A SELECT's first operand is a proposition. */
const weft_term *weft_exact_result(weft_term_pool *pool, const weft_expr *e, const weft_term *const *operands);
/* A new variable for a value that is not followed. */
const weft_term *weft_any_value(weft_meaning *m, const weft_expr *e, unsigned varies);

weft_span weft_span_of_type(weft_type type);
weft_span weft_claimed_span(const weft_expr *e); /* The compiler's. */
bool weft_is_followed(const weft_expr *e);       /* An operation of integers that terms can express. */

static inline bool weft_is_integer(const weft_expr *e)
{
    return !weft_types[e->type].is_float && e->kind != WEFT_EXPR_ADDRESS;
}

static inline bool weft_is_truth_operation(const weft_expr *e)
{
    return e->kind == WEFT_EXPR_OP && e->op >= WEFT_OP_LT && e->op <= WEFT_OP_OR;
}

static inline bool weft_is_ring_operation(const weft_expr *e)
{
    return e->kind == WEFT_EXPR_OP && e->op >= WEFT_OP_NEG && e->op <= WEFT_OP_MUL;
}

#endif
