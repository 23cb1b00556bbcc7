/* Elaboration: syntax to a typed tree, in one walk that expands functions, infers ranges and folds literals.
 *
 * A check without bindings is the same walk with stand-ins: sizes and constants are dynamic, type variables are i32
 * (which every operation accepts), and the parameters of a function are values that pass for anything. */
#ifndef WEFT_LANG_ELAB_H
#define WEFT_LANG_ELAB_H

#include "lang/syntax.h"

#include <string.h>

enum { MAX_WEIGHT = 1000 };

/* Every node of a tree is the head of one of these. */
typedef struct node_facts {
    weft_node node;
    int depth;
    int weight;      /* Nodes below it, shared ones counted each time; saturates. */
    bool is_fixed;   /* Made of constants and dynamic sizes only. */
    bool is_steady;  /* Or also of the indices of blocks, and of scalars that are never written again. */
    bool has_float;  /* It or a node below it. */
    bool overflowed; /* Folding wrapped on the way to it. */
} node_facts;

typedef enum { VALUE_SCALAR, VALUE_TUPLE, VALUE_ARRAY, VALUE_ANY } value_kind;

/* What the rules for types need to know of a value, beyond its wide type. */
enum {
    TRAIT_BOOL = 1,       /* A bool, a comparison, or what logic makes of those. */
    TRAIT_LONG_DATA = 2,  /* A 64-bit integer that is not merely made of indices, sizes and narrower data. */
    TRAIT_PASSES_I32 = 4, /* An integer literal that this type may not hold. */
    TRAIT_PASSES_U32 = 8
};

typedef struct mixture {
    weft_type type;
    bool is_literal;
    unsigned traits;
} mixture;

typedef struct value {
    value_kind kind;
    weft_loc loc;
    const weft_node *node; /* SCALAR; an ARRAY has one too if a size shares its name. Use it by weft_elab_convert. */
    bool is_literal;       /* It is an i64, u64 or f64 that takes the type of what it meets. */
    unsigned traits;
    weft_type stored; /* Its type before it was widened. */
    struct array *array;
    int count, width; /* TUPLE: its parts, and the scalars in them. */
    const struct value *parts;
    bool is_complex; /* TUPLE: it is one number. */
} value;

/* A parameter, a let or a table. */
typedef struct array {
    const char *name;
    weft_tensor *tensor;
    bool is_literal, is_defined, is_read;
    bool is_input_only;
    int var_number; /* Among the vars, from 1; or 0. */
    unsigned traits;
    weft_type stored;
    int depth;           /* Of the deepest write so far. */
    weft_write *defined; /* A let's first write. */
    int count;           /* A let of tuples has parts, and the tensor of the first. */
    struct array **parts;
    /* A complex array has two parts, which hold its values. Its own tensor has the complex type, and is not in the
     * tree. It is defined or not as a whole. */
    bool is_complex;
    struct array *whole; /* Of such a part, */
    int part;            /* which is 1 if it is the imaginary one. */
} array;

/* An axis on which an open index stands alone. */
typedef struct index_use {
    const weft_tensor *tensor;
    int axis;
    bool has_edge;
    weft_loc loc;
} index_use;

/* Every variable of a tree is the head of one of these. */
typedef struct index_facts {
    weft_variable variable;
    weft_loc loc;
    const weft_node *node;
    const weft_tensor *spanned; /* If the range is an axis's: its tensor, and its dim. */
    const weft_node *extent;
    bool is_open;
    WEFT_LIST(index_use) uses;
} index_facts;

typedef WEFT_LIST(index_facts *) index_list;

typedef struct scope {
    const char *name;
    value value;
    const struct scope *outer;
} scope;

/* A size, a constant or a type variable. */
typedef struct symbol {
    const char *name;
    const char *text;   /* From -D. */
    const char *origin; /* What bound it, for messages; NULL if nothing has. */
    bool is_size, is_used;
    int position; /* Among the dynamic sizes, or -1. */
    int64_t size;
    weft_type type;
    const weft_node *node; /* A called kernel's size, if an argument has bound it. */
} symbol;

typedef WEFT_LIST(symbol *) symbols;

typedef struct expansion {
    const definition *definition;
    const struct expansion *outer;
    const file_syntax *outer_file;
} expansion;

/* A kernel whose statements are being elaborated. */
typedef struct activation {
    const weft_declared_kernel *kernel;
    const struct activation *caller;
    symbols symbols;
} activation;

typedef struct known_table {
    const definition *declared;
    value value;
} known_table;

/* The type that a var must start with, as a later write has shown. */
typedef struct var_type {
    int number;
    mixture type;
    bool is_complex;
} var_type;

