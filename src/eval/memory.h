/* What a walker remembers of each node and each loop. */
#ifndef WEFT_EVAL_MEMORY_H
#define WEFT_EVAL_MEMORY_H

#include "eval/walk.h"

typedef WEFT_LIST(int) variable_set;

typedef struct node_memory {
    variable_set free;
    int parents;
    int64_t known_at; /* 0: never. */
    estimate value;
} node_memory;

typedef struct loop_memory {
    variable_set free; /* Without those that only the first index's end uses. */
    int64_t known_at, reached;
    int width;
    estimate *state;
    running_sum sum;
    estimate best;           /* ARGMAX and ARGMIN, with the sign turned for ARGMIN's floats. */
    double largest;          /* FOLD: the greatest magnitude that a float of its state has had. */
    double rival, own_error; /* The most that another term may be; and the greatest error of any term. */
} loop_memory;

#endif
