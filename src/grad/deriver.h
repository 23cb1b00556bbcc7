/* What the parts of the differentiation share.
 *
 * The kernel is read into steps, with its calls expanded. Each reduction gets a let of its own. The steps are then
 * swept from the last to the first: an array's adjoint is settled, and pushed through its value to the arrays that it
 * reads. There it is transposed, so that it is gathered in terms of their axes; only what cannot be is scattered.
 * Last, whatever the results do not need is dropped. */
#ifndef WEFT_GRAD_DERIVER_H
#define WEFT_GRAD_DERIVER_H

#include "grad/formula.h"

typedef struct memo { /* A map between pointers; starts as {0}. */
    int count, capacity;
    struct memo_entry {
        const void *key, *value;
    } * entries;
} memo;

typedef struct deriver {
    weft_arena *arena;
    weft_loc loc; /* Of the step at hand. */
    block *block; /* Where new steps go. */
    const formula **buckets;
    int formula_count, variable_count, array_count;
    int64_t work;
    int epoch;             /* Rises whenever an array's activity changes. */
    weft_strings reserved; /* Of sizes, constants and built-in functions. */
    weft_strings doubtful; /* Type variables that neither an output nor the first generic input has. */
    struct reading *reading;
    arrays outputs;       /* Those that are given. */
    memo scans;           /* From a fold to its results. */
    bool is_restructured; /* The steps would run slower than the kernel as it was written. */
} deriver;

#define REFUSE(d, ...) weft_throw_at((d)->arena, WEFT_ERR_SOURCE, (d)->loc, __VA_ARGS__)

/* ---- formula.c ---- */

void weft_grad_spend(deriver *d, int work);
const void *weft_grad_recall(const memo *m, const void *key);
void weft_grad_remember(deriver *d, memo *m, const void *key, const void *value);
bool weft_grad_has_name(weft_strings names, const char *name);
bool weft_grad_is_builtin(const char *name);

const formula *weft_grad_make(deriver *d, formula e);
const formula *weft_grad_number(deriver *d, double number, bool is_float);
const formula *weft_grad_symbol(deriver *d, const char *name, symbol_kind kind);
const formula *weft_grad_op(deriver *d, const char *name, int count, const formula *const *args);
const formula *weft_grad_cast(deriver *d, const char *type, bool is_float, const formula *e);
const formula *weft_grad_read(deriver *d, array *from, const formula *const *at);
const formula *weft_grad_element(deriver *d, array *from, variables at);
const formula *weft_grad_call(deriver *d, function *callee, const formula *const *args);
const formula *weft_grad_reduce(deriver *d, const char *name, variables indices, const formula *term);
/* `bound` is the index and the states, and `values` the states' first values and then their next. */
const formula *weft_grad_fold(deriver *d, variables bound, bool is_reversed, const formula *const *values);
const formula *weft_grad_part(deriver *d, const formula *loop, int position);
variable *weft_grad_variable(deriver *d, const char *name, const formula *lo, const formula *hi);
variable *weft_grad_scalar(deriver *d, const char *name, bool is_float);
const char *weft_grad_type(const formula *e); /* As an array's. */
const formula *weft_grad_as_float(deriver *d, const formula *e);

static inline const formula *integer(deriver *d, int64_t number)
{
    return weft_grad_number(d, (double)number, false);
}

static inline const formula *unary(deriver *d, const char *name, const formula *a)
{
    return weft_grad_op(d, name, 1, &a);
}

static inline const formula *binary(deriver *d, const formula *a, const char *name, const formula *b)
{
    return weft_grad_op(d, name, 2, (const formula *[]){a, b});
}

static inline const formula *choice(deriver *d, const formula *condition, const formula *a, const formula *b)
{
    return weft_grad_op(d, "?", 3, (const formula *[]){condition, a, b});
}

/* ---- rewrite.c ---- */

