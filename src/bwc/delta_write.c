#include "bwc/delta.h"
#include "bwc/kernels/lattice.h"
#include "bwc/planes.h"

#include <stdlib.h>
#include <zstd.h>

enum { PLANE_EFFORT = 1, USUAL_EFFORT = 3, HIGH_EFFORT = 9 }; /* zstd's levels. Differences have few repeats. */
enum { FEW_SAMPLES = 256, MOST_SAMPLES = 4096 };

typedef struct coder {
    const bwc_dense *box;
    const bwc_word_loops *loops;
    int width;
    bwc_dense words; /* One for each value, or a single row of one for each that is no literal. */
    void *literals;
    i64 literal_count;
    u8 *planes, *classes;
    bwc_writer codes[2]; /* They need not grow. */
} coder;

static coder start_coder(bwc_engine *engine, const bwc_dense *box)
{
    enum { SPARE_BYTES = 256 };
    coder c = {box, weft_bwc_word_loops(box->is_wide), .width = box->is_wide ? 8 : 4, .words = *box};
    i64 bytes = box->count * c.width, code_bytes = 2 * bytes + box->count + SPARE_BYTES;
    u8 *scratch = weft_bwc_scratch(engine, 3 * bytes + box->count + 2 * code_bytes);
    c.words.values = scratch;
    c.literals = scratch + bytes;
    c.planes = scratch + 2 * bytes;
    c.classes = scratch + 3 * bytes;
    for (int k = 0; k < 2; k++)
        c.codes[k] = (bwc_writer){engine->arena, c.classes + box->count + k * code_bytes, 0, code_bytes};
    return c;
}

static int count_samples(const bwc_dense *box)
{
    return (int)WEFT_MIN(box->count, WEFT_MAX(FEW_SAMPLES, WEFT_MIN(box->count / 512, MOST_SAMPLES)));
}

static u32 sample_place(const bwc_dense *box, int sample)
{
    return box->count <= FEW_SAMPLES ? (u32)sample : hashed_place((u32)sample, (u32)box->count);
}

static u64 sampled(const bwc_dense *box, int sample)
{
    return load_bits(box->values, sample_place(box, sample), box->is_wide);
}

/* Returns the size of what it stores: one byte for all, a zstd frame, or the bytes themselves. */
static i64 write_section(const u8 *bytes, i64 count, int effort, bwc_writer *out)
{
    i64 start = out->count;
    weft_bwc_put_number(out, 0, (u64)count);
    u8 *room = weft_bwc_extend(out, count);
    size_t size = 1;
    if (memcmp(bytes, bytes + 1, (size_t)count - 1) == 0)
        *room = *bytes;
    else if (ZSTD_isError(size = ZSTD_compress(room, (size_t)count - 1, bytes, (size_t)count, effort)))
        memcpy(room, bytes, size = (size_t)count);
    out->count = start;
    weft_bwc_put_number(out, size, (u64)count);
    out->count += (i64)size;
    return (i64)size;
}

static bool are_zeros(const u8 *bytes, i64 count)
{
    return !*bytes && memcmp(bytes, bytes + 1, (size_t)count - 1) == 0;
}

static void write_planes(const coder *c, const void *words, i64 count, bwc_writer *out)
{
    c->loops->shuffle(c->planes, words, count);
    int used = c->width;
    while (used && are_zeros(c->planes + (used - 1) * count, count))
        used--;
    weft_bwc_put(out, (u64)used, 1);
    for (int plane = 0; plane < used; plane++)
        write_section(c->planes + plane * count, count, PLANE_EFFORT, out);
}

/* A literal's word is left out, or else it repeats the one before it, which leaves differences of 0 within a mask. */
BWC_INLINE void take_literals(coder *c, bool keeps_words, bool is_wide)
{
    const coder own = *c;
    i64 count = own.box->count, first = 0, taken = 0;
    const void *values = own.box->values;
    while (first < count - 1 && own.classes[first] == BWC_LITERAL_CLASS)
        first++;
    u64 last = load_bits(own.words.values, first, is_wide);
    for (i64 k = 0; k < count; k++) {
        u64 word = load_bits(own.words.values, k, is_wide), is_literal = own.classes[k] == BWC_LITERAL_CLASS;
        last ^= (last ^ word) & (is_literal - 1);
        store_bits(own.literals, taken, load_bits(values, k, is_wide), is_wide);
        store_bits(own.words.values, keeps_words ? k : k - taken, last, is_wide);
        taken += (i64)is_literal;
    }
    c->literal_count = taken;
    if (!keeps_words)
        c->words = (bwc_dense){own.words.values, is_wide, {(int)(count - taken), 1, 1, 1}, count - taken};
}

