#include "lang/lex.h"

#include "base/number.h"
#include "lang/lang.h"

#include <math.h>
#include <string.h>

enum { MAX_WORD_BYTES = 128 };

static const char *const signs[] = {"->", "..", "+=", "-=", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||",
                                    "+",  "-",  "*",  "/",  "%",  "&",  "|",  "^",  "~",  "!",  "<",  ">",
                                    "?",  ":",  "=",  ",",  "(",  ")",  "[",  "]",  "{",  "}"};

static bool starts_with(const char *text, size_t length, const char *prefix)
{
    return length >= strlen(prefix) && !memcmp(text, prefix, strlen(prefix));
}

const weft_source *weft_lex_source(weft_arena *arena, const char *name, const char *text, size_t length)
{
    static const char mark[] = "\xEF\xBB\xBF";
    if (length > WEFT_MAX_SOURCE_BYTES)
        weft_throw(arena, WEFT_ERR_SOURCE, "%s is longer than a program may be (%d bytes)", name,
                   WEFT_MAX_SOURCE_BYTES);
    if (length && memchr(text, 0, length))
        weft_throw(arena, WEFT_ERR_SOURCE, "%s holds NUL bytes, so it is UTF-16, UTF-32 or binary; save it as UTF-8",
                   name);
    size_t skipped = starts_with(text, length, mark) ? strlen(mark) : 0;
    weft_source *source = WEFT_NEW(arena, weft_source);
    source->name = weft_format(arena, "%s", name);
    source->length = length - skipped;
    source->text = source->length ? weft_format(arena, "%.*s", (int)source->length, text + skipped) : "";
    return source;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return c == '_' || ((c | ' ') >= 'a' && (c | ' ') <= 'z');
}

static void skip_blanks(lexer *lex)
{
    const char *text = lex->source->text;
    for (;;) {
        lex->at += strspn(text + lex->at, lex->continues || lex->open_brackets ? " \t\f\v\r\n" : " \t\f\v");
        if (text[lex->at] != '#')
            return;
        lex->at += strcspn(text + lex->at, "\r\n");
    }
}

/* A number takes in the letters after it, so that "1.0f" is one bad number. In "0..3" the dots are not the number's. */
static size_t word_length(const char *text, bool is_number)
{
    bool is_hex = text[0] == '0' && (text[1] | ' ') == 'x';
    for (size_t length = 0;; length++) {
        char c = text[length];
        bool is_point = c == '.' && text[length + 1] != '.';
        bool is_exponent_sign = (c == '+' || c == '-') && (text[length - 1] | ' ') == (is_hex ? 'p' : 'e');
        if (!is_letter(c) && !is_digit(c) && !(is_number && (is_point || is_exponent_sign)))
            return length;
    }
}

bool weft_lex_literal(const char *text, weft_type *type, weft_number *value)
{
    static const weft_type types[] = {WEFT_I64, WEFT_U64, WEFT_F64};
    bool is_whole = !strpbrk(text, strpbrk(text, "xX") ? ".pP" : ".eEnN");
    for (int k = 0; k < WEFT_COUNT(types) - is_whole; k++) {
        *type = types[k];
        if (weft_number_parse(*type, text, value))
            return true;
    }
    return false;
}

static void lex_word(lexer *lex, token *made)
{
    const char *text = lex->source->text + lex->at;
    size_t length = word_length(text, made->kind == TOKEN_NUMBER);
    if (length > MAX_WORD_BYTES)
        weft_throw_at(lex->arena, WEFT_ERR_SOURCE, made->loc, "a name or a number has at most %d characters",
                      MAX_WORD_BYTES);
    made->text = weft_format(lex->arena, "%.*s", (int)length, text);
    if (made->kind == TOKEN_NAME)
        return;
    if (!weft_lex_literal(made->text, &made->type, &made->value))
        weft_throw_at(lex->arena, WEFT_ERR_SOURCE, made->loc,
                      text[strspn(text, "0123456789")] == text[length] ? "%s does not fit in 64 bits"
                                                                       : "'%s' is not a valid number",
                      made->text);
    if (made->type == WEFT_F64 && isinf(made->value.f))
        weft_throw_at(lex->arena, WEFT_ERR_SOURCE, made->loc, "%s is too large for an f64", made->text);
}

static const char *lex_sign(lexer *lex, weft_loc loc)
{
    const char *text = lex->source->text + lex->at;
    for (int k = 0; k < WEFT_COUNT(signs); k++) {
        if (strncmp(text, signs[k], strlen(signs[k])) != 0)
            continue;
        lex->open_brackets += (*text == '(' || *text == '[') - (lex->open_brackets && (*text == ')' || *text == ']'));
        lex->continues = !strchr(")]}", *text);
        return signs[k];
    }
    unsigned char byte = (unsigned char)*text;
    if (byte > 0x7F)
        weft_throw_at(
            lex->arena, WEFT_ERR_SOURCE, loc,
            "a character that is not ASCII (a typographic space, dash or quote?) may stand only in a comment");
    if (byte < ' ' || byte == 0x7F)
        weft_throw_at(lex->arena, WEFT_ERR_SOURCE, loc, "unexpected control character 0x%02X", byte);
    weft_throw_at(lex->arena, WEFT_ERR_SOURCE, loc, "unexpected '%c'%s", byte,
                  byte == ';' ? "; a statement ends with its line" : "");
}

static const char *lex_string(lexer *lex, weft_loc loc)
{
    const char *text = lex->source->text + lex->at;
    size_t end = 1 + strcspn(text + 1, "\"\r\n");
    if (text[end] != '"')
        weft_throw_at(lex->arena, WEFT_ERR_SOURCE, loc, "this quote is not closed on its line");
    return weft_format(lex->arena, "%.*s", (int)end + 1, text);
}

token weft_lex_next(lexer *lex)
{
    skip_blanks(lex);
    const char *text = lex->source->text + lex->at;
    token made = {.kind = TOKEN_END, .loc = {lex->source, lex->at}, .text = ""};
    lex->continues = false;
    if (*text == '\n' || *text == '\r') {
        made.kind = TOKEN_NEWLINE;
        lex->continues = true; /* So blank lines make no further tokens. */
    } else if (is_letter(*text) || is_digit(*text) || (*text == '.' && is_digit(text[1]))) {
        made.kind = is_letter(*text) ? TOKEN_NAME : TOKEN_NUMBER;
        lex_word(lex, &made);
    } else if (*text == '"') {
        made.kind = TOKEN_STRING;
        made.text = lex_string(lex, made.loc);
    } else if (*text) {
        made.kind = TOKEN_SIGN;
        made.text = lex_sign(lex, made.loc);
    }
    lex->at += strlen(made.text);
    return made;
}
