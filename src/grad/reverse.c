/* The sweep from the last step to the first. */
#include "grad/deriver.h"

#include <stdlib.h>

typedef struct pushing {
    deriver *d;
    formulas nodes;
    memo adjoints; /* The shares of each node. */
} pushing;

static void list_nodes(pushing *p, const formula *e)
{
    if (!is_active(p->d, e) || weft_grad_recall(&p->adjoints, e))
        return;
    weft_grad_remember(p->d, &p->adjoints, e, WEFT_NEW(p->d->arena, shares));
    WEFT_PUSH(p->d->arena, p->nodes, e);
    for (int k = 0; !e->array && e->kind != FORMULA_LOOP && k < e->count; k++)
        list_nodes(p, e->args[k]);
}

static int by_youth(const void *a, const void *b)
{
    return (*(const formula *const *)b)->id - (*(const formula *const *)a)->id;
}

static void push_to_arg(pushing *p, share s, const formula *e, int k, const formula *result)
{
    deriver *d = p->d;
    if (is_op(e, "?", 3)) {
        weft_grad_assume(d, &s, k == 1 ? e->args[0] : weft_grad_negate(d, e->args[0]));
    } else {
        const formula *partial = weft_grad_partial(d, e, k, result);
        while (is_op(partial, "?", 3) && (is_number(partial->args[1], 0) || is_number(partial->args[2], 0))) {
            bool is_first = is_number(partial->args[2], 0);
            weft_grad_assume(d, &s, is_first ? partial->args[0] : weft_grad_negate(d, partial->args[0]));
            partial = partial->args[is_first ? 1 : 2];
        }
        s.value = weft_grad_normalise(d, times(d, s.value, partial));
        weft_grad_assume_unmasked(d, &s);
    }
    shares *pending = (shares *)weft_grad_recall(&p->adjoints, e->args[k]);
    WEFT_PUSH(d->arena, *pending, s);
}

/* An adjoint that took a function to work out is stored before it goes to several terms. */
static share store_if_shared(deriver *d, share s, const formula *e, const array *of)
{
    product p = weft_grad_factors(s.value);
    bool is_costly = false, has_normaliser = false;
    for (const struct factor *f = p.factors; f < p.factors + p.count; f++) {
        is_costly |= !f->base->array && f->base->has_data && f->base->free.count == s.value->free.count;
        has_normaliser |= is_normaliser(*f);
    }
    if (!is_costly || has_normaliser || !(is_op(e, "+", 2) || is_op(e, "-", 2)) || !is_active(d, e->args[0]) ||
        !is_active(d, e->args[1]))
        return s;
    for (int k = 0; k < 2; k++) {
        const char *type = e->args[k]->array ? weft_grad_operand_type(e->args[k]->array->value) : NULL;
        s.value = type ? weft_grad_cast(d, type, true, s.value) : s.value;
    }
    s.value = weft_grad_store(d, weft_format(d->arena, "d%s_inner", of->name), s.value);
    return s;
}

/* The adjoint of a sum that has no let may hold that very sum, so its indices must not become the domain's. */
static const formula *with_new_indices(deriver *d, const formula *sum)
{
    rewriter r = {.d = d};
    WEFT_EACH (index, sum->bound) {
        const formula *lo = weft_grad_rewrite(&r, (*index)->lo), *hi = weft_grad_rewrite(&r, (*index)->hi);
        replace(&r, *index, weft_grad_variable(d, (*index)->name, lo, hi)->node);
    }
    return weft_grad_rewrite_args(&r, sum);
}

static void push_through_map(deriver *d, domain from, const formula *root, const formula *result)
{
    pushing p = {.d = d};
    list_nodes(&p, root);
    qsort(p.nodes.items, (size_t)p.nodes.count, sizeof *p.nodes.items, by_youth);
    WEFT_EACH (each, p.nodes) {
        const formula *e = *each;
        shares own = e == root ? (shares){&from.share, 1, 1} : *(const shares *)weft_grad_recall(&p.adjoints, e);
        if (e->array) {
            own = weft_grad_group(d, own);
            WEFT_EACH (s, own)
                weft_grad_contribute(d, (domain){from.indices, *s}, e);
            continue;
        }
        share s = weft_grad_merge(d, own, true);
        if (e->kind == FORMULA_LOOP) {
            weft_grad_push(d, (domain){from.indices, s}, with_new_indices(d, e), NULL);
            continue;
        }
        s = result ? store_if_shared(d, s, e, result->array) : s;
        for (int k = is_op(e, "?", 3); !is_nothing(s) && k < e->count; k++)
            if (is_active(d, e->args[k]) || e->kind == FORMULA_BITCAST)
                push_to_arg(&p, s, e, k, e == root && result ? result : e);
    }
}

