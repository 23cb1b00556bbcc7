/* Works out the producers that are kept at a block's tile (see stage/keep.h), and has the stage read them there. */
#include "lower/lowering.h"
#include "stage/keep.h"

enum { MOST_KEPT_ELEMENTS = 1 << 22 };

typedef struct {
    const weft_store *store;
    const weft_stage *producer;
    weft_buffer *held; /* Its axes are the producer's. */
} kept_array;

typedef struct {
    weft_lowering *l;
    WEFT_LIST(kept_array) arrays;
    const weft_stage *reader;
    const weft_expr *places[WEFT_MAX_AXES], *unwrapped[WEFT_MAX_AXES]; /* Of its point. */
    weft_rewriter rewriter;
} keeping;

static const weft_expr *start_of(weft_lowering *l, const weft_window *window)
{
    const weft_expr *origin = window->axis < 0 ? weft_int(l->ir, 0) : l->origins[window->axis];
    return weft_addi(l->ir, weft_muli(l->ir, origin, window->step), window->least);
}

static const weft_expr *read_held(keeping *k, const kept_array *array, const weft_expr *read)
{
    weft_ir *ir = k->l->ir;
    const weft_expr *at[WEFT_MAX_RANK];
    for (int d = 0; d < read->buffer->rank; d++) {
        int axis = weft_axis_of(array->producer, array->store->subscripts[d]);
        const weft_window *window = &array->producer->windows[axis];
        const weft_expr *subscript =
            window->wraps ? weft_unwrapped(read->args[d], array->producer->axes[axis]->hi) : read->args[d];
        subscript = weft_substitute(ir, subscript, k->reader->axis_count, k->reader->axes,
                                    window->wraps ? k->unwrapped : k->places);
        at[axis] = weft_sub(ir, subscript, start_of(k->l, window));
    }
    return weft_read(ir, array->held, at, NULL);
}

static const weft_expr *redirect_rule(void *data, const weft_expr *e)
{
    keeping *k = data;
    WEFT_EACH (array, k->arrays) {
        if (e->buffer == array->store->buffer)
            return read_held(k, array, e);
    }
    int axis = weft_axis_of(k->reader, e);
    return axis >= 0 ? k->places[axis] : NULL;
}

static void start_reader(keeping *k, const weft_stage *reader)
{
    k->reader = reader;
    k->rewriter = (weft_rewriter){.ir = k->l->ir, .rule = redirect_rule, .data = k};
}

static weft_buffer *hold(weft_lowering *l, const weft_buffer *buffer, int rank, const int64_t *lengths)
{
    double count = 1;
    for (int d = 0; d < rank; d++)
        count *= (double)lengths[d];
    if (count > MOST_KEPT_ELEMENTS)
        WEFT_ILLEGAL(l, "the tile is too large to keep %s for it", buffer->name);
    weft_buffer *held = weft_new_shared(l, buffer->name, buffer->type, (int64_t)count,
                                        l->is_cpu ? WEFT_CACHE_LINE_BYTES : WEFT_VECTOR_BYTES);
    held->rank = rank;
    for (int64_t d = rank - 1, stride = 1; d >= 0; stride *= lengths[d--]) {
        held->dims[d] = weft_int(l->ir, lengths[d]);
        held->strides[d] = weft_int(l->ir, stride);
    }
    return held;
}

/* On a GPU the block's threads share out the points. */
static void open_shared_points(weft_lowering *l, int rank, const int64_t *lengths, const weft_expr **at)
{
    weft_ir *ir = l->ir;
    int64_t count = 1, threads = l->function->threads;
    const weft_expr *turn;
    for (int d = 0; d < rank; d++)
        count *= lengths[d];
    weft_open_for(l, "turn", weft_int(ir, (count + threads - 1) / threads), 0, &turn);
    const weft_expr *rest = weft_add(ir, weft_muli(ir, turn, threads), l->thread);
    weft_open_if(l, weft_lti(ir, rest, count));
    for (int d = rank - 1; d >= 0; rest = weft_divi(ir, rest, lengths[d--]))
        at[d] = weft_let_index(l, "place", WEFT_VAR_THREAD, d ? weft_modi(ir, rest, lengths[d]) : rest,
                               weft_int(ir, lengths[d]));
}

