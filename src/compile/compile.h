/* The compiler's door: a typed tree and a schedule in, a plan out.
 *
 * Every function allocates in the arena and throws (see base/arena.h). Threads may share a request, each with an arena
 * of its own. Results point into the tree, which must outlive them. Schedules travel as text. */
#ifndef WEFT_COMPILE_COMPILE_H
#define WEFT_COMPILE_COMPILE_H

#include "base/arena.h"
#include "base/machine.h"
#include "compile/plan.h"
#include "lang/tree.h"

enum { WEFT_FULL_ALIGN_BYTES = 16 };

/* How a parameter lies in memory. All zero means: dense, last axis fastest, fully aligned; a scalar input by value. */
typedef struct weft_param_layout {
    bool strided;
    int64_t strides[WEFT_MAX_RANK]; /* If strided: in elements; 0 and negative ones too. */
    uint8_t spans[WEFT_MAX_RANK];   /* A stride is multiplied by the dim of each axis that has a bit here. */
    bool misaligned;                /* Its address is a multiple of the element's size, not of WEFT_FULL_ALIGN_BYTES. */
    bool in_memory;                 /* A scalar input passed by address, as scalar outputs always are. */
} weft_param_layout;

typedef struct weft_size_facts {
    int64_t least, most, divisor;
} weft_size_facts;

typedef struct weft_request {
    const weft_tree *tree;
    weft_machine machine;
    unsigned math; /* WEFT_MATH_ flags. */
    bool deterministic;
    const weft_param_layout *layouts; /* One for each parameter, or NULL. What is written overlaps nothing else. */
    /* For each dynamic size, a value to choose schedules for, or NULL. A plan is right for every value. */
    const int64_t *typical_sizes;
    const weft_size_facts
        *size_facts;              /* For each dynamic size, or NULL. With them, a plan is right only where they hold. */
    struct weft_rewrite_log *log; /* NULL, or one for the rewrites of expressions. Then threads may not share this. */
} weft_request;

/* With a NULL schedule, takes the cost model's. Throws WEFT_ERR_SCHEDULE for one that is malformed or illegal, and
 * WEFT_ERR_SOURCE for an access that is provably outside its array. */
const weft_plan *weft_compile(weft_arena *arena, const weft_request *request, const char *schedule);

/* The program as it stands after a pass, for people. Throws WEFT_ERR_ARGUMENT, with their names, if there is none. */
const char *weft_dump_after(weft_arena *arena, const weft_request *request, const char *schedule, const char *pass);

/* The plan of a schedule to check another against, at the typical sizes. `first` is the schedule of that one's plan, or
 * NULL. It is simpler than the default if that is quick enough and its workspace fits. */
const weft_plan *weft_compile_second(weft_arena *arena, const weft_request *request, const char *first,
                                     int64_t most_workspace_bytes);

/* Schedules that take other decisions than the default does, with the most promising first. They give no choices. */
weft_strings weft_search_stagings(weft_arena *arena, const weft_request *request);

/* Legal schedules that differ from `base` in one stage. The seeds are far apart, and the most promising comes first;
 * the neighbours are one step from base. */
weft_strings weft_search_seeds(weft_arena *arena, const weft_request *request, const char *base, int stage);
weft_strings weft_search_neighbours(weft_arena *arena, const weft_request *request, const char *base, int stage);

/* A legal schedule that depends only on the request and the seed, with no regard for speed. */
const char *weft_search_random(weft_arena *arena, const weft_request *request, uint64_t seed);

#endif
