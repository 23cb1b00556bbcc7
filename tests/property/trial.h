/* One run of a kernel at random sizes, types and layouts, with a random legal schedule, against the interpreter. */
#ifndef WEFT_TESTS_PROPERTY_TRIAL_H
#define WEFT_TESTS_PROPERTY_TRIAL_H

#include <stdbool.h>
#include <stdint.h>
#include <weft/weft.h>

typedef enum { TRIAL_PASSED, TRIAL_REFUSED, TRIAL_FAILED } trial_result;

int random_below(uint64_t *state, int count);

/* REFUSED: the kernel is wrong for the sizes that were drawn. A failure is printed, with all that is needed to repeat
 * it. A context without a device only compiles. `large` asks for sizes and types that suit the matrix units. */
trial_result run_trial(weft_context *context, weft_program *program, int kernel, uint64_t seed, bool large);

/* A program of one kernel, for free(). */
char *generate_program(uint64_t seed);

#endif
