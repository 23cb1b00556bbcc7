/* `for`, `while` and `if`. The body is worked out again from the state that it began with, and then swept.
 *
 * A loop gets its states back from a stack of checkpoints, of which there is a fixed number. Before each trip back it
 * goes forward from the newest, and leaves new ones on the way. If no adjoint needs the states, as in a linear loop,
 * the pruning drops all of that. */
#include "grad/deriver.h"

typedef struct outer_array { /* An active one that the block only reads. */
    array *array, *sum;
    adjoint so_far;
} outer_array;

typedef struct reversal {
    deriver *d;
    const step *of;
    array **adjoints; /* Of the carried arrays; NULL for one that is passive. */
    WEFT_LIST(outer_array) outer;
} reversal;

static array *make_var(deriver *d, const char *format, array *model)
{
    array *made = weft_grad_like(d, weft_format(d->arena, "%s%s", format, model->name), model);
    made->is_var = made->is_mutable = true;
    return made;
}

/* Notes the arrays that the steps write, and those that only their other forms read. */
static void survey(deriver *d, block body, memo *own, memo *seen, arrays *read)
{
    WEFT_EACH (s, body) {
        if (s->target) {
            weft_grad_remember(d, own, s->target, s);
            weft_grad_find_reads(d, s->target->form, seen, read);
        }
        survey(d, s->body, own, seen, read);
        survey(d, s->otherwise, own, seen, read);
    }
}

static void set_outer_adjoints_aside(reversal *r)
{
    deriver *d = r->d;
    memo own = {0}, seen = {0};
    arrays read = {0};
    survey(d, (block){(step *)r->of, 1, 1}, &own, &seen, &read);
    weft_grad_find_step_reads(d, r->of, &seen, &read);
    WEFT_EACH (a, read) {
        if ((*a)->activity != ACTIVE || weft_grad_recall(&own, *a))
            continue;
        WEFT_PUSH(d->arena, r->outer, (outer_array){*a, NULL, (*a)->adjoint});
        (*a)->adjoint = (adjoint){0};
    }
}

static bool carries(const step *s, const array *a)
{
    WEFT_EACH (each, s->carried)
        if (*each == a)
            return true;
    return false;
}

/* The new adjoints are all worked out before any takes the place of an old one. */
static void reverse_body(reversal *r, block body)
{
    deriver *d = r->d;
    const arrays carried = r->of->carried;
    WEFT_EACH (s, body)
        if (!carries(r->of, s->target))
            weft_grad_emit(d, *s);
    WEFT_EACH (each, r->outer)
        each->array->adjoint.accumulates = true;
    for (int k = 0; k < carried.count; k++)
        if (r->adjoints[k])
            weft_grad_seed(d, carried.items[k], r->adjoints[k]);
    weft_grad_sweep(d, body);
    d->loc = r->of->loc;
    WEFT_EACH (each, r->outer) {
        if (!has_adjoint(each->array))
            continue;
        each->sum = each->sum ? each->sum : make_var(d, "d", each->array);
        weft_grad_deliver(d, each->array, STEP_ADD, each->sum);
    }
    array **earlier = WEFT_NEW_ARRAY(d->arena, array *, carried.count);
    for (int k = 0; k < carried.count; k++) {
        if (!r->adjoints[k])
            continue;
        earlier[k] = weft_grad_like(d, weft_format(d->arena, "%s_before", r->adjoints[k]->name), carried.items[k]);
        earlier[k]->is_helper = true;
        weft_grad_deliver(d, carried.items[k], STEP_LET, earlier[k]);
    }
    for (int k = 0; k < carried.count; k++)
        if (r->adjoints[k])
            weft_grad_write(d, STEP_SET, r->adjoints[k], weft_grad_element(d, earlier[k], axes_of(r->adjoints[k])));
}

typedef struct stack {
    const formula *slots, *top;
    array *trips;  /* How many had been made at each checkpoint. */
    array **saved; /* For each carried array. */
} stack;

static array *make_stacked(deriver *d, const stack *s, const char *name, array *model, const formula *first)
{
    variables axes = {0};
    WEFT_PUSH(d->arena, axes, weft_grad_variable(d, "slot", integer(d, 0), s->slots));
    WEFT_EACH (axis, axes_of(model))
        WEFT_PUSH(d->arena, axes, *axis);
    array *made = weft_grad_array(d, name, axes, model->is_float);
    made->is_var = made->is_mutable = true;
    weft_grad_define(d, made, first);
    return made;
}

static step at_top(const stack *s, array *stacked, const formula *value)
{
    step made = {STEP_SET, .target = stacked, .indices = {stacked->axes + 1, stacked->rank - 1, 0}, .at = {s->top},
                 .value = value};
    for (int axis = 1; axis < stacked->rank; axis++)
        made.at[axis] = stacked->axes[axis]->node;
    return made;
}

static const formula *read_top(deriver *d, const stack *s, array *stacked)
{
    return weft_grad_read(d, stacked, at_top(s, stacked, NULL).at);
}

