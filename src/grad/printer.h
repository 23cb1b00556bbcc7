/* Writing a program's text. */
#ifndef WEFT_GRAD_PRINTER_H
#define WEFT_GRAD_PRINTER_H

#include "grad/deriver.h"

/* In a line that is being made, this and one more byte mark a place where it may be broken. A lower byte is better. */
#define BREAK "\1"

typedef struct naming {
    const void *key; /* An array or a variable. */
    const char *wanted, *name, *hidden;
    bool has_axes;
} naming;

typedef struct declaration {
    const char *wanted, *name, *text; /* The text follows the name. */
} declaration;

typedef struct printer {
    deriver *d;
    weft_text declarations; /* Of functions and constants, each before its first use. */
    WEFT_LIST(declaration) functions;
    WEFT_LIST(naming) visible;
    memo names;          /* Of arrays, variables, functions, and the formulas that a function's lets name. */
    memo read;           /* The arrays that the text reads. */
    weft_strings arrays; /* The parameters that have axes. */
    weft_strings words;  /* The sizes and types that it uses. */
    weft_text line;
    int brackets;
    bool shows_added; /* Boundary modes. */
    bool is_in_function;
} printer;

/* print_formula.c */
void weft_grad_put(printer *p, const char *format, ...) WEFT_PRINTF(2, 3);
void weft_grad_put_break(printer *p, int precedence);
void weft_grad_put_formula(printer *p, const formula *e, bool is_tight); /* Tight has no spaces in its arithmetic. */
void weft_grad_put_range(printer *p, const formula *lo, const formula *hi, bool is_reversed);
void weft_grad_put_loop(printer *p, const formula *loop);
/* Whether the language would give the index its range, from the roots and from a write to `written`, if that is given.
 */
bool weft_grad_is_implied(printer *p, const variable *index, formulas roots, const formula *written);
void weft_grad_use_word(printer *p, const char *word);

/* print_names.c */
typedef enum { NAME_SCALAR, NAME_ARRAY, NAME_INDEX /* It may be an array's too. */ } name_kind;
const char *weft_grad_introduce(printer *p, const void *key, const char *wanted, name_kind kind);
void weft_grad_leave_scope(printer *p, int visible_count);
void weft_grad_end_line(printer *p, weft_text *to, int indent);
const char *weft_grad_function_name(printer *p, const function *f); /* These declare it, the first time. */
const char *weft_grad_table_name(printer *p, const array *table);
const char *weft_grad_projection_name(printer *p, int position, int width);
const formula *weft_grad_outline(printer *p, const formula *e); /* If its text would repeat much, a call for it. */

#endif