/* A core takes them in order, in vectors along the rows. */
static void open_own_points(weft_lowering *l, int rank, const int64_t *lengths, const weft_expr *lane,
                            const weft_expr **at)
{
    for (int d = 0; d < rank; d++) {
        int64_t lanes = d == rank - 1 ? weft_digit_count(lane) : 1;
        weft_open_for(l, "place", weft_int(l->ir, lengths[d] / lanes), 1, &at[d]);
        at[d] = lanes > 1 ? weft_add(l->ir, weft_muli(l->ir, at[d], lanes), lane) : at[d];
    }
}

static void put_point(weft_lowering *l, void *data)
{
    const weft_stage *point = data;
    WEFT_EACH (store, point->stores)
        weft_assign_all(l, weft_load(l->ir, store->buffer, weft_offset(l->ir, store->buffer, store->subscripts)),
                        weft_share_divisors(l, weft_lower(l, weft_assume_inner(l, store->value))));
}

static void put_producer(keeping *k, const weft_stage *producer)
{
    weft_lowering *l = k->l;
    weft_ir *ir = l->ir;
    int rank = producer->axis_count;
    const weft_expr *lane = l->is_cpu && l->vectors.count ? l->vectors.items[0] : weft_int(ir, 0), *at[WEFT_MAX_AXES];
    int64_t lengths[WEFT_MAX_AXES];
    for (int d = 0; d < rank; d++) {
        int64_t unit = d == rank - 1 ? weft_digit_count(lane) : 1;
        lengths[d] = (weft_window_length(&producer->windows[d], l->choice->tile) + unit - 1) / unit * unit;
    }
    weft_stage *point = weft_copy_stage(l->arena, producer);
    WEFT_EACH (store, point->stores)
        store->buffer = hold(l, store->buffer, rank, lengths);
    weft_frame *outer = l->frame;
    if (l->is_cpu)
        open_own_points(l, rank, lengths, lane, at);
    else
        open_shared_points(l, rank, lengths, at);
    start_reader(k, producer);
    for (int d = 0; d < rank; d++) {
        k->unwrapped[d] = weft_add(ir, start_of(l, &producer->windows[d]), at[d]);
        k->places[d] =
            producer->windows[d].wraps ? weft_mod(ir, k->unwrapped[d], producer->axes[d]->hi) : k->unwrapped[d];
    }
    WEFT_EACH (store, point->stores) {
        store->value = weft_rewrite(&k->rewriter, store->value);
        for (int d = 0; d < rank; d++)
            store->subscripts[d] = at[d];
    }
    l->nesting++;
    weft_exprs guards = weft_guards_of(l, point), inner = weft_inner_conditions(l, producer);
    WEFT_EACH (condition, inner)
        weft_conjuncts(l->arena, weft_rewrite(&k->rewriter, *condition), &guards);
    weft_put_versions(l, guards, put_point, point);
    l->nesting--;
    weft_close(l, outer);
    for (int s = 0; s < point->stores.count; s++)
        WEFT_PUSH(l->arena, k->arrays,
                  (kept_array){&producer->stores.items[s], producer, (weft_buffer *)point->stores.items[s].buffer});
}

void weft_put_kept(weft_lowering *l)
{
    keeping k = {.l = l};
    if (!l->stage->kept.count)
        return;
    if (!l->is_cpu && l->frame->repeats) /* The tile before may still be read. */
        weft_put_barrier(l);
    WEFT_EACH (producer, l->stage->kept) {
        put_producer(&k, *producer);
        if (!l->is_cpu)
            weft_put_barrier(l);
    }
    weft_stage *stage = weft_copy_stage(l->arena, l->stage);
    start_reader(&k, l->stage);
    for (int d = 0; d < stage->axis_count; d++)
        k.places[d] = k.unwrapped[d] = stage->axes[d]->expr;
    weft_rewrite_stage(stage, &k.rewriter);
    l->stage = stage;
}
