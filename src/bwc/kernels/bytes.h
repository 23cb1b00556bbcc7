/* Moving and checking bytes, at any alignment. */
#ifndef WEFT_BWC_KERNELS_BYTES_H
#define WEFT_BWC_KERNELS_BYTES_H

#include "bwc/kernels/jobs.h"

BWC_INLINE void copy_bytes(u8 *__restrict__ to, const u8 *__restrict__ from, i64 count, int lane)
{
    BWC_INDEPENDENT
    for (i64 k = lane; k < count; k += BWC_TEAM)
        to[k] = from[k];
}

BWC_INLINE void copy_pieces(const bwc_copy_job *job, i64 item, bwc_team team)
{
    bwc_piece piece = job->pieces[item];
    copy_bytes(job->to + piece.to, job->from + piece.from, piece.bytes, team.lane);
}

BWC_INLINE void bwc_store_big_endian(u8 *bytes, u64 number, int count)
{
    for (; count--; number >>= 8)
        bytes[count] = (u8)number;
}

/* The checksum is a sum of these, so that it can be taken in any order. The mixing is SplitMix64's, which is one to
 * one: damage within a single word always shows. */
BWC_INLINE u64 bwc_checksum_term(const u8 *bytes, i64 count, i64 at)
{
    u64 word = 0;
    if (at + 8 <= count) {
#if !defined(BWC_ON_GPU) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
        memcpy(&word, bytes + at, sizeof word);
#else
        BWC_UNROLL
        for (int k = 0; k < 8; k++)
            word |= (u64)bytes[at + k] << 8 * k;
#endif
    } else {
        for (int k = 0; at + k < count; k++)
            word |= (u64)bytes[at + k] << 8 * k;
    }
    word += (u64)(at + count) * 0x9E3779B97F4A7C15ULL;
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL;
    word = (word ^ word >> 27) * 0x94D049BB133111EBULL;
    return word ^ word >> 31;
}

BWC_INLINE void sum_bytes(const bwc_sum_job *job, i64 item, bwc_team team)
{
    i64 start = item * BWC_SUM_ITEM_BYTES, end = BWC_MIN(start + BWC_SUM_ITEM_BYTES, job->count);
    u64 sum = 0;
    for (i64 at = start + 8 * team.lane; at < end; at += 8 * BWC_TEAM)
        sum += bwc_checksum_term(job->bytes, job->count, at);
    bwc_team_add(job->sum, sum, team.lane);
}

#endif
