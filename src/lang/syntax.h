/* A file as it is written. The parser checks only its form. */
#ifndef WEFT_LANG_SYNTAX_H
#define WEFT_LANG_SYNTAX_H

#include "lang/lang.h"

typedef enum {
    TERM_NUMBER,
    TERM_NAME,
    TERM_OPERATOR, /* name is its sign, or "?" for a choice. */
    TERM_CALL,     /* name(parts) */
    TERM_READ,     /* name[parts] */
    TERM_RANGE,    /* name in parts[0]..parts[1], or name in reverse(parts[0]..parts[1]) */
    TERM_LOOP,     /* name[parts](body), largest[parts](body, rank), or fold[parts](state = first, body) */
    TERM_TUPLE,    /* (parts) */
    TERM_LIST      /* [parts] */
} term_kind;

/* An expression, the left side of a statement, or a pattern of names. */
typedef struct term {
    term_kind kind;
    weft_loc loc;
    const char *name;
    weft_type type; /* NUMBER */
    weft_number number;
    bool is_reversed; /* RANGE */
    int count, depth;
    const struct term *const *parts, *state, *first, *body, *rank;
} term;

typedef struct boundary_syntax {
    weft_edge edges[WEFT_MAX_RANK];
    const term *pads[WEFT_MAX_RANK];
} boundary_syntax;

typedef enum { LINE_WRITE, LINE_FOR, LINE_WHILE, LINE_IF } line_kind;

typedef WEFT_LIST(struct line) lines;

typedef struct line {
    line_kind kind;
    weft_loc loc;
    bool is_let, is_inline, is_var;  /* A var is a let too. */
    bool adds, subtracts;            /* `-=` has both. */
    const term *target, *source;     /* The source of a FOR is its RANGE, and that of a WHILE or an IF its condition. */
    const boundary_syntax *boundary; /* Of a let, or NULL. */
    WEFT_LIST(const term *) ranges;  /* Those after a write's `for`. */
    lines body, otherwise;
} line;

typedef enum { DEFINITION_FN, DEFINITION_REDUCER, DEFINITION_CONST } definition_kind;

typedef struct definition {
    definition_kind kind;
    const char *name;
    weft_loc loc;
    const struct file_syntax *file;
    const term *params; /* A TUPLE of patterns. */
    const term *identity, *result;
    lines lets;
} definition;

typedef WEFT_LIST(definition) definitions;

typedef struct param_syntax {
    weft_loc type_loc;
    const term *dims[WEFT_MAX_RANK];
    boundary_syntax boundary;
} param_syntax;

typedef struct weft_kernel_syntax {
    const struct file_syntax *file;
    const param_syntax *params;
    lines body;
} kernel_syntax;

/* What a weft_syntax is the head of. */
typedef struct file_syntax {
    weft_syntax head;
    definitions definitions;
    WEFT_LIST(const struct file_syntax *) imports;
} file_syntax;

#endif
