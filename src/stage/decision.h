/* A kernel can become stages in many ways. A pass offers each way that it knows as a decision, and the graph says which
 * are taken. With none taken the stages follow the kernel as it is written. What is offered depends neither on the
 * device nor on the values of dynamic sizes; compile/choose.c weighs the offers for a device. */
#ifndef WEFT_STAGE_DECISION_H
#define WEFT_STAGE_DECISION_H

#include "base/arena.h"

/* X(enumerator, the word in a schedule, what its subject is) */
#define WEFT_DECISIONS(X)                                                                           \
    X(TALLY, "tally", "ranking that selects among many values")                                     \
    X(RANGE, "range", "stage with a mask, or with a range that comes from data")                    \
    X(TRIM, "trim", "stage with a maximum of scores that data masks")                               \
    X(RECOMPUTE, "recompute", "let that may be recomputed, or output that a row's reductions read") \
    X(UNROLL, "unroll", "stage with a short axis")                                                  \
    X(MERGE, "merge", "stage that could make the checks of an inlined let")                         \
    X(PHASES, "phases", "stage with a product that differs with the remainder of an axis")          \
    X(BINS, "bins", "stage with a reduction whose steps each belong to one point")                  \
    X(REGROUP, "regroup", "stage with a sum whose factors can be regrouped")                        \
    X(ONLINE, "online", "stage with a sum of exponentials against their maximum")                   \
    X(NARROW, "narrow", "stage with a product of an f32 factor and a 16-bit one")                   \
    X(STACK, "stack", "stage with sums of products that share their factors")                       \
    X(HOIST, "hoist", "stage with a reduction that waits for another, or holds one")                \
    X(APART, "apart", "stage that would be fused into one that walks another way")                  \
    X(CONSUME, "consume", "scan that could run inside the stage that reads it")                     \
    X(PIECES, "pieces", "stage with a reduction whose range comes from an array of offsets")        \
    X(RUNS, "runs", "stage with a product whose factor a table chooses for each row")               \
    X(GROUPS, "groups", "stage with a product whose factor is the same for a group of rows")        \
    X(PUSH_STORES, "push", "stage that stores what its neighbouring points work out")               \
    X(PRECOMPUTE, "precompute", "stage with a costly value that many points or steps share")        \
    X(TIME_TILE, "time_tile", "array that a loop updates by a stencil")                             \
    X(KEEP, "keep", "stage that one later stage could compute for each of its tiles")               \
    X(SLABS, "slabs", "stage that could run in slabs with the stages that feed it")                 \
    X(ACCUMULATE, "accumulate", "stage with a sum over rows that another stage walks")

#define WEFT_DECISION_ENUMERATOR(id, word, subject) WEFT_##id,
typedef enum { WEFT_DECISIONS(WEFT_DECISION_ENUMERATOR) WEFT_DECISION_KINDS } weft_decision_kind;
#undef WEFT_DECISION_ENUMERATOR

typedef struct weft_decision {
    weft_decision_kind kind;
    const char *subject; /* The name of a stage as the pass found it. */
    int64_t value;       /* 0 if it is not taken. Else 1; but the KiB of slabs, or the turns of a time tile. */
    int line;            /* In a schedule's text, or 0. */
} weft_decision;

typedef WEFT_LIST(weft_decision) weft_decisions;

typedef struct weft_graph {
    weft_decisions stated;
    unsigned presumed; /* A bit for each kind that is taken where nothing is stated. */
    int64_t slab_kib;  /* The size of slabs that are presumed. */
    int time_steps;    /* The turns of time tiles that are presumed. */
    uint64_t seed;     /* If not 0, what is not stated is left to chance, for tests. */
} weft_graph;

extern const struct weft_decision_info {
    const char *word, *subject;
} weft_decision_kinds[WEFT_DECISION_KINDS];

static inline bool weft_has_size(weft_decision_kind kind)
{
    return kind == WEFT_SLABS || kind == WEFT_TIME_TILE;
}

weft_decision *weft_find_decision(weft_decisions list, weft_decision_kind kind, const char *subject); /* Or NULL. */

#endif
