/* Expressions, for stages and for the loop IR alike.
 *
 * They are immutable and interned, so equal expressions are equal pointers. They are total: evaluating one has no
 * effect and cannot fault, whichever side of a SELECT it is on, so a pass may evaluate one early, twice or never.
 * The constructors simplify, using what is known of each integer's range. */
#ifndef WEFT_IR_EXPR_H
#define WEFT_IR_EXPR_H

#include "base/arena.h"
#include "base/op.h"
#include "compile/plan.h"
#include "lang/tree.h"

typedef WEFT_LIST(const weft_expr *) weft_exprs;

/* A map from expressions to pointers; starts as {0}. */
typedef struct weft_expr_map {
    struct weft_expr_entry *entries;
    int count, capacity;
} weft_expr_map;

/* What the constructors made of something that a pass asked for. The proofs state that the two are equal. */
typedef struct weft_logged_rewrite {
    weft_op op; /* Of the args. WEFT_OP_COUNT stands for args[0] itself. */
    const weft_expr *args[3], *result;
    int fact_count; /* It holds only where none of the facts is negative. */
    const weft_expr *const *facts;
} weft_logged_rewrite;

typedef struct weft_rewrite_log {
    WEFT_LIST(weft_logged_rewrite) entries;
} weft_rewrite_log;

enum { WEFT_SMALL_INTS = 129 };

typedef struct weft_ir { /* Starts as {arena}. */
    weft_arena *arena;
    const weft_expr **slots;
    uint8_t *tags; /* By slot: 0 if it is free, else a few bits of its hash. */
    int slot_count, expr_count, var_count;
    const weft_expr *small[WEFT_SMALL_INTS]; /* The least i64 constants, once they are made. */
    weft_expr_map indices;                   /* Those that rewriting has made. */
    struct weft_recalled *recalled;          /* Recent substitutions. */
    int *visits, walk;                       /* By an expression's id, the last walk of weft_collect that saw it.  */
    weft_exprs roots, found;                 /* Lists that each query fills again. */
    weft_rewrite_log *log; /* NULL, or where to note rewrites. That makes no expression, so it changes no plan. */
} weft_ir;

typedef enum {
    WEFT_VAR_SIZE,     /* A dynamic size. */
    WEFT_VAR_SCALAR,   /* A scalar input passed by value, or the number of a slab. */
    WEFT_VAR_INDEX,    /* An axis of a stage, or the index of a loop. */
    WEFT_VAR_STATE,    /* One scalar of a loop's state. */
    WEFT_VAR_THREAD,   /* Differs among the threads of a block. */
    WEFT_VAR_REGISTER, /* Counts the values of a thread's tile; its loop is unrolled or is a vector. */
    WEFT_VAR_LOCAL     /* Any other variable of the generated code. */
} weft_var_role;

typedef struct weft_var {
    const char *name; /* A hint, possibly the user's: the printer makes it safe and unique. */
    int id;
    weft_type type;
    weft_var_role role;
    const weft_expr *lo, *hi; /* If set, an i64 is in [lo, hi). */
    int position;             /* SIZE: among the dynamic sizes. SCALAR: among the parameters; -1 for a slab. */
    int part;                 /* SCALAR: 1 for the imaginary part of a complex one. */
    const weft_expr *expr;    /* Itself. */
    bool breaks_ties;         /* STATE: a search's place. A later step's is never less, unless none has been taken. */
    const char *reducer;      /* STATE: the name of its reducer, unless that is one operation. */
    double rate;              /* STATE: of a sum in an online softmax, the factor in its terms' exponent. */
    const weft_expr *walked;  /* INDEX: if a bound comes from data, a dim that it walks; or NULL. */
    const weft_expr *ranges;  /* Then: if both are read from an array of offsets, its length; or NULL. */
    int digit_count;          /* INDEX: if above 0, it counts through so many indices of the program. */
    const struct weft_index_digit {
        const char *name;
        int64_t count;
    } * digits;
} weft_var;

