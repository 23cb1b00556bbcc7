/* What a walker remembers of each node and each loop. */
#ifndef WEFT_EVAL_MEMORY_H
#define WEFT_EVAL_MEMORY_H

#include "eval/ranks.h"

typedef WEFT_LIST(int) variable_set;

typedef struct node_memory {
    variable_set free;
    int parents;
    int64_t known_at; /* 0: never. */
    estimate value;
    const access_fault *fault;
} node_memory;

typedef WEFT_LIST(struct loop_memory) checkpoint_list;

typedef struct loop_memory {
    variable_set free;            /* Without those that only the bound uses toward which the first index runs. */
    bool runs_down;               /* Its start moves, as in a suffix sum. */
    checkpoint_list *checkpoints; /* NULL until it is asked for fewer steps than it has taken. */
    int64_t known_at;
    uint64_t reached; /* The steps of the first index that it has taken. */
    const access_fault *fault;
    int width;
    estimate *state;
    running_sum sum;
    estimate best;           /* ARGMAX and ARGMIN, with the sign turned for ARGMIN's floats. */
    double largest;          /* FOLD: the greatest magnitude that a float of its state has had. */
    double rival, own_error; /* The most that another term may be; and the greatest error of any term. */
    ranking sorted;          /* LARGEST and SMALLEST */
} loop_memory;

void weft_add_checkpoint(weft_arena *arena, loop_memory *memory);
/* Goes to that checkpoint, or to the last, unless the memory itself lies between it and `steps`. */
void weft_resume_loop(loop_memory *memory, uint64_t steps, uint64_t checkpoint);

#endif