/* The other terms' product is that of those that are not 0, if no other is. */
static void push_through_product(deriver *d, domain terms, const formula *loop)
{
    const formula *term = term_of(loop), *zero = integer(d, 0), *is_zero = binary(d, term, "==", zero);
    const formula *zeros = weft_grad_store(d, "zeros", weft_grad_reduce(d, "sum", indices_of(loop), is_zero));
    const formula *rest = weft_grad_store(
        d, "nonzero_product", weft_grad_reduce(d, "prod", indices_of(loop), choice(d, is_zero, integer(d, 1), term)));
    for (int count = 0; count < 2; count++) {
        domain some = terms;
        weft_grad_assume(d, &some.share, count ? is_zero : weft_grad_negate(d, is_zero));
        some.share.value = times(d, some.share.value, choice(d, binary(d, zeros, "==", integer(d, count)), rest, zero));
        some.share.value = count ? some.share.value : over(d, some.share.value, term);
        weft_grad_push(d, some, term, NULL);
    }
}

void weft_grad_push(deriver *d, domain from, const formula *e, const formula *result)
{
    if (is_nothing(from.share) || !is_active(d, e))
        return;
    if (e->kind != FORMULA_LOOP) {
        push_through_map(d, from, e, result);
        return;
    }
    from.indices.capacity = from.indices.count;
    WEFT_EACH (index, indices_of(e))
        WEFT_PUSH(d->arena, from.indices, *index);
    if (is_named(e, FORMULA_LOOP, "prod")) {
        push_through_product(d, from, e);
        return;
    }
    if (!is_named(e, FORMULA_LOOP, "sum")) { /* Equal extremes have equal shares. */
        const formula *is_extreme = binary(d, term_of(e), "==", result);
        weft_grad_assume(d, &from.share, is_extreme);
        from.share.value = over(d, from.share.value,
                                weft_grad_store(d, "ties", weft_grad_reduce(d, "sum", indices_of(e), is_extreme)));
    }
    weft_grad_push(d, from, term_of(e), NULL);
}

static bool has_own_axis(const formula *a, const formula *b, variables summed)
{
    WEFT_EACH (v, a->free)
        if (!(*v)->is_counter && !lists(summed, *v) && !uses(b, *v))
            return true;
    return false;
}

const char *weft_grad_operand_type(const formula *e)
{
    if (!e || !is_named(e, FORMULA_LOOP, "sum"))
        return NULL;
    product p = weft_grad_factors(term_of(e));
    const formula *pair[MAX_FACTORS];
    int count = 0;
    for (const struct factor *f = p.factors; f < p.factors + p.count; f++) {
        if (!uses_any(f->base, e->bound))
            continue;
        if (f->power != 1 || !f->base->is_float || !weft_grad_type(f->base))
            return NULL;
        pair[count++] = f->base;
    }
    bool is_product = count == 2 && !strcmp(weft_grad_type(pair[0]), weft_grad_type(pair[1])) &&
                      has_own_axis(pair[0], pair[1], e->bound) && has_own_axis(pair[1], pair[0], e->bound);
    return is_product && may_be_16_bits(weft_grad_type(pair[0])) ? weft_grad_type(pair[0]) : NULL;
}

void weft_grad_seed(deriver *d, array *a, array *from)
{
    WEFT_PUSH(d->arena, a->adjoint.shares,
              (share){.value = weft_grad_element(d, from, axes_of(a)), .is_loose = !a->is_result});
}

void weft_grad_deliver(deriver *d, array *a, step_kind kind, array *to)
{
    weft_grad_fold_padding(d, a);
    const formula *gathered = weft_grad_masked(d, weft_grad_merge(d, a->adjoint.shares, false));
    gathered = weft_grad_rename(d, gathered, axes_of(a), axes_of(to));
    if (kind == STEP_LET && a->adjoint.scatters.count)
        to->is_var = to->is_mutable = true;
    if (kind == STEP_LET)
        weft_grad_define(d, to, to->type ? gathered : weft_grad_as_float(d, gathered));
    else if (!is_number(gathered, 0))
        weft_grad_write(d, kind, to, gathered);
    WEFT_EACH (scatter, a->adjoint.scatters) {
        scatter->target = to;
        weft_grad_emit(d, *scatter);
    }
    a->adjoint = (adjoint){0};
}

static array *deliver_to_let(deriver *d, array *a)
{
    array *made = weft_grad_like(d, weft_format(d->arena, "d%s", a->name), a);
    made->is_helper = true;
    weft_grad_deliver(d, a, STEP_LET, made);
    return made;
}

/* A condition on indices goes on, to become a range. One on values does only if it keeps the array's value from being
 * worked out where the kernel does not; else it masks the stored adjoint, which is returned. */
static formulas keep_conditions(deriver *d, share *s, bool is_risky, bool feeds_product)
{
    formulas kept = {0}, masks = {0};
    WEFT_EACH (each, s->conditions) {
        const formula *c = *each;
        bool is_equality = is_op(c, "==", 2) || (is_op(c, "!=", 2) && !feeds_product);
        bool is_on_integers = weft_grad_slack(d, c) || (is_equality && !c->args[0]->is_float && !c->args[1]->is_float);
        if (is_risky || (is_on_integers && !(masks.count && weft_grad_hazards(d, c) & MAY_FAULT)))
            WEFT_PUSH(d->arena, kept, c);
        else
            WEFT_PUSH(d->arena, masks, c);
    }
    s->conditions = kept;
    return masks;
}

