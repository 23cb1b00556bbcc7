/* Theorems about a plan, as one file of Lean 4. Every function allocates in the arena and throws. */
#ifndef WEFT_LEAN_LEAN_H
#define WEFT_LEAN_LEAN_H

#include "compile/compile.h"

typedef struct weft_theorems {
    const char *text;
    int count;
    weft_strings uncertified; /* The names of those for which no proof was found. Lean is left to try them. */
    weft_strings left_out;    /* What this plan has, and no theorem covers. */
    weft_strings notes;       /* Both of those, as sentences for whoever asked for the file. */
} weft_theorems;

/* Compiles the plan with a log of its rewrites. Refuses dynamic sizes. The tree's name must be a C identifier. */
const weft_plan *weft_compile_for_proofs(weft_arena *arena, const weft_request *request, const char *schedule);
weft_theorems weft_state_theorems(const weft_plan *plan);

#endif
