/* The interpreter, and the check of a result against it. Both walk the typed tree and share nothing with the compiler.
 *
 * `sizes` holds the tree's dynamic sizes (NULL if it has none), which weft_tree_check_sizes has accepted. A list of
 * arrays has one address for each of the tree's parameters, in host memory: dense, last axis fastest, in the
 * parameter's own type, a scalar too. The address of an empty array may be NULL. */
#ifndef WEFT_EVAL_EVAL_H
#define WEFT_EVAL_EVAL_H

#include "lang/tree.h"
#include "runtime/watch.h"

/* Runs the tree in the language's own precision. `max_iterations` is as in weft_call. Fails with WEFT_ERR_BOUNDS or
 * WEFT_ERR_MEMORY, or if the thread's watch stops it, and then leaves the outputs partly written. */
weft_status weft_interpret(const weft_tree *tree, const int64_t *sizes, void *const *arrays, int64_t max_iterations,
                           weft_diag *diag);

/* What the outputs must be for certain inputs: sampled values in higher precision, each with a bound on its error. */
typedef struct weft_reference weft_reference;

enum { WEFT_WORK_PER_SECOND = 60000000 }; /* Operations of the interpreter on one core, roughly. */

/* What the interpreter may spend. It leaves out the elements that would take more. */
typedef struct weft_effort {
    int64_t work;    /* In operations. Up to a second's worth goes to sampling, and the rest only to costly elements. */
    double deadline; /* By weft_clock_seconds; 0: none. */
    weft_watch *watch;      /* Fails the call with WEFT_ERR_INTERRUPTED; may be NULL. */
    int64_t max_iterations; /* As in weft_call. */
} weft_effort;

/* Reads the inputs (an array that is updated in place: as it is before the run) and ignores the other addresses. Those
 * arrays, the sizes and the tree must outlive the reference. `math` holds the WEFT_MATH_ flags that the results are
 * computed with, and `seed` picks the samples. Fails with WEFT_ERR_BOUNDS if an element that it evaluates reads outside
 * an array. */
weft_status weft_reference_create(const weft_tree *tree, const int64_t *sizes, const void *const *inputs, unsigned math,
                                  uint64_t seed, const weft_effort *effort, weft_reference **out, weft_diag *diag);
void weft_reference_destroy(weft_reference *reference);           /* Accepts NULL. */
bool weft_reference_is_complete(const weft_reference *reference); /* It has a value for every element. */

/* What an output that is not an input is filled with before a run, so that an element that is not written shows. It is
 * a NaN in every float type. A baseline's is different, so that an element that neither run writes shows too. */
uint8_t weft_poison_byte(weft_type type, bool is_baseline);

typedef struct weft_comparison {
    int64_t elements;    /* In all the outputs. */
    int64_t compared;    /* Those that were held to the interpreter's value. */
    int64_t agreed;      /* Of the others, those that agree with the baseline. */
    int64_t undecided;   /* Evaluated, but rounding or the order of writes may legally give them any value. */
    int64_t unexplained; /* They differ from the baseline, and the interpreter cannot say that they may. */
    int64_t wrong;
    double worst; /* The largest error, as a share of its element's tolerance. */
    bool is_baseline_wrong;
} weft_comparison;

/* Compares the outputs with the reference's samples. Unless that is complete, it also compares every element with
 * `baseline`, which is NULL or what another schedule gave for the same inputs, and adds to the samples the elements
 * that differ the most or are not finite. Reads the outputs of both lists, and ignores the other addresses.
 *
 * Fails with WEFT_ERR_CHECK if an element is wrong, and else with WEFT_ERR_UNVERIFIED if some output is not shown to be
 * right. It fills `comparison` then too. Fails with WEFT_ERR_BOUNDS as weft_reference_create does. */
weft_status weft_reference_compare(weft_reference *reference, const void *const *outputs, const void *const *baseline,
                                   const weft_effort *effort, weft_comparison *comparison, weft_diag *diag);

#endif
