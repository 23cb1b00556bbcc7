/* Chooses what the forward pass keeps for the backward one: statistics that took a reduction to find, and the results
 * of reductions that are no larger than one of the kernel's arrays. Anything larger, such as attention's scores, is
 * worked out again. */
#include "grad/deriver.h"

enum { MAX_CHEAP_STEPS = 32, MAX_SAVING_PARAMS = 48 };

typedef struct saving {
    deriver *d;
    kernel *forward, *backward;
    const char *type;
    memo own; /* The forward kernel's lets. */
    memo visited, costs;
} saving;

/* The number of axes that a parameter has beyond all of a's, or -1 if none has all of those. */
static int room_in(deriver *d, parameters params, const array *a)
{
    int most = -1;
    WEFT_EACH (param, params) {
        unsigned taken = 0;
        int found = 0;
        for (int own = 0; own < a->rank; own++) {
            int axis = 0;
            while (axis < param->array->rank &&
                   (taken >> axis & 1 || !have_one_range(d, a->axes[own], param->array->axes[axis])))
                axis++;
            found += axis < param->array->rank;
            taken |= 1U << axis;
        }
        most = found == a->rank ? WEFT_MAX(most, param->array->rank - found) : most;
    }
    return most;
}

static bool is_long_loop(deriver *d, const formula *e)
{
    double steps = 1;
    for (int k = 0; e->kind == FORMULA_LOOP && k < e->position; k++) {
        const formula *extent = extent_of(d, e->bound.items[k]);
        steps *= extent->kind == FORMULA_NUMBER ? extent->number : MAX_CHEAP_STEPS + 1;
    }
    return steps > MAX_CHEAP_STEPS;
}

static arrays sources_of(deriver *d, const array *a)
{
    arrays read = {0};
    weft_grad_find_reads(d, a->value, &(memo){0}, &read);
    return read;
}

static bool is_costly(saving *s, const array *a)
{
    static const bool answers[] = {false, true};
    const bool *known = weft_grad_recall(&s->own, a) ? weft_grad_recall(&s->costs, a) : answers;
    if (known)
        return *known;
    bool costly = is_long_loop(s->d, a->value);
    arrays sources = sources_of(s->d, a);
    WEFT_EACH (source, sources)
        costly = costly || is_costly(s, *source);
    weft_grad_remember(s->d, &s->costs, a, &answers[costly]);
    return costly;
}

/* The type to save it in, or NULL. A maximum whose terms are compared with it must come from the same launches as they.
 */
static const char *type_to_save(saving *s, array *a)
{
    deriver *d = s->d;
    const formula *value = a->value;
    int room = WEFT_MAX(room_in(d, s->forward->inputs, a), room_in(d, s->forward->outputs, a));
    bool is_compared = value->kind == FORMULA_LOOP && *value->name == 'm' && a->activity && !a->is_frozen;
    if (room < 0 || is_compared || (!a->is_whole && weft_grad_hazards(d, value) & MAY_FAULT) ||
        !(room || a->rank < 2 ? is_costly(s, a) : is_long_loop(d, value)))
        return NULL;
    if (!a->is_float)
        return value->kind == FORMULA_LOOP && !strncmp(value->name, "arg", 3) ? "i64" : NULL;
    const char *narrow = a->type ? a->type : weft_grad_operand_type(value);
    return narrow ? narrow : s->type;
}

static void save(saving *s, array *a, const char *type)
{
    deriver *d = s->d;
    const char *name = weft_format(d->arena, "saved_%s", a->name);
    for (int number = 2; weft_grad_has_name(d->reserved, name); number++)
        name = weft_format(d->arena, "saved_%s%d", a->name, number);
    WEFT_PUSH(d->arena, d->reserved, name);
    array *output = a;
    if (type != s->type && a->is_float && !a->type) { /* The forward pass goes on with the value before its rounding. */
        output = weft_grad_like(d, name, a);
        d->block = &s->forward->body;
        weft_grad_define(d, output, weft_grad_element(d, a, axes_of(output)));
    }
    WEFT_PUSH(d->arena, s->forward->outputs, (parameter){output, name, type, false});
    WEFT_PUSH(d->arena, s->backward->inputs, (parameter){a, name, type, false});
}

static void visit(saving *s, arrays needed)
{
    WEFT_EACH (each, needed) {
        array *a = *each;
        if (!weft_grad_recall(&s->own, a) || weft_grad_recall(&s->visited, a))
            continue;
        weft_grad_remember(s->d, &s->visited, a, a);
        const char *type =
            s->forward->inputs.count + s->forward->outputs.count < MAX_SAVING_PARAMS ? type_to_save(s, a) : NULL;
        if (type)
            save(s, a, type);
        else
            visit(s, sources_of(s->d, a));
    }
}

bool weft_grad_save(deriver *d, kernel *forward, kernel *backward, const char *type)
{
    saving s = {d, forward, backward, .type = type};
    int output_count = forward->outputs.count;
    WEFT_EACH (each, forward->body)
        if (each->target->value && !each->target->is_given)
            weft_grad_remember(d, &s.own, each->target, each->target);
    weft_grad_prune(d, backward);
    arrays needed = {0};
    memo seen = {0};
    WEFT_EACH (each, backward->body)
        if (!weft_grad_recall(&s.own, each->target))
            weft_grad_find_step_reads(d, each, &seen, &needed);
    visit(&s, needed);
    return forward->outputs.count > output_count;
}
