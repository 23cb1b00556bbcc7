/* A store pads a chunk with zeros unless it writes a fill value, and does not tell a codec where. Those zeros must come
 * back exactly and stay out of the transform. But the field's own zeros, as where no rain fell, are cheaper within it.
 */
#ifndef WEFT_BWC_UNWRITTEN_H
#define WEFT_BWC_UNWRITTEN_H

#include "base/arena.h"
#include "bwc/kernels/portable.h"

#include <weft/bwc.h>

/* If some zeros may be unwritten, points the chunk at a copy that has a NaN in their place. Returns its bits, or 0.
 * With `marks_all`, it makes no guess about which zeros are the field's own. */
u64 weft_bwc_mark_unwritten(weft_arena *arena, weft_bwc_field *chunk, bool marks_all);

#endif
