/* An element is traced back through the statements that wrote its array. Where an element's place gives the indices of
 * its writer, only that one write is evaluated; any other statement is run whole, once. */
#include "eval/demand.h"

#include "base/number.h"
#include "runtime/device.h"

enum {
    CACHE_BITS = 20,
    COPY_CACHE_BITS = 16,
    METERED_WORK = 1 << 18,
    WORK_OF_A_CHANGE = 16, /* Its memory takes as long to get as so many operations. */
    POINTS_TO_WARM = 256
};

typedef struct cached {
    int64_t tag; /* The offset plus 1. */
    estimate value;
} cached;

/* What a statement does to one element. */
typedef struct change {
    running_sum floats; /* Its count is of all the writes. */
    estimate value;     /* Written, or for a scatter of integers their sum. */
} change;

/* An array as one statement leaves it. */
typedef struct version {
    const weft_tensor *tensor;
    int statement;
    struct version *earlier;
    cached *cache;
    change *changes;                /* One for each element, once the statement has been run whole. */
    bool is_lost;                   /* It is undecided where the statement writes. */
    int64_t points, work_when_warm; /* Of the statement, while it is run whole. */
} version;

static void meter(walker *w, double ahead, bool may_share)
{
    demand *d = (demand *)w;
    double own = may_share ? ahead / d->threads : ahead;
    bool is_late = d->deadline > 0 && weft_clock_seconds() > d->deadline;
    if ((double)w->work + own > (double)d->limit || is_late || weft_should_stop(d->watch))
        weft_throw(w->arena, WEFT_ERR_INTERRUPTED, "an element takes too long");
    d->shareable = (int64_t)(ahead - own);
    w->meter_at = WEFT_MIN(w->work + METERED_WORK, d->limit + 1);
}

static version *version_before(const demand *d, const weft_tensor *tensor, int statement)
{
    version *v = d->latest[tensor->id];
    while (v && v->statement >= statement)
        v = v->earlier;
    return v;
}

static void record(change *c, const weft_write *write, estimate value)
{
    bool adds = write->kind == WEFT_WRITE_ADD;
    if (adds && weft_types[write->tensor->type].is_float) {
        weft_estimate_add(&c->floats, value);
        return;
    }
    if (adds) {
        c->value.value.i = (int64_t)((uint64_t)c->value.value.i + (uint64_t)value.value.i);
        c->value.error += value.error;
    } else {
        c->value = c->floats.count ? weft_estimate_either(write->tensor->type, c->value, value) : value;
    }
    c->floats.count++;
}

/* Tells the meter what the whole statement will take, going by some points after those that work out what all share. */
static void foresee(walker *w, const weft_statement *statement, version *v)
{
    if (++v->points == POINTS_TO_WARM)
        v->work_when_warm = w->work;
    if (v->points != 2 * POINTS_TO_WARM)
        return;
    double ahead = (double)(w->work - v->work_when_warm) / POINTS_TO_WARM;
    for (int k = 0; k < statement->index_count; k++)
        ahead *= (double)weft_walk(w, statement->indices[k]->hi).value.i -
                 (double)weft_walk(w, statement->indices[k]->lo).value.i;
    meter(w, ahead, false);
}

static void record_all(walker *w, const weft_statement *statement)
{
    const demand *d = (demand *)w;
    foresee(w, statement, version_before(d, statement->writes->tensor, d->statement + 1));
    for (const weft_write *write = statement->writes; write < statement->writes + statement->write_count; write++) {
        version *v = version_before(d, write->tensor, d->statement + 1);
        int64_t offset = weft_walk_place(w, write);
        v->is_lost |= offset < 0;
        if (offset >= 0)
            record(&v->changes[offset], write, weft_walk(w, write->value));
    }
}

static void run_whole(demand *d, const weft_statement *statement)
{
    walker *w = &d->walker;
    if (d->is_copy)
        weft_throw(w->arena, WEFT_ERR_MEMORY, "each thread would hold the whole of an array");
    for (int k = 0; k < statement->write_count; k++) {
        version *v = version_before(d, statement->writes[k].tensor, d->statement + 1);
        int64_t count = w->extents[v->tensor->id].count;
        if (v->changes)
            continue;
        meter(w, (double)count * WORK_OF_A_CHANGE, false);
        v->changes = WEFT_NEW_ARRAY(w->arena, change, count);
    }
    bool is_decided = weft_walk_statement(w, statement, record_all);
    for (int k = 0; k < statement->write_count; k++)
        version_before(d, statement->writes[k].tensor, d->statement + 1)->is_lost |= !is_decided;
}

static int axis_of(const weft_write *write, const weft_variable *index)
{
    for (int axis = 0; axis < write->tensor->rank; axis++)
        if (write->subscripts[axis]->variable == index)
            return axis;
    return -1;
}

static bool places_give_indices(const weft_statement *statement)
{
    for (int k = 0; k < statement->write_count; k++)
        for (int index = 0; index < statement->index_count; index++)
            if (axis_of(&statement->writes[k], statement->indices[index]) < 0)
                return false;
    return true;
}

