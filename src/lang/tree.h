/* The typed tree: one kernel with its types, sizes and constants bound. The interpreter and the compiler both start
 * here.
 *
 * Functions and calls are expanded, tuples are taken apart, and every conversion is a CAST. A value that a function
 * uses twice is one node with two parents, so a walk must remember what it has seen. Each expansion makes its own loops
 * and variables. A node has a narrow type only if it is a READ, a CAST or a BITCAST, or a constant that is stored or
 * pads. The tree is immutable, and threads may share it. */
#ifndef WEFT_LANG_TREE_H
#define WEFT_LANG_TREE_H

#include "base/diag.h"
#include "base/op.h"
#include "base/type.h"

enum {
    WEFT_MAX_INDICES = 16, /* Of one statement, or of one reduction. */
    WEFT_MAX_TUPLE = 32,   /* Scalars in a tuple, nested ones included. */
    WEFT_MAX_NESTING = 16, /* Of `for`, `while` and `if`, with calls expanded. */
    WEFT_MAX_DEPTH = 2000  /* Of a chain of nodes, followed through loops and into the writes that a READ sees. */
};

typedef struct weft_node weft_node;

/* An index (an i64 in [lo, hi), empty if hi <= lo), or one scalar of a loop's state (lo and hi are NULL). */
typedef struct weft_variable {
    const char *name;
    int id; /* Below the tree's variable_count. */
    weft_type type;
    const weft_node *lo, *hi; /* i64. May use indices of enclosing scopes, earlier ones of the same list, and data. */
} weft_variable;

typedef enum { WEFT_EDGE_NONE, WEFT_EDGE_PAD, WEFT_EDGE_CLAMP, WEFT_EDGE_WRAP, WEFT_EDGE_MIRROR } weft_edge;

typedef enum { WEFT_TENSOR_PARAM, WEFT_TENSOR_LET, WEFT_TENSOR_TABLE } weft_tensor_kind;

/* An array, or with rank 0 a scalar.
 *
 * Along each axis the elements are numbered from origin to origin + dim. Only a let has an origin other than 0
 * (`let t[r in -1..2]`). A read outside an axis follows its edge: outside a NONE axis it is an error; else the first
 * PAD axis that it is outside of gives the value. Reading an empty CLAMP, WRAP or MIRROR axis is an error.
 *
 * A called kernel has boundary modes of its own for what it is passed. So the tensor of a READ may be a copy of the
 * tree's with other edges and pads: tell tensors apart by their ids. */
typedef struct weft_tensor {
    const char *name;
    int id; /* Its place in the tree's tensors. */
    weft_loc loc;
    weft_tensor_kind kind;
    weft_type type; /* Wide for a table, which has one tensor for each type that it is read in. */
    int rank;
    const weft_node *dims[WEFT_MAX_RANK], *origins[WEFT_MAX_RANK]; /* i64, of constants and dynamic sizes only. */
    weft_edge edges[WEFT_MAX_RANK];
    const weft_node *pads[WEFT_MAX_RANK]; /* Of the tensor's type, and steady (see weft_tree_block). */
    bool is_input, is_output;             /* PARAM; both if it is updated in place. */
    bool is_inline;                       /* LET */
    bool is_complex; /* PARAM: its last axis holds the two parts. A statement writes both, by constant subscripts. */
    const weft_number *table; /* TABLE: the elements, last axis fastest. */
} weft_tensor;

/* As the program and its caller see it. */
static inline int weft_declared_rank(const weft_tensor *tensor)
{
    return tensor->rank - tensor->is_complex;
}

static inline weft_type weft_declared_type(const weft_tensor *tensor)
{
    return tensor->is_complex ? weft_complex_type(tensor->type) : tensor->type;
}

static inline bool weft_is_scalar_input(const weft_tensor *param)
{
    return !weft_declared_rank(param) && !param->is_output;
}

typedef enum {
    WEFT_LOOP_SUM,
    WEFT_LOOP_PROD,
    WEFT_LOOP_MAX,
    WEFT_LOOP_MIN,
    WEFT_LOOP_ARGMAX,
    WEFT_LOOP_ARGMIN,
    WEFT_LOOP_REDUCER,
    WEFT_LOOP_FOLD,
    WEFT_LOOP_LARGEST,
    WEFT_LOOP_SMALLEST
} weft_loop_kind;

/* A reduction or a fold over its indices, the last one fastest. Each array holds `width` entries.
 *
 *   SUM to ARGMIN  width is 1, and only terms is set.
 *   REDUCER        state starts as first; each step sets other to terms, then state to next. next uses no index.
 *   FOLD           state starts as first; each step sets state to next. terms and other are NULL.
 *   LARGEST, SMALLEST  As SUM, with one index. A RESULT has the rank as its argument; its position 1 is the index.
 *
 * first[k], terms[k], state[k], other[k] and next[k] have one type. */
typedef struct weft_tree_loop {
    weft_loop_kind kind;
    int id;           /* Below the tree's loop_count. */
    const char *name; /* As it is written: sum, or that of a declared reducer. NULL for a fold. */
    int index_count, width;
    const weft_variable *const *indices, *const *state, *const *other;
    const weft_node *const *first, *const *terms, *const *next;
    /* A complex sum is two SUMs that share their indices and some nodes. Each is then this part of `whole`, which has
     * width 2, and is not otherwise in the tree. */
    const struct weft_tree_loop *whole;
    int part;
} weft_tree_loop;

