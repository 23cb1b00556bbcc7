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
    TERM_RANGE,    /* name in parts[0]..parts[1] */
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
    int count, depth;
    const struct term *const *parts, *state, *first, *body, *rank;
} term;

typedef struct line {
    weft_loc loc;
    bool is_let, is_inline, adds;
    const term *target, *source;
} line;

typedef WEFT_LIST(line) lines;

typedef enum { DEFINITION_FN, DEFINITION_REDUCER, DEFINITION_CONST } definition_kind;

typedef struct definition {
    definition_kind kind;
    const char *name;
    weft_loc loc;
    const term *params; /* A TUPLE of patterns. */
    const term *identity, *result;
    lines lets;
} definition;

typedef WEFT_LIST(definition) definitions;

typedef struct param_syntax {
    weft_loc type_loc;
    const term *dims[WEFT_MAX_RANK], *pads[WEFT_MAX_RANK];
    weft_edge edges[WEFT_MAX_RANK];
} param_syntax;

typedef struct weft_kernel_syntax {
    const definitions *file;
    const param_syntax *params;
    lines body;
} kernel_syntax;

/* What a weft_syntax is the head of. */
typedef struct file_syntax {
    weft_syntax head;
    definitions definitions;
} file_syntax;

#endif
