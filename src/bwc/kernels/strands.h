/* The kernels of the fast stream. A strand is some hundred quads of a subband, which one lane codes. A quad is
 * four neighbours in x, and a strand runs down the rows: so neighbouring lanes touch neighbouring memory. */
#if !defined(WEFT_BWC_KERNELS_STRANDS_H) && defined(BWC_SINGLE)
#define WEFT_BWC_KERNELS_STRANDS_H

#include "bwc/kernels/bytes.h"
#include "bwc/kernels/strand_coder.h"

#define STRAND_ROUNDING 0.375F
/* Among small neighbours a 1 costs more bits, so it has to be nearer to be worth them. */
#define LONELY_ROUNDING 0.2F
#define LONELY_SUM 2.0F
enum { SEED_BITS = 5, OFFSET_PARTS = 32, OFFSET = 3 }; /* A magnitude stands for OFFSET / OFFSET_PARTS more. */

typedef struct strand_walk {
    const bwc_strand_band *band;
    int orientation, first_x, first_row, rows, quads;
    int run, width; /* The quads that a plain step still reaches, and the samples in each of them. */
    float *place;
} strand_walk;

BWC_INLINE strand_walk find_strand(const bwc_strand_job *job, int strand)
{
    int low = 0, high = job->band_count - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (job->bands[middle].first_strand <= strand)
            low = middle;
        else
            high = middle - 1;
    }
    const bwc_strand_band *band = &job->bands[low];
    int within = strand - band->first_strand, first_x = within % band->across * band->columns * BWC_QUAD;
    int first_row = within / band->across * band->rows;
    int rows = BWC_MIN(band->rows, band->size[1] * band->size[2] * band->size[3] - first_row);
    int columns = BWC_MIN(band->columns, (band->size[0] - first_x - 1) / BWC_QUAD + 1);
    strand_walk walk = {band, band->orientation, first_x, first_row, rows, rows * columns, 0, 0, job->grid};
    return walk;
}

/* Goes to a quad, which is the one after the last in the direction of the walk, or the first. */
BWC_INLINE void walk_to(strand_walk *walk, const bwc_strand_job *job, u32 quad, bool is_forward)
{
    if (walk->run > 0) {
        walk->run--;
        walk->place += is_forward ? job->strides[1] : -job->strides[1];
        return;
    }
    const int *size = walk->band->size;
    u32 column = quad / (u32)walk->rows, down = quad - column * walk->rows, row = walk->first_row + down;
    u32 slice = row / (u32)size[1], y = row - slice * size[1], t = slice / (u32)size[2];
    int x = walk->first_x + (int)column * BWC_QUAD;
    walk->run = (int)(is_forward ? BWC_MIN(size[1] - 1 - y, walk->rows - 1 - down) : BWC_MIN(y, down));
    walk->width = BWC_MIN(size[0] - x, (int)BWC_QUAD);
    walk->place = job->grid + walk->band->origin + x + bwc_row_offset(job->strides, y, slice - t * size[2], t);
}

BWC_INLINE bool is_whole_quad(const strand_walk *walk)
{
    return walk->width == BWC_QUAD && (u64)walk->place % sizeof(real_quad) == 0;
}

/* A coefficient stays below 4, times 2 for each high-pass axis; so with this floor no magnitude overflows. */
BWC_INLINE float band_step(const strand_walk *walk, float step)
{
    return BWC_MAX(step * walk->band->step, 0x1p-22F * (float)(1 << BWC_ONES(walk->orientation)));
}

/* Along a high-pass axis, neighbours tend to differ. So a stored sign is the true one times this. */
BWC_INLINE int sign_factor(const strand_walk *walk, int quad, int k)
{
    return (1 - (walk->orientation & quad << 1 & 2)) * (1 - 2 * (walk->orientation & k & 1));
}

BWC_INLINE real_quad load_quad(const strand_walk *walk)
{
    if (is_whole_quad(walk))
        return *(const real_quad *)walk->place;
    real_quad real;
    BWC_UNROLL
    for (int k = 0; k < BWC_QUAD; k++)
        real.values[k] = k < walk->width ? walk->place[k] : 0;
    return real;
}