static int signed_length(u64 word, bool is_wide)
{
    u64 sign = bwc_sign_mask(is_wide);
    return bwc_bit_length((word & sign ? 0 - word : word) & (2 * sign - 1));
}

/* Takes differences along one axis after another, as long as they get shorter. Returns the orders, packed. */
static int take_differences(const coder *c)
{
    const bwc_dense *box = &c->words;
    i64 strides[BWC_AXES] = {1};
    for (int axis = 1; axis < BWC_AXES; axis++)
        strides[axis] = strides[axis - 1] * box->size[axis - 1];
    for (int orders = 0;;) {
        int half_bits[BWC_AXES] = {0}, best = -1, most = count_samples(box) / 8;
        for (int sample = 0; sample < count_samples(box); sample++) {
            u32 at = sample_place(box, sample);
            u64 word = load_bits(c->words.values, at, box->is_wide);
            /* At first a word costs what tells it from a stranger, which has twice its variance. */
            u64 stranger =
                orders ? 0 : load_bits(c->words.values, hashed_place(at * at, (u32)box->count), box->is_wide);
            int cost = 2 * signed_length(word - stranger, box->is_wide) - (!orders && word != stranger);
            for (u32 axis = 0, rest = at; axis < BWC_AXES && rest; rest /= (u32)box->size[axis++])
                if (rest % (u32)box->size[axis])
                    half_bits[axis] +=
                        cost - 2 * signed_length(word - load_bits(c->words.values, at - strides[axis], box->is_wide),
                                                 box->is_wide);
        }
        for (int axis = 0; axis < BWC_AXES; axis++)
            if (half_bits[axis] > most && (orders >> BWC_ORDER_BITS * axis & BWC_MAX_ORDER) < BWC_MAX_ORDER)
                most = half_bits[best = axis];
        if (best < 0)
            return orders;
        c->loops->subtract_rows(c->words.values, box->count, strides[best], box->size[best]);
        orders += 1 << BWC_ORDER_BITS * best;
    }
}

/* Words of both signs lie around 0 already, and those of floats then keep their exponents within one byte. */
static u64 choose_base(const bwc_dense *words)
{
    u64 first = load_bits(words->values, 0, words->is_wide);
    for (int sample = 0; sample < count_samples(words); sample++)
        if ((sampled(words, sample) ^ first) & bwc_sign_mask(words->is_wide))
            return 0;
    return first;
}

/* The words and classes have been set for every value. */
static void write_words(coder c, bool keeps_words, bwc_writer *out)
{
    write_section(c.classes, c.box->count, PLANE_EFFORT, out);
    if (memchr(c.classes, BWC_LITERAL_CLASS, (size_t)c.box->count)) {
        if (c.box->is_wide)
            take_literals(&c, keeps_words, true);
        else
            take_literals(&c, keeps_words, false);
        write_planes(&c, c.literals, c.literal_count, out);
        weft_bwc_put(out, keeps_words, 1);
    }
    u64 base = choose_base(&c.words);
    if (base)
        c.loops->add(c.words.values, c.words.count, 0 - base);
    weft_bwc_put(out, base, c.width);
    weft_bwc_put(out, (u64)take_differences(&c), 1);
    c.loops->zigzag(c.words.values, c.words.count);
    write_planes(&c, c.words.values, c.words.count, out);
}

static int compare_words(const void *first, const void *second)
{
    u64 a = *(const u64 *)first, b = *(const u64 *)second;
    return (a > b) - (a < b);
}

/* A fill value, or the zeros of a sparse field, would disturb the differences all around. Without one, this gives a NaN
 * that hardly any field has. */
static u64 find_commonest(const bwc_dense *box)
{
    enum { LEAST_SHARE = 32, LEAST_REPEATS = 4 };
    u64 samples[FEW_SAMPLES], commonest = 0;
    int count = WEFT_MIN(count_samples(box), FEW_SAMPLES), most = 0;
    for (int sample = 0; sample < count; sample++)
        samples[sample] = sampled(box, sample);
    qsort(samples, (size_t)count, sizeof *samples, compare_words);
    for (int first = 0, k = 0; k < count; k++) {
        first = samples[k] == samples[first] ? first : k;
        if (k - first >= most) {
            most = k - first + 1;
            commonest = samples[k];
        }
    }
    return most < WEFT_MAX(count / LEAST_SHARE, LEAST_REPEATS) || most == count ? UINT64_MAX : commonest;
}

