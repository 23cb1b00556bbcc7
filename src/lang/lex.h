/* Text to tokens, one at a time. No word is reserved: the parser knows keywords by their place. */
#ifndef WEFT_LANG_LEX_H
#define WEFT_LANG_LEX_H

#include "base/arena.h"
#include "base/type.h"

typedef enum { TOKEN_END, TOKEN_NEWLINE, TOKEN_NAME, TOKEN_NUMBER, TOKEN_SIGN, TOKEN_STRING } token_kind;

typedef struct token {
    token_kind kind;
    weft_loc loc;
    const char *text; /* Empty for END and NEWLINE. A STRING has its quotes. */
    weft_type type;   /* NUMBER: i64, f64, or u64 if i64 cannot hold it. */
    weft_number value;
} token;

typedef struct lexer {
    weft_arena *arena;
    const weft_source *source;
    size_t at;
    int open_brackets;
    bool continues; /* The last token carries the statement over the end of its line. */
} lexer;

/* Copies a file's text for the lexer, and refuses what is too long or in another encoding. */
const weft_source *weft_lex_source(weft_arena *arena, const char *name, const char *text, size_t length);

token weft_lex_next(lexer *lex);

/* Reads a number as a literal: an i64, else a u64, else an f64. */
bool weft_lex_literal(const char *text, weft_type *type, weft_number *value);

#endif
