/* A wavefront on a GPU (see stage/wavefront.h). Each thread has a fixed patch of every row or plane, and holds the last
 * rows of each array there in registers. The rim of a patch goes to the neighbours through shared memory, in two slots,
 * so a step has one barrier. A tile includes its halo, where values turn to rubbish from the outside in. */
#include "stage/wavefront.h"

#include "ir/range.h"
#include "lower/lowering.h"

typedef struct {
    const weft_expr *digits[WEFT_WAVE_RANK], *values; /* A LOAD, with a digit for each axis. The newest row is last. */
    int rows, ahead;                                  /* The second: rows whose loads are under way. */
    const weft_buffer *shared;
    const weft_expr *pad; /* What it holds outside the array, so that its readers need not ask; or NULL. */
} window;

typedef struct {
    weft_lowering *l;
    const weft_wavefront *wave;
    window *windows; /* By array. */
    /* By axis, but for the first: the patch's length, the threads between neighbours, and the thread's own points. */
    int own[WEFT_WAVE_RANK], stride[WEFT_WAVE_RANK], reach;
    const weft_expr *locals[WEFT_WAVE_RANK], *runs[WEFT_WAVE_RANK], *elements[WEFT_WAVE_RANK];
    const weft_expr *is_stored;  /* The point is not in the halo. */
    const weft_expr *step, *row; /* The second is that of a stage without lag. */
    /* Of the stage at hand. */
    const weft_wave_stage *reader;
    const weft_expr *places[WEFT_WAVE_RANK];
    weft_rewriter rewriter;
} marcher;

/* `age` counts the rows that have been made since. */
static const weft_expr *held(const marcher *m, int array, int age, const weft_expr *const *in_patch)
{
    weft_ir *ir = m->l->ir;
    const window *w = &m->windows[array];
    const weft_expr *load = weft_at(ir, w->values, w->digits[0], weft_int(ir, w->rows - 1 - w->ahead - age));
    for (int d = 1; d < m->wave->rank; d++)
        load = weft_at(ir, load, w->digits[d], weft_addi(ir, in_patch[d], -m->wave->arrays.items[array].least[d]));
    return load;
}

static const weft_expr *read_held(marcher *m, const weft_wave_read *read, int *offsets, int axis)
{
    weft_ir *ir = m->l->ir;
    if (axis == m->wave->rank) {
        const weft_expr *in_patch[WEFT_WAVE_RANK];
        for (int d = 1; d < axis; d++)
            in_patch[d] = weft_addi(ir, m->locals[d], offsets[d]);
        int lag = m->wave->stages.items[m->wave->arrays.items[read->array].producer].lag;
        return held(m, read->array, m->reader->lag - lag - offsets[0], in_patch);
    }
    const weft_expr *value = NULL,
                    *distance = weft_sub(ir, weft_rewrite(&m->rewriter, read->read->args[axis]), m->places[axis]);
    int last = read->offsets[axis], direction = last < 0 ? -1 : 1;
    for (int offset = read->is_clamped[axis] ? 0 : last; offset != last + direction; offset += direction) {
        offsets[axis] = offset;
        const weft_expr *there = read_held(m, read, offsets, axis + 1);
        value = value ? weft_select(ir, weft_eqi(ir, distance, offset), there, value) : there;
    }
    return value;
}

/* The constant, if e is a read of the array with that as its pad; else NULL. */
static const weft_expr *pad_of(weft_ir *ir, const weft_expr *e, const weft_buffer *array)
{
    bool is_padded = weft_is_op(e, WEFT_OP_SELECT) && e->args[1]->buffer == array && weft_is_const(e->args[2]);
    return is_padded && e->args[0] == weft_inside(ir, array, e->args[1]->args) ? e->args[2] : NULL;
}