typedef struct elab {
    weft_arena *arena;
    const file_syntax *file, *complex_file; /* The second is parsed when it is first needed. */
    bool is_check, has_stand_in_types;
    weft_type widest_float; /* Among the kernel's parameters, if any is a float. An f8 type counts as f16. */
    int64_t work;
    int depth;

    activation *root, *active;
    WEFT_LIST(known_table) tables;
    WEFT_LIST(var_type) var_types;
    int var_count;
    const weft_tree_block *block;
    const scope *kernel_scope;  /* Parameters and lets. */
    const expansion *expanding; /* Inside a definition, the kernel's names are out of sight. */
    bool in_dim, in_target, in_bound;
    index_list indices; /* Of the statement at hand. */

    weft_tree tree;
    WEFT_LIST(const weft_tensor *) tensors;
    WEFT_LIST(weft_statement) statements;
    WEFT_LIST(weft_requirement) requirements;
} elab;

/* Where a statement was, while other statements are made on its behalf. */
typedef struct context {
    activation *active;
    const file_syntax *file;
    weft_type widest_float;
    const scope *kernel_scope;
    index_list indices;
    bool in_target, in_bound;
} context;

#define REFUSE(e, loc, ...) weft_throw_at((e)->arena, WEFT_ERR_SOURCE, loc, __VA_ARGS__)

static inline const node_facts *facts_of(const weft_node *node)
{
    return (const node_facts *)node;
}

static inline bool is_integer_constant(const weft_node *node, int64_t number)
{
    return node->kind == WEFT_NODE_CONST && !weft_types[node->type].is_float && node->value.i == number;
}

static inline value scalar_value(const weft_node *node, bool is_literal)
{
    return (value){
        .kind = VALUE_SCALAR, .loc = node->loc, .node = node, .is_literal = is_literal, .stored = node->type};
}

static inline value mixed_value(const weft_node *node, mixture mixed)
{
    value v = scalar_value(node, mixed.is_literal);
    v.traits = mixed.traits;
    return v;
}

static inline unsigned traits_of_data(weft_type stored)
{
    return stored == WEFT_BOOL ? TRAIT_BOOL : weft_is_long_integer(stored) ? TRAIT_LONG_DATA : 0;
}

/* node.c: nodes, folded where their operands are constants. */
void weft_elab_spend(elab *e, weft_loc loc, int work);
const weft_node *weft_elab_node(elab *e, weft_node node, int depth_below);
const weft_node *weft_elab_constant(elab *e, weft_loc loc, weft_type type, weft_number number);
const weft_node *weft_elab_integer(elab *e, weft_loc loc, int64_t number);
const weft_node *weft_elab_op(elab *e, weft_loc loc, weft_op op, weft_type type, const weft_node *const *args);
const weft_node *weft_elab_pair(elab *e, weft_loc loc, weft_op op, const weft_node *a, const weft_node *b);
const weft_node *weft_elab_cast(elab *e, const weft_node *node, weft_type type);
bool weft_elab_same(const weft_node *a, const weft_node *b); /* For dims. */
const weft_node *weft_elab_dim(elab *e, weft_loc loc, const weft_node *node, const char *what);
void weft_elab_require(elab *e, weft_loc loc, weft_op op, const weft_node *a, const weft_node *b, const char *message);
void weft_elab_add_tensor(elab *e, weft_tensor *tensor);

/* value.c: scalars, tuples and their types. */
value weft_elab_stand_in(elab *e, weft_loc loc);
value weft_elab_scalar(elab *e, value v);
value weft_elab_widen(elab *e, const weft_node *node);
value weft_elab_tuple(elab *e, weft_loc loc, int count, const value *parts);
const weft_node *weft_elab_convert(elab *e, value v, weft_type type);
const weft_node *weft_elab_whole(elab *e, value v, const char *what); /* An integer, as an i64. */
bool weft_elab_is_vague(value v); /* It is, or holds, a value that passes for anything. */
/* Lists the scalars of v, which must be nested as `shape` is. Returns their number. */
int weft_elab_flatten(elab *e, value shape, value v, value *scalars);
value weft_elab_unflatten(elab *e, value shape, const value *scalars);
void weft_elab_check_parts(elab *e, const term *pattern, value v);

/* mix.c */
mixture weft_elab_mixture(value v);
mixture weft_elab_mix(const elab *e, mixture a, mixture b);
/* Two integers keep their values in it, except that a u64 cannot hold a negative one. */
mixture weft_elab_mix_by_value(const elab *e, mixture a, mixture b);
mixture weft_elab_total(const elab *e, mixture terms);                /* Of a sum or a product. */
const weft_node *weft_elab_operand(elab *e, value v, weft_type type); /* Converts a scalar to a mixture's type. */

/* builtin.c */
value weft_elab_builtin(elab *e, const term *call, const value *args);
bool weft_elab_is_builtin(const char *name);
value weft_elab_bitcast(elab *e, weft_loc loc, weft_type type, value v);

/* complex.c */
value weft_elab_complex(elab *e, weft_loc loc, value real, value imaginary);
value weft_elab_as_complex(elab *e, value v);
value weft_elab_promote(elab *e, value v, value like); /* Makes v complex wherever `like` is. */
value weft_elab_cast_value(elab *e, value v, weft_type type);
const definition *weft_elab_complex_definition(elab *e, const char *name);
value weft_elab_on_complex(elab *e, const term *call, weft_op op, const value *args); /* A built-in operation. */