typedef enum {
    WEFT_SPACE_GLOBAL,  /* An argument of the function. */
    WEFT_SPACE_TABLE,   /* Constants in the source. */
    WEFT_SPACE_SHARED,  /* One for each block. On the CPU: scratch memory of the thread that runs the block. */
    WEFT_SPACE_REGISTER /* One for each thread. */
} weft_space;

typedef struct weft_buffer {
    const char *name; /* A hint, as a variable's. */
    weft_type type;
    weft_space space;
    int align_bytes; /* Of its first element. */

    /* GLOBAL and TABLE */
    int rank;
    const weft_expr *dims[WEFT_MAX_RANK], *strides[WEFT_MAX_RANK]; /* Strides count elements. */
    weft_edge edges[WEFT_MAX_RANK];
    weft_place place;
    const weft_number *table;
    const weft_expr *typical; /* NULL, or a value to plan for in its elements, in terms of sizes. */

    /* TABLE, SHARED and REGISTER */
    int64_t count;
    int64_t offset_bytes; /* SHARED: where it lies in the block's memory. */
    bool is_volatile;     /* REGISTER: it is seldom used, so it should lie in memory and leave the registers free. */
    int lanes;            /* REGISTER, on the CPU: if above 1, it is best kept as count / lanes vectors. */
} weft_buffer;

/* A reduction or a fold over one index: the state starts as first, and each step sets other to terms, then the state
 * to next. A fold has no terms and no other, and its next may use the index. */
typedef struct weft_loop {
    const weft_var *index;
    const weft_expr *lo, *hi;
    int width;
    const weft_var *const *state, *const *other;
    const weft_expr *const *first, *const *terms, *const *next;
} weft_loop;

typedef enum {
    WEFT_EXPR_CONST,
    WEFT_EXPR_VAR,
    WEFT_EXPR_OP,
    /* Only in stages: */
    WEFT_EXPR_READ,   /* args: a subscript for each axis, then the value outside the axes that have no other edge. */
    WEFT_EXPR_LOOP,   /* All of a loop. args: lo, hi, first, next, then terms. */
    WEFT_EXPR_RESULT, /* One scalar of the final state of args[0], a LOOP. */
    /* Only in the loop IR, and in a stage that is being lowered: */
    WEFT_EXPR_LOAD,    /* args: an i64 element offset; optionally a condition, and the value where that is 0. */
    WEFT_EXPR_ADDRESS, /* A pointer to the element args[0]. Only as the argument of a call. */
    WEFT_EXPR_CALL     /* A function of the dialect's prelude. */
} weft_expr_kind;

typedef struct weft_var_set {
    int count;
    const weft_var *const *items; /* In the order of their ids. */
} weft_var_set;

struct weft_expr {
    weft_expr_kind kind;
    weft_type type;
    int id; /* Below the weft_ir's expr_count. */
    int count;
    const weft_expr *const *args;
    weft_op op;          /* OP */
    weft_number value;   /* CONST. RESULT: value.i is its place in the state. CALL: 0, or its greatest magnitude. */
    const weft_var *var; /* VAR */
    const weft_buffer *buffer; /* READ, LOAD, ADDRESS */
    const weft_loop *loop;     /* LOOP */
    const char *callee;        /* CALL */

    int64_t least, most; /* An integer's range. A u64 that may pass INT64_MAX has the range of all i64. */
    bool exact;          /* An integer OP that cannot wrap. */
    bool has_memory, has_loop;
    int depth;
    weft_var_set free; /* The variables that it uses and does not bind. */
    uint64_t hash;
    uint64_t buffers; /* The bits of those that it accesses. */
};

/* Buffers may share a bit. */
static inline uint64_t weft_buffer_bit(const weft_buffer *buffer)
{
    return (uint64_t)1 << ((uint64_t)(uintptr_t)buffer * 0x9E3779B97F4A7C15ULL >> 58);
}

weft_var *weft_new_var(weft_ir *ir, const char *name, weft_type type, weft_var_role role);
const weft_var *weft_new_index(weft_ir *ir, const char *name, weft_var_role role, const weft_expr *lo,
                               const weft_expr *hi);