static const weft_expr *find_pad(const marcher *m, const weft_buffer *array)
{
    const weft_expr *pad = NULL;
    WEFT_EACH (each, m->wave->stages) {
        weft_exprs operations = weft_stage_find(m->l->ir, each->stage, WEFT_EXPR_OP);
        for (int k = 0; !pad && k < operations.count; k++)
            pad = pad_of(m->l->ir, operations.items[k], array);
    }
    for (int d = 0; d < m->wave->rank; d++) /* There a place outside stands for one inside. */
        pad = m->wave->wraps[d] ? NULL : pad;
    return pad;
}

static const weft_expr *place_rule(void *data, const weft_expr *e)
{
    marcher *m = data;
    WEFT_EACH (read, m->reader->reads) {
        const weft_expr *pad = m->windows[read->array].pad;
        if (read->read == e || (pad && pad_of(m->l->ir, e, read->read->buffer) == pad && e->args[1] == read->read))
            return read_held(m, read, (int[WEFT_WAVE_RANK]){0}, 0);
    }
    int axis = weft_axis_of(m->reader->stage, e);
    return axis >= 0 ? m->places[axis] : NULL;
}

/* A point outside the stage's box takes the place of one inside, so that its conditions and loads are simple. */
static const weft_expr *bring_inside(const marcher *m, int axis, const weft_expr *run, const weft_expr *extent)
{
    weft_ir *ir = m->l->ir;
    int64_t vector = weft_digit_count(m->elements[axis]);
    if (m->wave->wraps[axis])
        return weft_mod(ir, weft_add(ir, weft_muli(ir, run, vector), m->elements[axis]), extent);
    const weft_expr *inside = weft_bend(ir, WEFT_EDGE_CLAMP, run, weft_ceil_div(ir, extent, vector));
    return weft_add(ir, weft_muli(ir, inside, vector), m->elements[axis]);
}

static void start_stage(marcher *m, const weft_wave_stage *own, int ahead)
{
    weft_ir *ir = m->l->ir;
    m->reader = own;
    m->rewriter = (weft_rewriter){.ir = ir, .rule = place_rule, .data = m};
    m->runs[0] = weft_addi(ir, m->row, ahead - own->lag);
    for (int d = 0; d < m->wave->rank; d++)
        m->places[d] = bring_inside(m, d, m->runs[d], own->stage->axes[d]->hi);
}

static const weft_expr *shared_slot(const marcher *m, int array, int slot, const int *at)
{
    weft_ir *ir = m->l->ir;
    int64_t element = 0, neighbour = 0, points = 1, threads = m->l->function->threads + 2 * m->reach;
    for (int d = 1; d < m->wave->rank; d++) {
        element = element * m->own[d] + weft_floor_remainder(at[d], m->own[d]);
        neighbour += weft_floor_quotient(at[d], m->own[d]) * m->stride[d];
        points *= m->own[d];
    }
    const weft_expr *start = weft_muli(ir, weft_modi(ir, weft_addi(ir, m->step, slot), 2), points * threads);
    return weft_load(ir, m->windows[array].shared,
                     weft_addi(ir, weft_add(ir, start, m->l->thread), element * threads + m->reach + neighbour));
}

/* Whether a point of the patch reads this place, which lies outside it. */
static bool is_in_halo(const marcher *m, int array, const int *at)
{
    bool is_outside = false;
    for (int d = 1; d < m->wave->rank; d++)
        is_outside |= at[d] < 0 || at[d] >= m->own[d];
    WEFT_EACH (stage, m->wave->stages) {
        WEFT_EACH (read, stage->reads) {
            bool reaches = is_outside && read->array == array;
            for (int d = 1; d < m->wave->rank; d++) {
                int other = read->is_clamped[d] ? 0 : read->offsets[d];
                reaches &=
                    at[d] >= WEFT_MIN(read->offsets[d], other) && at[d] < m->own[d] + WEFT_MAX(read->offsets[d], other);
            }
            if (reaches)
                return true;
        }
    }
    return false;
}

