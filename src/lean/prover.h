/* Finds the certificates that checker.lean replays. Nothing here is trusted: Lean's kernel refuses a wrong one. */
#ifndef WEFT_LEAN_PROVER_H
#define WEFT_LEAN_PROVER_H

#include "lean/claim.h"

typedef struct weft_verdict {
    const char *certificate; /* NULL if none was found. */
    weft_terms needed;       /* The givens that it uses. */
} weft_verdict;

typedef enum { WEFT_PROVE_QUICKLY, WEFT_PROVE_PATIENTLY } weft_effort;

/* Variables have no bounds but those that are given. */
weft_verdict weft_prove(weft_arena *arena, const weft_claim *claim, weft_effort effort);

#endif