static bool is_scale(const formula *e)
{
    return is_fixed(e) || (e->array && !e->count);
}

/* Like PyTorch, it rounds an adjoint that enters a product of 16-bit factors, so that the tensor cores take it. */
share weft_grad_settle(deriver *d, array *a)
{
    weft_grad_fold_padding(d, a);
    if (a->adjoint.scatters.count)
        weft_grad_seed(d, a, deliver_to_let(d, a));
    share s = weft_grad_merge(d, a->adjoint.shares, false);
    a->adjoint = (adjoint){0};
    int hazards = a->value && !a->is_whole ? weft_grad_hazards(d, a->value) : 0;
    const char *type = s.value->free.count > 1 ? weft_grad_operand_type(a->value) : NULL;
    bool is_risky = hazards & MAY_FAULT || (hazards && !type), is_guarded = is_risky && s.is_loose && !a->scan;
    share stored = {.conditions = keep_conditions(d, &s, is_risky, type)};

    product outside = weft_grad_factors(s.value), inside = {.numerator = 1, .denominator = 1};
    const char *name = weft_format(d->arena, "d%s", a->name);
    int varying = stored.conditions.count;
    for (const struct factor *f = outside.factors; f < outside.factors + outside.count; f++) {
        if (is_normaliser(*f))
            name = weft_format(d->arena, f->base->array == a ? "dlog_%s" : "d%s_scaled", a->name);
        else if (!is_scale(f->base) || (is_guarded && !is_fixed(f->base)))
            varying += f->base->array && f->power == 1 ? 1 : 2;
    }
    if (is_nothing(s) || !varying)
        return s;
    bool takes_scales = stored.conditions.count || (varying > 1 && !type); /* A mask may guard a divisor. */
    for (struct factor *f = outside.factors; f < outside.factors + outside.count; f++) {
        if (is_normaliser(*f) || (is_scale(f->base) && !takes_scales && (!is_guarded || is_fixed(f->base))))
            continue;
        inside.factors[inside.count++] = *f;
        f->power = 0;
    }
    if (takes_scales) {
        inside.numerator = outside.numerator;
        inside.denominator = outside.denominator;
        outside.numerator = outside.denominator = 1;
    }
    stored.value = weft_grad_from_factors(d, &inside);
    const formula *value = weft_grad_masked(d, stored);
    value = type ? weft_grad_cast(d, type, true, value) : value;
    value = value->array ? value : weft_grad_store(d, name, value);
    if (is_guarded)
        weft_grad_assume(d, &s, binary(d, value, "!=", integer(d, 0)));
    s.is_loose = !is_guarded && (s.is_loose || stored.conditions.count);
    s.value = times(d, weft_grad_from_factors(d, &outside), value);
    return s;
}

static void reverse_definition(deriver *d, const step *s)
{
    array *a = s->target;
    const formula *value = a->form ? a->form : a->is_given ? uncast(s->value) : s->value;
    const formula *result = a->value ? weft_grad_element(d, a, axes_of(a)) : NULL;
    const formula *given = result && value->kind != FORMULA_LOOP ? weft_grad_find_output(d, result) : NULL;
    weft_grad_push(d, (domain){axes_of(a), weft_grad_settle(d, a)}, value,
                   a->stand_in ? a->stand_in
                   : given     ? given
                               : result);
}

/* Of several writes to one place, each gets the adjoint, as in PyTorch. */
static void reverse_scatter(deriver *d, const step *s)
{
    array *after = deliver_to_let(d, s->target), *before = after;
    weft_grad_push(d, (domain){s->indices, {.value = weft_grad_read(d, after, s->at)}}, s->value, NULL);
    if (s->kind == STEP_SET) {
        before = weft_grad_like(d, after->name, after);
        before->is_var = before->is_mutable = true;
        weft_grad_define(d, before, weft_grad_element(d, after, axes_of(before)));
        step clear = *s;
        clear.target = before;
        clear.value = integer(d, 0);
        weft_grad_emit(d, clear);
    }
    weft_grad_seed(d, s->target, before);
}

void weft_grad_sweep(deriver *d, block body)
{
    for (int k = body.count - 1; k >= 0; k--) {
        const step *s = &body.items[k];
        d->loc = s->loc;
        if (!s->target)
            weft_grad_reverse_block(d, s);
        else if (!has_adjoint(s->target))
            continue;
        else if (s->target->scan)
            weft_grad_reverse_scan(d, s->target->scan);
        else if (s->kind == STEP_LET || s->target->is_var)
            reverse_definition(d, s);
        else
            reverse_scatter(d, s);
    }
}
