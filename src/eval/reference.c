/* The choice of the elements to check, and their comparison with a kernel's. */
#include "base/number.h"
#include "eval/demand.h"
#include "eval/eval.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_WORK = 60000000, FIRST_ROUND = 4, MAX_SAMPLES = 1 << 20 };

typedef struct sample {
    int64_t offset;
    estimate expected;
} sample;

typedef struct sampled_output {
    extent shape;
    WEFT_LIST(sample) samples;
} sampled_output;

struct weft_reference {
    weft_arena arena;
    const weft_tree *tree;
    sampled_output *params;
};

typedef struct sampler {
    demand demand;
    weft_reference *reference;
    weft_reference_options options;
} sampler;

static uint64_t next_random(uint64_t *state) /* SplitMix64, of Steele, Lea and Flood. */
{
    uint64_t z = *state += 0x9E3779B97F4A7C15ULL;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
    return z ^ z >> 31;
}

static int by_offset(const void *a, const void *b)
{
    int64_t left = ((const sample *)a)->offset, right = ((const sample *)b)->offset;
    return (left > right) - (left < right);
}

/* One element from each of `strata` equal runs, in order, so that a scan makes one pass. The first round takes both
 * ends of the array. */
static void sample_round(sampler *s, const weft_tensor *tensor, sampled_output *output, int64_t strata)
{
    int64_t count = output->shape.count, length = count / strata, longer = count % strata, start = 0;
    for (int64_t k = 0; k < strata; k++) {
        int64_t size = length + (k < longer);
        int64_t offset = start + (int64_t)(next_random(&s->options.seed) % (uint64_t)size);
        if (strata == FIRST_ROUND && (k == 0 || k == strata - 1))
            offset = k ? count - 1 : 0;
        sample made = {offset, weft_demand(&s->demand, tensor, offset)};
        WEFT_PUSH(s->demand.walker.arena, output->samples, made);
        start += size;
    }
}

/* Rounds grow for as long as the next one is likely to fit. The first also pays for what all elements share. */
static void sample_output(sampler *s, const weft_tensor *tensor, sampled_output *output, int64_t budget)
{
    enum { GROWTH = 4 };
    const walker *w = &s->demand.walker;
    int64_t count = output->shape.count;
    for (int64_t strata = WEFT_MIN(FIRST_ROUND, count), round = 0; strata > 0; round++) {
        if (strata == count)
            output->samples.count = 0;
        int64_t before = w->work;
        sample_round(s, tensor, output, strata);
        if (strata == count)
            return;
        int64_t cost = w->work - before;
        budget -= round ? cost : 0;
        int64_t affordable = round ? WEFT_MIN(budget / (cost / strata + 1), MAX_SAMPLES) : strata + 1;
        if (affordable <= strata)
            break;
        strata = round > 1 && count <= affordable ? count : WEFT_MIN(count, WEFT_MIN(GROWTH * strata, affordable));
    }
    if (!output->samples.count)
        return;
    qsort(output->samples.items, (size_t)output->samples.count, sizeof(sample), by_offset);
    int kept = 1;
    WEFT_EACH (each, output->samples)
        if (each->offset != output->samples.items[kept - 1].offset)
            output->samples.items[kept++] = *each;
    output->samples.count = kept;
}

static void sample_all(weft_arena *scratch, void *data)
{
    sampler *s = data;
    const weft_tree *tree = s->reference->tree;
    weft_demand_start(&s->demand);
    s->reference->params = WEFT_NEW_ARRAY(scratch, sampled_output, tree->param_count);
    int64_t outputs = 0, work = s->options.work ? s->options.work : DEFAULT_WORK;
    for (int k = 0; k < tree->param_count; k++)
        outputs += tree->tensors[k]->is_output;
    for (int k = 0; k < tree->param_count; k++) {
        if (!tree->tensors[k]->is_output)
            continue;
        s->reference->params[k].shape = s->demand.walker.extents[k];
        sample_output(s, tree->tensors[k], &s->reference->params[k], work / WEFT_MAX(outputs, 1));
    }
}

static void keep_samples(weft_arena *arena, void *data)
{
    weft_reference *reference = data;
    int count = reference->tree->param_count;
    reference->params = weft_copy(arena, reference->params, (size_t)count, sizeof(sampled_output));
    for (sampled_output *output = reference->params; output < reference->params + count; output++)
        output->samples.items = weft_copy(arena, output->samples.items, (size_t)output->samples.count, sizeof(sample));
}

