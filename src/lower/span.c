/* A GPU thread's reads along a row that are no aligned run: strided, reversed, sliding as under a filter, or the fields
 * of a struct. It loads the aligned vectors that span them, and picks among its registers. */
#include "ir/affine.h"
#include "lower/lowering.h"

#include <stdlib.h>

enum { LEAST_FIELDS = 3, WIDEST_STRIDE = 4, MOST_SPANNED = 96 };

/* The part of the subscript that is made of the thread's digits, as far as those leave no wide gaps. It is 0 unless it
 * has a digit that counts neighbours. `reads` gets the number of its digits' values. */
static const weft_expr *find_moves(weft_lowering *l, const weft_expr *subscript, const weft_expr *row, int64_t *reads)
{
    weft_ir *ir = l->ir;
    weft_affine sum = weft_affine_of(subscript);
    const weft_expr *moves = weft_int(ir, 0);
    bool has_neighbours = false;
    *reads = 1;
    for (int pass = 0; pass < sum.count; pass++) {
        for (struct weft_affine_term *term = sum.terms; term < sum.terms + sum.count; term++) {
            const weft_var *var = term->atom->var;
            int64_t stride = llabs(term->factor), length = moves->most - moves->least + 1;
            if (!var || var->role != WEFT_VAR_REGISTER || weft_is_open(l, term->atom) || weft_uses(row, var) ||
                weft_uses(moves, var) || stride > WEFT_MAX(length + 1, WIDEST_STRIDE) ||
                length + stride * term->atom->most > MOST_SPANNED)
                continue;
            moves = weft_add(ir, moves, weft_muli(ir, term->atom, term->factor));
            has_neighbours |= weft_listed(l->vectors, term->atom);
            *reads *= weft_digit_count(term->atom);
        }
    }
    return has_neighbours ? moves : weft_int(ir, 0);
}

/* Whether the stage reads several elements of one row at constant distances, as the fields of a struct or the steps of
 * a loop that is written out. */
static bool reads_fields(weft_lowering *l, const weft_buffer *buffer)
{
    weft_exprs reads = weft_stage_find(l->ir, l->stage, WEFT_EXPR_READ);
    const weft_expr *first = NULL;
    int fields = 0, last = buffer->rank - 1;
    WEFT_EACH (read, reads) {
        if ((*read)->buffer != buffer)
            continue;
        bool is_beside = first && weft_is_const(weft_sub(l->ir, (*read)->args[last], first->args[last]));
        for (int k = 0; k < last && is_beside; k++)
            is_beside = (*read)->args[k] == first->args[k];
        first = is_beside ? first : *read;
        if ((fields = is_beside * fields + 1) == LEAST_FIELDS)
            return true;
    }
    return false;
}

const weft_expr *weft_fetch_span(weft_lowering *l, const weft_expr *read, const weft_expr *load)
{
    weft_ir *ir = l->ir;
    const weft_buffer *buffer = read->buffer;
    int last = buffer->rank - 1;
    if (last < 0 || !weft_is_int(buffer->strides[last], 1) ||
        weft_stage_writes(l->stage, buffer)) /* Other threads write the elements that this one does not need. */
        return load;
    const weft_expr *zero = weft_int(ir, 0), *at = read->args[last], *dim = buffer->dims[last];
    const weft_expr **args = weft_copy(l->arena, read->args, (size_t)read->count, sizeof(weft_expr *));
    args[last] = zero;
    const weft_expr *start = weft_rebuild(ir, read, args);
    bool bends = buffer->edges[last] > WEFT_EDGE_PAD &&
                 !weft_is_int(weft_assume(ir, weft_within(ir, at, zero, dim), l->frame->facts), 1);
    if (bends || start->kind != WEFT_EXPR_READ || at->has_memory || at->has_loop)
        return load;
    int64_t reads;
    const weft_expr *row = weft_guarded_load(l, start, weft_truth(ir, true)), *moves = find_moves(l, at, row, &reads);
    if (row->kind != WEFT_EXPR_LOAD || row->buffer != buffer)
        return load;
    bool is_field = moves == zero;
    if (is_field &&
        (weft_known_divisor(weft_addi(ir, load->args[0], -weft_constant_term(at))) < 2 || !reads_fields(l, buffer)))
        return load;
    moves = weft_addi(ir, moves, weft_constant_term(at));
    const weft_expr *base = weft_sub(ir, at, moves);
    for (int width = WEFT_VECTOR_BYTES / weft_types[read->type].bytes; width > 1; width /= 2) {
        int64_t first = moves->least & -width, count = ((moves->most | (width - 1)) + 1) - first;
        if (!is_field &&
            2 * count > width * WEFT_MIN(reads, moves->most - moves->least + 1)) /* Unless it halves the loads. */
            continue;
        const weft_expr *digit = weft_new_digit(l, "spanned", count),
                        *place = weft_add(ir, base, weft_addi(ir, digit, first));
        const weft_expr *inside = weft_assume(ir, weft_within(ir, place, zero, dim), l->frame->facts);
        const weft_expr *each = weft_load_if(ir, buffer, weft_add(ir, row->args[0], place),
                                             row->count > 1 ? weft_and(ir, row->args[1], inside) : inside,
                                             weft_lower(l, read->args[buffer->rank]));
        weft_lowering along = *l;
        along.vectors = (weft_exprs){&digit, 1, 1};
        weft_run run;
        if (!weft_find_run(&along, each, &run) || run.width != width)
            continue;
        const weft_expr *key =
            weft_invoke(ir, read->type, "span", WEFT_ARGS(weft_at(ir, each, digit, zero), digit->var->hi));
        const weft_expr *const *known = weft_recall(l, key), *both[] = {NULL, digit};
        if (!known) { /* Other reads may lie in the same vectors. */
            both[0] = weft_fetch(&along, each);
            weft_remember(l, key, known = weft_copy(l->arena, both, 1, sizeof both));
        }
        return weft_at(ir, known[0], known[1], weft_addi(ir, moves, -first));
    }
    return load;
}
