/* The program that is differentiated, and its derivative: formulas over arrays, in steps.
 *
 * Unlike a typed tree, it keeps sizes, types, constants and functions as names. Formulas are interned, so equal ones
 * are one pointer. A loop's variables are its own; two loops that were written alike differ in them. */
#ifndef WEFT_GRAD_FORMULA_H
#define WEFT_GRAD_FORMULA_H

#include "lang/lang.h"

#include <string.h>

typedef struct formula formula;
typedef struct array array;

/* An index in [lo, hi), a fold's state, or a function's parameter. It is younger than those that its bounds use. */
typedef struct variable {
    const char *name;
    int id;
    const formula *node, *lo, *hi;
    const struct variable *hull; /* An axis that holds all its values, or NULL. */
    bool is_float;
    bool is_counter; /* Of a `for` loop. To the steps inside, it is a scalar. */
} variable;

typedef WEFT_LIST(variable *) variables;
typedef WEFT_LIST(const formula *) formulas;
typedef WEFT_LIST(array *) arrays;

/* A function of scalars, or a constant. It reads no array. */
typedef struct function {
    const char *name;
    bool is_const;
    variables params;
    const formula *body;
    const struct function **partials; /* For each parameter, once it has been asked for. */
} function;

typedef enum {
    FORMULA_NUMBER,
    FORMULA_SYMBOL, /* A size, a constant from -D, or one that is built in. */
    FORMULA_VARIABLE,
    FORMULA_READ,
    FORMULA_OP, /* An operator or a built-in function. "?" is a choice. */
    FORMULA_CAST,
    FORMULA_BITCAST,
    FORMULA_CALL,
    /* The args are each index's bounds, and then the term, with a rank if it has one. A fold has one index, which its
     * states follow among the variables; after the bounds come the states' first values and then their next. */
    FORMULA_LOOP,
    FORMULA_PART /* One scalar of a fold or a ranking, which stand nowhere else. */
} formula_kind;

typedef enum { SYMBOL_ANY, SYMBOL_INTEGER, SYMBOL_SIZE } symbol_kind;
typedef enum { PASSIVE, ACTIVE, BITS /* An integer that is made of an active float's bits. */ } activity;

struct formula {
    formula_kind kind;
    const char *name; /* Of a NUMBER, its text; of a cast, its type. */
    double number;
    int position; /* PART; a SYMBOL's symbol_kind; a LOOP's number of indices. */
    bool is_float, is_reversed;
    variable *variable;
    array *array;
    function *function;
    variables bound;
    int count;
    const formula *const *args;

    /* These follow from the above. */
    int id, depth; /* A formula is younger than its args. */
    int size;      /* Of its text, in nodes; saturates. */
    bool has_data, has_loop;
    bool is_vague;    /* It counts as an integer, but a constant in it may turn out to be a float. */
    bool is_doubtful; /* It counts as a float, but only through type variables that may turn out to be integers. */
    variables free;

    const char *hint; /* What a function's let called it. */
    int epoch;        /* In which `activity` was found. */
    activity activity;
    const formula *same_hash;
};

/* A value that counts only where all the conditions hold. They are tested in order. */
typedef struct share {
    formulas conditions;
    const formula *value;
    bool is_impossible;
    bool is_loose; /* It may stand for nothing even where the conditions hold. */
} share;

typedef WEFT_LIST(share) shares;

typedef enum { STEP_LET, STEP_SET, STEP_ADD, STEP_FOR, STEP_WHILE, STEP_IF } step_kind;

typedef WEFT_LIST(struct step) block;

/* In the kernel as it was read, an array is written by its LET and by at most one scatter right after it. Only those
 * that a block carries are written again, whole, by the last steps of that block. */
typedef struct step {
    step_kind kind;
    weft_loc loc;
    array *target;
    variables indices;
    const formula *at[WEFT_MAX_RANK];
    const formula *value; /* Or the condition. */
    variable *counter;    /* It takes the values from lo to hi; a WHILE has one that counts its trips. */
    const formula *lo, *hi;
    bool is_reversed;
    block body, otherwise;
    arrays carried;
} step;

