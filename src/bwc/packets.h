/* Packets: which passes of which code-blocks a tile's body holds, and where. */
#ifndef WEFT_BWC_PACKETS_H
#define WEFT_BWC_PACKETS_H

#include "bwc/block_set.h"
#include "bwc/layout.h"

/* Writes a body on the device, a layer at a time. */
typedef struct bwc_packer {
    bwc_packet_job job; /* The caller sets the kept passes. */
    i64 cleared_bytes;  /* From the job's tags on. */
    bwc_span body;      /* So far. */
    i64 tried_bytes;    /* Of the next layer. */
} bwc_packer;

bwc_packer weft_bwc_packer(bwc_engine *engine, const bwc_layout *layout, const bwc_block_set *set);

/* Returns the bytes that the body would have with the next layer. */
i64 weft_bwc_try_layer(bwc_engine *engine, bwc_packer *packer);
void weft_bwc_write_layer(bwc_engine *engine, bwc_packer *packer); /* The one that was tried last. */

i64 weft_bwc_empty_layer_bytes(const bwc_layout *layout);

/* The most that the body may have: upstream states too little in a resilient stream. */
u64 weft_bwc_body_limit(const bwc_layout *layout, u64 stated_bytes);

/* Reads a whole body, from the reader's start. Gives the needed blocks their planes, and the passes and bytes of the
 * first `layers`. Returns the pieces that bring those bytes together, at each block's code_at; with one layer there are
 * none, and that is a place in the body. */
bwc_pieces weft_bwc_read_packets(bwc_reader *body, const bwc_layout *layout, int layers);

#endif
