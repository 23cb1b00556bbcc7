#ifndef WEFT_TESTS_GRAD_HARNESS_H
#define WEFT_TESTS_GRAD_HARNESS_H

#include "base/arena.h"

#include <weft/weft.h>

/* Compares a kernel's derived gradient, run on the target, with central differences from the interpreter, in f64 and
 * along a random direction of each input. Fails the test if they differ. Returns false if the kernel cannot be tested:
 * it is too steep for differences, or is refused since no size bounds what its gradient must store.
 *
 * Each size is from 4 to 7. An integer array holds 0 to 3, and rises if it is called `start`. `steps` is 47. */
bool check_gradient(const char *target, weft_program *program, const char *name, uint64_t seed, bool saves);

const char *random_program(weft_arena *arena, uint64_t seed); /* Its kernel is k. */

#endif
