/* The MQ arithmetic coder of ITU-T T.800, Annex C.
 *
 * A context holds a whole row of the state table, so that coding a symbol needs one load: Qe in bits 16 to 31, the
 * next row after the less probable symbol in bits 8 to 15, the next after the more probable one in bits 1 to 7, and
 * the more probable symbol in bit 0. Row 2s + m is state s with the more probable symbol m. */
#ifndef WEFT_BWC_KERNELS_MQ_H
#define WEFT_BWC_KERNELS_MQ_H

#include "bwc/kernels/jobs.h"

enum { MQ_HALF = 0x8000, MQ_CARRY_BIT = 27, MQ_FIRST_MARKER = 0x90 };

typedef struct bwc_mq {
    u32 width, code;
    int free_bits; /* Until the next byte moves. */
    u32 byte;      /* The encoder's pending byte, or the one that the decoder took last. */
    u32 next;      /* The one after that, which the decoder loads early. */
    int at, end;   /* The place of that byte, and the length or room of the codeword. */
    u8 *bytes;
    u32 *contexts;
    const u32 *states;
} bwc_mq;

/* Without a branch: which symbol comes next is what a processor cannot predict. */
BWC_INLINE void mq_adapt(bwc_mq *mq, int context, u32 row, u32 is_unlikely)
{
    u32 next = mq->states[(row >> (1 + 7 * is_unlikely)) & 0x7F], stays = 0 - (mq->width >> 15);
    mq->contexts[context * BWC_LANE_STRIDE] = (row & stays) | (next & ~stays);
}

/* ---- Decoding ---- */

BWC_INLINE void mq_look_ahead(bwc_mq *mq)
{
    mq->next = mq->at + 1 < mq->end ? mq->bytes[mq->at + 1] : 0xFF;
}

BWC_INLINE void mq_take_byte(bwc_mq *mq)
{
    bool is_marker = (mq->byte << 8 | mq->next) >= 0xFF00 + MQ_FIRST_MARKER;
    int is_stuffed = (mq->byte == 0xFF) & !is_marker;
    mq->byte = is_marker ? 0xFF : mq->next;
    mq->code += mq->byte << (8 + is_stuffed);
    mq->free_bits = 8 - is_stuffed;
    mq->at += !is_marker;
}

BWC_INLINE void mq_start_decoding(bwc_mq *mq)
{
    mq->at = 0;
    mq->byte = mq->end ? mq->bytes[0] : 0xFF;
    mq->code = mq->byte << 16;
    mq_look_ahead(mq);
    mq_take_byte(mq);
    mq_look_ahead(mq);
    mq->code <<= 7;
    mq->free_bits -= 7;
    mq->width = MQ_HALF;
}

/* Returns what is left of the shift. */
BWC_INLINE int mq_shift_to_byte(bwc_mq *mq, int shift)
{
    mq->code <<= mq->free_bits;
    shift -= mq->free_bits;
    mq_take_byte(mq);
    return shift;
}

BWC_INLINE u32 mq_decode(bwc_mq *mq, int context)
{
    u32 row = mq->contexts[context * BWC_LANE_STRIDE], lower = row >> 16, upper = mq->width - lower;
    u32 is_upper = (mq->code >> 16) >= lower, is_unlikely = is_upper == (upper < lower), chosen = 0 - is_upper;
    mq->code -= (lower << 16) & chosen;
    mq->width = lower ^ ((lower ^ upper) & chosen);
    mq_adapt(mq, context, row, is_unlikely);
    int shift = BWC_LEADING_ZEROS(mq->width) - 16;
    mq->width <<= shift;
    if (shift > mq->free_bits) { /* In a plain loop, a GPU would wait for the last look ahead at once. */
        shift = mq_shift_to_byte(mq, shift);
        while (shift > mq->free_bits) {
            mq_look_ahead(mq);
            shift = mq_shift_to_byte(mq, shift);
        }
        mq_look_ahead(mq);
    }
    mq->code <<= shift;
    mq->free_bits -= shift;
    return (row & 1) ^ is_unlikely;
}

/* ---- Encoding ---- */

BWC_INLINE void mq_start_encoding(bwc_mq *mq)
{
    mq->width = MQ_HALF;
    mq->code = mq->byte = 0;
    mq->free_bits = 12;
    mq->at = -1;
}

BWC_INLINE void mq_give_byte(bwc_mq *mq)
{
    if (mq->byte != 0xFF) {
        mq->byte += mq->code >> MQ_CARRY_BIT;
        mq->code &= (1U << MQ_CARRY_BIT) - 1;
    }
    if ((u32)mq->at < (u32)mq->end)
        mq->bytes[mq->at] = (u8)mq->byte;
    mq->at++;
    mq->free_bits = mq->byte == 0xFF ? 7 : 8;
    mq->byte = mq->code >> (MQ_CARRY_BIT - mq->free_bits);
    mq->code &= (1U << (MQ_CARRY_BIT - mq->free_bits)) - 1;
}

BWC_INLINE void mq_encode(bwc_mq *mq, int context, u32 symbol)
{
    u32 row = mq->contexts[context * BWC_LANE_STRIDE], lower = row >> 16, upper = mq->width - lower;
    u32 is_unlikely = (row ^ symbol) & 1, chosen = 0 - (u32)(is_unlikely == (upper < lower));
    mq->code += lower & chosen;
    mq->width = lower ^ ((lower ^ upper) & chosen);
    mq_adapt(mq, context, row, is_unlikely);
    int shift = BWC_LEADING_ZEROS(mq->width) - 16;
    mq->width <<= shift;
    while (shift >= mq->free_bits) {
        mq->code <<= mq->free_bits;
        shift -= mq->free_bits;
        mq_give_byte(mq);
    }
    mq->code <<= shift;
    mq->free_bits -= shift;
}

/* Notes the interval as it stands, for mq_shortest_prefix. */
BWC_INLINE void mq_mark(const bwc_mq *mq, bwc_mark *mark)
{
    mark->at = (u32)(mq->at + 1);
    mark->low = ((u64)mq->byte << (MQ_CARRY_BIT - mq->free_bits)) + mq->code;
    mark->width = mq->width;
    mark->free_bits = (u32)mq->free_bits;
}

BWC_INLINE void mq_flush(bwc_mq *mq)
{
    enum { PENDING_AND_REGISTER_BYTES = 5 };
    for (int k = 0; k < PENDING_AND_REGISTER_BYTES; k++) {
        mq->code <<= mq->free_bits;
        mq_give_byte(mq);
    }
}

/* The decoder continues a prefix with 1 bits, so it must end where that still lies in the marked interval. Returns at
 * least 1, and more than the room if the codeword was cut off before such an end. */
BWC_INLINE u32 mq_shortest_prefix(const bwc_mq *mq, const bwc_mark *mark)
{
    enum { SPARE_BITS = 24 }; /* The last byte may reach below the register. */
    u64 low = mark->low << SPARE_BITS, high = (mark->low + mark->width) << SPARE_BITS, value = 0;
    u64 unit = 1ULL << (MQ_CARRY_BIT + SPARE_BITS - mark->free_bits);
    for (int at = (int)mark->at - 1; at < BWC_MIN(mq->at, mq->end); at++) {
        u32 byte = at < 0 ? 0 : mq->bytes[at];
        value += byte * unit;
        if (at >= 0 && value + unit > low && value + unit <= high)
            return (u32)at + (byte != 0xFF || at == 0);
        unit >>= byte == 0xFF ? 7 : 8;
    }
    return (u32)mq->end + 1;
}

#endif
