/* The classes of dynamic sizes: which calls share a choice of schedule, and what their plan may assume.
 *
 * Where the caller made the sizes dynamic, a class reaches from one power of two to the next, and a plan assumes
 * nothing. A kernel that a family has adapted must be as fast as one of fixed sizes. Its classes are narrower, and its
 * plans know each size's range and a power of two that divides it. */
#ifndef WEFT_API_SIZES_H
#define WEFT_API_SIZES_H

#include "api/site.h"

typedef struct weft_size_class {
    int64_t least, most; /* most is -1 for a size without a value. */
    int64_t divisor;
    int64_t useful_divisor; /* A size with a greater divisor than the class's, up to this, belongs to another class. */
    bool is_tight;          /* Its plan may assume this very range, and not only the powers of two around it. */
} weft_size_class;

/* Fills a class for each dynamic size. An adapted kernel notes the sizes; the caller holds its compile_lock. */
void weft_classify_sizes(weft_kernel *kernel, const weft_site *site, weft_size_class *classes);
bool weft_sizes_are_in(const weft_kernel *kernel, const weft_site *site, const weft_size_class *classes);

weft_size_facts weft_facts_of_class(weft_size_class class);
int64_t weft_typical_of_class(weft_size_class class); /* Its greatest size that is no better aligned than the rest. */

/* A CPU's schedule follows the sizes closely, so each class needs compiling. That pays only where it shares the work
 * more evenly among the cores: not if the number of tiles stays the same, or if each core has many. */
void weft_widen_classes(const weft_kernel *kernel, weft_size_class *classes);
bool weft_plan_suits_classes(const weft_kernel *kernel, const weft_plan *plan, const weft_size_class *classes);

#endif
