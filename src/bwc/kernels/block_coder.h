/* The bit-plane coder of one code-block (T.800 Annex D, over a stack of slices). One text serves both directions:
 * `encodes` is always a constant.
 *
 * A column of a stripe has one word of flags, and for each plane one byte: its four bits, and for the encoder its four
 * signs above them. Both are stored in the order of the scan. The flags hold six rows: row 0 is the last of the stripe
 * above, rows 1 to 4 are the column's own, and row 5 is the first below. So the words to the left and right, which the
 * scan keeps in registers, complete every neighbourhood. */
#ifndef WEFT_BWC_KERNELS_BLOCK_CODER_H
#define WEFT_BWC_KERNELS_BLOCK_CODER_H

#include "bwc/kernels/mq.h"

enum { FLAG_SIGN = 6, FLAG_VISITED = 12, FLAG_REFINED = 18, SIX_ROWS = 0x3F, OWN_ROWS = 0x1E };
enum { CONTEXT_SIGN = 9, CONTEXT_REFINE = 14, CONTEXT_RUN = 17, CONTEXT_UNIFORM = 18 };
enum { SIGNIFICANCE_PASS, REFINEMENT_PASS, CLEAN_UP_PASS };

typedef struct block_coder {
    bwc_mq mq;
    const u8 *significance, *sign;
    int width, height, columns;
    u32 *flags;
    u8 *planes;
    u32 found; /* The samples that this pass has made significant. */
} block_coder;

