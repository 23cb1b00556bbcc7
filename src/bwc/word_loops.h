/* The loops of planes.h, for the type WORD and under the names that NAMED gives. planes.c includes it for each width.
 */
#define TOP_BIT (8 * sizeof(WORD) - 1)
#define SIGN ((WORD)1 << TOP_BIT)

static void NAMED(to_integers)(void *words, const void *floats, i64 count, int shift)
{
    for (i64 k = 0; k < count; k++) {
        WORD bits = ((const WORD *)floats)[k];
        ((WORD *)words)[k] = (bits & ~SIGN) >> shift ^ (0 - (bits >> TOP_BIT));
    }
}

static void NAMED(to_floats)(void *words, i64 count, int shift)
{
    for (WORD *word = words; word < (WORD *)words + count; word++)
        *word = (*word ^ (0 - (*word >> TOP_BIT))) << shift | (*word & SIGN);
}

static void NAMED(find)(u8 *found, const void *words, i64 count, u64 mark, u64 mask)
{
    BWC_INDEPENDENT
    for (i64 k = 0; k < count; k++) {
        WORD word = ((const WORD *)words)[k];
        found[k] = (u8)(0 - ((word == (WORD)mark) | ((word & (WORD)mask) != 0)));
    }
}

static void NAMED(add)(void *words, i64 count, u64 term)
{
    for (i64 k = 0; k < count; k++)
        ((WORD *)words)[k] += (WORD)term;
}

static void NAMED(subtract_rows)(void *words, i64 count, i64 stride, i64 length)
{
    for (WORD *run = words; run < (WORD *)words + count; run += stride * length) {
        BWC_INDEPENDENT /* Going down, each word is read before it is written. */
            for (i64 k = stride * length - 1; k >= stride; k--) run[k] -= run[k - stride];
    }
}

static void NAMED(add_rows)(void *words, i64 count, i64 stride, i64 length)
{
    for (WORD *run = words; run < (WORD *)words + count; run += stride * length) {
        WORD sum = 0;
        for (i64 k = 0; stride == 1 && k < length; k++)
            run[k] = sum += run[k];
        for (WORD *row = run + stride; stride > 1 && row < run + stride * length; row += stride)
            for (i64 k = 0; k < stride; k++)
                row[k] += row[k - stride];
    }
}

static void NAMED(zigzag)(void *words, i64 count)
{
    for (WORD *word = words; word < (WORD *)words + count; word++)
        *word = *word << 1 ^ (0 - (*word >> TOP_BIT));
}

static void NAMED(unzigzag)(void *words, i64 count)
{
    for (WORD *word = words; word < (WORD *)words + count; word++)
        *word = *word >> 1 ^ (0 - (*word & 1));
}

static void NAMED(shuffle)(u8 *planes, const void *words, i64 count)
{
    BWC_INDEPENDENT
    for (i64 k = 0; k < count; k++) {
        WORD word = ((const WORD *)words)[k];
        BWC_UNROLL
        for (int plane = 0; plane < (int)sizeof word; plane++)
            planes[plane * count + k] = (u8)(word >> 8 * plane);
    }
}

static void NAMED(unshuffle)(void *words, const u8 *planes, i64 count)
{
    BWC_INDEPENDENT
    for (i64 k = 0; k < count; k++) {
        WORD word = 0;
        BWC_UNROLL
        for (int plane = 0; plane < (int)sizeof word; plane++)
            word |= (WORD)planes[plane * count + k] << 8 * plane;
        ((WORD *)words)[k] = word;
    }
}

static const bwc_word_loops NAMED(loops) = {NAMED(to_integers),   NAMED(to_floats), NAMED(find),   NAMED(add),
                                            NAMED(subtract_rows), NAMED(add_rows),  NAMED(zigzag), NAMED(unzigzag),
                                            NAMED(shuffle),       NAMED(unshuffle)};
#undef TOP_BIT
#undef SIGN
#undef WORD
#undef NAMED
