#include "stage/interleave.h"

#include <string.h>

typedef struct {
    weft_ir *ir;
    const weft_expr *part;
    int count;
    weft_expr_map done; /* By the first case: all the cases, and then their choice. */
    bool branches;
} choosing;

static const weft_expr *choose(choosing *c, const weft_expr *const *cases);

static const weft_expr *select_among(choosing *c, const weft_expr *const *cases)
{
    const weft_expr *chosen = cases[c->count - 1];
    for (int k = c->count - 2; k >= 0; k--)
        chosen = weft_select(c->ir, weft_eqi(c->ir, c->part, k), cases[k], chosen);
    c->branches |= chosen->has_memory || chosen->has_loop;
    return chosen;
}

static const weft_expr *choose_subscript(choosing *c, const weft_expr *const *cases)
{
    const weft_expr *step = weft_sub(c->ir, cases[1], cases[0]);
    for (int k = 1; k < c->count; k++)
        if (!weft_is_const(step) || cases[k] != weft_add(c->ir, cases[0], weft_muli(c->ir, step, k)))
            return select_among(c, cases);
    return weft_add(c->ir, cases[0], weft_mul(c->ir, step, c->part));
}

static bool is_negation(const weft_expr *e)
{
    return weft_is_op(e, WEFT_OP_NEG) && weft_types[e->type].is_float;
}

static const weft_expr *choose_with_signs(choosing *c, const weft_expr *const *cases)
{
    const weft_expr *sizes[WEFT_MOST_INTERLEAVED], *negated[WEFT_MOST_INTERLEAVED];
    for (int k = 0; k < c->count; k++) {
        negated[k] = weft_truth(c->ir, is_negation(cases[k]));
        sizes[k] = is_negation(cases[k]) ? cases[k]->args[0] : cases[k];
    }
    const weft_expr *size = choose(c, sizes);
    return weft_select(c->ir, choose(c, negated), weft_operate(c->ir, WEFT_OP_NEG, size->type, &size), size);
}

static bool are_alike(const weft_expr *a, const weft_expr *b)
{
    return (a->kind == WEFT_EXPR_OP || a->kind == WEFT_EXPR_READ) && a->kind == b->kind && a->op == b->op &&
           a->buffer == b->buffer && a->args[a->count - 1]->type == b->args[b->count - 1]->type;
}

static const weft_expr *choose_anew(choosing *c, const weft_expr *const *cases)
{
    bool is_alike = true;
    if (cases[0]->type == WEFT_I64)
        return choose_subscript(c, cases);
    for (int k = 0; k < c->count; k++) {
        if (is_negation(cases[k]))
            return choose_with_signs(c, cases);
        is_alike &= are_alike(cases[0], cases[k]);
    }
    if (!is_alike)
        return select_among(c, cases);
    const weft_expr *args[WEFT_MAX_RANK + 1], *each[WEFT_MOST_INTERLEAVED];
    for (int arg = 0; arg < cases[0]->count; arg++) {
        for (int k = 0; k < c->count; k++)
            each[k] = cases[k]->args[arg];
        args[arg] = choose(c, each);
    }
    return weft_rebuild(c->ir, cases[0], args);
}

static const weft_expr *choose(choosing *c, const weft_expr *const *cases)
{
    size_t bytes = (size_t)c->count * sizeof(weft_expr *);
    if (memcmp(cases, cases + 1, bytes - sizeof(weft_expr *)) == 0)
        return cases[0];
    const weft_expr *const *known = weft_map_get(&c->done, cases[0]);
    if (known && memcmp(known, cases, bytes) == 0)
        return known[c->count];
    if (known && cases[0]->depth > WEFT_MOST_INTERLEAVED) /* Else a shared value could be visited again and again. */
        return select_among(c, cases);
    const weft_expr **entry = WEFT_NEW_ARRAY(c->ir->arena, const weft_expr *, c->count + 1);
    memcpy(entry, cases, bytes);
    entry[c->count] = choose_anew(c, cases);
    weft_map_put(c->ir->arena, &c->done, cases[0], entry);
    return entry[c->count];
}

