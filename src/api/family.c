/* Families: their making, and the table that takes a call's shape to its kernel. */
#include "api/family.h"

#include "api/fault.h"
#include "api/site.h"
#include "api/support.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct weft_known_shape {
    struct weft_known_shape *next;
    weft_member *member;
    int64_t words[];
} known_shape;

typedef struct founding {
    weft_family *family;
    const weft_options *options;
} founding;

static weft_strings names_in(weft_arena *arena, const char *dim)
{
    weft_strings names = {0};
    for (int length; *dim; dim += WEFT_MAX(length, 1)) {
        for (length = 0; isalnum((unsigned char)dim[length]) || dim[length] == '_';)
            length++;
        if (length && !isdigit((unsigned char)*dim))
            WEFT_PUSH(arena, names, weft_format(arena, "%.*s", length, dim));
    }
    return names;
}

static void study_dim(weft_arena *arena, weft_family *family, const char *dim, int at)
{
    weft_shape_word *word = &family->words[at];
    weft_strings names = names_in(arena, dim);
    WEFT_EACH (name, names) {
        WEFT_EACH (dynamic, family->options.dynamic)
            word->is_dynamic |= strcmp(*name, *dynamic) == 0;
        for (int k = 0; k < family->size_count; k++)
            word->sizes |= (uint32_t)(strcmp(*name, family->sizes[k].name) == 0) << k;
    }
    if (names.count == 1 && !word->is_dynamic && !word->sizes &&
        family->size_count + family->options.dynamic.count < WEFT_MAX_DYNAMIC_SIZES)
        family->sizes[family->size_count++] = (weft_open_size){names.items[0], at, 0};
}

static void found(weft_arena *arena, void *data)
{
    const founding *job = data;
    weft_family *family = job->family;
    family->options = weft_copy_options(arena, job->options);
    for (const weft_param *param = family->params; family->input_count < family->param_count && param->is_input;
         param++) {
        family->input_count++;
        family->word_count += 1 + param->rank;
    }
    family->words = WEFT_NEW_ARRAY(arena, weft_shape_word, family->word_count);
    for (int round = 0; round < 2; round++) /* The first finds the sizes, and the second every dim that has them. */
        for (int p = 0, at = 1; p < family->input_count; p++, at++)
            for (int axis = 0; axis < family->params[p].rank; axis++)
                study_dim(arena, family, family->params[p].dim_texts[axis], at++);
}

weft_status weft_family_create(weft_context *context, weft_program *program, const char *name,
                               const weft_options *options, weft_family **out, weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    WEFT_NEED(context, diag);
    WEFT_NEED(program, diag);
    int index;
    weft_status status = weft_program_find(program, name, &index, diag);
    if (status)
        return status;
    weft_family *family = malloc(sizeof *family);
    if (!family)
        return weft_out_of_memory(diag);
    *family = (weft_family){.context = context,
                            .program = program,
                            .name = weft_program_kernel_name(program, index),
                            .params = program->params[index],
                            .param_count = program->syntax->kernels[index].param_count};
    atomic_fetch_add(&context->references, 1);
    atomic_fetch_add(&program->references, 1);
    const weft_options none = {0};
    if ((status = weft_try(&family->arena, diag, found, &(founding){family, options ? options : &none})))
        weft_family_destroy(family);
    else
        *out = family;
    return status;
}

static void forget_shapes(weft_family *family)
{
    for (int bucket = 0; bucket < WEFT_SHAPE_BUCKETS; bucket++) {
        for (known_shape *known; (known = family->shapes[bucket]); free(known))
            family->shapes[bucket] = known->next;
    }
    family->shape_count = 0;
}

static void destroy(weft_family *family, void (*destroy_kernel)(weft_kernel *))
{
    if (!family)
        return;
    forget_shapes(family);
    for (weft_member *member; (member = family->members); free(member)) {
        family->members = member->next;
        destroy_kernel(member->kernel);
    }
    weft_arena_free(&family->arena);
    weft_program_destroy(family->program);
    weft_context_destroy(family->context);
    free(family);
}

void weft_family_destroy(weft_family *family)
{
    destroy(family, weft_kernel_destroy);
}

void weft_family_destroy_later(weft_family *family)
{
    destroy(family, weft_kernel_destroy_later);
}

static void make_room(weft_family *family)
{
    if (family->shape_count >= WEFT_MAX_SHAPES || family->member_count >= WEFT_MAX_MEMBERS)
        forget_shapes(family);
    while (family->member_count >= WEFT_MAX_MEMBERS) {
        weft_member **oldest = NULL;
        for (weft_member **link = &family->members; *link; link = &(*link)->next)
            if (!(*link)->is_kept && (!oldest || (*link)->last_use < (*oldest)->last_use))
                oldest = link;
        if (!oldest)
            return;
        weft_member *member = *oldest;
        *oldest = member->next;
        family->member_count--;
        weft_kernel_destroy_later(member->kernel);
        free(member);
    }
}

