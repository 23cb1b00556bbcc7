/* Ways to give a loop of the at-th stage a stage of its own. The indices are those that it uses. */
#ifndef WEFT_STAGE_STORE_LOOP_H
#define WEFT_STAGE_STORE_LOOP_H

#include "stage/stage.h"

enum { WEFT_LEAST_HOISTED_TRIPS = 4 };

/* Puts a stage that stores the loop's results before the given one, and returns reads of those in terms of the indices.
 */
const weft_expr **weft_store_results(weft_pipeline *p, int at, const weft_expr *loop, weft_exprs indices, int scanned);

/* A product that is stored with a batch axis last gets a temporary with that axis first. */
bool weft_turn_batch(weft_pipeline *p, int at, const weft_expr *loop, weft_exprs indices);

/* Stores a loop that an outer one only shifts along an axis, as the first pass of a separable filter, for each place
 * that the shifts reach. */
bool weft_store_shifted(weft_pipeline *p, int at, const weft_expr *loop, weft_exprs indices);

/* As weft_store_results, but an outer loop's index that counts through several gives an axis to each that the loop
 * uses. The new stage then repeats nothing, and shows which of them belong to which factor. */
const weft_expr **weft_store_by_digits(weft_pipeline *p, int at, const weft_expr *loop, weft_exprs indices);

#endif