/* Takes the halo of the last step's row from the neighbours, or gives them theirs of this step's. */
static void exchange(marcher *m, int array, bool gives)
{
    weft_lowering *l = m->l;
    const weft_wave_array *own = &m->wave->arrays.items[array];
    weft_exprs given = {0};
    int at[WEFT_WAVE_RANK] = {0};
    for (at[1] = own->least[1]; own->is_exchanged && at[1] < m->own[1] + own->most[1]; at[1]++) {
        for (at[2] = own->least[2]; at[2] < m->own[2] + own->most[2]; at[2]++) {
            if (!is_in_halo(m, array, at))
                continue;
            int place[WEFT_WAVE_RANK] = {0};
            const weft_expr *in_patch[WEFT_WAVE_RANK];
            for (int d = 1; d < WEFT_WAVE_RANK; d++)
                in_patch[d] = weft_int(l->ir, place[d] = gives ? (int)weft_floor_remainder(at[d], m->own[d]) : at[d]);
            const weft_expr *slot = shared_slot(m, array, !gives, place), *value = held(m, array, !gives, in_patch);
            if (!weft_listed(given, slot))
                weft_assign(l, gives ? slot : value, gives ? value : slot);
            WEFT_PUSH(l->arena, given, slot);
        }
    }
}

static void move_rows(marcher *m, const window *w)
{
    weft_ir *ir = m->l->ir;
    for (int row = 0; row < w->rows - 1; row++)
        weft_assign_all(m->l, weft_at(ir, w->values, w->digits[0], weft_int(ir, row)),
                        weft_at(ir, w->values, w->digits[0], weft_int(ir, row + 1)));
}

static void find_point(const marcher *m, const weft_expr **at)
{
    for (int d = 0; d < m->wave->rank; d++)
        at[d] = weft_add(m->l->ir, weft_muli(m->l->ir, m->runs[d], weft_digit_count(m->elements[d])), m->elements[d]);
}

/* A statement for each point. Of a loop over them, NVRTC makes a copy for each outcome of its conditions. */
static void assign_each(weft_lowering *l, const weft_expr *target, const weft_expr *value)
{
    weft_exprs digits = weft_digits_of(l, 1, &target), loads = weft_collect(l->ir, &value, 1, WEFT_EXPR_LOAD);
    WEFT_EACH (load, loads)
        if ((*load)->buffer->space == WEFT_SPACE_GLOBAL && weft_uses_role(*load, WEFT_VAR_REGISTER))
            digits.count = 0; /* It may be a vector. */
    if (!digits.count)
        weft_assign_all(l, target, value);
    for (int k = 0; digits.count && k < weft_digit_count(digits.items[0]); k++)
        assign_each(l, weft_at(l->ir, target, digits.items[0], weft_int(l->ir, k)),
                    weft_at(l->ir, value, digits.items[0], weft_int(l->ir, k)));
}

/* What all the points load alike is loaded once, whatever their conditions. */
static const weft_expr *share_loads(weft_lowering *l, const weft_expr *value)
{
    weft_exprs loads = weft_collect(l->ir, &value, 1, WEFT_EXPR_LOAD);
    WEFT_EACH (load, loads)
        if ((*load)->buffer->space == WEFT_SPACE_GLOBAL && !weft_uses_role(*load, WEFT_VAR_REGISTER))
            value = weft_replace(l->ir, value, *load, weft_keep(l, "shared", *load));
    return value;
}

static void make_row(marcher *m, int array)
{
    weft_ir *ir = m->l->ir;
    const weft_wave_array *own = &m->wave->arrays.items[array];
    const window *w = &m->windows[array];
    start_stage(m, &m->wave->stages.items[own->producer], w->ahead);
    const weft_expr *value = weft_lower(m->l, weft_rewrite(&m->rewriter, own->store->value)), *at[WEFT_WAVE_RANK];
    assign_each(m->l, held(m, array, -w->ahead, m->locals), weft_share_divisors(m->l, share_loads(m->l, value)));
    if (!w->pad)
        return;
    start_stage(m, m->reader, 0); /* Of a load that is under way, nothing is asked yet. */
    find_point(m, at);
    const weft_expr *row = held(m, array, 0, m->locals);
    assign_each(m->l, row, weft_select(ir, weft_inside(ir, own->store->buffer, at), row, w->pad));
}

