/* Several values as one, which an index chooses among. The parts of an interleaved array become one access. */
#ifndef WEFT_STAGE_INTERLEAVE_H
#define WEFT_STAGE_INTERLEAVE_H

#include "stage/stage.h"

enum { WEFT_MOST_INTERLEAVED = 8 };

/* cases[part->expr], for an index that counts from 0 to a constant. What the cases share is taken once, and reads that
 * differ in their subscripts become one. Sets `branches` if it still selects between values that come from memory. */
const weft_expr *weft_choose_case(weft_ir *ir, const weft_var *part, const weft_expr *const *cases, bool *branches);

bool weft_holds_pairs(const weft_buffer *buffer); /* Its last axis is two neighbours in memory. */
/* If the read takes whole pairs in order along the axis, but the index decides which part comes first: the read that
 * takes them as they lie. Else NULL. */
const weft_expr *weft_unswapped(weft_ir *ir, const weft_expr *read, const weft_var *axis, const weft_var *index);

bool weft_chooses_by(weft_ir *ir, const weft_expr *e, const weft_var *index); /* Between values from memory. */

/* If the stage has one store to each of its arrays for each value of `part`, gives it with a single one that uses the
 * part. Else NULL. The part is not yet an axis. */
weft_stage *weft_interleave_stores(weft_ir *ir, const weft_stage *stage, const weft_var *part);

/* Makes the part the fastest digit of an axis. Gives the substitution for what used the old axis or the part. */
weft_rewriter weft_widen_axis(weft_ir *ir, weft_stage *stage, int axis, const weft_var *part);

#endif
