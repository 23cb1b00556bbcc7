/* Before the sweep: which values have a gradient, a let for each loop, and which arrays are evaluated whole. */
#include "grad/deriver.h"

static bool is_flat(const formula *e)
{
    static const char *const names[] = {"floor", "ceil", "trunc", "round", "sign", "<",     ">",     "<=",      ">=",
                                        "==",    "!=",   "!",     "&&",    "||",   "isnan", "isinf", "isfinite"};
    for (int k = 0; e->kind == FORMULA_OP && k < WEFT_COUNT(names); k++)
        if (!strcmp(e->name, names[k]))
            return true;
    return false;
}

static activity find_activity(deriver *d, const formula *e)
{
    const array *a = e->array;
    activity own = e->is_float ? ACTIVE : BITS;
    bool has = a && a->activity && !a->is_frozen;
    for (int axis = 0; a && axis < a->rank; axis++)
        has |= a->pads[axis] && weft_grad_activity(d, a->pads[axis]) == own;
    for (int k = is_op(e, "?", 3); !a && !has && !is_flat(e) && k < e->count; k++)
        has = e->kind == FORMULA_BITCAST ? weft_grad_activity(d, e->args[k]) != PASSIVE
                                         : weft_grad_activity(d, e->args[k]) == own;
    return has ? own : PASSIVE;
}

activity weft_grad_activity(deriver *d, const formula *e)
{
    if (!e->has_data)
        return PASSIVE;
    if (e->epoch != d->epoch) {
        weft_grad_spend(d, 1);
        ((formula *)e)->activity = find_activity(d, e);
        ((formula *)e)->epoch = d->epoch;
    }
    return e->activity;
}

void weft_grad_find_activity(deriver *d, block body)
{
    WEFT_EACH (s, body) {
        if (s->target && !s->target->activity && (s->target->activity = weft_grad_activity(d, s->value)))
            d->epoch++;
        for (int epoch = -1; !s->target && epoch != d->epoch;) {
            epoch = d->epoch;
            weft_grad_find_activity(d, s->body);
            weft_grad_find_activity(d, s->otherwise);
        }
    }
}

const formula *weft_grad_find_output(deriver *d, const formula *e)
{
    WEFT_EACH (output, d->outputs) {
        const formula *value = (*output)->value;
        if (value && !value->is_float && value->kind == FORMULA_CAST && !strpbrk(value->name, "8o") &&
            !strstr(value->name, "16"))
            value = value->args[0]; /* An integer of 32 bits or more holds any place. */
        const formula *found = value ? weft_grad_match(d, *output, uncast(value), e) : NULL;
        if (found)
            return found;
    }
    return NULL;
}

typedef struct hoisting {
    const char *name;
    const formula *root; /* NULL, or what a let is about to store anyway. */
    int extremes; /* Around the term at hand. What is compared with one must be a named value, to have the same bits. */
} hoisting;

static const formula *with_arg(deriver *d, const formula *e, int position, const formula *arg)
{
    formula made = *e;
    const formula **args = weft_copy(d->arena, e->args, (size_t)e->count, sizeof *args);
    args[position] = arg;
    made.args = args;
    return weft_grad_make(d, made);
}

/* The value of a rank is the term at that rank's place. */
static const formula *hoist_ranked(rewriter *r, const formula *loop)
{
    deriver *d = r->d;
    const formula *term = weft_grad_rewrite(r, term_of(loop));
    const formula *place = weft_grad_find_output(d, weft_grad_part(d, loop, 1));
    const formula *ranked = weft_grad_part(d, with_arg(d, loop, 2, term), 1);
    place = place ? place : weft_grad_store_once(d, "place", ranked);
    d->is_restructured = true;
    return weft_grad_substitute(d, term, indices_of(loop), place ? &place : &ranked);
}

/* 1 if only its end moves with an index that its terms do not use, -1 if only its start does, else 0. */
static int direction_of_scan(deriver *d, const formula *loop)
{
    variables outer = weft_grad_indices_in(d, loop);
    WEFT_EACH (v, outer)
        if (loop->position == 1 && !uses(term_of(loop), *v) && uses(loop->args[0], *v) != uses(loop->args[1], *v))
            return uses(loop->args[1], *v) ? 1 : -1;
    return 0;
}

