/* How a kernel's arrays and indices lie on the grid of a frame.
 *
 * An axis or an index is either streamed, along one axis of the grid, or unrolled, so that all its values exist side by
 * side. Element e of a streamed axis is at coordinate e, except on the grid's last axis, where each beat has `lanes`
 * elements. An array that lacks an axis of the grid is at coordinate 0 of it. */
#ifndef WEFT_VERILOG_LAYOUT_H
#define WEFT_VERILOG_LAYOUT_H

#include "base/arena.h"
#include "lang/tree.h"

enum {
    HW_UNROLLED = -1,
    HW_MAX_LANES = 64,
    HW_MAX_COLOURS = 4,     /* A picture's last axis is unrolled if it is no longer. */
    HW_MAX_CHANNELS = 256,  /* Values of a stream at one position, in each lane. */
    HW_MAX_UNROLLED = 4096, /* Values of a port, a table or a let at one position; steps of a loop. */
    HW_MAX_SIDE_GRIDS = 16
};

typedef struct hw_uses {
    WEFT_LIST(const weft_variable *) variables; /* Those that it does not bind. */
    bool reads_data, is_known;
} hw_uses;

/* The rows and columns of a product's weights, if nothing else reads them. They have two counters of their own, which
 * start again every `period` ticks, so that their shape need not fit the grid's. */
typedef struct hw_side_grid {
    const weft_tensor *tensor;
    int64_t columns, period; /* Columns count beats. */
} hw_side_grid;

typedef struct hw_layout {
    weft_arena *arena;
    const weft_tree *tree;
    int rank, lanes;
    int64_t extents[WEFT_MAX_RANK], strides[WEFT_MAX_RANK], period; /* In beats. */
    int (*tensor_axes)[WEFT_MAX_RANK]; /* By tensor: the grid's axis for each of its own, or HW_UNROLLED. */
    int *index_axes;                   /* By variable, likewise. */
    const weft_variable **columns;     /* By loop: if it is a product, the index along its weights' other axis. */
    bool *is_weight;                   /* By node: a READ whose elements stay in a product's array. */
    WEFT_LIST(hw_side_grid) sides;
    hw_uses *uses; /* By node; see weft_hw_uses. */
} hw_layout;

hw_layout *weft_hw_lay_out(weft_arena *arena, const weft_tree *tree, int lanes); /* With 0 lanes it chooses. */
_Noreturn void weft_hw_refuse(const hw_layout *layout, weft_loc loc, const char *format, ...) WEFT_PRINTF(3, 4);
int weft_hw_side_of(const hw_layout *layout, const weft_tensor *tensor);      /* Its place among the sides, or -1. */
int64_t weft_hw_channels(const hw_layout *layout, const weft_tensor *tensor); /* The product of its unrolled dims. */

/* uses.c */
const hw_uses *weft_hw_uses(const hw_layout *layout, const weft_node *node);
bool weft_hw_uses_index(const hw_layout *layout, const weft_node *node, const weft_variable *index);
int64_t weft_hw_fixed_extent(const weft_variable *index); /* -1 unless both bounds are constants. */
/* Calls `visit` once for each node of the statements, inner ones first. */
void weft_hw_visit(const hw_layout *layout, void (*visit)(void *data, const weft_node *node), void *data);
/* If the loop is a matrix product, notes its column and its weights, and gives the index along its rows. */
const weft_variable *weft_hw_find_product(hw_layout *layout, const weft_tree_loop *loop);

static inline int64_t weft_hw_beats(const hw_layout *layout, int axis, int64_t elements)
{
    return axis == layout->rank - 1 ? (elements + layout->lanes - 1) / layout->lanes : elements;
}

static inline int64_t weft_hw_dim(const weft_tensor *tensor, int axis)
{
    return tensor->dims[axis]->value.i;
}

#endif