/* Replaces the formulas that `done` has, and those for which the rule gives one. With no rule it only substitutes. */
typedef struct rewriter {
    deriver *d;
    const formula *(*rule)(struct rewriter *, const formula *);
    void *data;
    memo done;
} rewriter;

const formula *weft_grad_rewrite(rewriter *r, const formula *e);
const formula *weft_grad_rewrite_args(rewriter *r, const formula *e);
void weft_grad_rewrite_step(rewriter *r, step *s);    /* In place, but not the bounds of its indices. */
variable *weft_grad_rebind(rewriter *r, variable *v); /* A new one takes its place, if its bounds change. */
const formula *weft_grad_substitute(deriver *d, const formula *e, variables old, const formula *const *fresh);
const formula *weft_grad_rename(deriver *d, const formula *e, variables old, variables fresh);
const formula *weft_grad_inline(deriver *d, const formula *e); /* The value of a READ or a CALL, or NULL. */
/* The element of `a` that is e, if `pattern` is a's value; or NULL. */
const formula *weft_grad_match(deriver *d, array *a, const formula *pattern, const formula *e);

static inline void replace(rewriter *r, const variable *v, const formula *with)
{
    weft_grad_remember(r->d, &r->done, v->node, with);
}

/* ---- affine.c: sums of integers, their bounds, and proofs ---- */

enum { MAX_ATOMS = 24 };

typedef struct affine {
    int64_t constant;
    int count;
    struct atom {
        const formula *e;
        int64_t coefficient;
    } atoms[MAX_ATOMS];
} affine;

affine weft_grad_affine(const formula *e);
const formula *weft_grad_from_affine(deriver *d, const affine *a);
const formula *weft_grad_combine(deriver *d, const formula *a, int64_t times, const formula *b); /* a + times * b */
const formula *weft_grad_scale(deriver *d, const formula *a, const formula *by);
const formula *weft_grad_quotient(deriver *d, const formula *a, const formula *by);
const formula *weft_grad_remainder(deriver *d, const formula *a, const formula *by);
int64_t weft_grad_coefficient(const formula *e, const variable *v);     /* 0 unless e is linear in v. */
bool weft_grad_at_most(deriver *d, const formula *a, const formula *b); /* Whether it can be proved. */
bool weft_grad_is_inside(deriver *d, const formula *e, const variable *axis);
const formula *weft_grad_extreme(deriver *d, const char *which, const formula *a, const formula *b); /* min or max */
/* A bound on e that uses none of `without`, or that is fixed if that is NULL. NULL if none is found. */
const formula *weft_grad_bound(deriver *d, const formula *e, bool is_upper, const variables *without);
variable *weft_grad_hull(deriver *d, const variable *v); /* With fixed bounds, or NULL. */

static inline const formula *plus(deriver *d, const formula *a, const formula *b)
{
    return weft_grad_combine(d, a, 1, b);
}

static inline const formula *minus(deriver *d, const formula *a, const formula *b)
{
    return weft_grad_combine(d, a, -1, b);
}

static inline const formula *offset(deriver *d, const formula *a, int64_t by)
{
    return weft_grad_combine(d, a, by, integer(d, 1));
}

static inline const formula *extent_of(deriver *d, const variable *v)
{
    return minus(d, v->hi, v->lo);
}

static inline bool are_equal(deriver *d, const formula *a, const formula *b)
{
    return a == b || is_number(minus(d, a, b), 0);
}

static inline bool have_one_range(deriver *d, const variable *a, const variable *b)
{
    return are_equal(d, a->lo, b->lo) && are_equal(d, a->hi, b->hi);
}

/* ---- algebra.c: products and sums of floats ---- */

enum { MAX_FACTORS = 32 };

typedef struct product {
    double numerator, denominator;
    int count;
    struct factor {
        const formula *base;
        int power;
    } factors[MAX_FACTORS];
} product;