/* What the readers of an array have given back to it so far. */
typedef struct adjoint {
    shares shares; /* In terms of its axes. */
    block scatters;
    array *padded;    /* Takes what is read beyond its edges. Its own axes get their ranges last. */
    bool accumulates; /* The reader is in a block, which adds to a sum outside. */
} adjoint;

typedef struct softmax {
    const formula *top, *log_total, *log_sum_exp; /* In terms of the total's axes. */
    array *chance;                                /* If the terms are a let: their quotients by the total. */
} softmax;

struct array {
    const char *name;
    int id, rank;
    variable *axes[WEFT_MAX_RANK]; /* With fixed bounds. */
    weft_edge edges[WEFT_MAX_RANK];
    const formula *pads[WEFT_MAX_RANK];
    weft_edge added[WEFT_MAX_RANK]; /* On an axis without one: a mode that only the derivative's reads use. */
    const char *type;               /* One that holds its values exactly, or NULL. */
    bool is_float, is_inline;
    bool is_var, is_mutable; /* A var is mutable too. */
    bool is_helper;          /* The user has no name for it. */
    bool is_result;          /* An output, as the kernel leaves it. */
    bool is_given;           /* It is one, and no input, so the derivative may take it. */
    bool is_whole;           /* The kernel evaluates all its elements. */
    bool is_frozen;          /* No gradient goes through it. */
    activity activity;

    const formula *value;    /* Unless it is mutable or an input. */
    const formula *form;     /* An equal value that is better to differentiate, or NULL. */
    const formula *stand_in; /* What the derivative reads for it, if not the output that holds it. */
    const formula *initial;  /* A var's first value. */
    const formula **table;   /* The entries, if it is one. */
    struct scan *scan;
    softmax *softmax; /* If it is a sum of exponentials against their maximum. */
    int hazards;      /* Once they are known, with a bit that says so. */
    adjoint adjoint;
};

static inline bool is_named(const formula *e, formula_kind kind, const char *name)
{
    return e->kind == kind && !strcmp(e->name, name);
}

static inline bool is_op(const formula *e, const char *name, int count)
{
    return is_named(e, FORMULA_OP, name) && e->count == count;
}

static inline bool is_number(const formula *e, double number)
{
    return e->kind == FORMULA_NUMBER && e->number == number;
}

static inline bool is_fixed(const formula *e)
{
    return !e->has_data && !e->has_loop && !e->free.count;
}

static inline bool lists(variables list, const variable *v)
{
    WEFT_EACH (each, list)
        if (*each == v)
            return true;
    return false;
}

static inline bool uses(const formula *e, const variable *v)
{
    return lists(e->free, v);
}

static inline bool uses_any(const formula *e, variables list)
{
    WEFT_EACH (v, list)
        if (uses(e, *v))
            return true;
    return false;
}

static inline variables axes_of(array *a)
{
    return (variables){a->axes, a->rank, a->rank};
}

static inline weft_edge mode_of(const array *a, int axis, bool counts_added)
{
    return a->edges[axis] || !counts_added ? a->edges[axis] : a->added[axis];
}

static inline variables indices_of(const formula *loop)
{
    return (variables){loop->bound.items, loop->position, loop->position};
}

static inline const formula *term_of(const formula *loop)
{
    return loop->args[2 * loop->position];
}

static inline int width_of(const formula *fold)
{
    return fold->bound.count - 1;
}

static inline bool may_be_16_bits(const char *type)
{
    return type && strcmp(type, "f32") != 0 && strcmp(type, "f64") != 0 && strncmp(type, "f8", 2) != 0;
}

/* A table takes no boundary mode, and nor does a let that is declared together with others. */
static inline bool may_gain_mode(const array *a)
{
    const formula *loop = a->value && a->value->kind == FORMULA_PART ? a->value->args[0] : NULL;
    return !a->table && (!loop || (is_named(loop, FORMULA_LOOP, "fold") && width_of(loop) == 1));
}

static inline bool is_nothing(share s)
{
    return s.is_impossible || is_number(s.value, 0);
}

static inline const formula *uncast(const formula *e)
{
    return e->kind == FORMULA_CAST && e->is_float && e->args[0]->is_float ? uncast(e->args[0]) : e;
}

#endif