/* complex_array.c */
void weft_elab_follow_parts(elab *e, array *whole); /* After a part's type, shape or depth has changed. */
void weft_elab_interleave(elab *e, array *param);   /* Gives the outermost kernel's parameter its last axis of 2. */
void weft_elab_share_parts(elab *e, array *param, const array *given);
void weft_elab_add_parts(elab *e, array *temporary);         /* Gives it two tensors in the tree. */
value weft_elab_part_for(elab *e, const array *to, value v); /* The scalar that a real array, or a part, takes of v. */
value weft_elab_first_of_var(elab *e, value v); /* Complex, if a later write has shown that the next var is. */
/* Leaves a real array and a scalar for each write, by appending those of the imaginary parts. Returns their number. */
int weft_elab_split_writes(elab *e, int count, weft_write *writes, array **arrays, value *sources);

/* symbol.c: sizes, constants and type variables. */
symbol *weft_elab_symbol(elab *e, const char *name); /* Makes it if need be. */
bool weft_elab_is_constant(elab *e, const char *name);
value weft_elab_symbol_value(elab *e, const char *name, weft_loc loc);
void weft_elab_define_type(elab *e, symbol *s);
void weft_elab_define_size(elab *e, symbol *s);
bool weft_elab_type(elab *e, const char *name, weft_loc loc, weft_type *type);
/* If the dim is a sum or a multiple of one size that nothing has bound, sets `size` to what makes it `length`. */
symbol *weft_elab_solve_dim(elab *e, const term *dim, const weft_node *length, const weft_node **size);

/* names.c: the declarations of the file, and else those of the files that it imports. */
const definition *weft_elab_definition(elab *e, const char *name, weft_loc loc);
const weft_declared_kernel *weft_elab_kernel(elab *e, const char *name, weft_loc loc);

/* table.c */
value weft_elab_const(elab *e, const definition *declared, weft_loc loc);
const weft_tensor *weft_elab_table_in(elab *e, const weft_tensor *table, weft_type type);

/* term.c: names, reads and calls. */
value weft_elab_term(elab *e, const scope *locals, const term *t);
value weft_elab_apart(elab *e, const definition *declared, const term *t, weft_loc use); /* In the file's scope. */
value weft_elab_expand(elab *e, const definition *function, const value *args, weft_loc use);
const scope *weft_elab_find(elab *e, const scope *in, const term *name, bool arrays_only);
const scope *weft_elab_declare(elab *e, const scope *outer, const char *name, value v);
const scope *weft_elab_match(elab *e, const scope *outer, const term *pattern, value v);
void weft_elab_subscripts(elab *e, const scope *locals, const term *read, const weft_tensor *tensor, bool is_write,
                          const weft_node **subscripts);

/* index.c: variables and their ranges. */
index_facts *weft_elab_variable(elab *e, const char *name, weft_loc loc, weft_type type);
index_facts *weft_elab_index(elab *e, const scope *locals, const term *t); /* From a NAME or a RANGE. */
index_facts *weft_elab_find_index(elab *e, const char *name);              /* Of the statement. */
index_facts *weft_elab_statement_index(elab *e, const term *t);            /* Declares it if need be. */
void weft_elab_span(elab *e, index_facts *index, index_use axis);
void weft_elab_close(elab *e, index_facts *index);

/* loop.c */
value weft_elab_loop(elab *e, const scope *locals, const term *t);

/* statement.c */
void weft_elab_statement(elab *e, const line *written);
array *weft_elab_writable(elab *e, const term *target);

/* whole.c: statements that write whole arrays, and that the program does not spell out. */
context weft_elab_set_aside(elab *e);
void weft_elab_resume(elab *e, const context *outer);
void weft_elab_copy(elab *e, weft_loc loc, array *to, value from);
array *weft_elab_temporary(elab *e, weft_loc loc, const char *name, value from);
value weft_elab_steady(elab *e, const char *name, value v); /* Stores a scalar that is not steady. */
value weft_elab_read_scalar(elab *e, weft_loc loc, array *from);
bool weft_elab_whole_arrays(elab *e, const line *written); /* False unless its source is a call or an array. */

/* block.c */
void weft_elab_lines(elab *e, lines body); /* What they declare ends with them. */

/* kernel.c */
array *weft_elab_param(elab *e, const weft_declared_kernel *kernel, int place); /* Without dims, and not in the tree. */
void weft_elab_shape(elab *e, const weft_declared_kernel *kernel, int place, weft_tensor *tensor);
void weft_elab_boundary(elab *e, array *of, const boundary_syntax *written);
void weft_elab_body(elab *e, const weft_declared_kernel *kernel, const value *params);

/* call.c */
const weft_declared_kernel *weft_elab_callee(elab *e, const scope *locals, const term *t); /* NULL if t calls none. */
/* Gives an array, or a tuple of them. For each output, `targets` may name an array to write directly, or what to call a
 * new one. */
value weft_elab_call(elab *e, const weft_declared_kernel *kernel, const term *call, const line *targets);

#endif
