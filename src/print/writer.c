/* Lines, scopes, and names that are safe in every dialect whatever the user called things. */
#include "print/printer.h"

#include <string.h>

enum { INDENT_COLUMNS = 4, MAX_STEM_BYTES = 48, SHORTEST_MACRO_BYTES = 3 };

#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"

/* Keywords and macros of C, C++, OpenCL C and their compilers, and what the printed functions call. A word stands for
 * itself followed by digits, or by an f, too. */
static const char reserved[] =
    " alignas alignof and asm assert auto barrier bitand bitor bool break case catch char class compl complex concept"
    " const constant consteval constexpr constinit continue decltype default defined delete do double else enum errno"
    " explicit export extern false float for friend generic global goto half if imaginary inline int kernel linux local"
    " long math_errhandling mutable namespace new noexcept not nullptr offsetof operator or pipe pixel private "
    "protected"
    " public quad register requires restrict return short signed sizeof static stderr stdin stdout struct switch"
    " template this throw true try typedef typeid typename typeof uchar uint ulong uniform union unix unsigned ushort"
    " using vector virtual vload void volatile vstore while xor and_eq not_eq or_eq xor_eq co_await co_return co_yield"
    " read_only read_write write_only thread_local static_assert typeof_unqual vec_step kernel_exec i386 powerpc"
    " threadIdx blockIdx blockDim gridDim warpSize args threads fabs rint ";

static const char *const reserved_starts[] = {"weft", "cl_", "cles_", "cuda", "hip", "L_", "M_", "P_"};
static const char *const reserved_ends[] = {"_t", "_cast"};

void weft_put_line(weft_printer *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    weft_append(&p->out, "%*s", INDENT_COLUMNS * p->depth, "");
    weft_vappend(&p->out, format, args);
    weft_append(&p->out, "\n");
    va_end(args);
}

int weft_open_scope(weft_printer *p)
{
    p->depth++;
    return p->names.count;
}

void weft_close_scope(weft_printer *p, int mark, const char *line)
{
    while (p->names.count > mark) {
        const weft_name *name = &p->names.items[--p->names.count];
        if (name->node)
            weft_forget(name->node);
    }
    p->depth--;
    if (line)
        weft_put_line(p, "%s", line);
}

static bool is_listed(weft_arena *arena, const char *word, int length)
{
    for (int op = 0; op < WEFT_OP_COUNT; op++) {
        if (strncmp(weft_ops[op].name, word, (size_t)length) == 0 && !weft_ops[op].name[length])
            return true;
    }
    return strstr(reserved, weft_format(arena, " %.*s ", length, word)) != NULL;
}

static bool is_reserved(weft_arena *arena, const char *word)
{
    int length = (int)strlen(word), root = length;
    while (strchr(DIGITS, word[root - 1]))
        root--;
    bool looks_like_a_macro = length >= SHORTEST_MACRO_BYTES && strspn(word, CAPITALS) >= 2;
    bool looks_made_here = root < length && (word[root - 1] == '_' || (root == 1 && word[0] == 't'));
    for (int k = 0; k < WEFT_COUNT(reserved_ends); k++) {
        int rest = length - (int)strlen(reserved_ends[k]);
        if (rest > 0 && strcmp(word + rest, reserved_ends[k]) == 0)
            return true;
    }
    return looks_like_a_macro || looks_made_here || is_listed(arena, word, length) || is_listed(arena, word, root) ||
           (word[length - 1] == 'f' && is_listed(arena, word, length - 1));
}

/* Letters and digits with single underscores between them, and one at the end if it would be reserved without. */
static const char *safe_stem(weft_arena *arena, const char *hint)
{
    char word[MAX_STEM_BYTES + 1] = "";
    int length = 0;
    for (const char *at = hint ? hint : ""; *at && length < MAX_STEM_BYTES; at++) {
        if (strchr(length ? LETTERS DIGITS : LETTERS, *at))
            word[length++] = *at;
        else if (length && word[length - 1] != '_')
            word[length++] = '_';
    }
    if (!length)
        return "v";
    if (word[length - 1] == '_')
        word[length - 1] = '\0';
    const char *start = "";
    for (int k = 0; k < WEFT_COUNT(reserved_starts); k++) {
        if (strncmp(word, reserved_starts[k], strlen(reserved_starts[k])) == 0)
            start = "my_";
    }
    return weft_format(arena, "%s%s%s", start, word, is_reserved(arena, word) ? "_" : "");
}

const char *weft_take_name(weft_printer *p, const char *hint)
{
    const char *stem = safe_stem(p->arena, hint), *text = stem;
    int namesakes = 0;
    WEFT_EACH (name, p->names)
        namesakes += name->stem && strcmp(name->stem, stem) == 0;
    if (namesakes)
        text = weft_format(p->arena, "%s_%d", stem, namesakes + 1);
    WEFT_PUSH(p->arena, p->names, (weft_name){.stem = stem, .text = text});
    return text;
}

const char *weft_take_temporary(weft_printer *p)
{
    const char *text = weft_format(p->arena, "t%d", ++p->temporaries);
    WEFT_PUSH(p->arena, p->names, (weft_name){.text = text});
    return text;
}

const char *weft_bind_buffer(weft_printer *p, const weft_buffer *buffer, const char *hint)
{
    const char *text = weft_take_name(p, hint);
    p->names.items[p->names.count - 1].buffer = buffer;
    return text;
}

const char *weft_buffer_name(const weft_printer *p, const weft_buffer *buffer)
{
    WEFT_EACH (name, p->names) {
        if (name->buffer == buffer)
            return name->text;
    }
    weft_throw(p->arena, WEFT_ERR_SCHEDULE, "internal error: the buffer %s is not in scope", buffer->name);
}
