/* Stencil streaming. A block walks from tile to tile along one axis, and each thread keeps a window of what it has read
 * in registers. A step loads only the rows that enter the window. */
#include "lower/lowering.h"

enum { MAX_WINDOW_VALUES = 512 };

/* A box of one array around a thread's points. It holds the subscripts base + least up to base + most. */
typedef struct {
    const weft_expr *base; /* A READ. */
    int along;             /* The subscript that moves with the tile. */
    int64_t least[WEFT_MAX_RANK], most[WEFT_MAX_RANK];
    const weft_expr *digits[WEFT_MAX_RANK], *values; /* A LOAD, with a digit for each subscript. */
} window;

typedef struct {
    const weft_expr *read, *offsets[WEFT_MAX_RANK];
    int window;
} windowed_read;

typedef struct {
    int axis;
    WEFT_LIST(window) windows;
    WEFT_LIST(windowed_read) reads;
} marcher;

/* The constant, and the register digits that step by one. */
static const weft_expr *offset_in(weft_ir *ir, const weft_expr *subscript)
{
    const weft_expr *offset = weft_int(ir, weft_constant_term(subscript));
    for (int k = 0; k < subscript->free.count; k++) {
        const weft_var *var = subscript->free.items[k];
        int64_t step;
        if (var->role == WEFT_VAR_REGISTER && weft_coefficient(subscript, var, &step) && step == 1)
            offset = weft_add(ir, offset, var->expr);
    }
    return offset;
}

static void add_read(weft_lowering *l, marcher *m, weft_shared_read shared)
{
    weft_ir *ir = l->ir;
    windowed_read added = {weft_in_thread(l, weft_in_tile(l, shared.read)), {0}, 0};
    if (added.read->kind != WEFT_EXPR_READ)
        return;
    const weft_buffer *buffer = added.read->buffer;
    const weft_expr *subscripts[WEFT_MAX_RANK];
    for (int k = 0; k < buffer->rank; k++) {
        added.offsets[k] = offset_in(ir, added.read->args[k]);
        subscripts[k] = weft_sub(ir, added.read->args[k], added.offsets[k]);
    }
    const weft_expr *base = weft_read(ir, buffer, subscripts, added.read->args[buffer->rank]);
    while (added.window < m->windows.count &&
           (m->windows.items[added.window].base != base || m->windows.items[added.window].along != shared.subscript))
        added.window++;
    bool is_new = added.window == m->windows.count;
    if (is_new)
        WEFT_PUSH(l->arena, m->windows, (window){.base = base, .along = shared.subscript});
    window *w = &m->windows.items[added.window];
    for (int k = 0; k < buffer->rank; k++) {
        w->least[k] = is_new ? added.offsets[k]->least : WEFT_MIN(w->least[k], added.offsets[k]->least);
        w->most[k] = is_new ? added.offsets[k]->most : WEFT_MAX(w->most[k], added.offsets[k]->most);
    }
    WEFT_PUSH(l->arena, m->reads, added);
}

static void declare(weft_lowering *l, window *w)
{
    int rank = w->base->buffer->rank;
    weft_exprs digits = weft_digits_of(l, 1, &w->base);
    double values = 1;
    for (int k = 0; k < rank; k++) {
        double extent = (double)w->most[k] - (double)w->least[k] + 1;
        if ((values *= extent) > MAX_WINDOW_VALUES)
            WEFT_ILLEGAL(l, "a thread's window on %s may hold at most %d values", w->base->buffer->name,
                         MAX_WINDOW_VALUES);
        w->digits[k] = weft_new_digit(l, "place", (int64_t)extent);
        weft_add_digits(l, w->digits[k], &digits);
    }
    w->values = weft_fragment(l, weft_format(l->arena, "window_%s", w->base->buffer->name), w->base->type, digits);
}

static const weft_expr *value_at(weft_ir *ir, const window *w, const weft_expr *const *offsets)
{
    const weft_expr *load = w->values;
    for (int k = 0; k < w->base->buffer->rank; k++)
        load = weft_at(ir, load, w->digits[k], weft_addi(ir, offsets[k], -w->least[k]));
    return load;
}