const weft_expr *weft_choose_case(weft_ir *ir, const weft_var *part, const weft_expr *const *cases, bool *branches)
{
    choosing c = {ir, part->expr, (int)part->hi->value.i, {0}, false};
    const weft_expr *chosen = choose(&c, cases);
    *branches |= c.branches;
    return chosen;
}

bool weft_holds_pairs(const weft_buffer *buffer)
{
    return buffer->space == WEFT_SPACE_GLOBAL && buffer->rank > 0 && weft_is_int(buffer->dims[buffer->rank - 1], 2) &&
           weft_is_int(buffer->strides[buffer->rank - 1], 1);
}

const weft_expr *weft_unswapped(weft_ir *ir, const weft_expr *read, const weft_var *axis, const weft_var *index)
{
    const weft_expr *part = weft_holds_pairs(read->buffer) ? read->args[read->buffer->rank - 1] : NULL;
    if (!part || part->least < 0 || part->most > 1 || part->has_memory || !weft_uses(part, index) ||
        !weft_is_plain_read(ir, read))
        return NULL;
    const weft_expr **args = weft_copy(ir->arena, read->args, (size_t)read->count, sizeof(weft_expr *));
    int64_t step;
    args[read->buffer->rank - 1] = weft_modi(ir, axis->expr, 2);
    bool is_in_order = weft_coefficient(weft_offset(ir, read->buffer, args), axis, &step) && step == 1;
    return is_in_order ? weft_rebuild(ir, read, args) : NULL;
}

bool weft_chooses_by(weft_ir *ir, const weft_expr *e, const weft_var *index)
{
    weft_exprs operations = weft_glance(ir, &e, 1, WEFT_EXPR_OP);
    WEFT_EACH (each, operations) {
        const weft_expr *const *args = (*each)->args;
        if ((*each)->op == WEFT_OP_SELECT && !args[0]->has_memory && args[1]->has_memory && args[2]->has_memory &&
            weft_uses(args[0], index))
            return true;
    }
    return false;
}

/* Of the stores to the array of `joint`. Returns false if they are not alike. */
static bool join_stores(weft_ir *ir, const weft_stage *stage, const weft_var *part, weft_store *joint)
{
    const weft_expr *places[WEFT_MOST_INTERLEAVED], *values[WEFT_MOST_INTERLEAVED];
    int count = 0;
    bool differs = false;
    WEFT_EACH (store, stage->stores) {
        if (store->buffer != joint->buffer)
            continue;
        differs |= store->guard != joint->guard || store->adds != joint->adds;
        places[count] = weft_read(ir, store->buffer, store->subscripts, NULL);
        values[count++] = store->value;
    }
    const weft_expr *place = weft_choose_case(ir, part, places, &differs);
    if (differs || place->kind != WEFT_EXPR_READ)
        return false;
    memcpy(joint->subscripts, place->args, (size_t)joint->buffer->rank * sizeof(weft_expr *));
    joint->value = weft_choose_case(ir, part, values, &differs);
    return true;
}

weft_stage *weft_interleave_stores(weft_ir *ir, const weft_stage *stage, const weft_var *part)
{
    weft_stage *joint = weft_copy_stage(ir->arena, stage);
    joint->stores.count = 0;
    WEFT_EACH (store, stage->stores) {
        weft_store both = *store;
        if (weft_stage_writes(joint, store->buffer))
            continue;
        if (weft_stage_writes(stage, store->buffer) != part->hi->value.i || !join_stores(ir, stage, part, &both))
            return NULL;
        WEFT_PUSH(ir->arena, joint->stores, both);
    }
    return joint;
}

weft_rewriter weft_widen_axis(weft_ir *ir, weft_stage *stage, int axis, const weft_var *part)
{
    const weft_var *old[] = {stage->axes[axis], part};
    const weft_var *both = stage->axes[axis] =
        weft_new_index(ir, old[0]->name, WEFT_VAR_INDEX, old[0]->lo, weft_mul(ir, old[0]->hi, part->hi));
    const weft_expr *digits[] = {weft_div(ir, both->expr, part->hi), weft_mod(ir, both->expr, part->hi)};
    return weft_substitution(ir, 2, weft_copy(ir->arena, old, 1, sizeof old),
                             weft_copy(ir->arena, digits, 1, sizeof digits));
}