/* A sum within a sparse row stays in place, since its let would have a place for each row and each entry. */
static const formula *hoist_reduction(rewriter *r, const formula *loop)
{
    deriver *d = r->d;
    hoisting *h = r->data;
    bool has_gradient = is_active(d, loop), is_root = loop == h->root, is_box = true, is_ragged = false;
    bool is_extreme = has_gradient && *loop->name == 'm';
    int direction = is_extreme ? direction_of_scan(d, loop) : 0;
    if (direction) /* A running maximum: testing each term against each result would be quadratic. */
        return weft_grad_rewrite(r, weft_grad_as_fold(d, loop, direction < 0, false));
    h->extremes += is_extreme;
    loop = with_arg(d, loop, 2 * loop->position, weft_grad_rewrite(r, term_of(loop)));
    h->extremes -= is_extreme;
    variables outer = weft_grad_indices_in(d, loop);
    WEFT_EACH (v, outer) {
        is_box &= is_fixed((*v)->lo) && is_fixed((*v)->hi);
        is_ragged |= (*v)->lo->has_data && (*v)->hi->has_data && uses_any((*v)->lo, outer);
    }
    bool may_stay = is_root || !has_gradient || (is_named(loop, FORMULA_LOOP, "sum") && !h->extremes);
    bool stays = is_root || (may_stay && (has_gradient ? is_ragged : !is_box));
    const formula *stored =
        weft_grad_store_once(d, stays ? NULL : weft_format(d->arena, "%s_%s", h->name, loop->name), loop);
    if (!stored && !may_stay)
        REFUSE(d,
               "the gradient must store this %s, but its indices are too many, or one has a range that no size bounds",
               loop->name);
    return stored ? stored : loop;
}

static const formula *hoist_rule(rewriter *r, const formula *e)
{
    const hoisting *h = r->data;
    if (!e->has_loop || (e->kind == FORMULA_PART && !is_active(r->d, e)))
        return e;
    if (e->kind == FORMULA_PART)
        return is_named(e->args[0], FORMULA_LOOP, "fold") ? weft_grad_store_states(r->d, h->name, e)
                                                          : hoist_ranked(r, e->args[0]);
    return e->kind == FORMULA_LOOP ? hoist_reduction(r, e) : NULL;
}

const formula *weft_grad_hoist(deriver *d, const char *name, const formula *e)
{
    return weft_grad_rewrite(&(rewriter){d, hoist_rule, &(hoisting){name, NULL, 0}, {0}}, e);
}

block weft_grad_hoist_loops(deriver *d, block body)
{
    block made = {0}, *outer = d->block;
    d->block = &made;
    WEFT_EACH (each, body) {
        step s = *each;
        array *a = s.target;
        d->loc = s.loc;
        if (a) {
            hoisting h = {a->name, a->value, 0};
            s.value = weft_grad_rewrite(&(rewriter){d, hoist_rule, &h, {0}}, s.value);
            a->value = a->value ? s.value : NULL;
        }
        s.body = weft_grad_hoist_loops(d, s.body);
        s.otherwise = weft_grad_hoist_loops(d, s.otherwise);
        weft_grad_emit(d, s);
    }
    d->block = outer;
    return made;
}

static void mark_whole(deriver *d, const formula *e, memo *seen)
{
    if (!e->has_data || weft_grad_recall(seen, e))
        return;
    weft_grad_remember(d, seen, e, e);
    bool is_lazy = is_op(e, "?", 3) || is_op(e, "&&", 2) || is_op(e, "||", 2);
    bool is_whole = e->array && e->free.count >= e->count;
    for (int k = 0; k < (is_lazy ? 1 : e->count); k++) {
        const variable *index = e->args[k]->variable;
        mark_whole(d, e->args[k], seen);
        is_whole = is_whole && index && !index->is_counter && index->lo && have_one_range(d, index, e->array->axes[k]);
    }
    if (is_whole)
        e->array->is_whole = true;
}

void weft_grad_find_whole(deriver *d, block body)
{
    for (int k = body.count - 1; k >= 0; k--) {
        const step *s = &body.items[k];
        if (s->target && (s->target->is_whole || s->target->is_mutable))
            mark_whole(d, s->value, &(memo){0});
        if (s->target && s->target->is_whole && s->target->softmax) {
            mark_whole(d, s->target->softmax->log_total, &(memo){0});
            mark_whole(d, s->target->softmax->log_sum_exp, &(memo){0});
        }
        weft_grad_find_whole(d, s->body);
        weft_grad_find_whole(d, s->otherwise);
    }
}
