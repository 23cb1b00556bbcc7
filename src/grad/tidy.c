/* Drops the steps that no output needs, and puts back in place the lets that a person would not have written. */
#include "grad/deriver.h"

enum { MAX_CHEAP_SIZE = 4, MAX_LINE_SIZE = 48 };

typedef struct pruning {
    deriver *d;
    bool *is_live, *is_given;
    int live_count;
} pruning;

static void set_live(pruning *p, const array *a, bool is_live)
{
    p->live_count += is_live - p->is_live[a->id];
    p->is_live[a->id] = is_live;
}

static void mark_reads(pruning *p, step s)
{
    arrays read = {0};
    s.body.count = s.otherwise.count = 0;
    weft_grad_find_step_reads(p->d, &s, &(memo){0}, &read);
    WEFT_EACH (a, read)
        set_live(p, *a, true);
}

static block prune(pruning *p, block body)
{
    step *end = WEFT_NEW_ARRAY(p->d->arena, step, body.count) + body.count, *first = end;
    for (int k = body.count - 1; k >= 0; k--) {
        step s = body.items[k];
        weft_grad_spend(p->d, 8);
        if (s.target && (!p->is_live[s.target->id] || p->is_given[s.target->id]))
            continue;
        if (s.kind == STEP_LET)
            set_live(p, s.target, false);
        for (int before = -1; before != p->live_count;) {
            before = p->live_count;
            s.body = prune(p, body.items[k].body);
            s.otherwise = prune(p, body.items[k].otherwise);
            if (s.target || s.body.count || s.otherwise.count)
                mark_reads(p, s);
            before = s.target ? p->live_count : before;
        }
        if (s.target || s.body.count || s.otherwise.count)
            *--first = s;
    }
    return (block){first, (int)(end - first), (int)(end - first)};
}

void weft_grad_prune(deriver *d, kernel *k)
{
    pruning p = {d, WEFT_NEW_ARRAY(d->arena, bool, d->array_count), WEFT_NEW_ARRAY(d->arena, bool, d->array_count), 0};
    WEFT_EACH (input, k->inputs)
        p.is_given[input->array->id] = true;
    WEFT_EACH (output, k->outputs) {
        p.is_given[output->array->id] = false;
        set_live(&p, output->array, true);
    }
    k->body = prune(&p, k->body);
}

static bool writes(const step *s, const array *a)
{
    bool does = s->target == a;
    WEFT_EACH (inner, s->body)
        does = does || writes(inner, a);
    WEFT_EACH (inner, s->otherwise)
        does = does || writes(inner, a);
    return does;
}

/* The array that a let only copies, if reads of that can be given the let's boundary modes. */
static array *find_original(deriver *d, const step *let, bool adds_modes)
{
    const array *a = let->target;
    array *from = let->value->array;
    bool is_copy = from && from->rank == a->rank && may_gain_mode(from);
    for (int axis = 0; is_copy && axis < a->rank; axis++) {
        const formula *pad = a->pads[axis], *other = from->pads[axis];
        bool are_zero = (!pad || is_number(pad, 0)) && (!other || is_number(other, 0));
        is_copy = let->value->args[axis] == a->axes[axis]->node && have_one_range(d, a->axes[axis], from->axes[axis]) &&
                  (pad == other || are_zero) &&
                  (!mode_of(a, axis, adds_modes) || mode_of(a, axis, adds_modes) == mode_of(from, axis, adds_modes) ||
                   (adds_modes && !mode_of(from, axis, adds_modes)));
    }
    return is_copy ? from : NULL;
}

typedef struct inlining {
    const step *let;
    array *original;
    bool adds_modes;
} inlining;

static const formula *inline_rule(rewriter *r, const formula *e)
{
    const inlining *in = r->data;
    array *a = in->let->target;
    if (e->array != a)
        return e->has_data ? NULL : e;
    e = weft_grad_rewrite_args(r, e);
    for (int axis = 0; axis < a->rank; axis++) {
        if (!mode_of(a, axis, in->adds_modes) || weft_grad_is_inside(r->d, e->args[axis], a->axes[axis]))
            continue;
        if (!in->original)
            return e;
        if (!mode_of(in->original, axis, in->adds_modes))
            in->original->added[axis] = mode_of(a, axis, in->adds_modes);
    }
    return weft_grad_substitute(r->d, in->let->value, axes_of(a), e->args);
}

