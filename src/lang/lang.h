/* The front end's door: text in, a typed tree out.
 *
 * A function that takes an arena allocates in it and throws (see base/arena.h). Parsed syntax is immutable, so threads
 * may bind from it at once, each in an arena of its own. A tree points into its syntax, which must outlive it. */
#ifndef WEFT_LANG_LANG_H
#define WEFT_LANG_LANG_H

#include "base/arena.h"
#include "lang/tree.h"

enum { WEFT_MAX_SOURCE_BYTES = 4 << 20 };

/* A parameter as it is written, before anything is bound. */
typedef struct weft_declared_param {
    const char *name;
    weft_loc loc;
    const char *type_variable; /* NULL if the type is stated. */
    weft_type type;            /* If it is stated. */
    int rank;
    const char *dims[WEFT_MAX_RANK]; /* Their text, such as "H-R+1". */
    bool is_input, is_output;
    int output_position; /* Among the outputs as they are declared; -1 if it is none. */
} weft_declared_param;

typedef struct weft_declared_kernel {
    const char *name;
    weft_loc loc;
    int param_count;
    const weft_declared_param *params; /* In the order of a tree's parameters. */
    const struct weft_kernel_syntax *syntax;
} weft_declared_kernel;

typedef struct weft_syntax {
    const weft_source *source; /* A copy, without a byte-order mark. */
    int kernel_count;
    const weft_declared_kernel *kernels;
} weft_syntax;

/* `name` stands for the file in messages, and its folder is where imports are read from. The text need not end in a
 * NUL. Throws WEFT_ERR_SOURCE. */
const weft_syntax *weft_lang_parse(weft_arena *arena, const char *name, const char *text, size_t length);

/* Checks the names and types of every declaration, with nothing bound. Throws WEFT_ERR_SOURCE. */
void weft_lang_check(weft_arena *arena, const weft_syntax *syntax);

/* A NULL name means the only kernel. Throws WEFT_ERR_ARGUMENT, with a list of the kernels. */
const weft_declared_kernel *weft_lang_find(weft_arena *arena, const weft_syntax *syntax, const char *name);

/* -D name=text: a size, a type or a constant. Of two with one name the later counts. */
typedef struct weft_lang_define {
    const char *name, *text;
} weft_lang_define;

/* An array, or a typed scalar, that the caller has for a parameter. A scalar given as a plain number is not listed. */
typedef struct weft_lang_given {
    const char *name;
    weft_type type;
    bool may_be_carrier; /* If it is f32, it also serves where a type that travels as f32 is declared or defined. */
    int rank;
    int64_t dims[WEFT_MAX_RANK];
} weft_lang_given;

typedef struct weft_lang_bindings {
    int define_count, given_count, dynamic_count;
    const weft_lang_define *defines;
    const weft_lang_given *givens;
    const char *const *dynamic; /* Distinct names. They become the tree's dynamic sizes, in this order. */
    /* NULL, or room for each dynamic size: it gets the value that a define or a given implies, else -1. */
    int64_t *dynamic_values;
} weft_lang_bindings;

/* Throws WEFT_ERR_ARGUMENT for bindings that are missing, unused, malformed or at odds, WEFT_ERR_SOURCE for a program
 * that is wrong (for these bindings), and WEFT_ERR_MEMORY for an array whose size overflows. */
const weft_tree *weft_lang_bind(weft_arena *arena, const weft_declared_kernel *kernel,
                                const weft_lang_bindings *bindings);

/* The rest allocate nothing and do not throw. `sizes` holds the dynamic sizes, and may be NULL if there are none. */

/* Checks that no size is negative, that the requirements hold, and that no parameter's byte count overflows. */
weft_status weft_tree_check_sizes(const weft_tree *tree, const int64_t *sizes, weft_diag *diag);

/* The value of a dim, an origin or a requirement. Saturates on overflow. */
int64_t weft_dim_value(const weft_node *dim, const int64_t *sizes);

/* Returns the number of elements (INT64_MAX on overflow), and fills dims unless it is NULL. */
int64_t weft_tensor_shape(const weft_tensor *tensor, const int64_t *sizes, int64_t *dims);

#endif
