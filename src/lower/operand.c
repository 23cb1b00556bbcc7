/* Finds what the points of a tile share in the main loop. A GPU stages it in shared memory, and the CPU packs it. */
#include "lower/lowering.h"

enum { MAX_OPERANDS = 8 };

weft_operand weft_describe_operand(weft_lowering *l, const weft_loop *loop, const weft_expr *value)
{
    weft_operand operand = {.value = value, .steps = 1, .points = 1, .dense_axis = -1};
    int64_t least = weft_stride_along(l->pipeline, value, loop->index);
    for (int k = 0; k < l->stage->axis_count; k++) {
        if (!l->locals[k] || !weft_uses(value, l->locals[k]))
            continue;
        int64_t stride = weft_stride_along(l->pipeline, value, l->locals[k]);
        if (stride && (stride < least || !least)) {
            least = stride;
            operand.dense_axis = k;
        }
        operand.axes[operand.axis_count++] = k;
        if (__builtin_mul_overflow(operand.points, l->choice->tile[k], &operand.points) || operand.points > 1 << 18)
            WEFT_ILLEGAL(l, "the tile is too large to stage");
    }
    return operand;
}

const weft_expr *weft_point_of_operand(weft_lowering *l, const weft_operand *operand)
{
    const weft_expr *point = weft_int(l->ir, 0);
    for (const int *axis = operand->axes; axis < operand->axes + operand->axis_count; axis++)
        point = weft_add(l->ir, weft_muli(l->ir, point, l->choice->tile[*axis]), l->locals[*axis]->expr);
    return point;
}

typedef struct {
    const weft_loop *loop;
    bool narrow;
    weft_expr_map seen;
    weft_operands found;
} search;

static bool is_shared(const weft_lowering *l, const search *s, const weft_expr *e)
{
    int locals = 0, used = 0;
    for (int k = 0; k < l->stage->axis_count; k++) {
        locals += l->locals[k] != NULL;
        used += l->locals[k] && weft_uses(e, l->locals[k]);
    }
    int indices = 0;
    for (int k = 0; k < e->free.count; k++)
        indices += e->free.items[k]->role == WEFT_VAR_INDEX || e->free.items[k]->role == WEFT_VAR_STATE;
    bool is_widened = weft_is_op(e, WEFT_OP_CAST) && weft_types[e->args[0]->type].wide == e->type;
    return used < locals && indices == used + 1 && !e->has_loop && !(s->narrow && is_widened);
}

static void visit(weft_lowering *l, search *s, const weft_expr *e)
{
    if (!e->has_memory || !weft_uses(e, s->loop->index) || weft_map_get(&s->seen, e) || s->found.count == MAX_OPERANDS)
        return;
    weft_map_put(l->arena, &s->seen, e, e);
    if (is_shared(l, s, e)) {
        weft_operand operand = weft_describe_operand(l, s->loop, e);
        WEFT_PUSH(l->arena, s->found, operand);
        return;
    }
    for (int k = 0; k < e->count; k++)
        visit(l, s, e->args[k]);
}

weft_operands weft_find_operands(weft_lowering *l, const weft_expr *loop, bool narrow)
{
    search s = {.loop = loop->loop, .narrow = narrow};
    for (int k = 0; k < loop->count; k++)
        visit(l, &s, loop->args[k]);
    if (!s.found.count && !l->is_cpu)
        WEFT_ILLEGAL(l, "the points of this tile share no operand to stage");
    return s.found;
}

/* A loop that reads X[j/2] is the same for two neighbours, and has one state for both. Each has a staged copy. */
static const weft_expr *at_first_of_equals(weft_lowering *l, const weft_expr *mine, const weft_expr *term)
{
    weft_exprs digits = weft_digits_of(l, 1, &term);
    WEFT_EACH (digit, digits)
        term = weft_uses(mine, (*digit)->var) ? term : weft_at(l->ir, term, *digit, weft_int(l->ir, 0));
    return term;
}

const weft_loop *weft_chunk_loop(weft_lowering *l, const weft_expr *loop, weft_operands operands,
                                 const weft_expr *const *loads, const weft_var *index, const weft_expr *base)
{
    weft_loop *chunk = weft_copy(l->arena, loop->loop, 1, sizeof *chunk);
    const weft_expr **body = WEFT_NEW_ARRAY(l->arena, const weft_expr *, chunk->width);
    const weft_expr **next = WEFT_NEW_ARRAY(l->arena, const weft_expr *, chunk->width);
    const weft_expr *mine = weft_in_thread(l, loop);
    weft_rewriter staged = {.ir = l->ir, .rule = weft_enter_reads};
    for (int k = 0; k < operands.count; k++)
        weft_map_put(l->arena, &staged.done, operands.items[k].value, loads[k]);
    for (int k = 0; k < chunk->width; k++) {
        const weft_expr *e = weft_rewrite(&staged, chunk->terms ? chunk->terms[k] : chunk->next[k]);
        body[k] = weft_in_thread(l, weft_substitute1(l->ir, e, chunk->index, weft_add(l->ir, base, index->expr)));
        body[k] = at_first_of_equals(l, mine, body[k]);
        next[k] = chunk->terms ? weft_in_thread(l, chunk->next[k]) : body[k];
    }
    chunk->index = index;
    chunk->next = next;
    chunk->terms = chunk->terms ? body : NULL;
    return chunk;
}

const weft_loop *weft_within_bounds(weft_lowering *l, const weft_loop *chunk, const weft_loop *whole,
                                    const weft_expr *base)
{
    if (weft_at_corner(l, whole->lo, false) == whole->lo && weft_at_corner(l, whole->hi, false) == whole->hi)
        return chunk;
    weft_loop *masked = weft_copy(l->arena, chunk, 1, sizeof *chunk);
    const weft_expr **terms = WEFT_NEW_ARRAY(l->arena, const weft_expr *, chunk->width);
    const weft_expr *counts = weft_within(l->ir, weft_add(l->ir, base, chunk->index->expr), whole->lo, whole->hi);
    for (int k = 0; k < chunk->width; k++)
        terms[k] = weft_in_thread(l, weft_select(l->ir, counts, chunk->terms[k], chunk->first[k]));
    masked->terms = terms;
    return masked;
}
