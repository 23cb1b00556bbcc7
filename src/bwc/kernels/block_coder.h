/* The bit-plane coder of one code-block (T.800 Annex D, over a stack of slices). One text serves both directions:
 * `encodes` is always a constant, and so is the kind of a pass.
 *
 * A column of a stripe has one word of flags, and for each plane one byte: its four bits, and for the encoder its four
 * signs above them. A pass takes a span of columns at a time into fast memory, each with that byte on top of its flags.
 * There the flags hold six rows: row 0 is the last of the stripe above, rows 1 to 4 are the column's own, and row 5 is
 * the first below. So the words to the left and right complete every neighbourhood.
 *
 * Each turn of the loop over a span codes exactly one symbol, whichever comes next. So the lanes of a warp, which have
 * a block each, all work until their span is done. */
#ifndef WEFT_BWC_KERNELS_BLOCK_CODER_H
#define WEFT_BWC_KERNELS_BLOCK_CODER_H

#include "bwc/kernels/mq.h"

/* Where row 0 would be. */
enum { FLAG_SIGN = 6, FLAG_VISITED = 12, FLAG_REFINED = 18, FLAG_BIT = 23, FLAG_TRUE_SIGN = 27 };
enum { SIX_ROWS = 0x3F, OWN_ROWS = 0x1E, UPPER_ROWS = 0x06, ALL_FLAGS = 0xFFFFFF, BOTH_FLAGS = 1 | 1 << FLAG_SIGN };
enum { CONTEXT_REFINE = 14, CONTEXT_RUN = 17, CONTEXT_UNIFORM = 18 };
enum { SIGNIFICANCE_PASS, REFINEMENT_PASS, CLEAN_UP_PASS };
enum { SPAN = 32, CODER_WORDS = BWC_CONTEXTS + 1 + SPAN + BWC_QUAD + 1 };

#define FIRST_COLUMN 0x80000000U

/* What the next symbol tells. Each but the first is followed by the one before it. */
enum { TELLS_SIGNIFICANCE, TELLS_SIGN, TELLS_ROW, TELLS_HALF, TELLS_RUN };

typedef struct block_coder {
    bwc_mq mq;
    const u8 *contexts; /* Each is doubled, and has a 1 added if its symbol is inverted. */
    u32 facing;         /* Where those for the significance in this subband begin. */
    int width, pitch, height, columns;
    u32 *flags, *span; /* The second starts at -1. */
    u8 *planes;
    u32 found; /* The samples that this pass has made significant. */
} block_coder;

typedef struct block_span {
    u32 *flags;
    u8 *bits;
    int count, above, below; /* The last two lead to the neighbouring stripes' flags, or are 0 where there is none. */
    u32 rows;                /* Row 1 is in bit 1. */
} block_span;

typedef struct block_column {
    u32 left, here, right;
} block_column;

BWC_INLINE int pass_kind(int pass)
{
    return (pass + 2) % 3;
}

BWC_INLINE int pass_depth(int pass) /* How far its plane lies below the top one. */
{
    return (pass + 2) / 3;
}

BWC_INLINE u32 code_symbol(block_coder *coder, int context, u32 symbol, bool encodes)
{
    if (!encodes)
        return mq_decode(&coder->mq, context);
    mq_encode(&coder->mq, context, symbol);
    return symbol;
}

BWC_INLINE block_column column_at(const block_coder *coder, int x)
{
    const u32 *here = coder->span + x * BWC_LANE_STRIDE;
    block_column column = {here[-BWC_LANE_STRIDE], here[0], here[BWC_LANE_STRIDE]};
    return column;
}

/* The rows that have a significant neighbour. */
BWC_INLINE u32 accompanied_rows(block_column column)
{
    u32 sides = column.left | column.right, near = sides | column.here;
    return sides | near << 1 | near >> 1;
}

BWC_INLINE u32 rows_to_code(block_column column, u32 rows, int kind)
{
    u32 unvisited = rows & ~(column.here >> FLAG_VISITED);
    return kind == SIGNIFICANCE_PASS ? rows & ~column.here & accompanied_rows(column)
           : kind == REFINEMENT_PASS ? unvisited & column.here
                                     : unvisited & ~column.here;
}

