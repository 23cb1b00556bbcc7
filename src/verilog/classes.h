/* Axes and indices that meet in a subscript form a class, which is streamed or unrolled as a whole. */
#ifndef WEFT_VERILOG_CLASSES_H
#define WEFT_VERILOG_CLASSES_H

#include "verilog/layout.h"

typedef struct axis_class {
    struct axis_class *parent;
    int64_t extent;
    int depth; /* The streamed axes that must come after it. */
    bool has_index, has_array, has_param, has_constant, in_product;
    bool is_outer;        /* Of an index alone: it is a statement's. */
    const char *unrolled; /* NULL, or what a message may blame. */
    weft_loc loc;         /* Of that. */
} axis_class;

typedef struct ordering {
    axis_class *outer, *inner;
    weft_loc loc;
} ordering;

typedef struct planner {
    hw_layout *layout;
    bool finds_products;
    axis_class *indices, (*axes)[WEFT_MAX_RANK]; /* By variable, and by tensor. */
    int *weight_reads, *other_uses;              /* By tensor. */
    WEFT_LIST(ordering) orderings;
    WEFT_LIST(const weft_tree_loop *) products;
} planner;

static inline axis_class *root(axis_class *c)
{
    while (c->parent)
        c = c->parent;
    return c;
}

void weft_hw_find_classes(planner *p); /* Also decides which are unrolled. */

#endif