static stack make_stack(deriver *d, const step *loop)
{
    const formula *count = minus(d, loop->hi, loop->lo), *zero = weft_grad_cast(d, "i64", false, integer(d, 0));
    stack s = {.slots = weft_grad_helper(d, "checkpoints", NULL),
               .saved = WEFT_NEW_ARRAY(d->arena, array *, loop->carried.count)};
    if (is_fixed(count))
        s.slots = weft_grad_extreme(d, "min", s.slots, weft_grad_extreme(d, "max", count, integer(d, 1)));
    array *top = weft_grad_array(d, "top", (variables){0}, false);
    top->is_var = top->is_mutable = true;
    weft_grad_define(d, top, zero);
    s.top = weft_grad_read(d, top, NULL);
    s.trips = make_stacked(d, &s, "saved_trips", top, zero);
    for (int k = 0; k < loop->carried.count; k++) {
        array *a = loop->carried.items[k];
        s.saved[k] = make_stacked(d, &s, weft_format(d->arena, "saved_%s", a->name), a, a->initial);
    }
    return s;
}

static void restore(deriver *d, const step *loop, const stack *s)
{
    for (int k = 0; k < loop->carried.count; k++)
        weft_grad_write(d, STEP_LET, loop->carried.items[k], read_top(d, s, s->saved[k]));
}

static const formula *name_integer(deriver *d, const char *name, const formula *value)
{
    const formula *stored = weft_grad_store(d, name, value);
    stored->array->is_helper = false;
    return stored;
}

/* Leaves the state from before the trip at hand on top of the stack. */
static void advance(deriver *d, const step *loop, const stack *s)
{
    const formula *counter = loop->counter->node, *done = read_top(d, s, s->trips);
    const formula *wanted =
        loop->is_reversed ? minus(d, offset(d, loop->hi, -1), counter) : minus(d, counter, loop->lo);
    step climb = {STEP_WHILE, .value = binary(d, done, "<", wanted)}, forward = *loop;
    block *outer = d->block;
    d->block = &climb.body;
    const formula *from = name_integer(d, "start", done);
    const formula *args[] = {minus(d, wanted, from), binary(d, binary(d, s->slots, "-", integer(d, 1)), "-", s->top)};
    const formula *to = name_integer(d, "stop", binary(d, from, "+", weft_grad_helper(d, "checkpoint_stride", args)));
    restore(d, loop, s);
    forward.kind = STEP_FOR;
    forward.value = NULL;
    forward.lo = loop->is_reversed ? minus(d, loop->hi, to) : plus(d, loop->lo, from);
    forward.hi = loop->is_reversed ? minus(d, loop->hi, from) : plus(d, loop->lo, to);
    weft_grad_emit(d, forward);
    weft_grad_write(d, STEP_ADD, s->top->array, integer(d, 1));
    weft_grad_emit(d, at_top(s, s->trips, to));
    for (int k = 0; k < loop->carried.count; k++)
        weft_grad_emit(
            d, at_top(s, s->saved[k], weft_grad_element(d, loop->carried.items[k], axes_of(loop->carried.items[k]))));
    d->block = outer;
    weft_grad_emit(d, climb);
}

static step reverse_loop(reversal *r)
{
    deriver *d = r->d;
    const step *loop = r->of;
    step made = {STEP_FOR, .counter = loop->counter, .lo = loop->lo, .hi = loop->hi, .is_reversed = !loop->is_reversed};
    stack s = make_stack(d, loop);
    d->block = &made.body;
    advance(d, loop, &s);
    restore(d, loop, &s);
    weft_grad_write(d, STEP_ADD, s.top->array, integer(d, -1));
    reverse_body(r, loop->body);
    return made;
}

static step reverse_choice(reversal *r)
{
    step made = {STEP_IF, .value = r->of->value};
    r->d->block = &made.body;
    reverse_body(r, r->of->body);
    r->d->block = &made.otherwise;
    if (r->of->otherwise.count)
        reverse_body(r, r->of->otherwise);
    return made;
}

void weft_grad_reverse_block(deriver *d, const step *s)
{
    reversal r = {d, s, .adjoints = WEFT_NEW_ARRAY(d->arena, array *, s->carried.count)};
    bool matters = false;
    WEFT_EACH (a, s->carried)
        matters |= has_adjoint(*a);
    if (!matters)
        return;
    for (int k = 0; k < s->carried.count; k++)
        if (s->carried.items[k]->activity == ACTIVE)
            weft_grad_deliver(d, s->carried.items[k], STEP_LET, r.adjoints[k] = make_var(d, "d", s->carried.items[k]));
    set_outer_adjoints_aside(&r);

    block *enclosing = d->block;
    step made = s->kind == STEP_IF ? reverse_choice(&r) : reverse_loop(&r);
    d->block = enclosing;
    WEFT_EACH (each, r.outer) {
        each->array->adjoint = each->so_far;
        if (!each->sum)
            continue;
        weft_grad_define(d, each->sum, weft_grad_number(d, 0, true));
        weft_grad_seed(d, each->array, each->sum);
    }
    weft_grad_emit(d, made);
    for (int k = 0; k < s->carried.count; k++)
        if (r.adjoints[k])
            weft_grad_seed(d, s->carried.items[k], r.adjoints[k]);
}
