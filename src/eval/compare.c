/* The verdict on a kernel's outputs. Only the interpreter, or poison that was left in place, calls an element wrong. */
#include "base/number.h"
#include "eval/reference.h"
#include "eval/suspects.h"

#include <inttypes.h>

enum {
    /* Differences from the baseline count as rounding once the interpreter has found so many of the largest right. */
    CONVINCING_SUSPECTS = 8,
    /* One in so many samples must be decided for an output to pass. If more than that share of a float output's are
     * undecided, a wrong tile could lie among them, so they must all agree with the baseline. */
    FEW = 10,
    /* Of the effort, the suspects that agree with the baseline get one part in so many for each kind. */
    PARTS_FOR_AGREEING = 32
};

static const int most_examined[SUSPECT_KIND_COUNT] = {
    [SUSPECT_UNWRITTEN] = 1, [SUSPECT_DIFFERENT] = INT32_MAX, [SUSPECT_ABSOLUTE] = 16, [SUSPECT_RELATIVE] = 64,
    [SUSPECT_NAN] = 4096,    [SUSPECT_INFINITE] = 4096};

typedef struct judgement {
    weft_reference *reference;
    const void *const *outputs, *const *baseline;
    const weft_effort *effort;
    weft_arena arena;
    weft_comparison counts;
    const char *worst, *doubt; /* What is wrong with the worst element; and the first reason not to pass. Or NULL. */
} judgement;

/* The error as a multiple of the tolerance. */
static double excess(const output_pair *pair, const void *array, const sample *at)
{
    weft_number got = weft_number_load(weft_stored_type(pair->tensor), array, at->offset),
                expected = at->expected.value;
    if (!weft_types[pair->tensor->type].is_float)
        return got.i == expected.i ? 0 : fmax(fabs((double)got.i - (double)expected.i), 1) / at->expected.error;
    if (got.f == expected.f || (isnan(got.f) && isnan(expected.f)))
        return 0;
    double ratio = fabs(got.f - expected.f) / at->expected.error;
    return isnan(ratio) ? INFINITY : ratio;
}

static const char *spell_place(judgement *j, const weft_tensor *tensor, int64_t offset)
{
    const extent *shape = &j->reference->params[tensor->id].shape;
    const char *place = "";
    const char *part = offset % 2 ? "imag" : "real";
    offset /= 1 + tensor->is_complex;
    for (int axis = weft_declared_rank(tensor) - 1; axis >= 0; offset /= shape->dims[axis--])
        place = weft_format(&j->arena, "%c%" PRId64 "%s", axis ? ',' : '[', offset % shape->dims[axis],
                            *place ? place : "]");
    place = weft_format(&j->arena, "%s%s", tensor->name, place);
    return tensor->is_complex ? weft_format(&j->arena, "%s(%s)", part, place) : place;
}

static const char *spell_number(judgement *j, weft_type type, weft_number number)
{
    if (weft_types[type].is_float)
        return weft_format(&j->arena, "%.*g", type == WEFT_F64 ? 19 : 10, number.f);
    return weft_format(&j->arena, type == WEFT_U64 ? "%" PRIu64 : "%" PRId64, number.i);
}

static const char *spell_element(judgement *j, const output_pair *pair, const void *array, int64_t offset)
{
    weft_type type = weft_stored_type(pair->tensor);
    return spell_number(j, type, weft_number_load(type, array, offset));
}

