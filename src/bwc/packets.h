/* Packets: which passes of which code-blocks a tile's body holds, and where. */
#ifndef WEFT_BWC_PACKETS_H
#define WEFT_BWC_PACKETS_H

#include "bwc/layout.h"

typedef WEFT_LIST(bwc_piece) bwc_pieces;

/* A body, as pieces of two sources. */
typedef struct bwc_body_plan {
    i64 bytes;
    bwc_writer headers;
    bwc_pieces header_pieces, code_pieces; /* The second are from where the blocks' code_at says. */
} bwc_body_plan;

typedef struct bwc_packer bwc_packer;

bwc_packer *weft_bwc_packer(weft_arena *arena, const bwc_layout *layout);

/* `kept` has, for each of the first `layers` and each block, where the block ends after that layer. Later layers are
 * empty. The plan lasts until the next call. */
const bwc_body_plan *weft_bwc_write_packets(bwc_packer *packer, const bwc_cut *kept, int layers);

/* About the bytes that it has above an empty one. */
i64 weft_bwc_guess_first_layer(const bwc_layout *layout, const bwc_cut *kept);
i64 weft_bwc_empty_layer_bytes(const bwc_layout *layout);

/* The most that the body may have: upstream states too little in a resilient stream. */
u64 weft_bwc_body_limit(const bwc_layout *layout, u64 stated_bytes);

/* Reads a whole body, from the reader's start. Gives the needed blocks their planes, and the passes and bytes of the
 * first `layers`. Returns the pieces that bring those bytes together, at each block's code_at. */
bwc_pieces weft_bwc_read_packets(bwc_reader *body, const bwc_layout *layout, int layers);

#endif