/* Of the first of these rows, less 1. The constant lists it for each set of them. */
BWC_INLINE u32 rows_before(u32 rows)
{
    return 0x12131210U >> rows & 3;
}

/* The significance of three rows to the left (bits 0 to 2), to the right (3 to 5) and in the column (6 to 8). */
BWC_INLINE u32 neighbourhood(block_column column, u32 before)
{
    return (column.left >> before & 7) | (column.right >> before & 7) << 3 | (column.here >> before & 7) << 6;
}

/* The significance above, left, below and right (bits 0 to 3), then their signs. */
BWC_INLINE u32 signs_around(block_column column, u32 before)
{
    u32 near = (column.here >> before & 0x145) | (column.left >> before & 0x82) | (column.right >> before & 0x82) << 2;
    return (near & 0x0F) | (near >> 2 & 0xF0);
}

/* Where a pass stands in a span. */
typedef struct block_search {
    block_column column;
    int x;
    u32 todo, waiting; /* Its rows, and the columns after it, of which the first has the top bit. */
    u32 tells;
} block_search;

/* If the column at hand is done. A GPU does without the branch, and so loads that column again. */
BWC_INLINE void enter_column(const block_coder *coder, const block_span *span, block_search *search, int kind)
{
    bool enters = !search->todo;
    if (BWC_TEAM == 1 && !enters)
        return;
    search->x = (int)bwc_select(enters, BWC_LEADING_ZEROS(search->waiting | 1), search->x);
    search->waiting &= ~(FIRST_COLUMN >> search->x);
    block_column column = search->column = column_at(coder, search->x);
    bool is_quiet = span->rows == OWN_ROWS && !((column.left | column.here | column.right) & SIX_ROWS);
    search->todo = bwc_select(enters, rows_to_code(column, span->rows, kind), search->todo);
    search->tells =
        bwc_select(enters, kind == CLEAN_UP_PASS && is_quiet ? TELLS_RUN : TELLS_SIGNIFICANCE, search->tells);
}

BWC_INLINE void refine_on(block_coder *coder, block_search *search, bool encodes)
{
    block_column *column = &search->column;
    u32 row = search->todo & (0 - search->todo);
    u32 later = bwc_select((column->here & row << FLAG_REFINED) != 0, 2, (accompanied_rows(*column) & row) != 0);
    u32 bit = code_symbol(coder, CONTEXT_REFINE + (int)later, (column->here & row << FLAG_BIT) != 0, encodes);
    search->todo ^= row;
    column->here |= row << FLAG_REFINED | (encodes ? 0 : bit * (row << FLAG_BIT));
}

/* In the other two passes, all symbols but a sign tell whether some rows have a 1 bit, and those that have none are
 * done. Returns what the next symbol tells. */
BWC_INLINE u32 search_on(block_coder *coder, const block_span *span, block_search *search, u32 tells, int kind,
                         bool encodes)
{
    block_column *column = &search->column;
    bool is_sign = tells == TELLS_SIGN;
    u32 before = rows_before(search->todo), row = 2U << before, asked = row;
    u32 entry = coder->contexts[bwc_select(is_sign, BWC_SIGN_CONTEXTS + signs_around(*column, before),
                                           coder->facing + neighbourhood(*column, before))];
    if (kind == CLEAN_UP_PASS) {
        entry = tells == TELLS_RUN ? 2 * CONTEXT_RUN : tells >= TELLS_ROW ? 2 * CONTEXT_UNIFORM + 1 : entry;
        asked = tells == TELLS_RUN ? (u32)OWN_ROWS : tells == TELLS_HALF ? (u32)UPPER_ROWS : row;
    }
    u32 truth = (column->here >> (is_sign ? FLAG_TRUE_SIGN : FLAG_BIT) & asked) != 0;
    u32 answer = code_symbol(coder, (int)(entry >> 1), truth ^ (entry & 1), encodes) ^ (entry & 1);
    u32 found = is_sign ? row : 0;
    search->todo &= (is_sign | !answer) ? ~asked : ~0U;
    column->here |= found * (1 + (answer << FLAG_SIGN) + (encodes ? 0 : 1 << FLAG_BIT));
    coder->found += is_sign;
    if (kind == SIGNIFICANCE_PASS) {
        bool wakes_next = (found * 7 / 2 & span->rows & ~column->right) != 0;
        column->here |= row << FLAG_VISITED;
        search->todo |= found << 1 & span->rows & ~column->here;
        search->waiting |= (wakes_next ? FIRST_COLUMN / 2 >> search->x : 0) & ~0U << (SPAN - span->count);
    }
    return tells ? tells - 1 : answer;
}