/* Makes samples of the first suspects of each kind. Returns how many of the largest differences are samples now. */
static int examine(judgement *j, const output_pair *pair)
{
    sampled_output *output = &j->reference->params[pair->tensor->id];
    int known = output->samples.count, different = 0;
    for (suspect_kind kind = 0; kind < SUSPECT_KIND_COUNT; kind++) {
        bool differs = kind <= SUSPECT_DIFFERENT;
        int wanted = differs || output->decided ? WEFT_MIN(pair->suspects[kind].count, most_examined[kind]) : 0, k = 0;
        weft_allow_work(j->reference, j->effort, j->effort->work / (differs ? 1 : PARTS_FOR_AGREEING));
        for (; k < wanted; k++) {
            int64_t offset = pair->suspects[kind].items[k].offset;
            if (!weft_find_sample(output, known, offset) && !weft_take_sample(j->reference, pair->tensor->id, offset))
                break;
            const sample *last = output->samples.items + output->samples.count - 1;
            if (last->offset == offset && !is_undecided(last->expected) && excess(pair, pair->got, last) > 1)
                wanted = WEFT_MIN(wanted, k + CONVINCING_SUSPECTS); /* The verdict is certain. */
        }
        different += differs ? k : 0;
    }
    if (output->samples.count > known)
        weft_sort_samples(output);
    return different;
}

static void note_wrong(judgement *j, const output_pair *pair, const sample *at)
{
    j->worst = weft_format(&j->arena, "%s is %s, but the interpreter gives %s (tolerance %.3g)",
                           spell_place(j, pair->tensor, at->offset), spell_element(j, pair, pair->got, at->offset),
                           spell_number(j, pair->tensor->type, at->expected.value), at->expected.error);
}

static void note_unwritten(judgement *j, const output_pair *pair)
{
    const sampled_output *output = &j->reference->params[pair->tensor->id];
    if (!pair->suspects[SUSPECT_UNWRITTEN].count)
        return;
    int64_t offset = pair->suspects[SUSPECT_UNWRITTEN].items->offset;
    const sample *at = weft_find_sample(output, output->samples.count, offset);
    if (at && !is_undecided(at->expected))
        return;
    j->counts.compared++;
    j->counts.wrong++;
    j->counts.worst = INFINITY;
    j->worst = weft_format(&j->arena, "%s was not written", spell_place(j, pair->tensor, offset));
}

/* Of one output's samples. */
typedef struct tally {
    int64_t compared, different, different_and_undecided, undecided_nans;
    bool is_baseline_wrong;
} tally;

static tally compare_samples(judgement *j, const output_pair *pair)
{
    tally found = {0};
    const sample *worst = NULL;
    WEFT_EACH (each, j->reference->params[pair->tensor->id].samples) {
        bool differs = pair->different && !weft_agrees_at(pair, each->offset);
        found.different += differs;
        if (is_undecided(each->expected)) {
            j->counts.undecided++;
            found.different_and_undecided += differs;
            found.undecided_nans += differs && weft_types[pair->tensor->type].is_float &&
                                    isnan(weft_number_load(pair->tensor->type, pair->got, each->offset).f);
            continue;
        }
        double ratio = excess(pair, pair->got, each);
        found.compared++;
        found.is_baseline_wrong |= pair->baseline && excess(pair, pair->baseline, each) > 1;
        j->counts.wrong += ratio > 1;
        worst = ratio > fmax(j->counts.worst, 1) ? each : worst;
        j->counts.worst = fmax(j->counts.worst, ratio);
    }
    if (worst)
        note_wrong(j, pair, worst);
    return found;
}

static const char *explain_difference(judgement *j, const output_pair *pair, int64_t count, const char *reason)
{
    suspect_kind kind = pair->suspects[SUSPECT_DIFFERENT].count ? SUSPECT_DIFFERENT : SUSPECT_UNWRITTEN;
    int64_t offset = pair->suspects[kind].items->offset;
    return weft_format(&j->arena, "%" PRId64 " element%s of %s differ%s between two schedules (%s is %s or %s), and %s",
                       count, count == 1 ? "" : "s", pair->tensor->name, count == 1 ? "s" : "",
                       spell_place(j, pair->tensor, offset), spell_element(j, pair, pair->got, offset),
                       spell_element(j, pair, pair->baseline, offset), reason);
}

