/* The inside of a reference, for its sampling and for the comparisons that add to its samples. */
#ifndef WEFT_EVAL_REFERENCE_H
#define WEFT_EVAL_REFERENCE_H

#include "eval/demand.h"
#include "eval/eval.h"

typedef struct sample {
    int64_t offset;
    estimate expected;
} sample;

typedef struct sampled_output {
    extent shape;
    WEFT_LIST(sample) samples; /* Once sorted: by offset, and no two alike. */
    int64_t drawn, decided;    /* Of the samples that were drawn at random. */
} sampled_output;

struct weft_reference {
    weft_arena arena;
    const weft_tree *tree;
    sampled_output *params;
    demand demand;      /* Started if its `latest` is set. */
    weft_arena scratch; /* The demand's. */
    weft_diag fault;    /* The first subscript that it found outside an array. */
};

/* Allows the demand so much more work. */
void weft_allow_work(weft_reference *reference, const weft_effort *effort, int64_t work);
/* Appends a sample. Returns false if it would take too much, or after a fault. It throws in the reference's arena. */
bool weft_take_sample(weft_reference *reference, int param, int64_t offset);
void weft_sort_samples(sampled_output *output);
const sample *weft_find_sample(const sampled_output *output, int sorted_count, int64_t offset); /* Or NULL. */
/* ensemble.c: for a tree with blocks, every element of the outputs, or none if that takes too much. */
void weft_sample_by_ensemble(weft_reference *reference, const weft_effort *effort, uint64_t seed);
/* The fault, or else an interruption. */
weft_status weft_sampling_status(const weft_reference *reference, const weft_effort *effort, weft_diag *diag);

#endif