BWC_INLINE u32 search_and_settle(block_coder *coder, const block_span *span, block_search *search, u32 tells, int kind,
                                 bool encodes)
{
    tells = search_on(coder, span, search, tells, kind, encodes);
    mq_settle(&coder->mq, encodes);
    return tells;
}

/* A CPU does better to branch on what each symbol tells. */
BWC_INLINE void search_column(block_coder *coder, const block_span *span, block_search *search, int kind, bool encodes)
{
    if (search->tells == TELLS_RUN) {
        search_and_settle(coder, span, search, TELLS_RUN, kind, encodes);
        if (!search->todo)
            return;
        search_and_settle(coder, span, search, TELLS_HALF, kind, encodes);
        search_and_settle(coder, span, search, TELLS_ROW, kind, encodes);
        search_and_settle(coder, span, search, TELLS_SIGN, kind, encodes);
    }
    while (search->todo)
        if (search_and_settle(coder, span, search, TELLS_SIGNIFICANCE, kind, encodes) == TELLS_SIGN)
            search_and_settle(coder, span, search, TELLS_SIGN, kind, encodes);
}

BWC_INLINE void code_span(block_coder *coder, const block_span *span, u32 waiting, int kind, bool encodes)
{
    for (block_search search = {{0, 0, 0}, 0, 0, waiting, 0}; search.todo | search.waiting;) {
        enter_column(coder, span, &search, kind);
        if (kind == REFINEMENT_PASS)
            refine_on(coder, &search, encodes);
        else if (BWC_TEAM > 1)
            search.tells = search_on(coder, span, &search, search.tells, kind, encodes);
        else
            search_column(coder, span, &search, kind, encodes);
        coder->span[search.x * BWC_LANE_STRIDE] = search.column.here;
        mq_settle(&coder->mq, encodes);
    }
}

/* Takes `count` columns, which may be one more than the span has. Returns those that have rows to code. */
BWC_INLINE u32 load_span(block_coder *coder, const block_span *span, int count, int kind)
{
    u32 from_above = span->above ? BOTH_FLAGS : 0, from_below = span->below ? BOTH_FLAGS << 5 : 0, waiting = 0;
    BWC_INDEPENDENT
    for (int x = 0; x < count; x += BWC_QUAD) {
        const u32 *flags = span->flags + x;
        word_quad own = *(const word_quad *)flags;
        word_quad above = *(const word_quad *)(flags + span->above), below = *(const word_quad *)(flags + span->below);
        u32 bits = *(const u32 *)(span->bits + x);
        BWC_UNROLL
        for (int k = 0; k < BWC_QUAD; k++)
            coder->span[(x + k) * BWC_LANE_STRIDE] = own.words[k] | (above.words[k] >> 4 & from_above) |
                                                     (below.words[k] << 4 & from_below) | bits >> 8 * k << 24;
    }
    if (count == span->count)
        coder->span[count * BWC_LANE_STRIDE] = 0;
    BWC_INDEPENDENT
    for (int x = 0; x < span->count; x++)
        waiting |= (u32)(rows_to_code(column_at(coder, x), span->rows, kind) != 0) << (SPAN - 1 - x);
    return waiting;
}

BWC_INLINE void store_span(const block_coder *coder, const block_span *span, int kind, bool encodes)
{
    u32 kept = ALL_FLAGS & ~(kind == CLEAN_UP_PASS ? OWN_ROWS << FLAG_VISITED : 0);
    for (int x = 0; x < span->count; x += BWC_QUAD) {
        word_quad own;
        u32 bits = 0;
        BWC_UNROLL
        for (int k = 0; k < BWC_QUAD; k++) {
            u32 here = coder->span[(x + k) * BWC_LANE_STRIDE];
            own.words[k] = here & kept;
            bits |= here >> 24 << 8 * k;
        }
        *(word_quad *)(span->flags + x) = own;
        if (!encodes)
            *(u32 *)(span->bits + x) = bits;
    }
}