static weft_status take_shape(const weft_family *family, const weft_argument *inputs, int64_t *word, weft_diag *diag)
{
    for (int p = 0; p < family->input_count; p++) {
        const weft_param *param = &family->params[p];
        const weft_argument *input = &inputs[p];
        weft_status status = weft_check_kind(param, input, diag);
        if (status)
            return status;
        bool is_array = input->kind == WEFT_DENSE || input->kind == WEFT_STRIDED;
        if (is_array && input->rank != param->rank)
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "'%s' must have rank %d%s, but it has rank %d", param->name,
                             param->rank, param->rank ? "" : " (a scalar)", input->rank);
        *word++ = is_array ? (int64_t)input->type : -1;
        for (int axis = 0; axis < param->rank; axis++)
            *word++ = input->dims[axis];
    }
    return WEFT_OK;
}

static known_shape **bucket_of(weft_family *family, const int64_t *words)
{
    uint64_t hash = 0;
    for (int w = 0; w < family->word_count; w++)
        hash = (hash + (uint64_t)words[w]) * UINT64_C(0x9E3779B97F4A7C15);
    return &family->shapes[(hash >> 48) % WEFT_SHAPE_BUCKETS];
}

static weft_status find_or_choose(weft_family *family, const int64_t *words, const weft_argument *arguments,
                                  unsigned flags, weft_member **out, weft_diag *diag)
{
    size_t bytes = (size_t)family->word_count * sizeof *words;
    known_shape **bucket = bucket_of(family, words), *known = *bucket;
    while (known && memcmp(known->words, words, bytes) != 0)
        known = known->next;
    if (known && !(flags & WEFT_FIXED_SIZES)) {
        *out = known->member;
        return WEFT_OK;
    }
    make_room(family);
    const weft_call inputs = {sizeof inputs, .arguments = arguments, .argument_count = family->input_count};
    weft_status status = weft_family_choose(family, words, &inputs, flags, out, diag);
    if (status)
        return status;
    (*out)->is_kept |= flags & WEFT_FIXED_SIZES;
    if (!(known = malloc(sizeof *known + bytes)))
        return weft_out_of_memory(diag);
    *known = (known_shape){*bucket, *out}; /* It hides an earlier entry of the shape. */
    memcpy(known->words, words, bytes);
    *bucket = known;
    family->shape_count++;
    return WEFT_OK;
}

weft_status weft_family_kernel(weft_family *family, const weft_argument *arguments, int argument_count, unsigned flags,
                               weft_kernel **out, weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    WEFT_NEED(family, diag);
    if (family->input_count)
        WEFT_NEED(arguments, diag);
    if (flags & ~(unsigned)WEFT_FIXED_SIZES)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "a family has no flags %#x", flags);
    if (argument_count < family->input_count)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has %d inputs, not %d", family->name, family->input_count,
                         argument_count);
    int64_t words[WEFT_MAX_SHAPE_WORDS];
    weft_status status = take_shape(family, arguments, words, diag);
    if (status)
        return status;
    weft_member *member;
    weft_lock_acquire(&family->lock);
    if (!(status = find_or_choose(family, words, arguments, flags, &member, diag))) {
        member->last_use = ++family->clock;
        atomic_fetch_add(&member->kernel->references, 1);
        *out = member->kernel;
    }
    weft_lock_release(&family->lock);
    return status;
}

weft_status weft_family_run(weft_family *family, const weft_argument *arguments, int argument_count, void *stream,
                            weft_diag *diag)
{
    weft_kernel *kernel;
    weft_status status = weft_family_kernel(family, arguments, argument_count, 0, &kernel, diag);
    if (!status)
        status = weft_kernel_run(kernel, arguments, argument_count, stream, diag);
    weft_kernel_destroy_later(kernel);
    return status;
}

weft_status weft_family_synchronize(weft_family *family, void *stream, weft_diag *diag)
{
    WEFT_NEED(family, diag);
    weft_status status = weft_context_require_device(family->context, diag);
    if (status || (status = weft_device_synchronize(family->context->device, stream, diag)))
        return status;
    weft_lock_acquire(&family->lock);
    for (const weft_member *member = family->members; member && !status; member = member->next)
        if (member->kernel)
            status = weft_faults_report_kernel(member->kernel, diag);
    weft_lock_release(&family->lock);
    return status;
}
