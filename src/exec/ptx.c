#include "exec/ptx.h"

#include "runtime/device.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SAME_OPTIONS "start from `weft emit --to ptx` with the same options"

typedef struct token { /* A word, a string or a mark. At the end of the text its length is 0. */
    const char *start;
    size_t length;
} token;

static const char *skip_space(const char *at)
{
    for (;;) {
        if (isspace((unsigned char)*at)) {
            at++;
        } else if (strncmp(at, "//", 2) == 0) {
            at += strcspn(at, "\n");
        } else if (strncmp(at, "/*", 2) == 0) {
            const char *end = strstr(at + 2, "*/");
            at = end ? end + 2 : at + strlen(at);
        } else {
            return at;
        }
    }
}

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$';
}

static token after(token last)
{
    const char *start = skip_space(last.start + last.length), *end = start + (*start != '\0');
    if (*start == '"') {
        end += strcspn(end, "\"\n");
        end += *end == '"';
    } else if (*start == '.' || is_word_character(*start)) {
        while (is_word_character(*end))
            end++;
    }
    return (token){start, (size_t)(end - start)};
}

static bool is(token word, const char *text)
{
    return word.length == strlen(text) && memcmp(word.start, text, word.length) == 0;
}

static weft_loc place(const weft_source *ptx, token word)
{
    return (weft_loc){ptx, (size_t)(word.start - ptx->text)};
}

/* The entry's name, or the end of the text. */
static token find_entry(const weft_source *ptx, const char *name)
{
    token word = after((token){ptx->text, 0});
    while (word.length && !(is(word, ".entry") && is(after(word), name)))
        word = after(word);
    return after(word);
}

/* Reads a declaration such as `.param .align 64 .b8 name[128]`, up to the mark after it, and gives its bytes. */
static double read_parameter(token *word)
{
    double bytes = 0;
    for (; word->length && !is(*word, ",") && !is(*word, ")"); *word = after(*word)) {
        const char *text = word->start;
        if (word->length > 2 && text[0] == '.' && strchr("bsuf", text[1]) && isdigit((unsigned char)text[2]))
            bytes = (double)strtol(text + 2, NULL, 10) / 8;
        else if (is(*word, "["))
            bytes *= (double)strtol(after(*word).start, NULL, 0);
    }
    return bytes;
}

static int argument_bytes(const weft_tree *tree, const weft_plan_arg *arg)
{
    if (arg->kind == WEFT_ARG_SCALAR)
        return weft_types[weft_types[tree->tensors[arg->place.param]->type].wide].bytes;
    return arg->kind == WEFT_ARG_TENSOR_MAP ? WEFT_TILE_MAP_BYTES : (int)sizeof(int64_t);
}

static weft_status check_entry(const weft_source *ptx, const weft_tree *tree, const weft_plan_launch *launch,
                               weft_diag *diag)
{
    token name = find_entry(ptx, launch->entry), word = after(name);
    if (!name.length)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has no `.entry %s`; " SAME_OPTIONS, ptx->name, launch->entry);
    int count = 0;
    for (; (is(word, "(") || is(word, ",")) && !is(after(word), ")"); count++) {
        token first = word = after(word);
        double bytes = read_parameter(&word);
        if (count < launch->arg_count && bytes != argument_bytes(tree, &launch->args[count]))
            return weft_fail_at(diag, WEFT_ERR_ARGUMENT, place(ptx, first),
                                "this parameter has %.0f bytes, but %s is passed %d here; " SAME_OPTIONS, bytes,
                                launch->entry, argument_bytes(tree, &launch->args[count]));
    }
    if (count != launch->arg_count)
        return weft_fail_at(diag, WEFT_ERR_ARGUMENT, place(ptx, name),
                            "%s has %d parameters, but is passed %d; " SAME_OPTIONS, launch->entry, count,
                            launch->arg_count);
    return WEFT_OK;
}

weft_status weft_ptx_check_entries(const weft_source *ptx, const weft_tree *tree, const weft_plan *plan,
                                   weft_diag *diag)
{
    weft_status status = WEFT_OK;
    for (int k = 0; k < plan->launch_count && !status; k++)
        status = check_entry(ptx, tree, &plan->launches[k], diag);
    return status;
}