product weft_grad_factors(const formula *e);
const formula *weft_grad_from_factors(deriver *d, const product *p);
const formula *weft_grad_multiply(deriver *d, const formula *a, const formula *b, int power);
const formula *weft_grad_add(deriver *d, const formula *a, const formula *b);
shares weft_grad_group(deriver *d, shares all); /* Adds up those with the same conditions. */
/* One share, with the conditions that all have. If `stays_tight`, it gains one that says that some of them counts. */
share weft_grad_merge(deriver *d, shares all, bool stays_tight);

static inline const formula *times(deriver *d, const formula *a, const formula *b)
{
    return weft_grad_multiply(d, a, b, 1);
}

static inline const formula *over(deriver *d, const formula *a, const formula *b)
{
    return weft_grad_multiply(d, a, b, -1);
}

static inline bool is_normaliser(struct factor f)
{
    return f.power < 0 && f.base->kind == FORMULA_READ && f.base->array->softmax;
}

/* ---- condition.c ---- */

const formula *weft_grad_slack(deriver *d, const formula *condition); /* It holds if this is not negative; or NULL. */
const formula *weft_grad_negate(deriver *d, const formula *condition);
const formula *weft_grad_all(deriver *d, formulas conditions);
void weft_grad_assume(deriver *d, share *s, const formula *condition);
void weft_grad_assume_inside(deriver *d, share *s, const formula *e, const formula *lo, const formula *hi);
void weft_grad_assume_rewritten(rewriter *r, share *s, share from); /* Takes its value too. */
const formula *weft_grad_masked(deriver *d, share s);
bool weft_grad_tests(formulas conditions, const formula *condition);

/* ---- step.c ---- */

array *weft_grad_array(deriver *d, const char *name, variables axes, bool is_float);
array *weft_grad_like(deriver *d, const char *name, array *model); /* With new axes, and no boundary mode. */
void weft_grad_emit(deriver *d, step s);
void weft_grad_define(deriver *d, array *a, const formula *value);                /* In terms of its axes. */
void weft_grad_write(deriver *d, step_kind kind, array *a, const formula *value); /* All of it. */
/* Stores the value for the hull of each index that it uses, and gives the element. NULL if there is no such hull. */
const formula *weft_grad_store(deriver *d, const char *name, const formula *value);
/* The same, unless a let of the block has the value already. Without a name, it only looks for one. */
const formula *weft_grad_store_once(deriver *d, const char *name, const formula *value);
variables weft_grad_indices_in(deriver *d, const formula *e);
void weft_grad_find_reads(deriver *d, const formula *e, memo *seen, arrays *found);
void weft_grad_find_step_reads(deriver *d, const step *s, memo *seen, arrays *found);

enum { MAY_FAULT = 1, MAY_BE_NAN = 2 }; /* Where the kernel does not evaluate it. */
int weft_grad_hazards(deriver *d, const formula *e);

/* ---- read_kernel.c, read_term.c ---- */

typedef struct parameter {
    array *array;
    const char *name, *type;
    bool is_optional; /* An input that is left out unless it is read, or binds a size or a type. */
} parameter;

typedef WEFT_LIST(parameter) parameters;

typedef struct kernel {
    const char *name;
    parameters inputs, outputs;
    block body;
} kernel;

kernel weft_grad_read_kernel(deriver *d, const weft_declared_kernel *declared);
/* These take a declaration of rules.weft. A rule's position-th result is NULL if there is no such rule. */
const formula *weft_grad_helper(deriver *d, const char *name, const formula *const *args);
const formula *weft_grad_rule(deriver *d, const char *name, const formula *const *args, int position);

/* ---- prepare.c ---- */

activity weft_grad_activity(deriver *d, const formula *e);
void weft_grad_find_activity(deriver *d, block body);
const formula *weft_grad_hoist(deriver *d, const char *name, const formula *e); /* Gives each loop a let. */
block weft_grad_hoist_loops(deriver *d, block body);
void weft_grad_find_whole(deriver *d, block body);
const formula *weft_grad_find_output(deriver *d, const formula *e); /* The element that holds e, rounded; or NULL. */

