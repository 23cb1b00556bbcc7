/* Which kernel of a family serves a new shape.
 *
 * A shape gets a kernel of fixed sizes at first. A size that has taken several values between two powers of two is
 * dynamic in the shapes that come later, unless it is small, a tuned schedule waits for the shape, or the plan would
 * lose by it. */
#include "api/family.h"
#include "api/support.h"
#include "api/variant.h"
#include "tune/tune.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIXED_VALUES = 3, /* So many values of a size in one octave get code of their own. */
    SMALL_SIZE = 32   /* Loops up to this length gain much from being written out. */
};

typedef struct new_shape {
    weft_family *family;
    const int64_t *words;
    const weft_call *inputs;
} new_shape;

static bool has(uint32_t set, int size)
{
    return set >> size & 1;
}

static void make_key(const new_shape *shape, uint32_t adapted, int64_t *key)
{
    const weft_family *family = shape->family;
    for (int w = 0; w < family->word_count; w++)
        key[w] = family->words[w].is_dynamic || (family->words[w].sizes & adapted) ? -1 : shape->words[w];
    for (int k = 0; k < family->size_count; k++)
        if (has(adapted, k))
            key[family->sizes[k].word] = -1 - weft_tune_range(shape->words[family->sizes[k].word]);
}

static weft_member *find_member(const new_shape *shape, uint32_t adapted)
{
    int64_t key[WEFT_MAX_SHAPE_WORDS];
    make_key(shape, adapted, key);
    weft_member *member = shape->family->members;
    while (member && (member->adapted != adapted ||
                      memcmp(member->key, key, (size_t)shape->family->word_count * sizeof *key) != 0))
        member = member->next;
    return member;
}

/* Takes the kernel, even if it fails. */
static weft_status add_member(const new_shape *shape, uint32_t adapted, weft_kernel *kernel, weft_member **out,
                              weft_diag *diag)
{
    weft_family *family = shape->family;
    weft_member *member = malloc(sizeof *member + (size_t)family->word_count * sizeof *member->key);
    if (!member) {
        weft_kernel_destroy(kernel);
        return weft_out_of_memory(diag);
    }
    *member = (weft_member){.next = family->members, .kernel = kernel, .adapted = adapted, .last_use = family->clock};
    make_key(shape, adapted, member->key);
    family->members = *out = member;
    family->member_count++;
    return WEFT_OK;
}

static weft_status bind_shape(const new_shape *shape, uint32_t adapted, weft_kernel **out, weft_diag *diag)
{
    const weft_family *family = shape->family;
    weft_options options = family->options; /* The lists are full, so an addition copies them to its own arena. */
    weft_status status = WEFT_OK;
    for (int p = 0; p < family->input_count && !status; p++) {
        const weft_argument *input = &shape->inputs->arguments[p];
        if (input->kind == WEFT_DENSE || input->kind == WEFT_STRIDED)
            status = weft_options_input(&options, family->params[p].name, input->type, input->rank, input->dims, diag);
    }
    for (int k = 0; k < family->size_count && !status; k++)
        if (has(adapted, k))
            status = weft_options_dynamic(&options, family->sizes[k].name, diag);
    *out = NULL;
    if (!status)
        status = weft_kernel_create(family->context, family->program, family->name, &options, out, diag);
    weft_arena_free(&options.arena);
    if (status || !adapted)
        return status;
    (*out)->is_adapted = true;
    for (int k = 0, position = family->options.dynamic.count; k < family->size_count; k++)
        if (has(adapted, k))
            (*out)->size_bits[position++] = family->sizes[k].bits;
    return WEFT_OK;
}

static bool keeps_changing(const weft_family *family, int word, int64_t value)
{
    int64_t values[FIXED_VALUES + 1] = {value};
    int count = 1;
    for (const weft_member *member = family->members; member && count <= FIXED_VALUES; member = member->next) {
        bool is_new = member->key[word] > 0 && weft_tune_range(member->key[word]) == weft_tune_range(value);
        for (int k = 0; k < count; k++)
            is_new &= values[k] != member->key[word];
        if (is_new)
            values[count++] = member->key[word];
    }
    return count > FIXED_VALUES;
}

