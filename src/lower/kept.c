/* Works out the producers that are kept at a block's tile (see stage/keep.h), and has the stage read them there. */
#include "lower/lowering.h"
#include "stage/keep.h"

enum { MOST_KEPT_ELEMENTS = 1 << 22 };

typedef struct {
    const weft_store *store;
    const weft_stage *producer;
    const weft_buffer *held; /* Its axes are the producer's. */
    int64_t lead, margin; /* Along the rows: the places that are worked out before the window, and those left free. */
    bool is_taken_over;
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
            window->wraps ? weft_unwrapped(ir, read->args[d], array->producer->axes[axis]->hi) : read->args[d];
        subscript = weft_substitute(ir, subscript, k->reader->axis_count, k->reader->axes,
                                    window->wraps ? k->unwrapped : k->places);
        at[axis] = weft_addi(ir, weft_sub(ir, subscript, start_of(k->l, window)),
                             axis == read->buffer->rank - 1 ? array->lead + array->margin : 0);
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

/* An earlier step's array that no stage from `number` on reads, or NULL. */
static const weft_buffer *take_over(keeping *k, int number, weft_type type, int rank, const int64_t *lengths)
{
    WEFT_EACH (array, k->arrays) {
        bool fits = !array->is_taken_over && array->held->type == type && array->held->rank == rank;
        for (int d = 0; fits && d < rank; d++)
            fits = array->held->dims[d]->value.i >= lengths[d];
        if (fits && weft_last_reader(k->l->ir, k->l->stage, array->store->buffer) < number) {
            array->is_taken_over = true;
            return array->held;
        }
    }
    return NULL;
}

static weft_buffer *hold(weft_lowering *l, const weft_buffer *buffer, int rank, const int64_t *lengths, int64_t margin)
{
    double count = 1;
    for (int d = 0; d < rank; d++)
        count *= (double)lengths[d];
    if (count > MOST_KEPT_ELEMENTS)
        WEFT_ILLEGAL(l, "the tile is too large to keep %s for it", buffer->name);
    weft_buffer *held = weft_new_shared(l, buffer->name, buffer->type, (int64_t)count + margin,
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

/* A core takes them in order, in vectors along the rows. Returns the number of the vector, whose loop is not opened. */
static const weft_var *open_own_rows(weft_lowering *l, int rank, const int64_t *lengths, const weft_expr *lane,
                                     const weft_expr **at)
{
    weft_ir *ir = l->ir;
    int64_t lanes = weft_digit_count(lane);
    for (int d = 0; d < rank - 1; d++)
        weft_open_for(l, "place", weft_int(ir, lengths[d]), 1, &at[d]);
    const weft_var *place =
        weft_new_index(ir, "place", WEFT_VAR_LOCAL, weft_int(ir, 0), weft_int(ir, lengths[rank - 1] / lanes));
    at[rank - 1] = weft_add(ir, weft_muli(ir, place->expr, lanes), lane);
    return place;
}

static void put_point(weft_lowering *l, void *data)
{
    const weft_stage *point = data;
    WEFT_EACH (store, point->stores)
        weft_assign_all(l, weft_load(l->ir, store->buffer, weft_offset(l->ir, store->buffer, store->subscripts)),
                        weft_share_divisors(l, weft_lower(l, weft_assume_inner(l, store->value))));
}

/* The rows of a time step start at whole vectors. Those of its lanes that nothing needs may read into the margin. */
static void put_producer(keeping *k, int number)
{
    weft_lowering *l = k->l;
    weft_ir *ir = l->ir;
    const weft_stage *producer = l->stage->kept.items[number];
    int rank = producer->axis_count;
    const weft_expr *lane = l->is_cpu && l->vectors.count ? l->vectors.items[0] : weft_int(ir, 0), *at[WEFT_MAX_AXES];
    int64_t lengths[WEFT_MAX_AXES], room[WEFT_MAX_AXES], lanes = weft_digit_count(lane);
    int64_t margin = producer->is_time_step && lanes > 1 && rank ? lanes : 0;
    int64_t lead = margin ? (producer->windows[rank - 1].least % lanes + lanes) % lanes : 0;
    for (int d = 0; d < rank; d++) {
        lengths[d] = weft_window_length(&producer->windows[d], l->choice->tile);
        lengths[d] = d == rank - 1 ? (lead + lengths[d] + lanes - 1) / lanes * lanes : lengths[d];
        room[d] = lengths[d] + (d == rank - 1 ? margin : 0);
    }
    weft_stage *point = weft_copy_stage(l->arena, producer);
    WEFT_EACH (store, point->stores) {
        const weft_buffer *spare = margin ? take_over(k, number, store->buffer->type, rank, room) : NULL;
        store->buffer = spare ? spare : hold(l, store->buffer, rank, room, margin);
    }
    weft_frame *outer = l->frame;
    const weft_var *place = l->is_cpu && rank ? open_own_rows(l, rank, lengths, lane, at) : NULL;
    if (!l->is_cpu)
        open_shared_points(l, rank, lengths, at);
    start_reader(k, producer);
    for (int d = 0; d < rank; d++) {
        k->unwrapped[d] =
            weft_add(ir, start_of(l, &producer->windows[d]), weft_addi(ir, at[d], d == rank - 1 ? -lead : 0));
        k->places[d] =
            producer->windows[d].wraps ? weft_mod(ir, k->unwrapped[d], producer->axes[d]->hi) : k->unwrapped[d];
    }
    WEFT_EACH (store, point->stores) {
        store->value = weft_rewrite(&k->rewriter, store->value);
        for (int d = 0; d < rank; d++)
            store->subscripts[d] = weft_addi(ir, at[d], d == rank - 1 ? margin : 0);
    }
    l->nesting++;
    weft_exprs guards = weft_guards_of(l, point), inner = weft_inner_conditions(l, producer);
    WEFT_EACH (condition, inner)
        weft_conjuncts(l->arena, weft_rewrite(&k->rewriter, *condition), &guards);
    if (place)
        weft_put_row(l, point, guards, place, put_point);
    else
        weft_put_versions(l, guards, put_point, point);
    l->nesting--;
    weft_close(l, outer);
    for (int s = 0; s < point->stores.count; s++)
        WEFT_PUSH(
            l->arena, k->arrays,
            (kept_array){&producer->stores.items[s], producer, point->stores.items[s].buffer, lead, margin, false});
}

void weft_put_kept(weft_lowering *l)
{
    keeping k = {.l = l};
    if (!l->stage->kept.count)
        return;
    if (!l->is_cpu && l->frame->repeats) /* The tile before may still be read. */
        weft_put_barrier(l);
    for (int number = 0; number < l->stage->kept.count; number++) {
        put_producer(&k, number);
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