static void record_one(walker *w, const weft_statement *statement, const weft_write *write, int64_t offset, change *c)
{
    const extent *shape = &w->extents[write->tensor->id];
    int64_t at[WEFT_MAX_RANK], rest = offset;
    for (int axis = write->tensor->rank - 1; axis >= 0; rest /= shape->dims[axis--])
        at[axis] = shape->origins[axis] + rest % shape->dims[axis];
    for (int k = 0; k < statement->index_count; k++) {
        const weft_variable *index = statement->indices[k];
        estimate lo = weft_walk(w, index->lo), hi = weft_walk(w, index->hi);
        int64_t value = at[axis_of(write, index)];
        if (is_undecided(lo) || is_undecided(hi)) {
            record(c, write, UNDECIDED);
            return;
        }
        if (value < lo.value.i || value >= hi.value.i)
            return;
        weft_walk_bind(w, index, (estimate){.value.i = value});
    }
    int64_t place = write->kind == WEFT_WRITE_DEFINE && !write->tensor->is_complex ? offset : weft_walk_place(w, write);
    if (place < 0 || place == offset)
        record(c, write, place < 0 ? UNDECIDED : weft_walk(w, write->value));
}

static estimate fetch(walker *w, const weft_tensor *tensor, int64_t offset);

static estimate apply_change(walker *w, const weft_write *write, int64_t offset, change *c)
{
    weft_type type = write->tensor->type, wide = weft_types[type].wide;
    if (c->floats.count && write->kind != WEFT_WRITE_ADD)
        return c->value;
    estimate old = fetch(w, write->tensor, offset);
    if (!c->floats.count)
        return old;
    record(c, write, old);
    if (!weft_types[type].is_float)
        return weft_estimate_cast(WEFT_I64, type, c->value);
    return weft_estimate_cast(wide, type, weft_estimate_total(&c->floats, wide, 0));
}

static estimate element_of(demand *d, version *v, int64_t offset)
{
    walker *w = &d->walker;
    const weft_statement *statement = &w->tree->statements[v->statement];
    int reader = d->statement;
    d->statement = v->statement;
    if (!v->changes && !places_give_indices(statement))
        run_whole(d, statement);
    change c = v->changes ? v->changes[offset] : (change){0};
    const weft_write *own = statement->writes;
    for (const weft_write *write = own; write < statement->writes + statement->write_count; write++) {
        if (write->tensor != v->tensor)
            continue;
        own = write;
        if (!v->changes)
            record_one(w, statement, write, offset, &c);
    }
    estimate result = v->is_lost ? UNDECIDED : apply_change(w, own, offset, &c);
    d->statement = reader;
    return result;
}

static estimate fetch(walker *w, const weft_tensor *tensor, int64_t offset)
{
    demand *d = (demand *)w;
    version *v = version_before(d, tensor, d->statement);
    if (!v)
        return (estimate){.value = weft_number_load(tensor->type, d->inputs[tensor->id], offset)};
    int bits = d->is_copy ? COPY_CACHE_BITS : CACHE_BITS;
    int64_t count = w->extents[tensor->id].count, slots = WEFT_MIN(count, 1 << bits);
    if (!v->cache)
        v->cache = WEFT_NEW_ARRAY(w->arena, cached, slots);
    cached *slot = &v->cache[(offset + (offset >> bits) * 40503) % slots]; /* Columns must not collide. */
    if (slot->tag != offset + 1)
        *slot = (cached){offset + 1, element_of(d, v, offset)};
    return slot->value;
}

void weft_demand_start(demand *d)
{
    walker *w = &d->walker;
    w->fetch = fetch;
    w->add_steps = weft_add_in_parts;
    w->meter = meter;
    w->estimates = true;
    weft_walk_start(w);
    d->latest = WEFT_NEW_ARRAY(w->arena, version *, w->tree->tensor_count);
    for (d->statement = 0; d->statement < w->tree->statement_count; d->statement++) {
        const weft_statement *statement = &w->tree->statements[d->statement];
        for (int k = 0; k < statement->write_count; k++) {
            const weft_tensor *tensor = statement->writes[k].tensor;
            version made = {.tensor = tensor, .statement = d->statement, .earlier = d->latest[tensor->id]};
            if (!made.earlier || made.earlier->statement != d->statement)
                d->latest[tensor->id] = weft_copy(w->arena, &made, 1, sizeof made);
        }
    }
}

demand weft_demand_copy(weft_arena *arena, const demand *d)
{
    int tensors = d->walker.tree->tensor_count;
    demand copy = *d;
    copy.walker = weft_walk_copy(arena, &d->walker);
    copy.is_copy = true;
    copy.latest = weft_copy(arena, d->latest, (size_t)tensors, sizeof(version *));
    for (int k = 0; k < tensors; k++) {
        int64_t count = d->walker.extents[k].count;
        for (version **link = &copy.latest[k]; *link; link = &(*link)->earlier) {
            version *v = *link = weft_copy(arena, *link, 1, sizeof(version));
            bool fits = v->cache && count <= 1 << COPY_CACHE_BITS;
            v->cache = fits ? weft_copy(arena, v->cache, (size_t)count, sizeof(cached)) : NULL;
        }
    }
    return copy;
}

estimate weft_demand(demand *d, const weft_tensor *output, int64_t offset)
{
    version *v = d->latest[output->id];
    d->walker.work++;
    if (d->walker.work >= d->walker.meter_at || d->walker.meter_at > d->limit) /* The limit may have been lowered. */
        meter(&d->walker, 0, false);
    return v ? element_of(d, v, offset) : fetch(&d->walker, output, offset);
}