BWC_INLINE void code_stripes(block_coder *coder, int depth, int kind, bool encodes)
{
    u8 *bits = coder->planes + (i64)depth * coder->columns;
    for (int at = 0, x = 0, y = 0; at < coder->columns;) {
        int rows = BWC_MIN(coder->height - y, (int)BWC_STRIPE_ROWS), rest = coder->width - x;
        block_span span = {coder->flags + at + x,
                           bits + at + x,
                           BWC_MIN(rest, (int)SPAN),
                           y ? -coder->pitch : 0,
                           y + rows < coder->height ? coder->pitch : 0,
                           (2U << rows) - 2};
        coder->span[-BWC_LANE_STRIDE] = x ? coder->span[(SPAN - 1) * BWC_LANE_STRIDE] : 0;
        u32 waiting = load_span(coder, &span, BWC_MIN(rest, SPAN + 1), kind);
        bwc_prefetch(span.flags, 8 * coder->pitch);
        bwc_prefetch(span.bits, 2 * coder->pitch);
        if (!encodes)
            bwc_prefetch(coder->mq.bytes, coder->mq.at + SPAN);
        code_span(coder, &span, waiting, kind, encodes);
        if (waiting || kind == CLEAN_UP_PASS)
            store_span(coder, &span, kind, encodes);
        x = rest > SPAN ? x + SPAN : 0;
        at += x ? 0 : coder->pitch;
        y = x ? y : span.below ? y + BWC_STRIPE_ROWS : 0;
    }
}

/* Returns false if the pass lacks the symbols that end a clean-up pass in a resilient stream. */
BWC_INLINE bool code_pass(block_coder *coder, int pass, bool is_resilient, bool encodes)
{
    bool is_sound = true;
    if (pass_kind(pass) == SIGNIFICANCE_PASS) {
        code_stripes(coder, pass_depth(pass), SIGNIFICANCE_PASS, encodes);
    } else if (pass_kind(pass) == REFINEMENT_PASS) {
        code_stripes(coder, pass_depth(pass), REFINEMENT_PASS, encodes);
    } else {
        code_stripes(coder, pass_depth(pass), CLEAN_UP_PASS, encodes);
        for (u32 k = 0; is_resilient && k < 4; k++) {
            is_sound &= code_symbol(coder, CONTEXT_UNIFORM, ~k & 1, encodes) == (~k & 1);
            mq_settle(&coder->mq, encodes);
        }
    }
    return is_sound;
}

/* The slot's flags must be 0, and for the decoder its planes too. `near` is a lane's array of CODER_WORDS. */
BWC_INLINE block_coder start_block(const bwc_block_job *job, const bwc_block *block, const bwc_coder_tables *tables,
                                   u32 *near)
{
    block_coder coder;
    coder.mq.bytes = job->code + block->code_at;
    coder.mq.end = (int)block->bytes;
    coder.mq.contexts = near;
    coder.mq.states = tables->states;
    for (int context = 0; context < BWC_CONTEXTS; context++) {
        int state = context == 0 ? 4 : context == CONTEXT_RUN ? 3 : context == CONTEXT_UNIFORM ? 46 : 0;
        near[context * BWC_LANE_STRIDE] = tables->states[2 * state];
    }
    int facing = block->orientation & 3;
    coder.contexts = tables->contexts;
    coder.facing = (facing == 3 ? 2 : facing & 1) * BWC_NEIGHBOURHOODS;
    coder.width = block->size[0];
    coder.pitch = bwc_stripe_pitch(block);
    coder.height = block->size[1];
    coder.columns = bwc_block_columns(block);
    coder.flags = (u32 *)(job->slots + block->slot_at);
    coder.span = near + (BWC_CONTEXTS + 1) * BWC_LANE_STRIDE;
    coder.planes = job->slots + block->slot_at + bwc_slot_bits_at(block);
    coder.found = 0;
    return coder;
}

#endif