typedef struct block_column {
    u32 left, here, right;
    u32 rows, bits; /* Both have row 1 in bit 1. */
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

/* The significance of three rows to the left (bits 0 to 2), to the right (3 to 5) and in the column (6 to 8). */
BWC_INLINE u32 neighbourhood(const block_column *column, int row)
{
    u32 window = (column->left & SIX_ROWS) | (column->here & SIX_ROWS) << 6 | (column->right & SIX_ROWS) << 12;
    u32 near = (window >> (row - 1)) & 0x71C7;
    return (near | near >> 9) & 0x1FF;
}

BWC_INLINE u32 code_significance(block_coder *coder, const block_column *column, int row, bool encodes)
{
    return code_symbol(coder, coder->significance[neighbourhood(column, row)], column->bits >> row & 1, encodes);
}

/* Codes the sign. Its table takes the significance above, left, below and right (bits 0 to 3), then their signs. */
BWC_INLINE void become_significant(block_coder *coder, block_column *column, int row, bool encodes)
{
    u32 near = ((column->here >> (row - 1)) & 0x145) | ((column->left >> row) & 0x41) << 1 |
               ((column->right >> row) & 0x41) << 3;
    u32 entry = coder->sign[(near & 0x0F) | ((near >> 2) & 0xF0)], flip = entry & 1;
    u32 is_negative =
        code_symbol(coder, entry >> 1, (column->bits >> (BWC_STRIPE_ROWS + row) & 1) ^ flip, encodes) ^ flip;
    column->here |= (1 | is_negative << FLAG_SIGN) << row;
    if (encodes)
        coder->found++;
    else
        column->bits |= 1U << row;
}

/* Each of the next three returns whether it changed the column. */
BWC_INLINE bool significance_column(block_coder *coder, block_column *column, bool encodes)
{
    u32 sides = column->left | column->right, near = (sides | column->here) & SIX_ROWS;
    u32 open = column->rows & ~column->here, todo = (sides | near << 1 | near >> 1) & open;
    if (!todo)
        return false;
    do {
        int row = BWC_TRAILING_ZEROS(todo);
        todo &= todo - 1;
        column->here |= 1U << (FLAG_VISITED + row);
        if (code_significance(coder, column, row, encodes)) {
            become_significant(coder, column, row, encodes);
            todo |= (2U << row) & open;
        }
    } while (todo);
    return true;
}

BWC_INLINE bool refinement_column(block_coder *coder, block_column *column, bool encodes)
{
    u32 rows = column->here & ~(column->here >> FLAG_VISITED) & OWN_ROWS;
    if (!rows)
        return false;
    u32 sides = column->left | column->right, near = sides | column->here, refined = column->here >> FLAG_REFINED;
    u32 accompanied = (sides | near << 1 | near >> 1) & ~refined;
    for (u32 todo = rows; todo; todo &= todo - 1) {
        int row = BWC_TRAILING_ZEROS(todo);
        u32 context = CONTEXT_REFINE + 2 * (refined >> row & 1) + (accompanied >> row & 1);
        u32 bit = code_symbol(coder, context, column->bits >> row & 1, encodes);
        if (!encodes)
            column->bits |= bit << row;
    }
    column->here |= rows << FLAG_REFINED;
    return true;
}

/* Returns the first row of a quiet column that has a 1 bit, or 0. */
BWC_INLINE int code_run(block_coder *coder, const block_column *column, bool encodes)
{
    if (!code_symbol(coder, CONTEXT_RUN, (column->bits & OWN_ROWS) != 0, encodes))
        return 0;
    u32 skipped = encodes ? BWC_TRAILING_ZEROS(column->bits) - 1 : 0;
    u32 high = code_symbol(coder, CONTEXT_UNIFORM, skipped >> 1, encodes);
    return 1 + 2 * high + code_symbol(coder, CONTEXT_UNIFORM, skipped & 1, encodes);
}

BWC_INLINE bool clean_up_column(block_coder *coder, block_column *column, bool encodes)
{
    u32 todo = column->rows & ~column->here & ~(column->here >> FLAG_VISITED);
    int known = 0;
    if (column->rows == OWN_ROWS && !((column->left | column->here | column->right) & SIX_ROWS)) {
        known = code_run(coder, column, encodes);
        if (!known)
            return false;
        todo &= ~0U << known;
    }
    column->here &= ~((u32)OWN_ROWS << FLAG_VISITED);
    for (; todo; todo &= todo - 1) {
        int row = BWC_TRAILING_ZEROS(todo);
        if (row == known || code_significance(coder, column, row, encodes))
            become_significant(coder, column, row, encodes);
    }
    return true;
}

/* `above` and `below` lead to the neighbouring stripes' flags, or are 0 where there is none. */
BWC_INLINE void code_stripe(block_coder *coder, u32 *flags, u8 *bits, u32 rows, int above, int below, int kind,
                            bool encodes)
{
    enum { BOTH = 1 | 1 << FLAG_SIGN };
    block_column column = {0, 0, *flags, rows, 0};
    u32 next_bits = *bits;
    for (int after = coder->width - 1; after >= 0; after--, flags++, bits++) {
        u32 next = flags[1];
        column.left = column.here;
        column.here = column.right;
        column.right = after ? next : 0;
        column.bits = next_bits << 1;
        next_bits = bits[1];
        bool has_changed = kind == SIGNIFICANCE_PASS ? significance_column(coder, &column, encodes)
                           : kind == REFINEMENT_PASS ? refinement_column(coder, &column, encodes)
                                                     : clean_up_column(coder, &column, encodes);
        if (!has_changed)
            continue;
        *flags = column.here;
        if (!encodes)
            *bits = (u8)(column.bits >> 1);
        if (kind != REFINEMENT_PASS && above)
            flags[above] |= (column.here >> 1 & BOTH) << 5;
        if (kind != REFINEMENT_PASS && below)
            flags[below] |= column.here >> 4 & BOTH;
    }
}

BWC_INLINE void code_stripes(block_coder *coder, int depth, int kind, bool encodes)
{
    u8 *bits = coder->planes + (i64)depth * coder->columns;
    for (int at = 0, y = 0; at < coder->columns; at += coder->width) {
        int left = coder->height - y, below = left > BWC_STRIPE_ROWS ? coder->width : 0;
        u32 rows = below ? (u32)OWN_ROWS : (2U << left) - 2;
        code_stripe(coder, coder->flags + at, bits + at, rows, y ? -coder->width : 0, below, kind, encodes);
        y = below ? y + BWC_STRIPE_ROWS : 0;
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
        for (u32 k = 0; is_resilient && k < 4; k++)
            is_sound &= code_symbol(coder, CONTEXT_UNIFORM, ~k & 1, encodes) == (~k & 1);
    }
    return is_sound;
}

/* The slot's flags must be 0, and for the decoder its planes too. */
BWC_INLINE block_coder start_block(const bwc_block_job *job, const bwc_block *block, const bwc_coder_tables *tables,
                                   u32 *contexts)
{
    block_coder coder;
    coder.mq.bytes = job->code + block->code_at;
    coder.mq.end = (int)block->bytes;
    coder.mq.contexts = contexts;
    coder.mq.states = tables->states;
    for (int context = 0; context < BWC_CONTEXTS; context++) {
        int state = context == 0 ? 4 : context == CONTEXT_RUN ? 3 : context == CONTEXT_UNIFORM ? 46 : 0;
        contexts[context * BWC_LANE_STRIDE] = tables->states[2 * state];
    }
    int facing = block->orientation & 3;
    coder.significance = tables->significance[facing == 3 ? 2 : facing & 1];
    coder.sign = tables->sign;
    coder.width = block->size[0];
    coder.height = block->size[1];
    coder.columns = bwc_block_columns(block);
    coder.flags = (u32 *)(job->slots + block->slot_at);
    coder.planes = job->slots + block->slot_at + bwc_slot_bits_at(block);
    coder.found = 0;
    return coder;
}

#endif
