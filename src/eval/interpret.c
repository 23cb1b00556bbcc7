/* The interpreter: one statement after another, every element of each, with every let stored. A let's
 * element keeps its bad read, if it has one, until an element that is needed takes it. */
#include "base/number.h"
#include "eval/eval.h"
#include "eval/walk.h"

#include <stdlib.h>
#include <string.h>

enum { WORK_BETWEEN_LOOKS = 1 << 16 };

typedef struct storage {
    void *elements;
    /* While a statement changes a defined array, its writes go here, so that its reads see the old values. A scatter
     * adds in f64 or i64, and converts once. */
    void *staged;
    weft_type staged_type;
    bool is_defined;
    const access_fault **faults; /* NULL, or one for each element of a let. */
    bool *is_replaced;           /* Likewise: the running statement has written it, and so done away with its fault. */
} storage;

typedef struct interpreter {
    walker walker;
    void *const *arrays;
    storage *tensors;
    int64_t max_iterations;
} interpreter;

static storage *storage_of(walker *w, const weft_tensor *tensor)
{
    return &((interpreter *)w)->tensors[tensor->id];
}

static estimate fetch(walker *w, const weft_tensor *tensor, int64_t offset)
{
    const storage *s = storage_of(w, tensor);
    if (s->faults && s->faults[offset] && !w->fault) {
        if (!w->defers_faults)
            weft_throw_fault(w, s->faults[offset]);
        w->fault = s->faults[offset];
    }
    return (estimate){.value = weft_number_load(tensor->type, s->elements, offset)};
}

static void copy_elements(weft_type to, void *target, weft_type from, const void *source, int64_t count)
{
    if (to == from && count)
        memcpy(target, source, (size_t)count * (size_t)weft_types[to].bytes);
    for (int64_t k = 0; to != from && k < count; k++)
        weft_number_store(to, target, k, weft_number_cast(from, to, weft_number_load(from, source, k)));
}

static void stage(walker *w, const weft_write *write)
{
    const weft_tensor *tensor = write->tensor;
    storage *s = storage_of(w, tensor);
    int64_t count = w->extents[tensor->id].count;
    if (w->defers_faults) { /* A let in a loop starts anew. */
        s->is_defined = false;
        for (int64_t k = 0; s->faults && k < count; k++) {
            s->faults[k] = NULL;
            s->is_replaced[k] = false;
        }
    }
    if (!s->elements && tensor->kind == WEFT_TENSOR_LET)
        s->elements = weft_alloc(w->arena, (size_t)count, (size_t)weft_types[tensor->type].bytes);
    if (!s->is_defined || s->staged)
        return;
    weft_type widest = weft_types[tensor->type].is_float ? WEFT_F64 : WEFT_I64;
    s->staged_type = write->kind == WEFT_WRITE_ADD ? widest : tensor->type;
    s->staged = calloc((size_t)count + 1, (size_t)weft_types[s->staged_type].bytes);
    if (!s->staged)
        weft_throw_at(w->arena, WEFT_ERR_MEMORY, write->loc, "there is no memory for a copy of '%s'", tensor->name);
    copy_elements(s->staged_type, s->staged, tensor->type, s->elements, count);
}

static void commit(walker *w, const weft_tensor *tensor)
{
    storage *s = storage_of(w, tensor);
    if (s->staged)
        copy_elements(tensor->type, s->elements, s->staged_type, s->staged, w->extents[tensor->id].count);
    for (int64_t k = 0; s->staged && s->faults && k < w->extents[tensor->id].count; k++)
        s->faults[k] = s->is_replaced[k] ? NULL : s->faults[k];
    free(s->staged);
    s->staged = NULL;
    s->is_defined = true;
}

static void keep_fault(walker *w, const weft_tensor *let, int64_t offset)
{
    storage *s = storage_of(w, let);
    if (!s->faults) {
        s->faults = WEFT_NEW_ARRAY(w->arena, const access_fault *, w->extents[let->id].count);
        s->is_replaced = WEFT_NEW_ARRAY(w->arena, bool, w->extents[let->id].count);
    }
    s->faults[offset] = w->fault;
    w->fault = NULL;
}

static void write_elements(walker *w, const weft_statement *statement)
{
    for (const weft_write *write = statement->writes; write < statement->writes + statement->write_count; write++) {
        const storage *s = storage_of(w, write->tensor);
        int64_t offset = weft_walk_place(w, write);
        weft_number value = weft_walk(w, write->value).value;
        if (w->fault)
            keep_fault(w, write->tensor, offset);
        if (s->staged && s->faults && write->kind != WEFT_WRITE_ADD)
            s->is_replaced[offset] = true;
        if (write->kind == WEFT_WRITE_ADD) {
            weft_number old = weft_number_load(s->staged_type, s->staged, offset);
            if (s->staged_type == WEFT_F64)
                value.f += old.f;
            else
                value.i = (int64_t)((uint64_t)value.i + (uint64_t)old.i);
        }
        if (s->staged)
            weft_number_store(s->staged_type, s->staged, offset, value);
        else
            weft_number_store(write->tensor->type, s->elements, offset, value);
    }
}

static bool run_statement(walker *w, const weft_statement *statement)
{
    w->defers_faults = statement->is_let;
    for (int k = 0; k < statement->write_count; k++)
        stage(w, &statement->writes[k]);
    weft_walk_statement(w, statement, write_elements);
    for (int k = 0; k < statement->write_count; k++)
        commit(w, statement->writes[k].tensor);
    return true;
}

static void look_for_stop(walker *w, double ahead, bool may_share)
{
    (void)ahead;
    (void)may_share;
    if (weft_should_stop(weft_thread_watch()))
        weft_throw(w->arena, WEFT_ERR_INTERRUPTED, "interrupted");
    w->meter_at = w->work + WORK_BETWEEN_LOOKS;
}

static void run(weft_arena *arena, void *data)
{
    interpreter *self = data;
    walker *w = &self->walker;
    const weft_tree *tree = w->tree;
    weft_walk_start(w);
    self->tensors = WEFT_NEW_ARRAY(arena, storage, tree->tensor_count);
    for (int k = 0; k < tree->param_count; k++)
        self->tensors[k] = (storage){.elements = self->arrays[k], .is_defined = tree->tensors[k]->is_input};
    weft_walk_blocks(w, self->max_iterations, run_statement);
}

weft_status weft_interpret(const weft_tree *tree, const int64_t *sizes, void *const *arrays, int64_t max_iterations,
                           weft_diag *diag)
{
    weft_arena arena = {0};
    interpreter self = {
        .walker = {.arena = &arena, .tree = tree, .sizes = sizes, .fetch = fetch, .meter = look_for_stop},
        .arrays = arrays,
        .max_iterations = max_iterations};
    weft_status status = weft_try(&arena, diag, run, &self);
    for (int k = 0; self.tensors && k < tree->tensor_count; k++)
        free(self.tensors[k].staged);
    weft_arena_free(&arena);
    return status;
}