/* A new index that has the name of the old one, and what is known of its length. */
const weft_var *weft_index_like(weft_ir *ir, const weft_var *old, const weft_expr *lo, const weft_expr *hi);
const weft_expr *weft_const(weft_ir *ir, weft_type type, weft_number value);
const weft_expr *weft_int(weft_ir *ir, int64_t value); /* An i64. */
const weft_expr *weft_truth(weft_ir *ir, bool value);  /* An i32. */
const weft_expr *weft_zero(weft_ir *ir, weft_type type);
const weft_expr *weft_read(weft_ir *ir, const weft_buffer *buffer, const weft_expr *const *subscripts,
                           const weft_expr *outside);
const weft_expr *weft_loop_expr(weft_ir *ir, const weft_loop *loop); /* Copies what loop points to. */
const weft_expr *weft_result(weft_ir *ir, const weft_expr *loop, int position);
const weft_expr *weft_load(weft_ir *ir, const weft_buffer *buffer, const weft_expr *offset);
const weft_expr *weft_load_if(weft_ir *ir, const weft_buffer *buffer, const weft_expr *offset,
                              const weft_expr *condition, const weft_expr *otherwise);
const weft_expr *weft_address(weft_ir *ir, const weft_buffer *buffer, const weft_expr *offset);
const weft_expr *weft_invoke(weft_ir *ir, weft_type type, const char *callee, int count, const weft_expr *const *args);
/* A call that gives an i32 of at most this magnitude. */
const weft_expr *weft_invoke_within(weft_ir *ir, const char *callee, int count, const weft_expr *const *args,
                                    int64_t most);
const weft_expr *weft_raw_op(weft_ir *ir, weft_op op, weft_type type, const weft_expr *const *args); /* Unsimplified. */

/* Only the outermost rewrite is logged: the steps within it need not be true on their own. */
static inline weft_rewrite_log *weft_pause_log(weft_ir *ir)
{
    weft_rewrite_log *log = ir->log;
    ir->log = NULL;
    return log;
}

static inline void weft_resume_log(weft_ir *ir, weft_rewrite_log *log, weft_logged_rewrite entry)
{
    ir->log = log;
    if (entry.result)
        WEFT_PUSH(ir->arena, log->entries, entry);
}

/* simplify.c */
const weft_expr *weft_operate(weft_ir *ir, weft_op op, weft_type type, const weft_expr *const *args);
const weft_expr *weft_operate2(weft_ir *ir, weft_op op, const weft_expr *a, const weft_expr *b);
const weft_expr *weft_convert(weft_ir *ir, weft_type type, const weft_expr *e);
const weft_expr *weft_select(weft_ir *ir, const weft_expr *condition, const weft_expr *yes, const weft_expr *no);
const weft_expr *weft_not(weft_ir *ir, const weft_expr *condition);
const weft_expr *weft_within(weft_ir *ir, const weft_expr *e, const weft_expr *lo, const weft_expr *hi);
const weft_expr *weft_ceil_div(weft_ir *ir, const weft_expr *e, int64_t divisor);

