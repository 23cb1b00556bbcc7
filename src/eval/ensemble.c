/* The reference for a program with blocks. Bounds on errors would grow with every turn of a loop, until they ruled out
 * nothing. So the program is run whole several times. In all runs but the first, each stored value is moved by as much
 * as its own statement may err. How far the outputs then move gives their tolerance. */
#include "base/number.h"
#include "base/random.h"
#include "eval/reference.h"
#include "runtime/device.h"

enum { METERED_WORK = 1 << 16, WORK_OF_AN_ELEMENT = 8, MOST_ELEMENTS = 1 << 22, SAFETY = 4 };

/* The errors of a run: none; at random; at random but the same in every turn; all upward; all downward. */
typedef enum { UNMOVED, SCATTERED, PERSISTENT, UPWARD, DOWNWARD, RUN_COUNT } run_kind;

typedef struct pending {
    int64_t offset;
    const weft_write *write;
    estimate value;
} pending;

typedef struct cell {
    estimate value;     /* Its error is 0, or it is undecided; but while a statement adds to it, that of the sum. */
    int64_t written_at; /* The walker's, for the last statement that wrote it. */
} cell;

typedef struct ensemble {
    walker walker;
    weft_reference *reference;
    const weft_effort *effort;
    run_kind kind;
    uint64_t seed;
    cell **cells;               /* By tensor; NULL for an input that is never written. */
    WEFT_LIST(pending) pending; /* The writes of the statement at hand. */
    bool is_lost;               /* It is undecided where that writes. */
} ensemble;

static void meter(walker *w, double ahead, bool may_share)
{
    (void)may_share;
    const ensemble *e = (ensemble *)w;
    bool is_late = e->effort->deadline > 0 && weft_clock_seconds() > e->effort->deadline;
    double allowed = (double)e->effort->work * (e->kind == UNMOVED ? 1.0 / RUN_COUNT : 2);
    if ((double)w->work + ahead > allowed || is_late || weft_should_stop(e->effort->watch))
        weft_throw(w->arena, WEFT_ERR_INTERRUPTED, "the program takes too long");
    w->meter_at = w->work + METERED_WORK;
}

static estimate fetch(walker *w, const weft_tensor *tensor, int64_t offset)
{
    const ensemble *e = (ensemble *)w;
    if (e->cells[tensor->id])
        return e->cells[tensor->id][offset].value;
    return (estimate){.value = weft_number_load(tensor->type, e->reference->demand.inputs[tensor->id], offset)};
}

static void note_writes(walker *w, const weft_statement *statement)
{
    ensemble *e = (ensemble *)w;
    if (e->pending.count > MOST_ELEMENTS)
        meter(w, INFINITY, false);
    for (const weft_write *write = statement->writes; write < statement->writes + statement->write_count; write++) {
        pending made = {weft_walk_place(w, write), write, weft_walk(w, write->value)};
        e->is_lost |= made.offset < 0;
        WEFT_PUSH(w->arena, e->pending, made);
    }
}

static void apply_write(const ensemble *e, const pending *p)
{
    weft_type type = p->write->tensor->type;
    cell *own = &e->cells[p->write->tensor->id][p->offset];
    estimate *value = &own->value;
    if (p->write->kind != WEFT_WRITE_ADD) {
        *value = own->written_at == e->walker.written_at ? weft_estimate_either(type, *value, p->value) : p->value;
    } else if (weft_types[type].is_float) {
        double magnitudes = fabs(value->value.f) + fabs(p->value.value.f);
        value->value.f += p->value.value.f;
        value->error +=
            p->value.error + (isfinite(magnitudes) ? magnitudes * weft_rounding_unit(p->write->value->type) : 0);
    } else {
        value->value.i = (int64_t)((uint64_t)value->value.i + (uint64_t)p->value.value.i);
        value->error += p->value.error;
    }
    own->written_at = e->walker.written_at;
}

static void move_by_error(ensemble *e, const pending *p)
{
    weft_type type = p->write->tensor->type;
    cell *own = &e->cells[p->write->tensor->id][p->offset];
    if (own->written_at != e->walker.written_at)
        return;
    own->written_at = -1;
    if (p->write->kind == WEFT_WRITE_ADD)
        own->value = weft_estimate_cast(weft_types[type].is_float ? WEFT_F64 : WEFT_I64, type, own->value);
    if (is_undecided(own->value) || own->value.error == 0)
        return;
    uint64_t place = (uint64_t)p->offset << 16 ^ p->write->loc.offset;
    bool is_up =
        e->kind >= UPWARD ? e->kind == UPWARD : weft_next_random(e->kind == SCATTERED ? &e->seed : &place) >> 63;
    own->value.value.f += e->kind == UNMOVED ? 0 : is_up ? own->value.error : -own->value.error;
    own->value.error = 0;
}

static bool run_statement(walker *w, const weft_statement *statement)
{
    ensemble *e = (ensemble *)w;
    e->pending.count = 0;
    w->written_at = w->clock++;
    w->doubts = statement->is_let; /* A bad subscript leaves its element undecided, and it may go unread. */
    if (!weft_walk_statement(w, statement, note_writes) || e->is_lost)
        return false;
    WEFT_EACH (each, e->pending)
        apply_write(e, each);
    WEFT_EACH (each, e->pending)
        move_by_error(e, each);
    return true;
}

