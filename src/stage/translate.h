/* The typed tree as IR expressions.
 *
 * An expression cannot fail, so each value has a second one beside it: the number of the check that its evaluation
 * would fail, or 0. It is nearly always the constant 0. */
#ifndef WEFT_STAGE_TRANSLATE_H
#define WEFT_STAGE_TRANSLATE_H

#include "stage/stage.h"

typedef struct weft_checked {
    const weft_expr *value, *fault;
} weft_checked;

/* The fault of a let's element, which its readers take on. */
typedef struct weft_let_fault {
    const weft_expr *fault; /* NULL if it has none, or if all its elements are needed and so are checked at once. */
    const weft_var *axes[WEFT_MAX_RANK];
} weft_let_fault;

typedef struct weft_translator {
    weft_pipeline *pipeline;
    weft_ir *ir;
    /* By the ids of the tree. */
    weft_checked *nodes, **loops;
    int *uses;
    const weft_expr **variables, **sizes, **scalars; /* Each tensor has two scalars, for the parts of a complex one. */
    const weft_buffer **buffers;
    const bool *is_whole;
    int *writes;
    weft_let_fault *let_faults;
    int inherited; /* Counts the reads that have taken on a let's fault, and the products that have a fault. */
} weft_translator;

/* The block's region. It is made, and so are those around it, unless `last` is in them. */
struct weft_region *weft_enter_block(weft_translator *t, struct weft_region *last, const weft_tree_block *block);
const bool *weft_find_whole_lets(weft_arena *arena, const weft_tree *tree); /* By tensor. */

weft_checked weft_translate_node(weft_translator *t, const weft_node *node);
weft_checked *weft_translate_loop(weft_translator *t, const weft_tree_loop *loop); /* One for each of its results. */
weft_checked *weft_translate_ranking(weft_translator *t, const weft_node *node);   /* The value, and its index. */

/* The fault, or if there is none and `holds` is 0, a new one with this message. */
const weft_expr *weft_add_check(weft_translator *t, const weft_expr *fault, const weft_expr *holds, weft_loc loc,
                                const char *message);
const weft_expr *weft_fault_of_any_step(weft_translator *t, const weft_var *index, const weft_expr *fault);

/* Fills the subscripts, counted from 0, and gives the fault of the access. */
const weft_expr *weft_translate_access(weft_translator *t, const weft_tensor *tensor, const weft_node *const *nodes,
                                       weft_loc loc, bool writes, const weft_expr **subscripts);

/* powers.c: the float x to this power, without a call of pow; or NULL. */
const weft_expr *weft_literal_power(const weft_pipeline *p, const weft_expr *x, double exponent);

#endif
