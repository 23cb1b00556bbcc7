#include "base/diag.h"

#include <stdbool.h>
#include <stdio.h>

/* A long line is quoted around the fault, so that the caret fits in the message. */
enum { QUOTE_BEFORE_BYTES = 120, QUOTE_AFTER_BYTES = 80, REASON_BYTES = 480 };

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

static bool ends_line(const weft_source *source, size_t at)
{
    return at >= source->length || source->text[at] == '\n' || source->text[at] == '\r';
}

/* Sets the line and column, and returns where the line starts. Lines end in LF, CRLF or CR. */
static size_t locate(weft_diag *diag, weft_loc loc)
{
    const char *text = loc.source->text;
    size_t start = 0;
    diag->line = diag->column = 1;
    for (size_t at = 0; at < loc.offset; at++) {
        if (ends_line(loc.source, at)) {
            diag->line += text[at] == '\r' || at == 0 || text[at - 1] != '\r';
            diag->column = 1;
            start = at + 1;
        } else {
            diag->column += !continues_character(text[at]);
        }
    }
    return start;
}

int weft_line_of(weft_loc loc)
{
    weft_diag diag = {0};
    if (loc.source)
        locate(&diag, loc);
    return diag.line;
}

static void describe(weft_diag *diag, weft_loc loc, const char *reason)
{
    const char *text = loc.source->text;
    size_t start = locate(diag, loc), end = loc.offset;
    while (loc.offset - start > QUOTE_BEFORE_BYTES || (start < loc.offset && continues_character(text[start])))
        start++;
    while (!ends_line(loc.source, end) && end - loc.offset < QUOTE_AFTER_BYTES)
        end++;
    while (end > loc.offset && end < loc.source->length && continues_character(text[end]))
        end--;

    char indent[QUOTE_BEFORE_BYTES + 1];
    size_t width = 0;
    for (size_t at = start; at < loc.offset; at++)
        if (!continues_character(text[at]))
            indent[width++] = text[at] == '\t' ? '\t' : ' ';
    indent[width] = '\0';
    if (snprintf(diag->message, sizeof diag->message, "%s:%d:%d: error: %s\n%.*s\n%s^", loc.source->name, diag->line,
                 diag->column, reason, (int)(end - start), text + start, indent) < 0)
        diag->message[0] = '\0';
}

weft_status weft_vfail_at(weft_diag *diag, weft_status status, weft_loc loc, const char *format, va_list args)
{
    if (!diag)
        return status;
    weft_diag made = {.status = status};
    if (loc.source) {
        char reason[REASON_BYTES];
        vsnprintf(reason, sizeof reason, format, args);
        describe(&made, loc, reason);
    } else {
        vsnprintf(made.message, sizeof made.message, format, args);
    }
    *diag = made; /* Last, so that an argument may be diag's own message. */
    return status;
}

weft_status weft_fail_at(weft_diag *diag, weft_status status, weft_loc loc, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    weft_vfail_at(diag, status, loc, format, args);
    va_end(args);
    return status;
}

weft_status weft_fail(weft_diag *diag, weft_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    weft_vfail_at(diag, status, (weft_loc){0}, format, args);
    va_end(args);
    return status;
}
