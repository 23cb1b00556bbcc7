/* The terms of sweeps as straight-line code in static single assignment. A target spells a few primitives, each on a
 * line of its own; the operations of the language are made of those. */
#ifndef WEFT_EXPORT_SCALAR_H
#define WEFT_EXPORT_SCALAR_H

#include "export/sweeps.h"

enum { WEFT_BIT = WEFT_TYPE_COUNT }; /* The type of a comparison. */

typedef struct weft_value {
    const char *text;
    int type; /* A weft_type, or WEFT_BIT. */
} weft_value;

typedef struct weft_coder weft_coder;

typedef struct weft_spelling {
    /* Lines of `NAME[.KINDS] = TEXT`. KINDS are those of the last operand: f, s or u. In TEXT, $0 to $2 are operands,
     * $t is the last one's type, $r the result's, and $f an f for f32. */
    const char *primitives;
    const char *types[WEFT_BIT + 1];
    const char *sigil, *indent;
    weft_value (*constant)(weft_coder *c, weft_type type, weft_number value);
    weft_value (*read)(weft_coder *c, const weft_expr *read);
} weft_spelling;

struct weft_coder {
    const weft_sweeps *all;
    const weft_spelling *spelling;
    weft_text out;
    weft_expr_map values; /* What is in scope. A target binds the variables. */
    int count, depth;
};

void weft_code_line(weft_coder *c, const char *format, ...) WEFT_PRINTF(2, 3);
weft_value weft_code_define(weft_coder *c, int type, const char *format, ...) WEFT_PRINTF(3, 4);
void weft_code_bind(weft_coder *c, const weft_expr *e, weft_value value);
weft_value weft_code_value(weft_coder *c, const weft_expr *e); /* Of e's type. */
/* Gives a reducer's next state, for a state and other values. */
void weft_code_combine(weft_coder *c, const weft_loop *reducer, const weft_value *state, const weft_value *other,
                       weft_value *next);

#endif
