/* One pass over every element of an output and of its baseline, for those that the interpreter should decide.
 *
 * The tolerance of an element is known only to the interpreter. So integers agree if they are equal, and floats if they
 * share half of their digits, counted from their own magnitude or from the output's median. Smaller differences are
 * still ranked, since a wrong element is likely to differ by more than any right one. */
#ifndef WEFT_EVAL_SUSPECTS_H
#define WEFT_EVAL_SUSPECTS_H

#include "base/arena.h"
#include "eval/eval.h"

typedef enum {
    SUSPECT_UNWRITTEN, /* It differs, and holds the poison. */
    SUSPECT_DIFFERENT, /* It does not agree. */
    SUSPECT_ABSOLUTE,  /* It agrees, and is ranked by the measure of agreement. */
    SUSPECT_RELATIVE,  /* It agrees, and is ranked by its own magnitude alone, which may be far below the median. */
    SUSPECT_NAN,       /* It agrees, or there is no baseline. These are ranked at random, */
    SUSPECT_INFINITE,  /* and so are these. */
    SUSPECT_KIND_COUNT
} suspect_kind;

typedef struct suspect {
    int64_t offset;
    double rank;
} suspect;

typedef struct output_pair {
    const weft_tensor *tensor;
    int64_t count;
    const void *got, *baseline; /* The second may be NULL. */
    double share;               /* From weft_agreement_share. */
    /* Set by weft_find_suspects: */
    double median;
    int64_t different;
    WEFT_LIST(suspect) suspects[SUSPECT_KIND_COUNT]; /* Some of each kind from all parts of the array, highest first. */
} output_pair;

/* The root of the rounding unit of the narrowest float that the kernel computes. Both throw (see base/arena.h). */
double weft_agreement_share(weft_arena *arena, const weft_tree *tree, unsigned math);
void weft_find_suspects(weft_arena *arena, output_pair *pair, weft_watch *watch);
bool weft_agrees_at(const output_pair *pair, int64_t offset); /* Needs the baseline and the median. */

weft_type weft_stored_type(const weft_tensor *output); /* To read it as. A kernel stores a bool as the byte 0 or 1. */

#endif