static inline bool is_active(deriver *d, const formula *e)
{
    return weft_grad_activity(d, e) == ACTIVE;
}

/* ---- shift.c, softmax.c ---- */

/* Whether no result depends on the maximum that the step defines. If so, lists the arrays that have its axes and are
 * proportional to an exponential of it. */
bool weft_grad_is_idle(deriver *d, const step *at, const step *end, arrays *scaled);
void weft_grad_assume_unmasked(deriver *d, share *s); /* An exponential of -inf counts for nothing. */
block weft_grad_find_softmaxes(deriver *d, block body, bool saves);
const formula *weft_grad_normalise(deriver *d, const formula *value); /* Joins an exponential and its total. */

/* ---- partial.c ---- */

/* Of an operation, a cast or a call, by one argument. `result` stands for e. */
const formula *weft_grad_partial(deriver *d, const formula *e, int by, const formula *result);
const formula *weft_grad_tangent(deriver *d, const formula *e, const variable *by);

/* ---- transpose.c ---- */

typedef struct domain { /* A share for each value of the indices. Their bounds may use those before. */
    variables indices;
    share share;
} domain;

typedef struct solution {
    domain rest;    /* For each point of the axes. */
    bool is_sparse; /* A condition picks single places along an axis. */
} solution;

/* Finds the part of the domain at which the subscripts are the axes. With `may_pad`, arrays may gain a boundary mode
 * in place of a condition. */
bool weft_grad_solve(deriver *d, domain from, const formula *const *at, variables axes, bool may_pad, solution *out);
share weft_grad_sum(deriver *d, domain terms);

/* ---- contribute.c ---- */

void weft_grad_contribute(deriver *d, domain from, const formula *read);
void weft_grad_fold_padding(deriver *d, array *a);

/* ---- reverse.c ---- */

/* The adjoint of e is the domain's share. `result` is NULL, or reads e's value from where it is stored. */
void weft_grad_push(deriver *d, domain from, const formula *e, const formula *result);
share weft_grad_settle(deriver *d, array *a);                            /* Takes its adjoint. */
void weft_grad_deliver(deriver *d, array *a, step_kind kind, array *to); /* Moves it there, with a LET or an ADD. */
void weft_grad_seed(deriver *d, array *a, array *from);
void weft_grad_sweep(deriver *d, block body);
const char *weft_grad_operand_type(const formula *e); /* If e is a matrix product of two factors of one type. */

static inline bool has_adjoint(const array *a)
{
    return a->adjoint.shares.count || a->adjoint.scatters.count || a->adjoint.padded;
}

/* ---- fold.c, long_fold.c ---- */

/* Of a prod, max or min. Unless ties share the derivative, the last gets it, as in PyTorch's cummax. */
const formula *weft_grad_as_fold(deriver *d, const formula *reduction, bool is_reversed, bool shares_ties);
const formula *weft_grad_store_states(deriver *d, const char *name, const formula *part);
const formula **weft_grad_fold_as_loop(deriver *d, const char *name, const formula *fold); /* From a fixed start. */
void weft_grad_reverse_scan(deriver *d, struct scan *s);

/* ---- blocks.c ---- */

void weft_grad_reverse_block(deriver *d, const step *s);

/* ---- tidy.c, respell.c, save.c, print.c ---- */

void weft_grad_prune(deriver *d, kernel *k);
void weft_grad_tidy(deriver *d, kernel *k, bool adds_modes);
void weft_grad_respell(deriver *d, block body);
/* Gives `forward` more outputs, which `backward` takes in place of their steps. Returns whether there are any. */
bool weft_grad_save(deriver *d, kernel *forward, kernel *backward, const char *type);
const char *weft_grad_print(deriver *d, const kernel *forward, const kernel *backward); /* forward may be NULL. */

#endif