/* Gives the sizes to make dynamic. */
static uint32_t note_sizes(const new_shape *shape)
{
    weft_family *family = shape->family;
    uint32_t large = 0;
    for (int k = 0; k < family->size_count; k++) {
        int64_t value = shape->words[family->sizes[k].word];
        if (value <= SMALL_SIZE)
            continue;
        large |= 1U << k;
        family->sizes[k].bits |= value;
        if (!has(family->varying, k) && keeps_changing(family, family->sizes[k].word, value))
            family->varying |= 1U << k;
    }
    return family->varying & large;
}

static weft_status outline_plan(weft_kernel *kernel, const weft_call *inputs, weft_plan_outline *out)
{
    weft_site site;
    weft_status status = weft_site_from_outline(&site, kernel, inputs, NULL);
    return status ? status : weft_variant_outline(kernel, &site, out);
}

/* Some rewrites and units need a size to be constant. Doing without one shows in the plan's outline. */
static bool plans_as_well(weft_kernel *dynamic, weft_kernel *fixed, const weft_call *inputs)
{
    weft_plan_outline ours, theirs;
    return !outline_plan(dynamic, inputs, &ours) && !outline_plan(fixed, inputs, &theirs) &&
           ours.stages == theirs.stages && ours.launches <= theirs.launches &&
           ours.uses_matrix_units == theirs.uses_matrix_units;
}

/* NULL if these sizes are not to be dynamic. */
static weft_member *adapted_member(const new_shape *shape, uint32_t adapted, weft_kernel *fixed)
{
    weft_member *member = find_member(shape, adapted);
    if (!member) {
        weft_kernel *kernel;
        if (!bind_shape(shape, adapted, &kernel, NULL) && !plans_as_well(kernel, fixed, shape->inputs)) {
            weft_kernel_destroy(kernel);
            kernel = NULL;
        }
        if (add_member(shape, adapted, kernel, &member, NULL))
            return NULL;
    }
    member->last_use = shape->family->clock;
    weft_site site; /* A dynamic size has requirements that a constant lacks, such as to fit beside an i32. */
    return member->kernel && !weft_site_from_outline(&site, member->kernel, shape->inputs, NULL) ? member : NULL;
}

/* Tries all the sizes, and then all but one, from the last: those tend to be the lengths of rows and of sums. */
static weft_member *adapt(const new_shape *shape, uint32_t sizes, weft_kernel *fixed)
{
    weft_member *member = adapted_member(shape, sizes, fixed);
    for (int k = shape->family->size_count - 1; k >= 0 && !member; k--)
        if (has(sizes, k) && sizes != 1U << k)
            member = adapted_member(shape, sizes & ~(1U << k), fixed);
    return member;
}

static bool is_tuned(const weft_kernel *fixed, const weft_call *inputs)
{
    weft_site site;
    return (!weft_site_from_outline(&site, fixed, inputs, NULL) && weft_variant_is_tuned(fixed, &site)) ||
           (!weft_site_from_outline(&site, fixed, NULL, NULL) && weft_variant_is_tuned(fixed, &site));
}

weft_status weft_family_choose(weft_family *family, const int64_t *words, const weft_call *inputs, unsigned flags,
                               weft_member **out, weft_diag *diag)
{
    const new_shape shape = {family, words, inputs};
    if ((*out = find_member(&shape, 0)))
        return WEFT_OK;
    weft_kernel *fixed;
    weft_status status = bind_shape(&shape, 0, &fixed, diag);
    if (status)
        return status;
    uint32_t sizes = flags & WEFT_FIXED_SIZES || family->context->interprets ? 0 : note_sizes(&shape);
    if (!sizes || is_tuned(fixed, inputs) || !(*out = adapt(&shape, sizes, fixed)))
        return add_member(&shape, 0, fixed, out, diag);
    weft_kernel_destroy(fixed);
    return WEFT_OK;
}