/* Offsets that run over the whole window, but over only `count` rows from `first` on. */
static void span(weft_lowering *l, const window *w, int64_t first, int64_t count, const weft_expr **offsets)
{
    for (int k = 0; k < w->base->buffer->rank; k++)
        offsets[k] =
            weft_addi(l->ir, weft_new_digit(l, "place", k == w->along ? count : weft_digit_count(w->digits[k])),
                      k == w->along ? first : w->least[k]);
}

/* Fills rows of the window, with what lies `behind` rows before them. The last subscript is cut where runs may start.
 */
static void load_rows(weft_lowering *l, const window *w, const weft_expr *base, int64_t first, int64_t count,
                      int64_t behind)
{
    weft_ir *ir = l->ir;
    int last = base->buffer->rank - 1;
    const weft_expr *offsets[WEFT_MAX_RANK], *subscripts[WEFT_MAX_RANK];
    span(l, w, first, count, offsets);
    int64_t run = WEFT_MIN(weft_known_divisor(base->args[last]), WEFT_VECTOR_BYTES / weft_types[base->type].bytes);
    for (int64_t at = offsets[last]->least, end = offsets[last]->most + 1, width; at < end; at += width) {
        for (width = run; at % width || at + width > end;)
            width /= 2;
        width = run == 1 ? end - at : width;
        const weft_expr *element = weft_new_digit(l, "element", width);
        offsets[last] = weft_addi(ir, element, at);
        for (int k = 0; k <= last; k++)
            subscripts[k] = weft_addi(ir, weft_add(ir, base->args[k], offsets[k]), k == w->along ? -behind : 0);
        const weft_expr *read = weft_read(ir, base->buffer, subscripts, base->args[last + 1]);
        weft_lowering by_runs = *l;
        by_runs.vectors = (weft_exprs){&element, element->var != NULL, 1};
        weft_assign_all(l, value_at(ir, w, offsets),
                        weft_fetch(&by_runs, weft_guarded_load(l, read, weft_truth(ir, true))));
    }
}

static int64_t kept_rows(const weft_lowering *l, const marcher *m, const window *w)
{
    return weft_digit_count(w->digits[w->along]) - l->choice->tile[m->axis];
}

static void take_step(weft_lowering *l, void *data)
{
    const marcher *m = data;
    int rows = l->choice->tile[m->axis];
    WEFT_EACH (w, m->windows) {
        const weft_expr *offsets[WEFT_MAX_RANK];
        int64_t kept = kept_rows(l, m, w);
        span(l, w, w->least[w->along], kept, offsets);
        const weft_expr *to = value_at(l->ir, w, offsets);
        offsets[w->along] = weft_addi(l->ir, offsets[w->along], rows);
        weft_assign_all(l, to, value_at(l->ir, w, offsets));
        load_rows(l, w, w->base, w->least[w->along] + kept, rows, 0);
    }
    WEFT_EACH (each, m->reads)
        weft_remember(l, each->read, value_at(l->ir, &m->windows.items[each->window], each->offsets));
    weft_finish_points(l);
}

void weft_march(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    marcher m = {.axis = l->stencil.axis};
    int rows = l->choice->tile[m.axis];
    const weft_expr *tiles = weft_ceil_div(ir, l->stage->axes[m.axis]->hi, rows), *step;
    const weft_expr *first = weft_divi(ir, l->origins[m.axis], rows);
    const weft_var *number = weft_new_index(ir, "marched", WEFT_VAR_LOCAL, weft_int(ir, 0), tiles);
    l->stage = l->stencil.stage;
    l->origins[m.axis] = weft_muli(ir, number->expr, rows);
    WEFT_EACH (shared, l->stencil.reads)
        add_read(l, &m, *shared);
    WEFT_EACH (w, m.windows) {
        declare(l, w);
        load_rows(l, w, weft_substitute1(ir, w->base, number, first), w->least[w->along] + rows, kept_rows(l, &m, w),
                  rows);
    }
    weft_append(&l->remarks,
                "a block marches through %d tiles along %s, and keeps the rows that they share in registers\n",
                l->choice->window, l->stage->axes[m.axis]->name);
    weft_open_for(l, "step", weft_min(ir, weft_int(ir, l->choice->window), weft_sub(ir, tiles, first)), 1, &step);
    weft_put(l, (weft_stmt){.kind = WEFT_STMT_LET, .var = number, .value = weft_add(ir, first, step)});
    weft_put_versions(l, weft_guards_of(l, weft_placed_stage(l, false)), take_step, &m);
}
