/* A reduction whose range comes from an array of offsets, as a sparse row's does, may be far longer at some rows than
 * at others. A scan cuts the long ones into pieces, a stage reduces each piece, and another joins those of a
 * row in order. So the work is shared out by its terms. */
#include "stage/product.h"
#include "stage/scan.h"

enum {
    LONGEST_WHOLE = 64,
    PIECE_STEPS = 256,
    SEARCH_STEPS = 40,
    JOINING_STEPS = 32 /* Most rows have few, but one may have very many. */
};

typedef struct {
    weft_ir *ir;
    const weft_loop *loop;
    const weft_var *rows;
    const weft_expr *room;   /* For pieces: enough if the ranges do not overlap. A row that finds none stays whole. */
    const weft_buffer *ends; /* For each row, the pieces up to its last. */
} cutting;

static int find_rows(const weft_stage *stage, const weft_loop *loop)
{
    int found = -1;
    for (int k = 0; k < stage->axis_count; k++) {
        if (!weft_host_knows(stage->axes[k]->hi) || (found >= 0 && weft_bounds_use(loop, stage->axes[k])))
            return -1;
        found = weft_bounds_use(loop, stage->axes[k]) ? k : found;
    }
    return found;
}

const weft_expr *weft_uneven_loop(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_expr *e = stage->swept || stage->is_serial ? NULL : weft_main_loop(p, stage);
    const weft_loop *loop = e ? e->loop : NULL;
    return loop && loop->terms && loop->index->walked && loop->index->ranges && !loop->lo->has_loop &&
                   !loop->hi->has_loop && weft_host_knows(loop->index->walked) && stage->axis_count < WEFT_MAX_RANK &&
                   find_rows(stage, loop) >= 0 && !weft_has_reuse(p, stage, e)
               ? e
               : NULL;
}

static const weft_expr *at_row(const cutting *c, const weft_expr *e, const weft_expr *row)
{
    return weft_substitute1(c->ir, e, c->rows, row);
}

/* One step more than the array has is a fault already. */
static const weft_expr *length_of(const cutting *c)
{
    weft_ir *ir = c->ir;
    const weft_expr *length =
        weft_select(ir, weft_lt(ir, c->loop->lo, c->loop->hi), weft_sub(ir, c->loop->hi, c->loop->lo), c->rows->lo);
    return weft_max(ir, weft_min(ir, length, weft_addi(ir, c->loop->index->walked, 1)), c->rows->lo);
}

/* Any start outside the array is the same fault. Within it, the steps may need only 32 bits. */
static const weft_expr *start_of(const cutting *c)
{
    const weft_expr *dim = weft_dim_indexed(c->loop->terms[0], c->loop->index);
    return dim ? weft_max(c->ir, weft_min(c->ir, c->loop->lo, dim), weft_int(c->ir, -1)) : c->loop->lo;
}

static const weft_expr *pieces_of(const cutting *c)
{
    const weft_expr *length = length_of(c);
    return weft_select(c->ir, weft_lti(c->ir, length, LONGEST_WHOLE + 1), c->rows->lo,
                       weft_ceil_div(c->ir, length, PIECE_STEPS));
}

static const weft_expr *end_at(const cutting *c, const weft_expr *row)
{
    return weft_read(c->ir, c->ends, &row, NULL);
}

static const weft_expr *within_room(const cutting *c, const weft_expr *pieces)
{
    return weft_min(c->ir, weft_max(c->ir, pieces, c->rows->lo), c->room);
}

/* Returns the number of pieces that have room. */
static const weft_expr *count_pieces(cutting *c, weft_stage *stage)
{
    weft_ir *ir = c->ir;
    stage->swept = weft_add_axis(ir, stage, c->rows->name, c->rows->hi);
    const weft_var *row = weft_new_index(ir, "row", WEFT_VAR_INDEX, c->rows->lo, weft_addi(ir, stage->swept->expr, 1));
    const weft_expr *end =
        weft_result(ir, weft_plain_reduction(ir, "pieces", WEFT_OP_ADD, row, at_row(c, pieces_of(c), row->expr)), 0);
    weft_buffer *ends = weft_temporary_for(ir, stage, "pieces", WEFT_I64);
    weft_add_store(ir, stage, c->ends = ends, end);
    stage->why = "numbers the pieces of the long ranges";
    ends->typical = weft_divi(ir, c->loop->index->walked, 4 * PIECE_STEPS);
    return within_room(c, end_at(c, weft_addi(ir, c->rows->hi, -1)));
}

/* By bisection: the number of rows whose pieces all come before it. */
static const weft_expr *row_of_piece(const cutting *c, const weft_expr *piece)
{
    weft_ir *ir = c->ir;
    int steps =
        c->rows->hi->most >> SEARCH_STEPS ? SEARCH_STEPS : 64 - __builtin_clzll((uint64_t)c->rows->hi->most | 1);
    const weft_var *step = weft_new_index(ir, "step", WEFT_VAR_INDEX, c->rows->lo, weft_int(ir, steps));
    const weft_var *row = weft_new_var(ir, "row", WEFT_I64, WEFT_VAR_STATE);
    const weft_expr *further =
        weft_add(ir, row->expr, weft_operate2(ir, WEFT_OP_SHR, weft_int(ir, (int64_t)1 << (steps - 1)), step->expr));
    const weft_expr *is_before =
        weft_and(ir, weft_le(ir, further, c->rows->hi), weft_le(ir, end_at(c, weft_addi(ir, further, -1)), piece));
    const weft_expr *next = weft_select(ir, is_before, further, row->expr);
    return weft_result(
        ir, weft_loop_expr(ir, &(weft_loop){step, step->lo, step->hi, 1, &row, NULL, &step->lo, NULL, &next}), 0);
}

