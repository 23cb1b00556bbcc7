/* What the parts of the printer share. */
#ifndef WEFT_PRINT_PRINTER_H
#define WEFT_PRINT_PRINTER_H

#include "print/print.h"

/* How a member of the C family spells things. */
typedef struct weft_dialect {
    const char *opening;                   /* Lines that every file starts with. */
    const char *const *preludes;           /* Searched in order; ends with NULL. */
    const char *helper;                    /* Qualifies a function of the prelude. */
    const char *global, *table, *no_alias; /* Qualifiers. */
    const char *long_name, *long_suffix;   /* The 64-bit integer, and the ending of its literals. */
    const char *math_prefix, *f32_suffix;  /* Around the name of a function of the C library. */
    const char *infinity, *nan;            /* Constant expressions of type float. */
    const char *unroll, *barrier;
} weft_dialect;

extern const weft_dialect weft_dialects[], weft_portable_dialect;

typedef enum {
    WEFT_BINDS_CHOICE,
    WEFT_BINDS_LOGIC,
    WEFT_BINDS_COMPARISON,
    WEFT_BINDS_BITS, /* Shifts too. Their operands are always bracketed, as people forget C's rules. */
    WEFT_BINDS_SUM,
    WEFT_BINDS_PRODUCT,
    WEFT_BINDS_PREFIX,
    WEFT_BINDS_ATOM
} weft_binding;

/* A printed expression. */
typedef struct weft_code {
    const char *text;
    weft_binding binds;
    weft_type type; /* Of the text: an i64 of small range may be an i32. */
    int lanes;      /* 1 for a scalar. */
    bool is_mask;   /* A vector of truths that are -1 or 0, where the IR has 1 or 0. */
    bool is_name, is_literal;
} weft_code;

/* A name in scope. */
typedef struct weft_name {
    const char *stem, *text;
    const weft_buffer *buffer;
    struct weft_printed *node;
} weft_name;

typedef struct weft_printer {
    weft_ir *ir;
    weft_arena *arena;
    const weft_machine *machine;
    const weft_dialect *dialect;
    unsigned math;
    bool calls_functions; /* As the unit has it. */
    WEFT_LIST(struct weft_recipe) recipes;
    WEFT_LIST(struct weft_helper_sought) helpers;

    weft_text out;
    int depth;
    WEFT_LIST(weft_name) names;
    weft_expr_map nodes;
    int statement, temporaries;
    int nesting;      /* Of the expression being printed. */
    bool is_parallel; /* On the CPU: other threads run this function too. */
    bool streams;     /* As the function does. */

    /* In a vector loop. */
    const weft_var *lane;
    int lanes;
    const char *one_lane; /* Set while the lanes are taken one at a time: the name of their counter. */
} weft_printer;

static inline bool weft_prints(const weft_printer *p, weft_dialect_id dialect)
{
    return p->machine->dialect == dialect;
}

/* writer.c: lines, scopes and names. */
void weft_put_line(weft_printer *p, const char *format, ...) WEFT_PRINTF(2, 3);
int weft_open_scope(weft_printer *p); /* After a line that ends in a brace. Returns the mark to close it with. */
void weft_close_scope(weft_printer *p, int mark, const char *line);
const char *weft_take_name(weft_printer *p, const char *hint);
const char *weft_take_temporary(weft_printer *p);
const char *weft_bind_buffer(weft_printer *p, const weft_buffer *buffer, const char *hint);
const char *weft_buffer_name(const weft_printer *p, const weft_buffer *buffer);

/* code.c: types, literals and operators. */
const char *weft_spell_type(weft_printer *p, weft_type type, int lanes);
weft_type weft_integer_like(weft_type type, bool is_signed);
const char *weft_helper_name(weft_printer *p, const char *verb, weft_type type, int lanes);
const char *weft_math_name(weft_printer *p, const char *name, weft_type type);
weft_code weft_code_of(weft_binding binds, weft_type type, int lanes, const char *text);
weft_code weft_code_literal(weft_printer *p, weft_type type, weft_number value);
const char *weft_bracket(weft_printer *p, weft_code code, weft_binding least);
weft_code weft_code_prefix(weft_printer *p, const char *symbol, weft_code a);
weft_code weft_code_infix(weft_printer *p, weft_code a, const char *symbol, weft_binding binds, weft_code b);
weft_code weft_code_choice(weft_printer *p, weft_code condition, weft_code yes, weft_code no);
weft_code weft_code_call(weft_printer *p, weft_type type, const char *name, int count, const weft_code *args);
weft_code weft_code_helper(weft_printer *p, const char *verb, weft_type type, weft_code a); /* Named for a's type. */
weft_code weft_code_as(weft_printer *p, weft_code code, weft_type type, int lanes); /* C's conversion; broadcasts. */
weft_code weft_code_mask(weft_printer *p, weft_code truth, weft_type like, int lanes);

/* value.c: expressions. Each may first print lines that define temporaries. */
void weft_begin_statement(weft_printer *p);
void weft_count_uses(weft_printer *p, const weft_expr *root); /* For each root of a statement, before any is printed. */
void weft_bind_value(weft_printer *p, const weft_expr *e, weft_code name); /* To the name taken last. */
void weft_forget(struct weft_printed *node);
bool weft_varies(weft_printer *p, const weft_expr *e); /* Among the lanes of the vector loop. */
weft_type weft_held_as(const weft_printer *p, const weft_expr *e, int lanes);
weft_code weft_value(weft_printer *p, const weft_expr *e);
weft_code weft_named_value(weft_printer *p, const weft_expr *e); /* A name or a literal. */
weft_code weft_define(weft_printer *p, const char *name, weft_code code);
const char *weft_element(weft_printer *p, const weft_buffer *buffer, const weft_expr *offset);

/* operation.c, cast.c */
weft_type weft_working_type(const weft_printer *p, const weft_expr *e, int lanes); /* Of the operands as printed. */
bool weft_operator_serves(const weft_expr *e, weft_type type);                     /* C's own, not a helper. */
weft_code weft_operation(weft_printer *p, const weft_expr *e, int lanes);
weft_code weft_cast_operation(weft_printer *p, const weft_expr *e, int lanes);
weft_code weft_is_nonzero(weft_printer *p, weft_code code); /* A bool. */

/* vector.c */
void weft_put_vector_loop(weft_printer *p, const weft_stmt *loop);
bool weft_put_vector_statement(weft_printer *p, const weft_stmt *s); /* False if it prints as a plain one. */
weft_code weft_vector_load(weft_printer *p, const weft_expr *load);
weft_code weft_lane_by_lane(weft_printer *p, const weft_expr *e);
int weft_buffer_lanes(const weft_printer *p, const weft_buffer *buffer); /* Above 1 if it is an array of vectors. */

/* statement.c */
weft_type weft_counter_type(const weft_printer *p, const weft_stmt *s, const weft_expr *step);
void weft_put_block(weft_printer *p, weft_block block);
void weft_put_plain_statement(weft_printer *p, const weft_stmt *s);
bool weft_adds_atomically(const weft_printer *p, const weft_buffer *buffer);

/* prelude.c */
void weft_read_preludes(weft_printer *p);
bool weft_has_helper(weft_printer *p, const char *name);
const char *weft_prelude_for(weft_printer *p, const char *source); /* Defines the helpers that the source names. */

#endif