weft_status weft_reference_create(const weft_tree *tree, const int64_t *sizes, const void *const *inputs,
                                  const weft_reference_options *options, weft_reference **out, weft_diag *diag)
{
    *out = NULL;
    weft_reference *reference = calloc(1, sizeof *reference);
    if (!reference)
        return weft_fail(diag, WEFT_ERR_MEMORY, "out of memory");
    reference->tree = tree;
    weft_arena scratch = {0};
    sampler s = {.reference = reference, .options = options ? *options : (weft_reference_options){0}};
    s.demand.walker = (walker){.arena = &scratch, .tree = tree, .sizes = sizes, .math = s.options.math};
    s.demand.inputs = inputs;
    s.demand.threads = s.options.threads;
    weft_status status = weft_try(&scratch, diag, sample_all, &s);
    if (!status)
        status = weft_try(&reference->arena, diag, keep_samples, reference);
    weft_arena_free(&scratch);
    if (status)
        weft_reference_destroy(reference);
    else
        *out = reference;
    return status;
}

void weft_reference_destroy(weft_reference *reference)
{
    if (reference)
        weft_arena_free(&reference->arena);
    free(reference);
}

/* The error as a multiple of the tolerance. */
static double excess(weft_type type, weft_number got, estimate expected)
{
    if (!weft_types[type].is_float)
        return got.i == expected.value.i ? 0 : INFINITY;
    if (got.f == expected.value.f || (isnan(got.f) && isnan(expected.value.f)))
        return 0;
    double ratio = fabs(got.f - expected.value.f) / expected.error;
    return isnan(ratio) ? INFINITY : ratio;
}

static void note_worst(weft_comparison *c, const weft_tensor *tensor, const extent *shape, const sample *at,
                       weft_number got)
{
    c->param = tensor->id;
    c->got = weft_number_cast(tensor->type, WEFT_F64, got).f;
    c->expected = weft_number_cast(tensor->type, WEFT_F64, at->expected.value).f;
    c->tolerance = at->expected.error;
    int64_t rest = at->offset;
    for (int axis = tensor->rank - 1; axis >= 0; rest /= shape->dims[axis--])
        c->index[axis] = rest % shape->dims[axis];
}

static weft_status report(const weft_tensor *tensor, const weft_comparison *c, weft_diag *diag)
{
    char place[WEFT_MAX_RANK * sizeof "[9223372036854775807]"] = "";
    for (int axis = 0, used = 0; axis < tensor->rank; axis++)
        used += snprintf(place + used, sizeof place - (size_t)used, "%c%" PRId64 "%s", axis ? ',' : '[', c->index[axis],
                         axis == tensor->rank - 1 ? "]" : "");
    int digits = weft_types[tensor->type].bytes == 8 ? 19 : 10;
    return weft_fail(diag, WEFT_ERR_CHECK,
                     "%s%s is %.*g, but the interpreter gives %.*g (tolerance %.3g); %" PRId64 " of %" PRId64
                     " compared elements are wrong",
                     tensor->name, place, digits, c->got, digits, c->expected, c->tolerance, c->wrong, c->compared);
}

weft_status weft_reference_compare(const weft_reference *reference, const void *const *outputs,
                                   weft_comparison *comparison, weft_diag *diag)
{
    const weft_tree *tree = reference->tree;
    weft_comparison c = {.param = -1};
    double worst = -1;
    for (int k = 0; k < tree->param_count; k++) {
        const weft_tensor *tensor = tree->tensors[k];
        const sampled_output *output = &reference->params[k];
        c.elements += output->shape.count;
        WEFT_EACH (each, output->samples) {
            if (is_undecided(each->expected)) {
                c.undecided++;
                continue;
            }
            weft_number got = weft_number_load(tensor->type, outputs[k], each->offset);
            double ratio = excess(tensor->type, got, each->expected);
            c.compared++;
            c.wrong += ratio > 1;
            if (ratio > worst)
                note_worst(&c, tensor, &output->shape, each, got);
            worst = fmax(worst, ratio);
        }
    }
    if (comparison)
        *comparison = c;
    return c.wrong ? report(tree->tensors[c.param], &c, diag) : WEFT_OK;
}
