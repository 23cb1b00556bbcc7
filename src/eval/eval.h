/* The interpreter, and the check of a result against it. Both walk the typed tree and share nothing with the compiler.
 *
 * `sizes` holds the tree's dynamic sizes (NULL if it has none), which weft_tree_check_sizes has accepted. A list of
 * arrays has one address for each of the tree's parameters, in host memory: dense, last axis fastest, in the
 * parameter's own type, a scalar too. The address of an empty array may be NULL. */
#ifndef WEFT_EVAL_EVAL_H
#define WEFT_EVAL_EVAL_H

#include "lang/tree.h"

/* Runs the tree in the language's own precision. Fails with WEFT_ERR_BOUNDS or WEFT_ERR_MEMORY, and then leaves the
 * outputs partly written. */
weft_status weft_interpret(const weft_tree *tree, const int64_t *sizes, void *const *arrays, weft_diag *diag);

/* What the outputs must be for certain inputs: values in higher precision, each with a bound on its error. */
typedef struct weft_reference weft_reference;

typedef struct weft_reference_options { /* {0} gives the defaults. */
    unsigned math;                      /* The WEFT_MATH_ flags that the results are computed with. */
    uint64_t seed;                      /* Picks the sampled elements. */
    int64_t work;                       /* Operations to spend before sampling stops; 0: about a second's worth. */
    int threads;                        /* That may share a long sum; 0: one. */
} weft_reference_options;

/* Reads the inputs (an array that is updated in place: as it is before the run) and ignores the other addresses. The
 * reference keeps no pointer to them; the tree must outlive it. Fails with WEFT_ERR_BOUNDS if an element that it
 * evaluates reads outside an array, or with WEFT_ERR_MEMORY. */
weft_status weft_reference_create(const weft_tree *tree, const int64_t *sizes, const void *const *inputs,
                                  const weft_reference_options *options, weft_reference **out, weft_diag *diag);
void weft_reference_destroy(weft_reference *reference); /* Accepts NULL. */

typedef struct weft_comparison {
    int64_t elements;  /* In all the outputs. */
    int64_t compared;  /* Those that were held to a value. */
    int64_t undecided; /* Sampled, but rounding or the order of writes may legally give them any value. */
    int64_t wrong;
    /* The compared element with the largest error for its tolerance; param is -1 if there is none. */
    int param;
    int64_t index[WEFT_MAX_RANK];
    double got, expected, tolerance;
} weft_comparison;

/* Reads the outputs and ignores the other addresses. Fails with WEFT_ERR_CHECK and a message about the worst element.
 * Fills comparison either way, unless it is NULL. Threads may share a reference. */
weft_status weft_reference_compare(const weft_reference *reference, const void *const *outputs,
                                   weft_comparison *comparison, weft_diag *diag);

#endif
