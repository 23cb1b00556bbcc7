/* The MQ arithmetic coder of ITU-T T.800, Annex C.
 *
 * A context holds a whole row of the state table, so that coding a symbol needs one load: Qe in bits 16 to 31, the
 * next row after the less probable symbol in bits 8 to 15, the next after the more probable one in bits 1 to 7, and
 * the more probable symbol in bit 0. Row 2s + m is state s with the more probable symbol m.
 *
 * A symbol leaves its renormalisation to the next, so that this overlaps with the search for a context. On a GPU it
 * moves a byte without a branch, which some lane of a warp would nearly always take. */
#ifndef WEFT_BWC_KERNELS_MQ_H
#define WEFT_BWC_KERNELS_MQ_H

#include "bwc/kernels/block_jobs.h"

enum { MQ_HALF = 0x8000, MQ_CARRY_BIT = 27, MQ_FIRST_MARKER = 0x90, MQ_SHORT_BYTE = 7 };

typedef struct bwc_mq {
    u32 width, code;
    int shift;     /* What the code still owes. Once settled, it moves at most one byte. */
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
    mq->shift = BWC_LEADING_ZEROS(mq->width) - 16;
    mq->width <<= mq->shift;
}

/* ---- Decoding ---- */

BWC_INLINE u32 mq_byte_at(const bwc_mq *mq, int at)
{
    return at < mq->end ? mq->bytes[at] : 0xFF;
}

BWC_INLINE void mq_shift_in(bwc_mq *mq, int shift)
{
    mq->code <<= shift;
    mq->free_bits -= shift;
    bool takes = mq->free_bits < 0, is_marker = (mq->byte << 8 | mq->next) >= 0xFF00 + MQ_FIRST_MARKER;
    if (BWC_TEAM == 1 && !takes)
        return;
    int is_stuffed = (mq->byte == 0xFF) & !is_marker;
    bool advances = takes & !is_marker;
    mq->byte = advances ? mq->next : mq->byte;
    mq->code += bwc_select(takes, mq->byte << ((8 + is_stuffed - mq->free_bits) & 31), 0);
    mq->free_bits += takes ? 8 - is_stuffed : 0;
    mq->at += advances;
    mq->next = advances ? 0xFF : mq->next;
    if (advances & (mq->at + 1 < mq->end))
        mq->next = mq->bytes[(u32)mq->at + 1];
}

BWC_INLINE void mq_start_decoding(bwc_mq *mq)
{
    mq->at = mq->free_bits = 0;
    mq->byte = mq_byte_at(mq, 0);
    mq->next = mq_byte_at(mq, 1);
    mq->code = mq->byte << 16;
    mq->shift = 7;
    mq->width = MQ_HALF;
}

BWC_INLINE u32 mq_decode(bwc_mq *mq, int context)
{
    mq_shift_in(mq, mq->shift);
    u32 row = mq->contexts[context * BWC_LANE_STRIDE], lower = row >> 16, upper = mq->width - lower;
    u32 is_upper = (mq->code >> 16) >= lower, is_unlikely = is_upper == (upper < lower), chosen = 0 - is_upper;
    mq->code -= (lower << 16) & chosen;
    mq->width = lower ^ ((lower ^ upper) & chosen);
    mq_adapt(mq, context, row, is_unlikely);
    return (row & 1) ^ is_unlikely;
}

/* ---- Encoding ---- */

BWC_INLINE void mq_start_encoding(bwc_mq *mq)
{
    mq->width = MQ_HALF;
    mq->code = mq->byte = 0;
    mq->shift = 0;
    mq->free_bits = 12;
    mq->at = -1;
}

BWC_INLINE void mq_shift_out(bwc_mq *mq, int shift)
{
    bool gives = shift >= mq->free_bits;
    int before = BWC_MIN(shift, mq->free_bits);
    mq->code <<= before;
    mq->free_bits -= shift;
    if (BWC_TEAM == 1 && !gives)
        return;
    u32 carry = mq->byte == 0xFF ? 0 : mq->code >> MQ_CARRY_BIT, given = mq->byte + carry;
    u32 code = mq->code - (carry << MQ_CARRY_BIT), bits = given == 0xFF ? 7 : 8, next = code >> (MQ_CARRY_BIT - bits);
    if (gives & ((u32)mq->at < (u32)mq->end))
        mq->bytes[(u32)mq->at] = (u8)given;
    mq->at += gives;
    mq->free_bits += gives ? (int)bits : 0;
    mq->byte = bwc_select(gives, next, mq->byte);
    mq->code = bwc_select(gives, (code - (next << (MQ_CARRY_BIT - bits))) << (shift - before), mq->code);
}

BWC_INLINE void mq_encode(bwc_mq *mq, int context, u32 symbol)
{
    mq_shift_out(mq, mq->shift);
    u32 row = mq->contexts[context * BWC_LANE_STRIDE], lower = row >> 16, upper = mq->width - lower;
    u32 is_unlikely = (row ^ symbol) & 1, chosen = 0 - (u32)(is_unlikely == (upper < lower));
    mq->code += lower & chosen;
    mq->width = lower ^ ((lower ^ upper) & chosen);
    mq_adapt(mq, context, row, is_unlikely);
}

/* Between two symbols. It has a branch, so it is best after all else that follows from the first. */
BWC_INLINE void mq_settle(bwc_mq *mq, bool encodes)
{
    for (; __builtin_expect(mq->shift > MQ_SHORT_BYTE, 0); mq->shift -= MQ_SHORT_BYTE)
        encodes ? mq_shift_out(mq, MQ_SHORT_BYTE) : mq_shift_in(mq, MQ_SHORT_BYTE);
}

/* Notes the interval as it stands, for mq_shortest_prefix. */
BWC_INLINE void mq_mark(bwc_mq *mq, bwc_mark *mark)
{
    mq_shift_out(mq, mq->shift);
    mq->shift = 0;
    mark->at = (u32)(mq->at + 1);
    mark->low = ((u64)mq->byte << (MQ_CARRY_BIT - mq->free_bits)) + mq->code;
    mark->width = mq->width;
    mark->free_bits = (u32)mq->free_bits;
}

BWC_INLINE void mq_flush(bwc_mq *mq)
{
    enum { PENDING_AND_REGISTER_BYTES = 5 };
    for (int k = 0; k < PENDING_AND_REGISTER_BYTES; k++)
        mq_shift_out(mq, mq->free_bits);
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
