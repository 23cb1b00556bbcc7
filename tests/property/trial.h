/* One run of a kernel at random sizes, types and layouts, with a random legal schedule, against the interpreter. */
#ifndef WEFT_TESTS_PROPERTY_TRIAL_H
#define WEFT_TESTS_PROPERTY_TRIAL_H

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>
#include <weft/weft.h>

typedef enum { TRIAL_PASSED, TRIAL_REFUSED, TRIAL_FAILED } trial_result;

int random_below(uint64_t *state, int count);

/* One of some texts, by the state of a writer. */
#define PICK(w, ...) \
    ((const char *[]){__VA_ARGS__}[random_below(&(w)->state, WEFT_COUNT(((const char *[]){__VA_ARGS__})))])

/* REFUSED: the kernel is wrong for the sizes that were drawn. A failure is printed, with all that is needed to repeat
 * it. A context without a device only compiles. `large` asks for sizes and types that suit the matrix units. */
trial_result run_trial(weft_context *context, weft_program *program, int kernel, uint64_t seed, bool large);

/* Programs of one kernel: one that varies in structure, and one that varies in types and operators. */
typedef const char *generator(weft_arena *arena, uint64_t state);
generator generate_program, generate_mixed_program;
generator generate_ranking_program; /* The first kind, with `largest` and `smallest` among its loops. */
generator generate_looping_program; /* Whole programs, with calls and blocks. */
/* Programs that differ only in their style compute the same. */
const char *spell_program(weft_arena *arena, uint64_t state, uint64_t style);
generator generate_spelled_program;

#endif
