#include "api/handles.h"
#include "api/support.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SCHEDULE_BYTES = 1 << 20, ALL_MATH = WEFT_MATH_TF32 | WEFT_MATH_SPLIT | WEFT_MATH_FAST };

weft_status weft_options_create(weft_options **out, weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = calloc(1, sizeof **out);
    return *out ? WEFT_OK : weft_out_of_memory(diag);
}

void weft_options_destroy(weft_options *options)
{
    if (options)
        weft_arena_free(&options->arena);
    free(options);
}

static const char *copy_text(weft_arena *arena, const char *text)
{
    return text ? weft_format(arena, "%s", text) : NULL;
}

#define COPY_LIST(arena, list)                                                                               \
    ((list).items = weft_copy(arena, (list).items, (size_t)(list).count, sizeof(__typeof__(*(list).items))), \
     (list).capacity = (list).count)

weft_options weft_copy_options(weft_arena *arena, const weft_options *options)
{
    weft_options copy = *options;
    copy.arena = (weft_arena){0};
    copy.settings.schedule = copy_text(arena, copy.settings.schedule);
    copy.settings.label = copy_text(arena, copy.settings.label);
    COPY_LIST(arena, copy.defines);
    COPY_LIST(arena, copy.givens);
    COPY_LIST(arena, copy.dynamic);
    WEFT_EACH (define, copy.defines)
        *define = (weft_lang_define){copy_text(arena, define->name), copy_text(arena, define->text)};
    WEFT_EACH (given, copy.givens)
        given->name = copy_text(arena, given->name);
    WEFT_EACH (name, copy.dynamic)
        *name = copy_text(arena, *name);
    return copy;
}

weft_status weft_options_set(weft_options *options, weft_option option, int64_t value, weft_diag *diag)
{
    WEFT_NEED(options, diag);
    if (value & ~(int64_t)(option == WEFT_OPTION_MATH ? ALL_MATH : option == WEFT_OPTION_LANES ? INT32_MAX : 1))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "option %d cannot be %" PRId64, option, value);
    switch (option) {
    case WEFT_OPTION_MATH: options->settings.math = (unsigned)value; return WEFT_OK;
    case WEFT_OPTION_DETERMINISTIC: options->settings.deterministic = value; return WEFT_OK;
    case WEFT_OPTION_IGNORE_TUNED: options->settings.ignore_tuned = value; return WEFT_OK;
    case WEFT_OPTION_LANES: options->settings.lanes = (int)value; return WEFT_OK;
    case WEFT_OPTION_F32_CARRIES_BF16: options->settings.f32_carries_bf16 = value; return WEFT_OK;
    }
    return weft_fail(diag, WEFT_ERR_ARGUMENT, "there is no option %d", option);
}

/* Something to add to options. Its strings are still the caller's. */
typedef struct addition {
    weft_options *options;
    const char *name, *text;
    weft_lang_given given;
} addition;

static weft_status add(void (*work)(weft_arena *, void *), addition item, weft_diag *diag)
{
    return weft_try(&item.options->arena, diag, work, &item);
}

static void add_define(weft_arena *arena, void *data)
{
    const addition *item = data;
    weft_lang_define define = {weft_format(arena, "%s", item->name), weft_format(arena, "%s", item->text)};
    WEFT_PUSH(arena, item->options->defines, define);
}

weft_status weft_options_define(weft_options *options, const char *name, const char *value, weft_diag *diag)
{
    WEFT_NEED(options, diag);
    WEFT_NEED(name, diag);
    WEFT_NEED(value, diag);
    return add(add_define, (addition){.options = options, .name = name, .text = value}, diag);
}

static void add_given(weft_arena *arena, void *data)
{
    addition *item = data;
    item->given.name = weft_format(arena, "%s", item->name);
    WEFT_PUSH(arena, item->options->givens, item->given);
}

weft_status weft_options_input(weft_options *options, const char *name, weft_type type, int rank, const int64_t *dims,
                               weft_diag *diag)
{
    WEFT_NEED(options, diag);
    WEFT_NEED(name, diag);
    if (rank > 0)
        WEFT_NEED(dims, diag);
    if (!weft_type_name(type))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s: there is no type %d", name, type);
    if (rank < 0 || rank > WEFT_MAX_RANK)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s: a rank is from 0 to %d, not %d", name, WEFT_MAX_RANK, rank);
    addition item = {.options = options, .name = name, .given = {.type = type, .rank = rank}};
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0)
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s: a dim is negative: %" PRId64, name, dims[axis]);
        item.given.dims[axis] = dims[axis];
    }
    return add(add_given, item, diag);
}

static void add_dynamic(weft_arena *arena, void *data)
{
    const addition *item = data;
    WEFT_PUSH(arena, item->options->dynamic, weft_format(arena, "%s", item->name));
}

weft_status weft_options_dynamic(weft_options *options, const char *name, weft_diag *diag)
{
    WEFT_NEED(options, diag);
    WEFT_NEED(name, diag);
    WEFT_EACH (known, options->dynamic)
        if (strcmp(*known, name) == 0)
            return WEFT_OK;
    if (options->dynamic.count == WEFT_MAX_DYNAMIC_SIZES)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "at most %d sizes may be dynamic", WEFT_MAX_DYNAMIC_SIZES);
    return add(add_dynamic, (addition){.options = options, .name = name}, diag);
}

static void set_schedule(weft_arena *arena, void *data)
{
    const addition *item = data;
    item->options->settings.schedule = copy_text(arena, item->text);
}

weft_status weft_options_schedule(weft_options *options, const char *text, weft_diag *diag)
{
    WEFT_NEED(options, diag);
    return add(set_schedule, (addition){.options = options, .text = text}, diag);
}

weft_status weft_options_schedule_file(weft_options *options, const char *path, weft_diag *diag)
{
    WEFT_NEED(options, diag);
    WEFT_NEED(path, diag);
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    char *text;
    size_t length, mark_bytes = sizeof byte_order_mark - 1;
    weft_status status = weft_read_file(path, MAX_SCHEDULE_BYTES, &text, &length, diag);
    if (!status && strlen(text) != length)
        status = weft_fail(diag, WEFT_ERR_SCHEDULE, "%s is not UTF-8 text: it has a NUL byte", path);
    if (!status)
        status =
            weft_options_schedule(options, text + (strncmp(text, byte_order_mark, mark_bytes) ? 0 : mark_bytes), diag);
    free(text);
    return status;
}

const char *weft_options_schedule_text(const weft_options *options)
{
    return options ? options->settings.schedule : NULL;
}

static void set_label(weft_arena *arena, void *data)
{
    const addition *item = data;
    item->options->settings.label = copy_text(arena, item->text);
}

weft_status weft_options_label(weft_options *options, const char *label, weft_diag *diag)
{
    WEFT_NEED(options, diag);
    return add(set_label, (addition){.options = options, .text = label}, diag);
}