/* Values that were rounded, or once had a narrower type, end in zeros. The few that do not become literals. */
static void code_bits(const coder *c, bwc_writer *out)
{
    const bwc_dense *box = c->box;
    u64 commonest = find_commonest(box), any = 1ULL << mantissa_bits(box->is_wide);
    for (int sample = 0; sample < count_samples(box); sample++)
        any |= sampled(box, sample) == commonest ? 0 : sampled(box, sample);
    int shift = __builtin_ctzll(any);
    weft_bwc_put(out, BWC_DELTA_BITS << 8 | shift, 2);
    c->loops->find(c->classes, box->values, box->count, commonest, (1ULL << shift) - 1);
    c->loops->to_integers(c->words.values, box->values, box->count, shift);
    /* The words of many literals would spoil the planes of noise, and cost more than the neighbours in y and z save. */
    write_words(*c, commonest == UINT64_MAX, out);
}

/* The coarsest level that most of the rounded values have. Those from an earlier encoding lie on a finer lattice. */
static int choose_level(const coder *c, int coarsest)
{
    enum { LEVELS = 6 };
    int reaching[LEVELS] = {0}, finer = 0;
    for (int sample = 0; sample < count_samples(c->box); sample++) {
        u64 bits = sampled(c->box, sample);
        for (int k = 0; k < LEVELS; k++)
            reaching[k] += is_finite(bits, c->box->is_wide) && bwc_lattice_level(bits, c->box->is_wide) >= coarsest - k;
    }
    while (10 * reaching[finer] < 7 * reaching[LEVELS - 1])
        finer++;
    return coarsest - finer;
}

static void code_indices(const coder *c, int level, bwc_writer *out)
{
    const bwc_dense box = *c->box;
    double scale = bwc_power_of_two(BWC_FINER_LEVELS - level), limit = box.is_wide ? 0x1p60 : 0x1p37;
    for (i64 k = 0; k < box.count; k++) {
        u64 bits = load_bits(box.values, k, box.is_wide);
        double cells = fabs(bwc_value_of(bits, box.is_wide)) * scale;
        i64 fine = !(cells < limit) ? 0 : bits & bwc_sign_mask(box.is_wide) ? ~(i64)cells : (i64)cells;
        store_bits(c->words.values, k, (u64)(fine >> BWC_FINER_LEVELS), box.is_wide);
        if (bits == bwc_lattice_point(fine >> BWC_FINER_LEVELS, level, box.is_wide))
            c->classes[k] = 0;
        else if (bits == bwc_lattice_point(fine, level - BWC_FINER_LEVELS, box.is_wide))
            c->classes[k] = 1 + (fine & (BWC_FINER_POINTS - 1));
        else
            c->classes[k] = BWC_LITERAL_CLASS;
    }
    weft_bwc_put(out, BWC_DELTA_INDICES << 16 | (u16)level, 3);
    write_words(*c, true, out);
}

static i64 code_bytes(const coder *c, int effort, bwc_writer *out)
{
    out->count = 0;
    weft_bwc_put(out, BWC_DELTA_BYTES, 1);
    c->loops->shuffle(c->planes, c->box->values, c->box->count);
    return write_section(c->planes, c->box->count * c->width, effort, out);
}

static weft_bytes smaller_code(const coder *c)
{
    const bwc_writer *smaller = &c->codes[c->codes[1].count < c->codes[0].count];
    return (weft_bytes){smaller->bytes, (size_t)smaller->count};
}

weft_bytes weft_bwc_write_deltas(bwc_engine *engine, const bwc_dense *box, bool is_fast, i64 *zstd_bytes)
{
    coder c = start_coder(engine, box);
    *zstd_bytes = code_bytes(&c, USUAL_EFFORT, &c.codes[0]);
    code_bits(&c, &c.codes[1]);
    if (!is_fast && c.codes[0].count <= c.codes[1].count) /* It has repeats, and a longer search may find more. */
        code_bytes(&c, HIGH_EFFORT, &c.codes[1]);
    return smaller_code(&c);
}

weft_bytes weft_bwc_write_rounded_deltas(bwc_engine *engine, const bwc_dense *box, int level)
{
    coder c = start_coder(engine, box);
    code_bits(&c, &c.codes[0]); /* They serve better where the lattice is as fine as the type. */
    code_indices(&c, choose_level(&c, level), &c.codes[1]);
    return smaller_code(&c);
}
