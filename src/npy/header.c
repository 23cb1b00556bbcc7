#include "npy/header.h"

#include "base/diag.h"
#include "base/type.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORD_BYTES = 32, PREAMBLE_BYTES = 10, DATA_ALIGN_BYTES = 64 };

static const char native_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';

static const char *const type_codes[WEFT_TYPE_COUNT] = {
    [WEFT_BOOL] = "b1", [WEFT_I8] = "i1",  [WEFT_U8] = "u1",  [WEFT_I16] = "i2",   [WEFT_U16] = "u2",
    [WEFT_I32] = "i4",  [WEFT_U32] = "u4", [WEFT_I64] = "i8", [WEFT_U64] = "u8",   [WEFT_F16] = "f2",
    [WEFT_F32] = "f4",  [WEFT_F64] = "f8", [WEFT_C64] = "c8", [WEFT_C128] = "c16",
};

static const struct {
    char code;
    const char *what;
} foreign_kinds[] = {
    {'c', "complex numbers of another size; convert them with astype"},
    {'O', "pickled Python objects; convert them to numbers with astype"},
    {'S', "strings"},
    {'U', "strings"},
    {'M', "dates; convert them to integers with astype"},
    {'m', "durations; convert them to integers with astype"},
    {'V', "raw records; if they are bfloat16 or float8, save them as float32"},
    {'f', "floats of extended precision; save them as float64"},
};

typedef struct parser {
    const char *at, *path;
    weft_npy *array;
    weft_npy_order *order;
    weft_diag *diag;
} parser;

static weft_status damaged(const parser *p, const char *expected)
{
    return weft_fail(p->diag, WEFT_ERR_FORMAT, "%s: the header is damaged: expected %s", p->path, expected);
}

static void skip_space(parser *p)
{
    p->at += strspn(p->at, " \t\r\n");
}

static bool take(parser *p, const char *token)
{
    skip_space(p);
    if (strncmp(p->at, token, strlen(token)) != 0)
        return false;
    p->at += strlen(token);
    return true;
}

static bool take_string(parser *p, char word[WORD_BYTES])
{
    if (!take(p, "'") && !take(p, "\""))
        return false;
    int length = 0;
    while (length < WORD_BYTES - 1 && isprint((unsigned char)p->at[length]) && p->at[length] != p->at[-1])
        length++;
    if (p->at[length] != p->at[-1])
        return false;
    snprintf(word, WORD_BYTES, "%.*s", length, p->at);
    p->at += length + 1;
    return true;
}

static weft_status parse_descr(parser *p)
{
    char word[WORD_BYTES];
    if (take(p, "["))
        return weft_fail(p->diag, WEFT_ERR_FORMAT, "%s: holds a structured array; save each field as an array",
                         p->path);
    if (!take_string(p, word) || !word[0])
        return damaged(p, "a dtype");
    const char *code = word + (strchr("<>|=", word[0]) != NULL);
    p->order->bytes_swapped = (word[0] == '<' || word[0] == '>') && word[0] != native_order;
    for (int type = 0; type < WEFT_TYPE_COUNT; type++) {
        if (type_codes[type] && strcmp(code, type_codes[type]) == 0) {
            p->array->type = (weft_type)type;
            return WEFT_OK;
        }
    }
    for (size_t k = 0; k < sizeof foreign_kinds / sizeof foreign_kinds[0]; k++)
        if (code[0] == foreign_kinds[k].code)
            return weft_fail(p->diag, WEFT_ERR_FORMAT, "%s: its dtype, %s, is not supported: it holds %s", p->path,
                             word, foreign_kinds[k].what);
    return weft_fail(p->diag, WEFT_ERR_FORMAT, "%s: its dtype, %s, is unknown", p->path, word);
}

static weft_status parse_fortran_order(parser *p)
{
    p->order->first_axis_fastest = take(p, "True");
    return p->order->first_axis_fastest || take(p, "False") ? WEFT_OK : damaged(p, "True or False");
}

static weft_status parse_shape(parser *p)
{
    if (!take(p, "("))
        return damaged(p, "a shape");
    p->array->rank = 0;
    for (bool more = true; !take(p, ")"); more = take(p, ",")) {
        if (!more || !isdigit((unsigned char)*p->at))
            return damaged(p, "a shape of whole numbers");
        if (p->array->rank == WEFT_MAX_RANK)
            return weft_fail(p->diag, WEFT_ERR_FORMAT, "%s: has more than %d axes", p->path, WEFT_MAX_RANK);
        char *end;
        errno = 0;
        p->array->dims[p->array->rank++] = strtoll(p->at, &end, 10);
        if (errno)
            return weft_fail(p->diag, WEFT_ERR_MEMORY, "%s: a dim of its shape overflows 64 bits", p->path);
        p->at = end + (*end == 'L'); /* As Python 2 wrote long integers. */
    }
    return WEFT_OK;
}

weft_status weft_npy_parse_header(const char *text, const char *path, weft_npy *array, weft_npy_order *order,
                                  weft_diag *diag)
{
    static const struct {
        const char *name;
        weft_status (*parse)(parser *);
    } keys[] = {{"descr", parse_descr}, {"fortran_order", parse_fortran_order}, {"shape", parse_shape}};
    enum { KEY_COUNT = sizeof keys / sizeof keys[0] };
    const char *const all_keys = "the keys descr, fortran_order and shape";

    parser p = {text, path, array, order, diag};
    if (!take(&p, "{"))
        return damaged(&p, "a dictionary");
    unsigned seen = 0;
    for (bool more = true; !take(&p, "}"); more = take(&p, ",")) {
        char name[WORD_BYTES];
        if (!more || !take_string(&p, name) || !take(&p, ":"))
            return damaged(&p, all_keys);
        int key = 0;
        while (key < KEY_COUNT && strcmp(name, keys[key].name) != 0)
            key++;
        weft_status status = key < KEY_COUNT ? keys[key].parse(&p) : damaged(&p, all_keys);
        if (status)
            return status;
        seen |= 1U << key;
    }
    skip_space(&p);
    if (*p.at)
        return damaged(&p, "nothing after the dictionary");
    return seen == (1U << KEY_COUNT) - 1 ? WEFT_OK : damaged(&p, all_keys);
}

size_t weft_npy_format_header(const weft_npy *array, char header[WEFT_NPY_WRITTEN_HEADER_BYTES])
{
    if (!type_codes[array->type])
        return 0;
    char *at = header + PREAMBLE_BYTES, *end = header + WEFT_NPY_WRITTEN_HEADER_BYTES;
    at += snprintf(at, (size_t)(end - at), "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   weft_types[array->type].bytes == 1 ? '|' : native_order, type_codes[array->type]);
    for (int axis = 0; axis < array->rank; axis++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, axis ? ", " : "", array->dims[axis]);
    at += snprintf(at, (size_t)(end - at), "%s), }", array->rank == 1 ? "," : "");
    while ((at + 1 - header) % DATA_ALIGN_BYTES)
        *at++ = ' ';
    *at++ = '\n';

    size_t text_bytes = (size_t)(at - header) - PREAMBLE_BYTES;
    const unsigned char version_and_length[] = {1, 0, text_bytes & 0xFF, (unsigned char)(text_bytes >> 8)};
    memcpy(mempcpy(header, WEFT_NPY_MAGIC, WEFT_NPY_MAGIC_BYTES), version_and_length, sizeof version_and_length);
    return (size_t)(at - header);
}