static void make_cells(ensemble *e)
{
    walker *w = &e->walker;
    e->cells = WEFT_NEW_ARRAY(w->arena, cell *, w->tree->tensor_count);
    double elements = 0;
    for (int k = 0; k < w->tree->tensor_count; k++)
        elements += w->tree->tensors[k]->kind == WEFT_TENSOR_LET || w->tree->tensors[k]->is_output
                        ? (double)w->extents[k].count
                        : 0;
    meter(w, elements > MOST_ELEMENTS ? INFINITY : elements * WORK_OF_AN_ELEMENT, false);
    for (int k = 0; k < w->tree->tensor_count; k++)
        if (w->tree->tensors[k]->kind == WEFT_TENSOR_LET || w->tree->tensors[k]->is_output)
            e->cells[k] = WEFT_NEW_ARRAY(w->arena, cell, w->extents[k].count + 1);
}

/* A sample has the first run's value, and the furthest that a later one has been from it. */
static void note_outputs(ensemble *e, const weft_tensor *output, bool is_decided)
{
    sampled_output *own = &e->reference->params[output->id];
    for (int64_t k = 0; k < own->shape.count; k++) {
        estimate now = is_decided ? e->cells[output->id][k].value : UNDECIDED, *first = &own->samples.items[k].expected;
        bool is_float = weft_types[output->type].is_float;
        double distance =
            is_float ? fabs(now.value.f - first->value.f) : fabs((double)now.value.i - (double)first->value.i);
        if (e->kind == UNMOVED)
            own->samples.items[k] = (sample){k, now};
        else if (now.value.i != first->value.i && !(is_float && isnan(now.value.f) && isnan(first->value.f)))
            first->error = fmax(first->error, isnan(distance) ? INFINITY : is_float ? distance : fmax(distance, 1));
        first->error = is_undecided(now) ? INFINITY : first->error;
    }
}

/* An element may have moved little by chance, so the others of its array count too. */
static void settle_tolerances(sampled_output *output, weft_type type)
{
    double squares = 0, largest = 0;
    WEFT_EACH (each, output->samples) {
        squares += is_undecided(each->expected) ? 0 : each->expected.error * each->expected.error;
        largest = weft_types[type].is_float && isfinite(each->expected.value.f)
                      ? fmax(largest, fabs(each->expected.value.f))
                      : largest;
    }
    WEFT_EACH (each, output->samples) {
        estimate *own = &each->expected;
        if (weft_types[type].is_float) {
            own->error = isfinite(own->value.f) || is_undecided(*own)
                             ? SAFETY * (own->error + sqrt(squares / output->samples.count))
                             : 0;
            *own = own->error > largest && largest > 0 ? UNDECIDED : weft_estimate_cast(WEFT_F64, type, *own);
        }
        output->decided += !is_undecided(*own);
    }
    output->drawn = output->samples.count;
}

static void run_all(weft_arena *arena, void *data)
{
    (void)arena;
    ensemble *e = data;
    walker *w = &e->walker;
    const weft_tree *tree = w->tree;
    weft_walk_start(w);
    make_cells(e);
    for (int k = 0; k < tree->param_count; k++)
        if (tree->tensors[k]->is_output)
            e->reference->params[k].samples.items = WEFT_NEW_ARRAY(w->arena, sample, w->extents[k].count);
    for (e->kind = UNMOVED; e->kind < RUN_COUNT; e->kind++) {
        for (int k = 0; k < tree->param_count; k++)
            for (int64_t at = 0; e->cells[k] && tree->tensors[k]->is_input && at < w->extents[k].count; at++)
                e->cells[k][at] =
                    (cell){{weft_number_load(tree->tensors[k]->type, e->reference->demand.inputs[k], at), 0}, -1};
        bool is_decided = weft_walk_blocks(w, e->effort->max_iterations, run_statement);
        for (int k = 0; k < tree->param_count; k++)
            if (tree->tensors[k]->is_output)
                note_outputs(e, tree->tensors[k], is_decided);
    }
}

void weft_sample_by_ensemble(weft_reference *reference, const weft_effort *effort, uint64_t seed)
{
    const weft_tree *tree = reference->tree;
    ensemble e = {reference->demand.walker, reference, effort, .seed = seed};
    e.walker.fetch = fetch;
    e.walker.meter = meter;
    e.walker.estimates = true;
    weft_diag diag;
    weft_status status = weft_try(&reference->scratch, &diag, run_all, &e);
    if (status == WEFT_ERR_BOUNDS && e.kind == UNMOVED)
        reference->fault = diag;
    for (int k = 0; k < tree->param_count; k++) {
        sampled_output *output = &reference->params[k];
        if (status || !tree->tensors[k]->is_output)
            continue;
        output->samples.count = output->samples.capacity = (int)output->shape.count;
        settle_tolerances(output, tree->tensors[k]->type);
    }
}
