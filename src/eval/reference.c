/* The choice of the elements that the interpreter evaluates. */
#include "eval/reference.h"

#include "base/random.h"
#include "lang/lang.h"
#include "runtime/host.h"

#include <stdlib.h>

enum { FIRST_ROUND = 4, GROWTH = 4, MAX_SAMPLES = 1 << 20, PREFIX_SHRINKS_BY = 16 };

void weft_allow_work(weft_reference *reference, const weft_effort *effort, int64_t work)
{
    demand *d = &reference->demand;
    d->limit = d->walker.work + work;
    d->deadline = effort->deadline;
    d->watch = effort->watch;
}

typedef struct attempt {
    weft_reference *reference;
    int param;
    sample made;
} attempt;

static void evaluate(weft_arena *scratch, void *data)
{
    (void)scratch;
    attempt *a = data;
    demand *d = &a->reference->demand;
    if (!d->latest)
        weft_demand_start(d);
    a->made.expected = weft_demand(d, a->reference->tree->tensors[a->param], a->made.offset);
}

bool weft_take_sample(weft_reference *reference, int param, int64_t offset)
{
    demand *d = &reference->demand;
    if (reference->fault.status || reference->tree->block || d->walker.work >= d->limit)
        return false;
    attempt a = {reference, param, {.offset = offset}};
    unsigned math = d->walker.math;
    weft_diag diag;
    weft_status status = weft_try(&reference->scratch, &diag, evaluate, &a);
    if (!status) {
        WEFT_PUSH(&reference->arena, reference->params[param].samples, a.made);
        return true;
    }
    if (status == WEFT_ERR_BOUNDS)
        reference->fault = diag;
    weft_arena_free(&reference->scratch); /* What the demand remembers may be half made, so it starts again. */
    d->latest = NULL;
    d->walker.math = math;
    d->walker.doubts = 0;
    return false;
}

static int by_offset(const void *a, const void *b)
{
    int64_t left = ((const sample *)a)->offset, right = ((const sample *)b)->offset;
    return (left > right) - (left < right);
}

void weft_sort_samples(sampled_output *output)
{
    if (!output->samples.count)
        return;
    qsort(output->samples.items, (size_t)output->samples.count, sizeof(sample), by_offset);
    int kept = 1;
    WEFT_EACH (each, output->samples)
        if (each->offset != output->samples.items[kept - 1].offset)
            output->samples.items[kept++] = *each;
    output->samples.count = kept;
}

const sample *weft_find_sample(const sampled_output *output, int sorted_count, int64_t offset)
{
    const sample key = {.offset = offset};
    return sorted_count ? bsearch(&key, output->samples.items, (size_t)sorted_count, sizeof key, by_offset) : NULL;
}

weft_status weft_sampling_status(const weft_reference *reference, const weft_effort *effort, weft_diag *diag)
{
    if (reference->fault.status && diag)
        *diag = reference->fault;
    return reference->fault.status ? reference->fault.status : weft_check_watch(effort->watch, diag);
}

typedef struct sampler {
    weft_reference *reference;
    const weft_effort *effort;
    uint64_t seed;
    int param;
    int64_t range; /* Samples lie before this offset. */
} sampler;

/* One element from each of `strata` equal runs, in order, so that a scan makes one pass. The first round takes both
 * ends of the range. If an element takes too much, the range shrinks to well before it: a scan's start is cheap. */
static bool sample_round(sampler *s, int64_t strata)
{
    int64_t length = s->range / strata, longer = s->range % strata, start = 0;
    for (int64_t k = 0; k < strata; k++) {
        int64_t size = length + (k < longer), offset = start + (int64_t)(weft_next_random(&s->seed) % (uint64_t)size);
        if (strata == FIRST_ROUND && (k == 0 || k == strata - 1))
            offset = k ? s->range - 1 : 0;
        if (!weft_take_sample(s->reference, s->param, offset)) {
            s->range = offset / PREFIX_SHRINKS_BY;
            return false;
        }
        start += size;
    }
    return true;
}

