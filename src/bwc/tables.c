/* The tables of the two entropy coders. Both are part of their formats, and can never change. */
#include "bwc/engine.h"
#include "bwc/kernels/strand_coder.h"

static void make_states(u32 *states)
{
    static const struct {
        u16 lower;
        u8 likely, unlikely;
    } rows[BWC_MQ_STATES] = {
        {0x5601, 1, 1},   {0x3401, 2, 6},   {0x1801, 3, 9},   {0x0AC1, 4, 12},  {0x0521, 5, 29},  {0x0221, 38, 33},
        {0x5601, 7, 6},   {0x5401, 8, 14},  {0x4801, 9, 14},  {0x3801, 10, 14}, {0x3001, 11, 17}, {0x2401, 12, 18},
        {0x1C01, 13, 20}, {0x1601, 29, 21}, {0x5601, 15, 14}, {0x5401, 16, 14}, {0x5101, 17, 15}, {0x4801, 18, 16},
        {0x3801, 19, 17}, {0x3401, 20, 18}, {0x3001, 21, 19}, {0x2801, 22, 19}, {0x2401, 23, 20}, {0x2201, 24, 21},
        {0x1C01, 25, 22}, {0x1801, 26, 23}, {0x1601, 27, 24}, {0x1401, 28, 25}, {0x1201, 29, 26}, {0x1101, 30, 27},
        {0x0AC1, 31, 28}, {0x09C1, 32, 29}, {0x08A1, 33, 30}, {0x0521, 34, 31}, {0x0441, 35, 32}, {0x02A1, 36, 33},
        {0x0221, 37, 34}, {0x0141, 38, 35}, {0x0111, 39, 36}, {0x0085, 40, 37}, {0x0049, 41, 38}, {0x0025, 42, 39},
        {0x0015, 43, 40}, {0x0009, 44, 41}, {0x0005, 45, 42}, {0x0001, 45, 43}, {0x5601, 46, 46}};
    for (u32 row = 0; row < 2 * BWC_MQ_STATES; row++) {
        u32 state = row / 2, symbol = row % 2, flips = state == 0 || state == 6 || state == 14;
        states[row] = (u32)rows[state].lower << 16 | (2 * rows[state].unlikely + (symbol ^ flips)) << 8 |
                      (2 * rows[state].likely + symbol) << 1 | symbol;
    }
}

static u8 straight_context(int along, int across, int diagonal)
{
    if (along)
        return along == 2 ? 8 : across ? 7 : diagonal ? 6 : 5;
    return (u8)(across ? 2 + across : WEFT_MIN(diagonal, 2));
}

static u8 diagonal_context(int straight, int diagonal)
{
    return (u8)(diagonal >= 3 ? 8 : diagonal == 2 ? 6 + (straight > 0) : 3 * diagonal + WEFT_MIN(straight, 2));
}

static void make_contexts(bwc_coder_tables *tables)
{
    for (u32 near = 0; near < BWC_NEIGHBOURHOODS; near++) {
        int in_x = __builtin_popcount(near & 0022), in_y = __builtin_popcount(near & 0500);
        int diagonal = __builtin_popcount(near & 0055);
        tables->contexts[near] = (u8)(straight_context(in_x, in_y, diagonal) << 1);
        tables->contexts[BWC_NEIGHBOURHOODS + near] = (u8)(straight_context(in_y, in_x, diagonal) << 1);
        tables->contexts[2 * BWC_NEIGHBOURHOODS + near] = (u8)(diagonal_context(in_x + in_y, diagonal) << 1);
    }
    for (int near = 0; near < 256; near++) {
        int sums[2] = {0, 0}; /* Along y, and along x. */
        for (int side = 0; side < 4; side++)
            sums[side % 2] += (near >> side & 1) * (near >> (4 + side) & 1 ? -1 : 1);
        int lean = 3 * ((sums[1] > 0) - (sums[1] < 0)) + (sums[0] > 0) - (sums[0] < 0);
        tables->contexts[BWC_SIGN_CONTEXTS + near] = (u8)((9 + (lean < 0 ? -lean : lean)) << 1 | (lean < 0));
    }
}

