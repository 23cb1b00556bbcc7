/* The corrections at the end of a fast stream's body, which never leave the device. See kernels/corrections.h. */
#ifndef WEFT_BWC_CORRECTIONS_H
#define WEFT_BWC_CORRECTIONS_H

#include "bwc/body.h"
#include "bwc/field.h"

/* Adds to a body in BWC_POOL_BODY what brings the compared values within the format's bound. If many need more than a
 * step, patches are smaller: then it adds nothing, and returns false. */
bool weft_bwc_append_corrections(bwc_engine *engine, const bwc_tile *tile, bwc_value_job compared, int parameter,
                                 bwc_span *body);

/* `rest` is what follows the strands. It fetches the first lengths now, to read them while the device synthesises. */
bwc_reader weft_bwc_open_corrections(bwc_engine *engine, const bwc_tile *tile, bwc_span rest);

/* To a view of the finest resolution. */
void weft_bwc_apply_corrections(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, bwc_reader *reader);

#endif
