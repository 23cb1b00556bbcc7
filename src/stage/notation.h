/* Stages and their expressions in the notation of the language, for explanations and dumps. Nothing is left out. */
#ifndef WEFT_STAGE_NOTATION_H
#define WEFT_STAGE_NOTATION_H

#include "stage/stage.h"

const char *weft_notate(weft_ir *ir, const weft_expr *e); /* For a size or a bound: it names no part. */
/* An indented line for each store, and then one for each long part that is used more than once. */
const char *weft_notate_stores(weft_ir *ir, const weft_stage *stage);
const char *weft_notate_pipeline(const weft_pipeline *p);

#endif