/* Of BWC_STATES, for each class's tokens. They were fitted to turbulence and climate fields. */
static const u16 frequencies[BWC_CLASSES][BWC_TOKENS] = {
    {502, 8, 1, 1},
    {450, 55, 4, 1, 1, 1},
    {413, 84, 9, 2, 1, 1, 1, 1},
    {361, 124, 17, 4, 1, 1, 1, 1, 1, 1},
    {305, 157, 32, 8, 3, 1, 1, 1, 1, 1, 1, 1},
    {243, 181, 53, 17, 6, 3, 2, 1, 1, 1, 1, 1, 1, 1},
    {185, 181, 79, 33, 14, 7, 4, 1, 1, 1, 1, 1, 1, 1, 1, 1},
    {141, 155, 98, 52, 27, 15, 8, 4, 3, 2, 1, 1, 1, 1, 1, 2},
    {104, 127, 95, 65, 41, 26, 17, 11, 7, 5, 3, 2, 2, 1, 1, 5},
    {74, 100, 82, 66, 50, 37, 27, 19, 14, 10, 7, 6, 4, 3, 2, 11},
    {139, 120, 93, 60, 36, 22, 14, 8, 6, 4, 3, 2, 1, 1, 1, 2},
    {102, 94, 80, 66, 49, 34, 24, 17, 12, 8, 6, 4, 3, 2, 2, 9},
    {269, 243},
    {330, 182},
    {363, 149},
    {402, 110},
    {424, 88},
    {452, 60},
};

/* Each state in turn goes to the token that is furthest behind its share. Sets the tokens' entries for the encoder. */
static void make_class(bwc_tables *tables, int index, u32 *entries)
{
    const u16 *shares = frequencies[index];
    u32 count = index < BWC_SIZE_CLASSES ? bwc_escape_token(index) + 1 : 2, starts[BWC_TOKENS], given[BWC_TOKENS] = {0};
    for (u32 token = 0, start = index * BWC_STATES; token < count; start += shares[token++]) {
        u32 most = BWC_STATE_BITS + 1 - bwc_bit_length(shares[token]);
        starts[token] = start;
        entries[token] = (start - shares[token] + BWC_STATES) << 16 | ((most << 10) - ((u32)shares[token] << most));
    }
    for (u32 state = 0; state < BWC_STATES; state++) {
        u32 best = 0;
        for (u32 token = 1; token < count; token++)
            if ((2 * given[token] + 1) * shares[best] < (2 * given[best] + 1) * shares[token])
                best = token;
        u32 remains = shares[best] + given[best];
        u32 meaning = index >= BWC_SIZE_CLASSES ? 1 - 2 * best : best == count - 1 ? 0 - best : best;
        tables->pushing.states[starts[best] + given[best]++] = (u16)(BWC_STATES + state);
        tables->popping.states[index * BWC_STATES + state] =
            remains << 16 | (u16)(meaning << BWC_POSITION_BITS) | (BWC_STATE_BITS + 1 - bwc_bit_length(remains));
    }
}

static void make_empty_class(bwc_tables *tables, u32 *entries)
{
    enum { START = BWC_EMPTY_CLASS * BWC_STATES };
    for (int token = 0; token < BWC_TOKENS; token++)
        entries[token] = START << 16;
    for (u32 state = 0; state < BWC_STATES; state++) {
        tables->pushing.states[START + state] = (u16)(BWC_STATES + state);
        tables->popping.states[START + state] = (BWC_STATES + state) << 16;
    }
}

/* The encoder looks its entries up without working out a class. */
static void spread_entries(bwc_pushing_tables *tables, u32 (*entries)[BWC_TOKENS])
{
    for (int activity = -1; activity < BWC_ACTIVITIES; activity++) {
        strand_class kind = classify(activity);
        for (u32 high = 0, escape = bwc_escape_token(kind.index); high < BWC_TOKENS; high++)
            tables->sizes[activity + 1][high] = entries[kind.index][WEFT_MIN(high, escape)] +
                                                (high >= escape || kind.shift > SHORT_SHIFT ? LONG_ENTRY : 0);
    }
    for (int vote = -BWC_MOST_LEAN / 4; vote <= BWC_MOST_LEAN / 4; vote++)
        for (int sign = -1; sign <= 1; sign++)
            tables->signs[BWC_MOST_LEAN + lean_of_sign(vote, sign)] =
                entries[classify_sign(vote, sign != 0)][(sign ^ vote) < 0];
}

void weft_bwc_make_tables(bwc_tables *tables)
{
    u32 entries[BWC_CLASSES + 1][BWC_TOKENS];
    make_states(tables->coder.states);
    make_contexts(&tables->coder);
    for (int index = 0; index < BWC_CLASSES; index++)
        make_class(tables, index, entries[index]);
    make_empty_class(tables, entries[BWC_EMPTY_CLASS]);
    spread_entries(&tables->pushing, entries);
}