static void store_row(marcher *m, const weft_expr *first, const weft_expr *end)
{
    weft_lowering *l = m->l;
    weft_ir *ir = l->ir;
    start_stage(m, &m->wave->stages.items[m->wave->stages.count - 1], 0);
    const weft_expr *at[WEFT_WAVE_RANK];
    find_point(m, at);
    const weft_expr *is_own = weft_and(ir, m->is_stored, weft_within(ir, at[0], first, end));
    WEFT_EACH (store, m->reader->stage->stores) {
        const weft_expr *guard = weft_and(ir, is_own, weft_inside(ir, store->buffer, at));
        weft_put_store(l,
                       weft_load_if(ir, store->buffer, weft_offset(ir, store->buffer, at), guard,
                                    weft_zero(ir, store->buffer->type)),
                       weft_share_divisors(l, weft_lower(l, weft_rewrite(&m->rewriter, store->value))));
    }
}

static void declare_window(marcher *m, int array)
{
    weft_lowering *l = m->l;
    const weft_wave_array *own = &m->wave->arrays.items[array];
    const weft_buffer *buffer = own->store->buffer;
    window *w = &m->windows[array];
    weft_exprs digits = {0};
    w->ahead = m->wave->stages.items[own->producer].loads ? l->choice->prefetch : 0;
    w->rows = own->rows + w->ahead;
    w->pad = find_pad(m, buffer);
    for (int d = 0; d < m->wave->rank; d++) {
        w->digits[d] = weft_new_digit(l, d ? "place" : "row", d ? m->own[d] + own->most[d] - own->least[d] : w->rows);
        weft_add_digits(l, w->digits[d], &digits);
    }
    w->values = weft_fragment(l, weft_format(l->arena, "window_%s", buffer->name), buffer->type, digits);
    weft_assign_all(l, w->values, weft_zero(l->ir, buffer->type));
    if (own->is_exchanged)
        w->shared = weft_new_shared(l, weft_format(l->arena, "rim_%s", buffer->name), buffer->type,
                                    (int64_t)2 * m->own[1] * m->own[2] * (l->function->threads + 2 * m->reach),
                                    WEFT_VECTOR_BYTES);
}

