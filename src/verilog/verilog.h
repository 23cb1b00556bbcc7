/* A kernel as a streaming pipeline in Verilog. */
#ifndef WEFT_VERILOG_VERILOG_H
#define WEFT_VERILOG_VERILOG_H

#include "base/arena.h"
#include "lang/tree.h"

typedef struct weft_hardware {
    const char *source, *test_bench, *explanation;
    const struct hw_design *design;
} weft_hardware;

/* With 0 lanes it chooses. Throws for a kernel that has no such pipeline, and names what it has. The top module has the
 * tree's name, and the result points into the tree. */
const weft_hardware *weft_make_hardware(weft_arena *arena, const weft_tree *tree, int lanes);

/* Runs the test bench on arrays as weft_interpret takes them. The thread's watch may end it. */
weft_status weft_simulate(const weft_hardware *hardware, void *const *arrays, weft_diag *diag);
const char *weft_simulator_name(weft_diag *diag); /* Of one that is installed; else NULL, and the diag says so. */

#endif