/* `beside` carries the sum of the magnitudes from one quad to the next. */
BWC_INLINE strand_quad quantise_quad(const strand_walk *walk, int index, real_quad real, float scale, float *beside)
{
    float sum = (fabsf(real.values[0]) + fabsf(real.values[1]) + fabsf(real.values[2]) + fabsf(real.values[3])) * scale;
    float lonely_above = sum + *beside - LONELY_SUM;
    *beside = sum;
    strand_quad quad;
    BWC_UNROLL
    for (int k = 0; k < BWC_QUAD; k++) {
        float magnitude = fabsf(real.values[k]) * scale;
        magnitude += magnitude > lonely_above ? LONELY_ROUNDING : STRAND_ROUNDING;
        quad.magnitudes[k] = (u32)(int)BWC_MIN(magnitude, (float)MAX_MAGNITUDE);
        quad.signs[k] = ((int)bwc_float_bits(real.values[k]) >> 31 | 1) * sign_factor(walk, index, k) *
                        (int)BWC_MIN(quad.magnitudes[k], 1U);
    }
    sum_up_quad(&quad);
    return quad;
}

/* What stands in for the two quads before a strand. */
BWC_INLINE strand_quad seed_quad(u32 seed)
{
    u32 magnitude = (1U << BWC_MIN(seed, (u32)MAGNITUDE_BITS)) >> 1;
    strand_quad quad = {{magnitude, magnitude, magnitude, magnitude}, {0, 0, 0, 0}, BWC_QUAD * magnitude, 0};
    return quad;
}

/* Codes one of so many segments of a strand. Returns its bits, or 0 if every magnitude is 0.
 *
 * While a quad is coded, the second before it is quantised, and the third is on its way from memory. */
BWC_INLINE u32 encode_strand(const bwc_strand_job *job, const bwc_pushing_tables *tables, int strand, float step,
                             int segment, int segments, u32 *slot)
{
    enum { PREFETCHED_ROWS = 4 };
    strand_walk walk = find_strand(job, strand);
    float scale = 1 / band_step(&walk, step), beside = 0;
    walk_to(&walk, job, 0, false);
    real_quad ahead = load_quad(&walk);
    u32 seed = bwc_bit_length((quantise_quad(&walk, 0, ahead, scale, &beside).sum + 1) / 4);
    strand_quad last = seed_quad(seed), earlier = last;
    strand_writer writer = {0, 0, 0, 0, BWC_STATES, slot};
    u32 any = 0, widths = 0; /* Of the four quads, four bits each. */
    int first = walk.quads * segment / segments, end = walk.quads * (segment + 1) / segments;
    for (int quad = end + 2; quad >= first; quad--) {
        strand_quad own = last;
        last = earlier;
        earlier = quad >= 2 && quad < end + 2 ? quantise_quad(&walk, quad - 2, ahead, scale, &beside) : seed_quad(seed);
        widths >>= 4;
        if (quad >= 3) {
            walk_to(&walk, job, quad - 3, false);
            ahead = load_quad(&walk);
            bwc_prefetch(walk.place, -PREFETCHED_ROWS * job->strides[1] * (i64)sizeof(float));
            widths |= (u32)walk.width << 12;
        }
        if (quad >= end)
            continue;
        push_quad(&writer, tables, &own, &last, &earlier, (int)(widths & 0xF));
        any |= own.sum;
    }
    push_bits(&writer, writer.state - BWC_STATES, BWC_STATE_BITS);
    push_bits(&writer, 1U << SEED_BITS | seed, SEED_BITS + 1);
    store_word(&writer);
    if (slot)
        slot[writer.words] = bwc_funnel_left(0, writer.newer, writer.held);
    return any ? 32 * writer.words + writer.held : 0;
}

/* A segment is done sooner than a strand. Neighbouring lanes try it with different steps, and so share its loads. */
BWC_INLINE void try_strands(const bwc_strand_job *job, i64 item, bwc_team team)
{
    enum { SURPLUS_BITS = 13 }; /* Each segment counts a strand's seed and state, and has only a share in them. */
    i64 index = item * BWC_TEAM + team.lane, segment = index / job->trials * job->every + job->every / 2;
    int trial = (int)(index % job->trials);
    float step = 0;
    BWC_UNROLL
    for (int k = 0; k < BWC_MAX_TRIALS; k++) /* A variable index would move the whole job out of constant memory. */
        step = k == trial ? job->steps[k] : step;
    if (segment / BWC_SEGMENTS >= job->count)
        return;
    u32 bits = encode_strand(job, (const bwc_pushing_tables *)team.tables, (int)(segment / BWC_SEGMENTS), step,
                             (int)(segment % BWC_SEGMENTS), BWC_SEGMENTS, (u32 *)0);
    if (bits)
        BWC_ATOMIC_ADD(&job->totals[(item * BWC_MAX_TRIALS + trial) % BWC_TRIAL_COUNTERS], (u64)(bits - SURPLUS_BITS));
}

