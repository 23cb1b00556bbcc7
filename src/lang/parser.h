/* What the parsers of terms, statements and declarations share. */
#ifndef WEFT_LANG_PARSER_H
#define WEFT_LANG_PARSER_H

#include "lang/lex.h"
#include "lang/syntax.h"

#include <string.h>

enum { MAX_LINES = 2000 };

/* A file that has been parsed, or is being parsed. */
typedef struct known_file {
    const char *identity; /* Its real path, or the name of one of Weft's own. */
    bool is_shipped;
    const file_syntax *syntax; /* NULL until it is parsed. */
} known_file;

typedef WEFT_LIST(known_file *) known_files;

typedef struct parser {
    weft_arena *arena;
    known_files *files;
    const known_file *own;
    int line_count; /* Of the kernel at hand. */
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

static inline void skip_newline(parser *p)
{
    if (p->now.kind == TOKEN_NEWLINE)
        take(p);
}

static inline void limit(parser *p, int count, int most, const char *what)
{
    if (count >= most)
        weft_throw_at(p->arena, WEFT_ERR_SOURCE, p->now.loc, "there may be at most %d %s", most, what);
}

static inline bool sees_declaration(const parser *p, const char *keyword)
{
    return sees(p, keyword) && (p->next.kind == TOKEN_NAME || !strcmp(p->next.text, "("));
}

/* parse_term.c */
_Noreturn void weft_parse_expected(parser *p, const char *what);
void weft_parse_sign(parser *p, const char *text);
token weft_parse_name(parser *p, const char *what);
bool weft_parse_more(parser *p, int count, const char *closer); /* Steps through a list with commas. */
const term *weft_parse_term(parser *p);
const term *weft_parse_pattern(parser *p);
const term *weft_parse_patterns(parser *p); /* In brackets; a TUPLE, however many there are. */
const term *weft_parse_range(parser *p);    /* name in start..end */
const term *weft_parse_element(parser *p);  /* name[subscripts] */

/* parse_statement.c */
void weft_parse_line_end(parser *p);
void weft_parse_boundary(parser *p, boundary_syntax *boundary, int rank); /* If there is one. */
lines weft_parse_block(parser *p, int nesting);

/* parse.c */
void weft_parse_file(weft_arena *arena, known_files *files, known_file *own, const weft_source *source);

/* import.c */
const file_syntax *weft_parse_import(parser *p);

#endif
