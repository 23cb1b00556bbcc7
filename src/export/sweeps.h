/* A kernel in the form that linalg, LLVM and Triton share: a list of sweeps, each of which defines whole arrays.
 *
 * No term holds a loop, and every READ is inside its array. A sweep reads an array that it defines only at its own
 * point, and then has no reduction. */
#ifndef WEFT_EXPORT_SWEEPS_H
#define WEFT_EXPORT_SWEEPS_H

#include "export/export.h"
#include "stage/stage.h"

enum { WEFT_SWEEP_WIDTH = WEFT_MAX_TUPLE + 1, WEFT_SWEEP_AXES = WEFT_MAX_RANK + WEFT_MAX_INDICES };

typedef struct weft_sweep {
    int kept, axis_count, width; /* The kept axes come first, and are those of the arrays. The others are reduced. */
    const weft_var *axes[WEFT_SWEEP_AXES]; /* From 0 to a constant. */
    const weft_buffer *arrays[WEFT_SWEEP_WIDTH];
    const weft_expr *terms[WEFT_SWEEP_WIDTH];
    const weft_loop *reducer; /* Its first, state, other and next. If NULL, the arrays get the terms. */
} weft_sweep;

typedef struct weft_sweeps {
    weft_ir *ir;
    const weft_tree *tree;
    const char *form; /* For messages. */
    WEFT_LIST(weft_sweep) list;
    WEFT_LIST(const weft_buffer *) locals; /* The tables and the temporaries. */
} weft_sweeps;

/* Throws for a kernel that has no such form, and names what it has. */
weft_sweeps weft_find_sweeps(weft_arena *arena, const weft_tree *tree, const char *form);
_Noreturn void weft_refuse_export(const weft_sweeps *all, const char *what);

const char *weft_array_name(const weft_sweeps *all, const weft_buffer *array);
int64_t weft_array_count(const weft_buffer *array);
const weft_expr *weft_sweep_offset(weft_ir *ir, const weft_sweep *sweep); /* Of its point in its arrays. */

static inline int64_t weft_extent(const weft_var *axis)
{
    return axis->hi->value.i;
}

#endif