/* Gives the block's first row. Neighbouring blocks differ along the last axis. */
static const weft_expr *place_threads(marcher *m)
{
    weft_lowering *l = m->l;
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    const weft_expr *counts[WEFT_WAVE_RANK];
    int widths[WEFT_WAVE_RANK] = {c->window}, starts[WEFT_WAVE_RANK];
    l->blocks = weft_int(ir, 1);
    for (int d = 0; d < m->wave->rank; d++) {
        widths[d] = d ? weft_wave_width(m->wave, d, c->tile[d], c->vector[d], &starts[d]) : c->window;
        counts[d] = weft_ceil_div(ir, l->stage->axes[d]->hi, widths[d]);
        l->blocks = weft_mul(ir, l->blocks, counts[d]);
    }
    l->function->threads = weft_block_threads(l->stage, c);
    const weft_expr *rest =
        weft_let_index(l, "block", WEFT_VAR_LOCAL, weft_invoke(ir, WEFT_I64, "weft_block_index", 0, NULL), l->blocks);
    l->thread = weft_let_index(l, "thread", WEFT_VAR_THREAD, weft_invoke(ir, WEFT_I64, "weft_thread_index", 0, NULL),
                               weft_int(ir, l->function->threads));
    m->is_stored = weft_truth(ir, true);
    m->elements[0] = weft_int(ir, 0);
    m->own[2] = 1;
    for (int d = m->wave->rank - 1, stride = 1; d > 0;
         rest = weft_div(ir, rest, counts[d]), stride *= c->threads[d--]) {
        const char *name = l->stage->axes[d]->name;
        int vector = c->vector[d], repeats = c->tile[d] / c->threads[d] / vector;
        const weft_expr *tile = weft_let_index(l, weft_format(l->arena, "tile_%s", name), WEFT_VAR_LOCAL,
                                               weft_mod(ir, rest, counts[d]), counts[d]);
        const weft_expr *lane =
            weft_let_index(l, weft_format(l->arena, "lane_%s", name), WEFT_VAR_THREAD,
                           weft_modi(ir, weft_divi(ir, l->thread, stride), c->threads[d]), weft_int(ir, c->threads[d]));
        const weft_expr *repeat = weft_new_digit(l, weft_format(l->arena, "repeat_%s", name), repeats);
        const weft_expr *run = weft_addi(ir, weft_add(ir, weft_muli(ir, lane, repeats), repeat), -starts[d] / vector);
        m->elements[d] = weft_new_digit(l, weft_format(l->arena, "next_%s", name), vector);
        if (m->elements[d]->var)
            WEFT_PUSH(l->arena, l->vectors, m->elements[d]);
        m->own[d] = repeats * vector;
        m->stride[d] = stride;
        m->locals[d] = weft_add(ir, weft_muli(ir, repeat, vector), m->elements[d]);
        m->runs[d] = weft_add(ir, weft_muli(ir, tile, widths[d] / vector), run);
        m->is_stored =
            weft_and(ir, m->is_stored, weft_within(ir, run, weft_int(ir, 0), weft_int(ir, widths[d] / vector)));
        int farthest = 0;
        WEFT_EACH (array, m->wave->arrays)
            farthest = WEFT_MAX(farthest, WEFT_MAX(array->most[d], -array->least[d]));
        m->reach += (farthest + m->own[d] - 1) / m->own[d] * stride;
    }
    return weft_muli(ir, weft_let_index(l, "stretch", WEFT_VAR_LOCAL, rest, counts[0]), c->window);
}

void weft_lower_wavefront(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    const weft_wavefront *wave = weft_find_wavefront(ir, l->stage);
    marcher m = {l, wave, .windows = WEFT_NEW_ARRAY(l->arena, window, wave->arrays.count)};
    const weft_expr *first = place_threads(&m), *turn, *inner;
    const weft_expr *end = weft_min(ir, weft_addi(ir, first, c->window), l->stage->axes[0]->hi);
    for (int a = 0; a < wave->arrays.count; a++)
        declare_window(&m, a);
    int lead = wave->before[0] + c->prefetch;
    const weft_expr *length = weft_min(ir, weft_int(ir, c->window), weft_sub(ir, l->stage->axes[0]->hi, first));
    weft_frame *outer =
        weft_open_for(l, "turn", weft_ceil_div(ir, weft_addi(ir, length, lead + wave->after[0]), c->unroll), 1, &turn);
    weft_open_for(l, "step", weft_int(ir, c->unroll), c->unroll, &inner);
    m.step = weft_add(ir, weft_muli(ir, turn, c->unroll), inner);
    m.row = weft_addi(ir, weft_add(ir, first, m.step), -lead);
    for (int a = 0; a < wave->arrays.count; a++) {
        move_rows(&m, &m.windows[a]);
        make_row(&m, a);
        exchange(&m, a, true);
        exchange(&m, a, false);
    }
    store_row(&m, first, end);
    weft_put_barrier(l);
    weft_close(l, outer);
    weft_append(
        &l->remarks,
        "a block marches through %d points along %s as a wavefront, with the last rows of each step in registers\n",
        c->window, l->stage->axes[0]->name);
}
