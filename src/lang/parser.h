/* What the parsers of terms and of declarations share. */
#ifndef WEFT_LANG_PARSER_H
#define WEFT_LANG_PARSER_H

#include "lang/lex.h"
#include "lang/syntax.h"

#include <string.h>

typedef struct parser {
    weft_arena *arena;
    lexer lex;
    token now, next;
    size_t taken_end; /* Where the last token that was taken ends. */
    int nesting;
} parser;

static inline token take(parser *p)
{
    token taken = p->now;
    p->taken_end = taken.loc.offset + strlen(taken.text);
    p->now = p->next;
    p->next = weft_lex_next(&p->lex);
    return taken;
}

static inline bool sees(const parser *p, const char *text)
{
    return !strcmp(p->now.text, text);
}

static inline bool takes(parser *p, const char *text)
{
    if (!sees(p, text))
        return false;
    take(p);
    return true;
}

_Noreturn void weft_parse_expected(parser *p, const char *what);
void weft_parse_sign(parser *p, const char *text);
token weft_parse_name(parser *p, const char *what);
bool weft_parse_more(parser *p, int count, const char *closer); /* Steps through a list with commas. */
const term *weft_parse_term(parser *p);
const term *weft_parse_pattern(parser *p);
const term *weft_parse_patterns(parser *p); /* In brackets; a TUPLE, however many there are. */

#endif