static inline bool weft_is_ranking(const weft_tree_loop *loop)
{
    return loop->kind == WEFT_LOOP_LARGEST || loop->kind == WEFT_LOOP_SMALLEST;
}

typedef enum {
    WEFT_NODE_CONST,
    WEFT_NODE_SIZE, /* A dynamic size. Every other size is a CONST. */
    WEFT_NODE_VARIABLE,
    WEFT_NODE_READ, /* args are the i64 subscripts, one for each axis. */
    WEFT_NODE_OP,
    WEFT_NODE_RESULT /* One scalar of a loop's result. */
} weft_node_kind;

struct weft_node {
    weft_node_kind kind;
    weft_type type;
    int id; /* Below the tree's node_count. */
    weft_loc loc;
    int arg_count;
    const weft_node *const *args;
    weft_op op;                    /* OP */
    weft_number value;             /* CONST */
    int position;                  /* SIZE: among the dynamic sizes. RESULT: in the loop's state. */
    const weft_variable *variable; /* VARIABLE */
    const weft_tensor *tensor;     /* READ */
    const weft_tree_loop *loop;    /* RESULT */
};

typedef enum {
    WEFT_WRITE_DEFINE, /* Every element: the subscripts are distinct indices that range over the whole tensor. */
    WEFT_WRITE_PART,   /* Any subscripts; the other elements stay. Outside the tensor it is an error. */
    WEFT_WRITE_ADD     /* As PART, but the values add up. */
} weft_write_kind;

typedef struct weft_write {
    weft_write_kind kind;
    weft_loc loc;
    const weft_tensor *tensor;
    const weft_node *subscripts[WEFT_MAX_RANK];
    const weft_node *value; /* Of the tensor's type; for ADD, of its wide type. */
} weft_write;

typedef enum { WEFT_BLOCK_FOR, WEFT_BLOCK_WHILE, WEFT_BLOCK_IF } weft_block_kind;

/* The statements from `first` up to `end`, at least one, which a loop or an `if` holds. An `else` is a second IF.
 *
 * A FOR's bounds and an IF's condition are steady: they cannot fail, and use only constants, sizes, the indices of
 * outer blocks, and scalars that the block does not write. A WHILE's condition reads a scalar temporary, which is
 * written just before the block and by its last statement. */
typedef struct weft_tree_block {
    weft_block_kind kind;
    weft_loc loc;
    const struct weft_tree_block *outer; /* Or NULL. */
    int first, end;
    const weft_variable *index; /* FOR */
    bool is_reversed;           /* FOR: the index runs from hi - 1 down to lo. */
    const weft_node *condition; /* WHILE and IF: an i32, 0 or 1. */
} weft_tree_block;

static inline const char *weft_block_keyword(const weft_tree_block *block)
{
    return block->kind == WEFT_BLOCK_FOR ? "for" : block->kind == WEFT_BLOCK_WHILE ? "while" : "if";
}

/* For every value of the indices, the writes. All reads see the values from before the statement.
 * The bounds of a statement's indices use no other index, but those of a PART or an ADD may read data. */
typedef struct weft_statement {
    weft_loc loc;
    int index_count, write_count;
    const weft_variable *const *indices;
    const weft_write *writes;
    bool is_let; /* It declares its tensors. Their elements count as evaluated only where they are read. */
    const weft_tree_block *block; /* The innermost that holds it, or NULL. */
} weft_statement;

/* The block that holds the statement and lies directly in `outer`, or NULL if the statement itself does. */
static inline const weft_tree_block *weft_block_within(const weft_statement *statement, const weft_tree_block *outer)
{
    const weft_tree_block *block = statement->block;
    while (block != outer && block->outer != outer)
        block = block->outer;
    return block == outer ? NULL : block;
}

/* What dynamic sizes must satisfy (dims that agree, dims that are not negative). Whoever supplies them checks it. */
typedef struct weft_requirement {
    const weft_node *holds; /* An i32, 0 or 1, of constants and dynamic sizes only. */
    weft_loc loc;
    const char *message;
} weft_requirement;

typedef struct weft_tree {
    const char *name;
    weft_loc loc;
    int param_count, tensor_count, statement_count, size_count, requirement_count;
    const weft_tensor *const *tensors; /* First the parameters: the inputs, then the outputs that are not inputs. */
    const weft_statement *statements;  /* As they are written, those in blocks too. */
    const char *const *size_names;     /* The dynamic sizes. */
    const weft_requirement *requirements;
    int node_count, variable_count, loop_count;
    const char *f8_name;          /* Of an f8 type that a node or a tensor has, or NULL. */
    const weft_node *ranking;     /* A RESULT of the first LARGEST or SMALLEST, or NULL. */
    const weft_tree_block *block; /* The first, or NULL. */
    bool has_loops, has_while;    /* Among its blocks. */
    weft_loc complex_loc;         /* Of the first complex parameter or value. Its source is NULL if there is none. */
} weft_tree;

#endif