#define WEFT_BINARY(name, op)                                                                       \
    static inline const weft_expr *weft_##name(weft_ir *ir, const weft_expr *a, const weft_expr *b) \
    {                                                                                               \
        return weft_operate2(ir, WEFT_OP_##op, a, b);                                               \
    }
#define WEFT_BY_CONSTANT(name, op)                                                            \
    WEFT_BINARY(name, op)                                                                     \
    static inline const weft_expr *weft_##name##i(weft_ir *ir, const weft_expr *a, int64_t b) \
    {                                                                                         \
        return weft_operate2(ir, WEFT_OP_##op, a, weft_int(ir, b));                           \
    }
WEFT_BY_CONSTANT(add, ADD)
WEFT_BY_CONSTANT(mul, MUL)
WEFT_BY_CONSTANT(div, DIV)
WEFT_BY_CONSTANT(mod, MOD)
WEFT_BY_CONSTANT(lt, LT)
WEFT_BY_CONSTANT(eq, EQ)
WEFT_BINARY(sub, SUB)
WEFT_BINARY(le, LE)
WEFT_BINARY(min, MIN)
WEFT_BINARY(max, MAX)
WEFT_BINARY(and, AND)
#undef WEFT_BINARY
#undef WEFT_BY_CONSTANT

static inline const weft_expr *weft_f32(weft_ir *ir, double value)
{
    return weft_const(ir, WEFT_F32, (weft_number){.f = (float)value});
}

static inline bool weft_is_const(const weft_expr *e)
{
    return e->kind == WEFT_EXPR_CONST;
}

static inline bool weft_is_int(const weft_expr *e, int64_t value)
{
    return weft_is_const(e) && !weft_types[e->type].is_float && e->value.i == value;
}

static inline bool weft_is_op(const weft_expr *e, weft_op op)
{
    return e->kind == WEFT_EXPR_OP && e->op == op;
}

/* An i64 that 32 bits can hold. */
static inline bool weft_fits_i32(const weft_expr *e)
{
    return e->least >= INT32_MIN && e->most <= INT32_MAX;
}

bool weft_uses(const weft_expr *e, const weft_var *var);
bool weft_uses_role(const weft_expr *e, weft_var_role role);

/* affine.c: facts about i64 expressions. */

/* If e is coefficient * var + rest, and rest does not use var, sets the coefficient. */
bool weft_coefficient(const weft_expr *e, const weft_var *var, int64_t *coefficient);
int64_t weft_known_divisor(const weft_expr *e); /* The largest power of two that is known to divide e. */
int64_t weft_constant_term(const weft_expr *e);

/* assume.c: a fact is an i64 that is not negative. */

void weft_conjuncts(weft_arena *arena, const weft_expr *condition, weft_exprs *list); /* Appends them. */
const weft_expr *weft_slack(weft_ir *ir, const weft_expr *condition); /* The fact that it states, or NULL. */
const weft_expr *weft_assume(weft_ir *ir, const weft_expr *truth, weft_exprs facts); /* truth is an i32. */

/* rewrite.c */

/* Gives e's replacement, or NULL to have it rebuilt from its rewritten arguments. Called once for each node. */
typedef const weft_expr *weft_rewrite_rule(void *data, const weft_expr *e);

const void *weft_map_get(const weft_expr_map *map, const weft_expr *key); /* NULL if absent. */
void weft_map_put(weft_arena *arena, weft_expr_map *map, const weft_expr *key, const void *value);

typedef struct weft_rewriter {
    weft_ir *ir;
    weft_rewrite_rule *rule;
    void *data;
    weft_expr_map done;
} weft_rewriter;

const weft_expr *weft_rewrite(weft_rewriter *rewriter, const weft_expr *e);
/* A rule that changes nothing itself, for a rewriter whose `done` holds replacements of what touches memory. */
const weft_expr *weft_enter_reads(void *data, const weft_expr *e);
const weft_expr *weft_enter_all(void *data, const weft_expr *e); /* The same, for replacements of anything. */
const weft_expr *weft_rebuild(weft_ir *ir, const weft_expr *e, const weft_expr *const *args);
const weft_expr *weft_replace(weft_ir *ir, const weft_expr *e, const weft_expr *old, const weft_expr *fresh);
const weft_expr *weft_substitute(weft_ir *ir, const weft_expr *e, int count, const weft_var *const *vars,
                                 const weft_expr *const *values);
/* To substitute in several expressions, which keep what they share. vars and values must outlive it. */
weft_rewriter weft_substitution(weft_ir *ir, int count, const weft_var *const *vars, const weft_expr *const *values);
const weft_expr *weft_substitute1(weft_ir *ir, const weft_expr *e, const weft_var *var, const weft_expr *value);

/* The distinct nodes of a kind at or below the roots, each after those below it. */
weft_exprs weft_collect(weft_ir *ir, const weft_expr *const *roots, int count, weft_expr_kind kind);
/* The same, in a list that lasts only until the next query. */
weft_exprs weft_glance(weft_ir *ir, const weft_expr *const *roots, int count, weft_expr_kind kind);
int weft_count_nodes(weft_ir *ir, const weft_expr *const *roots, int count); /* Operations and reads. */
bool weft_contains(weft_ir *ir, const weft_expr *e, const weft_expr *part);
bool weft_accesses(weft_ir *ir, const weft_expr *e, const weft_buffer *buffer);

#endif