/* The same reduction over so many steps from `lo` on, of which there are about `typical`. */
static const weft_expr *reduce_from(weft_ir *ir, const weft_loop *loop, const weft_expr *lo, const weft_expr *steps,
                                    int typical)
{
    weft_var *index = (weft_var *)weft_new_index(ir, loop->index->name, WEFT_VAR_INDEX, weft_int(ir, 0), steps);
    index->walked = typical ? weft_int(ir, 2 * (int64_t)typical) : NULL;
    const weft_expr **terms = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++)
        terms[k] = weft_substitute1(ir, loop->terms[k], loop->index, weft_add(ir, lo, index->expr));
    return weft_reduce_over(ir, loop, index, terms);
}

static void cut_into_pieces(weft_pipeline *p, int at, const weft_expr *whole)
{
    weft_ir *ir = p->ir;
    weft_stage *stage = p->stages.items[at], *added = WEFT_NEW_ARRAY(ir->arena, weft_stage, 4);
    weft_stage *numbering = added, *finding = added + 1, *reducing = added + 2, *joining = added + 3;
    const weft_loop *loop = whole->loop;
    cutting c = {ir, loop, stage->axes[find_rows(stage, loop)],
                 .room = weft_ceil_div(ir, loop->index->walked, LONGEST_WHOLE)};
    const weft_expr *count = count_pieces(&c, numbering), *zero = c.rows->lo;

    const weft_buffer *rows = weft_new_temporary(ir, "rows", WEFT_I64, 1, &c.room);
    weft_add_store(ir, finding, rows, row_of_piece(&c, weft_add_axis(ir, finding, "piece", count)->expr));
    finding->why = "finds the row of each piece";

    const weft_expr *piece = weft_add_axis(ir, reducing, "piece", count)->expr, *dims[WEFT_MAX_RANK] = {c.room};
    for (int k = 0; k < stage->axis_count; k++) {
        if (stage->axes[k] != c.rows && weft_uses(whole, stage->axes[k])) {
            dims[reducing->axis_count] = stage->axes[k]->hi;
            reducing->axes[reducing->axis_count++] = stage->axes[k];
        }
    }
    const weft_expr *first = end_at(&c, weft_addi(ir, c.rows->expr, -1)), *end = end_at(&c, c.rows->expr);
    const weft_expr *skipped = weft_muli(ir, within_room(&c, weft_sub(ir, piece, first)), PIECE_STEPS);
    const weft_expr *steps =
        weft_max(ir, weft_min(ir, weft_sub(ir, length_of(&c), skipped), weft_int(ir, PIECE_STEPS)), zero);
    const weft_expr *partial =
        at_row(&c, reduce_from(ir, loop, weft_add(ir, start_of(&c), skipped), steps, PIECE_STEPS),
               weft_read(ir, rows, &piece, NULL));
    reducing->why = "reduces the pieces of the long ranges";

    const weft_expr *is_cut = weft_and(ir, weft_lt(ir, first, end), weft_le(ir, end, c.room));
    const weft_expr *row = weft_read(ir, rows, &piece, NULL),
                    *is_first = weft_and(ir, is_cut, weft_eq(ir, piece, first));
    const weft_var *part =
        weft_new_index(ir, "piece", WEFT_VAR_INDEX, zero,
                       at_row(&c, weft_select(ir, is_first, within_room(&c, weft_sub(ir, end, first)), zero), row));
    ((weft_var *)part)->walked = weft_int(ir, (int64_t)2 * JOINING_STEPS);
    const weft_expr **values = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->width);
    *joining = *reducing;
    joining->why = "joins the pieces of each row, at its first one";
    for (int k = 0; k < loop->width; k++) {
        const weft_buffer *buffer = weft_new_temporary(ir, "partial", loop->state[k]->type, reducing->axis_count, dims);
        weft_add_store(ir, reducing, buffer, weft_result(ir, partial, k));
        values[k] = weft_substitute1(ir, weft_read_at_axes(ir, reducing, buffer), piece->var,
                                     weft_add(ir, at_row(&c, within_room(&c, first), row), part->expr));
    }
    const weft_expr *joined = weft_reduce_over(ir, loop, part, values);
    const weft_expr *uncut = reduce_from(ir, loop, start_of(&c), weft_select(ir, is_cut, zero, length_of(&c)), 0);
    for (int k = 0; k < loop->width; k++) {
        const weft_buffer *buffer = weft_new_temporary(ir, "joined", loop->state[k]->type, joining->axis_count, dims);
        weft_add_store(ir, joining, buffer, weft_result(ir, joined, k));
        values[k] =
            weft_select(ir, is_cut, weft_substitute1(ir, weft_read_at_axes(ir, joining, buffer), piece->var, first),
                        weft_result(ir, uncut, k));
    }
    weft_replace_results(ir, stage, 1, &whole, values);
    for (int k = 0; k < 4; k++)
        weft_insert_stage(p, at + k, &added[k]);
}

void weft_cut_uneven_ranges(weft_pipeline *p)
{
    for (int at = p->stages.count - 1; at >= 0; at--) {
        if (!weft_uneven_loop(p, p->stages.items[at]) || !weft_decide(p, WEFT_PIECES, at))
            continue;
        weft_join_outer_loops(p, p->stages.items[at]);
        const weft_expr *loop = weft_uneven_loop(p, p->stages.items[at]);
        if (loop)
            cut_into_pieces(p, at, loop);
    }
}
