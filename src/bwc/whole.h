/* A tile that stores its whole values in the delta code, and needs no transform: every tile of a compact stream, and
 * those of the other streams for which that is smaller. The values pass through the host. */
#ifndef WEFT_BWC_WHOLE_H
#define WEFT_BWC_WHOLE_H

#include "bwc/specials.h"

/* Returns one parameter's code, in the engine's scratch memory. With a bound above 0, the ordinary values are first
 * rounded to a lattice, and `most_bytes` is the raw size. Else it is zstd's, and `specials` may be NULL. */
weft_bytes weft_bwc_write_whole(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int parameter,
                                const bwc_specials *specials, bwc_bound bound, i64 *most_bytes);

/* Of all parameters. The view is of that resolution, for which the values are sampled. */
void weft_bwc_read_whole(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int resolution,
                         weft_bytes code);

#endif