/* After the first, rounds grow for as long as the next one is likely to fit in the budget. */
static void sample_more(sampler *s, int64_t budget)
{
    const walker *w = &s->reference->demand.walker;
    weft_allow_work(s->reference, s->effort, 2 * budget);
    for (int64_t strata = FIRST_ROUND + 1, round = 1;; round++) {
        int64_t before = w->work;
        if (!sample_round(s, strata) || strata == s->range)
            return;
        int64_t cost = w->work - before;
        budget -= cost;
        int64_t affordable = WEFT_MIN(budget / (cost / strata + 1), MAX_SAMPLES);
        if (affordable <= strata)
            return;
        strata = WEFT_MIN(s->range,
                          round > 1 && s->range <= affordable ? affordable : WEFT_MIN(GROWTH * strata, affordable));
    }
}

/* An output's first round also pays for what its elements share, so it may take what is left of all the work. */
static void sample_all(weft_arena *arena, void *data)
{
    sampler *s = data;
    weft_reference *reference = s->reference;
    const weft_tree *tree = reference->tree;
    const demand *d = &reference->demand;
    reference->params = WEFT_NEW_ARRAY(arena, sampled_output, tree->param_count);
    int64_t outputs = 0, left = s->effort->work;
    for (int k = 0; k < tree->param_count; k++)
        outputs += tree->tensors[k]->is_output;
    for (s->param = 0; s->param < tree->param_count; s->param++) {
        sampled_output *output = &reference->params[s->param];
        if (!tree->tensors[s->param]->is_output)
            continue;
        int64_t budget = WEFT_MIN(s->effort->work, WEFT_WORK_PER_SECOND) / outputs;
        s->range = output->shape.count =
            weft_tensor_shape(tree->tensors[s->param], d->walker.sizes, output->shape.dims);
        if (tree->block)
            continue;
        weft_allow_work(reference, s->effort, WEFT_MAX(left, budget));
        while (s->range && !sample_round(s, WEFT_MIN(FIRST_ROUND, s->range)))
            weft_allow_work(reference, s->effort, WEFT_MAX(d->limit - d->walker.work, budget / 2));
        left = d->limit - d->walker.work;
        if (s->range > FIRST_ROUND)
            sample_more(s, budget);
        weft_sort_samples(output);
        output->drawn = output->samples.count;
        WEFT_EACH (each, output->samples)
            output->decided += !is_undecided(each->expected);
    }
    if (tree->block)
        weft_sample_by_ensemble(reference, s->effort, s->seed);
}

weft_status weft_reference_create(const weft_tree *tree, const int64_t *sizes, const void *const *inputs, unsigned math,
                                  uint64_t seed, const weft_effort *effort, weft_reference **out, weft_diag *diag)
{
    *out = NULL;
    weft_reference *reference = calloc(1, sizeof *reference);
    if (!reference)
        return weft_fail_no_memory(diag);
    reference->tree = tree;
    reference->demand = (demand){.walker = {.arena = &reference->scratch, .tree = tree, .sizes = sizes, .math = math},
                                 .inputs = inputs,
                                 .threads = weft_host_cores()};
    sampler s = {.reference = reference, .effort = effort, .seed = seed};
    weft_status status = weft_try(&reference->arena, diag, sample_all, &s);
    if (status || (status = weft_sampling_status(reference, effort, diag)))
        weft_reference_destroy(reference);
    else
        *out = reference;
    return status;
}

void weft_reference_destroy(weft_reference *reference)
{
    if (!reference)
        return;
    weft_arena_free(&reference->arena);
    weft_arena_free(&reference->scratch);
    free(reference);
}

bool weft_reference_is_complete(const weft_reference *reference)
{
    for (int k = 0; k < reference->tree->param_count; k++)
        if (reference->params[k].decided < reference->params[k].shape.count)
            return false;
    return true;
}