/* How often the text of e reads the array, up to 2. A read that is repeated, in a loop or along an index, counts twice.
 */
static intptr_t count_reads(deriver *d, const formula *e, const array *a, variables indices, memo *counts)
{
    static const intptr_t few[] = {0, 1, 2};
    const intptr_t *known = e->has_data ? weft_grad_recall(counts, e) : few;
    if (known)
        return *known;
    intptr_t count = e->array == a;
    WEFT_EACH (index, indices)
        count += e->array == a && !uses(e, *index);
    for (int k = 0; k < e->count; k++)
        count += count_reads(d, e->args[k], a, indices, counts) * (e->kind == FORMULA_LOOP ? 2 : 1);
    weft_grad_remember(d, counts, e, &few[WEFT_MIN(count, 2)]);
    return WEFT_MIN(count, 2);
}

static bool lists_array(arrays list, const array *a)
{
    WEFT_EACH (each, list)
        if (*each == a)
            return true;
    return false;
}

static bool reads_as_one_line(deriver *d, const step *let, const step *reader)
{
    if (!reader->target || let->value->kind == FORMULA_PART || let->target->is_inline ||
        count_reads(d, reader->value, let->target, reader->indices, &(memo){0}) != 1)
        return false;
    return uncast(reader->value)->array == let->target || let->value->size + reader->value->size <= MAX_LINE_SIZE ||
           (let->value->kind == FORMULA_LOOP && !reader->value->has_loop);
}

/* `reads` has the arrays that each step of the body reads. */
static void inline_let(deriver *d, block body, arrays *reads, int at, bool adds_modes)
{
    const step *let = &body.items[at];
    inlining in = {let, find_original(d, let, adds_modes), adds_modes};
    int last = at, readers = 0;
    for (int k = at + 1; k < body.count; k++) {
        weft_grad_spend(d, reads[k].count / 16);
        readers += lists_array(reads[k], let->target);
        last = lists_array(reads[k], let->target) ? k : last;
    }
    bool is_cheap = in.original || (is_fixed(let->value) && let->value->size <= MAX_CHEAP_SIZE);
    if (!readers || (!is_cheap && (readers > 1 || !reads_as_one_line(d, let, &body.items[last]))))
        return;
    WEFT_EACH (source, reads[at])
        for (int k = at + 1; (*source)->is_mutable && k <= last; k++)
            if ((k < last || !body.items[k].target) && writes(&body.items[k], *source))
                return;
    step *reader = &body.items[last];
    if (!is_cheap && reader->kind == STEP_LET && reader->target->is_helper && !reader->target->is_result &&
        *reader->target->name == 'd' && uncast(reader->value)->array == let->target)
        reader->target->name = let->target->name;
    rewriter r = {d, inline_rule, &in, {0}};
    for (int k = at + 1; k <= last; k++) {
        if (!lists_array(reads[k], let->target))
            continue;
        weft_grad_rewrite_step(&r, &body.items[k]);
        reads[k].count = 0;
        weft_grad_find_step_reads(d, &body.items[k], &(memo){0}, &reads[k]);
    }
}

static void inline_lets(deriver *d, const kernel *k, block body, bool adds_modes)
{
    arrays *reads = WEFT_NEW_ARRAY(d->arena, arrays, body.count);
    for (int at = 0; at < body.count; at++) {
        inline_lets(d, k, body.items[at].body, adds_modes);
        inline_lets(d, k, body.items[at].otherwise, adds_modes);
        weft_grad_find_step_reads(d, &body.items[at], &(memo){0}, &reads[at]);
    }
    for (int at = 0; at < body.count; at++) {
        const array *a = body.items[at].target;
        bool may = body.items[at].kind == STEP_LET && a->is_helper && !a->is_mutable;
        WEFT_EACH (output, k->outputs)
            may &= output->array != a;
        if (may)
            inline_let(d, body, reads, at, adds_modes);
    }
}

void weft_grad_tidy(deriver *d, kernel *k, bool adds_modes)
{
    weft_grad_prune(d, k);
    inline_lets(d, k, k->body, adds_modes);
    weft_grad_prune(d, k);
}