static void judge_output(judgement *j, output_pair *pair)
{
    const sampled_output *output = &j->reference->params[pair->tensor->id];
    if (output->decided < pair->count)
        weft_find_suspects(&j->arena, pair, j->effort->watch);
    int examined = examine(j, pair);
    tally found = compare_samples(j, pair);
    note_unwritten(j, pair);

    bool decides = output->decided * FEW >= output->drawn;
    bool may_differ =
        weft_types[pair->tensor->type].is_float ? (output->drawn - output->decided) * FEW <= output->drawn : decides;
    int64_t unseen = pair->different - found.different;
    int64_t unexplained = may_differ ? found.undecided_nans : found.different_and_undecided;
    bool is_for_rounding = unexplained || !may_differ;
    if (is_for_rounding || examined < CONVINCING_SUSPECTS || found.is_baseline_wrong)
        unexplained += unseen;
    j->counts.elements += pair->count;
    j->counts.compared += found.compared;
    j->counts.agreed += pair->baseline ? pair->count - found.compared - unseen - found.different_and_undecided : 0;
    j->counts.unexplained += unexplained;
    j->counts.is_baseline_wrong |= found.is_baseline_wrong;

    const char *doubt = NULL, *name = pair->tensor->name;
    if (unexplained)
        doubt = explain_difference(j, pair, unexplained,
                                   found.is_baseline_wrong ? "the one that it is compared with is wrong"
                                   : !is_for_rounding      ? "the interpreter would take too long to decide them"
                                                           : "rounding or the order of writes may give them any value");
    else if (!decides)
        doubt = weft_format(&j->arena,
                            "rounding or the order of writes may give any value to %" PRId64 " of the %" PRId64
                            " elements of %s that the interpreter evaluated",
                            output->drawn - output->decided, output->drawn, name);
    else if (!pair->baseline && output->samples.count < pair->count)
        doubt = weft_format(&j->arena, "%" PRId64 " elements of %s were compared with nothing",
                            pair->count - found.compared, name);
    j->doubt = j->doubt ? j->doubt : doubt;
}

static void judge_outputs(weft_arena *arena, void *data)
{
    judgement *j = data;
    const weft_tree *tree = j->reference->tree;
    double share = weft_agreement_share(arena, tree, j->reference->demand.walker.math);
    for (int k = 0; k < tree->param_count; k++)
        if (tree->tensors[k]->is_output)
            judge_output(j, &(output_pair){.tensor = tree->tensors[k],
                                           .count = j->reference->params[k].shape.count,
                                           .got = j->outputs[k],
                                           .baseline = j->baseline ? j->baseline[k] : NULL,
                                           .share = share});
}

/* New samples throw in the reference's arena, and all else in the judgement's own. */
static void judge_within_reference(weft_arena *arena, void *data)
{
    judgement *j = data;
    weft_diag diag;
    if (weft_try(&j->arena, &diag, judge_outputs, j))
        weft_throw(arena, diag.status, "%s", diag.message);
}

weft_status weft_reference_compare(weft_reference *reference, const void *const *outputs, const void *const *baseline,
                                   const weft_effort *effort, weft_comparison *comparison, weft_diag *diag)
{
    judgement j = {.reference = reference, .outputs = outputs, .baseline = baseline, .effort = effort};
    weft_status status = weft_try(&reference->arena, diag, judge_within_reference, &j);
    if (!status)
        status = weft_sampling_status(reference, effort, diag);
    if (!status && j.counts.wrong)
        status = weft_fail(diag, WEFT_ERR_CHECK, "%s; %" PRId64 " of %" PRId64 " compared elements are wrong", j.worst,
                           j.counts.wrong, j.counts.compared);
    else if (!status && j.doubt)
        status = weft_fail(diag, WEFT_ERR_UNVERIFIED, "not verified: %s", j.doubt);
    *comparison = j.counts;
    weft_arena_free(&j.arena);
    return status;
}