BWC_INLINE void encode_strands(const bwc_strand_job *job, i64 item, bwc_team team)
{
    i64 strand = item * BWC_TEAM + team.lane;
    u32 bytes = 0;
    if (strand < job->count) {
        u32 *slot = (u32 *)(job->slots + strand * job->slot_bytes);
        if (!slot)
            __builtin_unreachable();
        bytes =
            (encode_strand(job, (const bwc_pushing_tables *)team.tables, (int)strand, job->steps[0], 0, 1, slot) + 7) /
            8;
        bwc_store_big_endian(job->lengths + 2 * strand, bytes, 2);
    }
    bwc_team_add(&job->totals[item * BWC_TEAM / BWC_BUNDLE], bytes, team.lane);
}

BWC_INLINE int strand_bytes(const bwc_strand_job *job, i64 strand)
{
    return job->lengths[2 * strand] << 8 | job->lengths[2 * strand + 1];
}

BWC_INLINE i64 strand_start(const bwc_strand_job *job, i64 strand)
{
    i64 start = job->starts[strand / BWC_BUNDLE];
    for (i64 before = strand - strand % BWC_BUNDLE; before < strand; before++)
        start += strand_bytes(job, before);
    return start;
}

/* An item is a strand. The lengths of all stand just before the code. */
BWC_INLINE void pack_strands(const bwc_strand_job *job, i64 item, bwc_team team)
{
    copy_bytes(job->code + strand_start(job, item), job->slots + item * job->slot_bytes, strand_bytes(job, item),
               team.lane);
    if (team.lane)
        return;
    bwc_store_big_endian(job->code - 2 * (job->count - item), (u64)strand_bytes(job, item), 2);
    i64 bundle = item / BWC_BUNDLE;
    if (item % BWC_BUNDLE == 0)
        bwc_store_big_endian(job->bundle_bytes + 4 * bundle, (u64)(job->starts[bundle + 1] - job->starts[bundle]), 4);
}

/* The step is divided by OFFSET_PARTS. */
BWC_INLINE void store_quad(const strand_walk *walk, int index, const strand_quad *quad, float step)
{
    real_quad real;
    BWC_UNROLL
    for (int k = 0; k < BWC_QUAD; k++)
        real.values[k] =
            (float)(((int)quad->magnitudes[k] * OFFSET_PARTS + OFFSET) * quad->signs[k] * sign_factor(walk, index, k)) *
            step;
    if (is_whole_quad(walk)) {
        *(real_quad *)walk->place = real;
        return;
    }
    BWC_UNROLL
    for (int k = 0; k < BWC_QUAD; k++)
        if (k < walk->width)
            walk->place[k] = real.values[k];
}

/* Returns whether the code ends where it should. */
BWC_INLINE bool decode_strand(const bwc_strand_job *job, const bwc_popping_tables *tables, strand_walk walk,
                              const u8 *code, int bytes, u32 *ring)
{
    float step = band_step(&walk, job->steps[0]) / OFFSET_PARTS;
    strand_reader reader = start_reading(code, bytes, ring);
    pop_bits(&reader, 0, BWC_LEADING_ZEROS(reader.window | 1U << 24) + 1);
    strand_quad last = seed_quad(pop_bits(&reader, 0, SEED_BITS)), earlier = last;
    reader.state = pop_bits(&reader, 1, BWC_STATE_BITS);
    for (int quad = 0; quad < walk.quads; quad++) {
        walk_to(&walk, job, quad, true);
        strand_quad own = pop_quad(&reader, tables, &last, &earlier, walk.width);
        store_quad(&walk, quad, &own, step);
        earlier = last;
        last = own;
    }
    return reader.state == BWC_STATES && unread_bits(&reader) == 0;
}

BWC_INLINE void decode_strands(const bwc_strand_job *job, i64 item, bwc_team team)
{
    BWC_LANE_ARRAY(ring, READER_WORDS);
    i64 strand = item * BWC_TEAM + team.lane;
    if (strand >= job->count)
        return;
    i64 start = strand_start(job, strand);
    int bytes = strand_bytes(job, strand);
    strand_walk walk = find_strand(job, (int)strand);
    bool is_sound = start + bytes <= job->starts[strand / BWC_BUNDLE + 1];
    if (is_sound && bytes) {
        is_sound = decode_strand(job, (const bwc_popping_tables *)team.tables, walk, job->code + start, bytes, ring);
    } else {
        const strand_quad zeros = seed_quad(0);
        for (int quad = 0; quad < walk.quads; quad++) {
            walk_to(&walk, job, quad, true);
            store_quad(&walk, quad, &zeros, 0);
        }
    }
    if (!is_sound)
        BWC_ATOMIC_ADD(job->totals, 1ULL);
}

#endif
