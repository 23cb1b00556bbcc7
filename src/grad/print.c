/* Steps and kernels as text. */
#include "base/number.h"
#include "grad/printer.h"

static const char *index_name(const variable *index, int place)
{
    static const char *const letters[] = {"i", "j", "k", "l", "m", "n", "p", "q"};
    return index->name ? index->name : letters[place % WEFT_COUNT(letters)];
}

static void put_mode(printer *p, const array *a, int axis, weft_edge edge)
{
    static const char *const names[] = {[WEFT_EDGE_NONE] = "none",
                                        [WEFT_EDGE_PAD] = "zero",
                                        [WEFT_EDGE_CLAMP] = "clamp",
                                        [WEFT_EDGE_WRAP] = "wrap",
                                        [WEFT_EDGE_MIRROR] = "mirror"};
    bool has_value = a->pads[axis] && !is_number(a->pads[axis], 0);
    weft_grad_put(p, "%s", has_value ? "pad(" : names[edge]);
    if (has_value) {
        weft_grad_put_formula(p, a->pads[axis], false);
        weft_grad_put(p, ")");
    }
}

static void put_modes(printer *p, const array *a)
{
    weft_edge edges[WEFT_MAX_RANK] = {WEFT_EDGE_NONE};
    bool are_alike = true;
    for (int axis = 0; axis < a->rank; axis++) {
        edges[axis] = mode_of(a, axis, p->shows_added);
        are_alike &= edges[axis] == edges[0] && a->pads[axis] == a->pads[0];
    }
    if (are_alike && !edges[0])
        return;
    for (int axis = 0; axis < (are_alike ? 1 : a->rank); axis++) {
        weft_grad_put(p, axis ? ", " : are_alike ? " " : " (");
        put_mode(p, a, axis, edges[axis]);
    }
    weft_grad_put(p, "%s", are_alike ? "" : ")");
}

static bool is_output(const kernel *k, const array *a)
{
    WEFT_EACH (output, k->outputs)
        if (output->array == a)
            return true;
    return false;
}

/* An index that stands alone in the target has its range there. Returns those that need a `for`. */
static variables put_target(printer *p, const step *s, const char *name, bool is_declared, formulas roots)
{
    deriver *d = p->d;
    bool is_whole = s->indices.items == s->target->axes && s->kind != STEP_ADD && !is_declared;
    const formula *written = is_declared ? NULL : weft_grad_read(d, s->target, s->at);
    variables stated = {0}, left = {0};
    WEFT_EACH (index, s->indices)
        if (!is_whole && !(weft_grad_is_implied(p, *index, roots, written) && (is_declared || uses(written, *index))))
            WEFT_PUSH(d->arena, stated, *index);
    weft_grad_put(p, "%s", name);
    for (int axis = 0; axis < s->target->rank; axis++) {
        variable *index = s->at[axis]->variable;
        weft_grad_put(p, axis ? "," : "[");
        weft_grad_put_formula(p, s->at[axis], true);
        WEFT_EACH (each, stated) {
            if (!index || *each != index)
                continue;
            weft_grad_put_range(p, index->lo, index->hi, false);
            *each = NULL;
        }
    }
    weft_grad_put(p, "%s", s->target->rank ? "]" : "");
    WEFT_EACH (index, stated)
        if (*index)
            WEFT_PUSH(d->arena, left, *index);
    return left;
}

/* The lets in a row that take the parts of one fold or ranking. */
static int count_siblings(const kernel *k, const step *s, const step *end)
{
    int count = 0;
    for (const step *at = s; at < end && at->kind == STEP_LET && at->value->kind == FORMULA_PART; at++, count++) {
        const array *a = at->target;
        if (at->value->args[0] != s->value->args[0] || (count && at->value->position <= at[-1].value->position) ||
            a->rank != s->target->rank || memcmp(a->axes, s->target->axes, sizeof a->axes) != 0 || a->is_mutable ||
            is_output(k, a))
            break;
        for (int axis = 0; axis < a->rank; axis++)
            if (a->edges[axis] || a->added[axis])
                return count;
    }
    return count;
}

static void put_siblings(printer *p, const step *s, int count, const char *const *names)
{
    const formula *loop = s->value->args[0];
    int width = is_named(loop, FORMULA_LOOP, "fold") ? width_of(loop) : 2;
    weft_grad_put(p, "let (");
    for (int position = 0, k = 0; position < width; position++) {
        bool is_kept = k < count && s[k].value->position == position;
        weft_grad_put(p, "%s", position ? ", " : "");
        put_target(p, s, is_kept ? names[k++] : "_", position == 0, (formulas){&loop, 1, 1});
    }
    weft_grad_put(p, ") =");
    weft_grad_put_break(p, 6);
    weft_grad_put_loop(p, loop);
}

static void put_write(printer *p, const kernel *k, const step *s, const char *name)
{
    const array *a = s->target;
    bool is_declared = s->kind == STEP_LET && !is_output(k, a);
    const formula *value = s->value;
    WEFT_EACH (output, k->outputs)
        if (output->array == a && s->kind != STEP_ADD && is_named(value, FORMULA_CAST, output->type))
            value = value->args[0];
    bool subtracts =
        s->kind == STEP_ADD && (is_op(value, "-", 1) || (value->kind == FORMULA_NUMBER && value->number < 0));
    value = !subtracts ? value : value->count ? value->args[0] : unary(p->d, "-", value);
    weft_grad_put(p, "%s", !is_declared ? "" : a->is_mutable ? "var " : a->is_inline ? "inline let " : "let ");
    variables left = put_target(p, s, name, is_declared, (formulas){&value, 1, 1});
    if (is_declared)
        put_modes(p, a);
    weft_grad_put(p, subtracts ? " -=" : s->kind == STEP_ADD ? " +=" : " =");
    weft_grad_put_break(p, 12);
    weft_grad_put_formula(p, value, false);
    WEFT_EACH (index, left) {
        weft_grad_put(p, "%s %s", index == left.items ? " for" : ",",
                      (const char *)weft_grad_recall(&p->names, *index));
        weft_grad_put_range(p, (*index)->lo, (*index)->hi, false);
    }
}

/* Returns the number of steps that the statement stands for. A let is not in scope in its own value. */
static int put_statement(printer *p, const kernel *k, const step *s, const step *end)
{
    int siblings = count_siblings(k, s, end), count = WEFT_MAX(siblings, 1);
    const char *names[2 * WEFT_MAX_TUPLE];
    for (int at = 0; at < count; at++) {
        const array *a = s[at].target;
        names[at] = s->kind == STEP_LET && !is_output(k, a)
                        ? weft_grad_introduce(p, a, a->name, a->rank ? NAME_ARRAY : NAME_SCALAR)
                        : weft_grad_recall(&p->names, a);
    }
    int visible = p->visible.count;
    bool is_plain = true; /* Elsewhere in a target, an array's name would not declare an index. */
    for (int axis = 0; axis < s->target->rank; axis++)
        is_plain &= s->at[axis]->variable || !s->at[axis]->free.count;
    for (int at = 0; at < s->indices.count; at++)
        weft_grad_introduce(p, s->indices.items[at], index_name(s->indices.items[at], at),
                            is_plain ? NAME_INDEX : NAME_SCALAR);
    if (siblings && (!is_named(s->value->args[0], FORMULA_LOOP, "fold") || width_of(s->value->args[0]) > 1))
        put_siblings(p, s, count, names);
    else
        put_write(p, k, s, *names);
    weft_grad_leave_scope(p, visible);
    return count;
}

static void print_block(printer *p, const kernel *k, block body, weft_text *to, int indent)
{
    int outer = p->visible.count;
    for (int at = 0; at < body.count;) {
        const step *s = &body.items[at];
        p->d->loc = s->loc;
        if (s->target) {
            at += put_statement(p, k, s, body.items + body.count);
            weft_grad_end_line(p, to, indent);
            continue;
        }
        int visible = p->visible.count;
        if (s->kind == STEP_FOR) {
            weft_grad_put(p, "for %s",
                          weft_grad_introduce(p, s->counter, strcmp(s->counter->name, "_") ? s->counter->name : "trip",
                                              NAME_SCALAR));
            weft_grad_put_range(p, s->lo, s->hi, s->is_reversed);
        } else {
            weft_grad_put(p, s->kind == STEP_IF ? "if " : "while ");
            weft_grad_put_formula(p, s->value, false);
        }
        weft_grad_put(p, " {");
        weft_grad_end_line(p, to, indent);
        print_block(p, k, s->body, to, indent + 2);
        if (s->otherwise.count) {
            weft_append(to, "%*s} else {\n", indent, "");
            print_block(p, k, s->otherwise, to, indent + 2);
        }
        weft_append(to, "%*s}\n", indent, "");
        weft_grad_leave_scope(p, visible);
        at++;
    }
    weft_grad_leave_scope(p, outer);
}

static void put_parameter(printer *p, const parameter *param, bool has_type)
{
    const array *a = param->array;
    weft_grad_put(p, "%s", param->name);
    if (!has_type)
        return;
    weft_grad_use_word(p, param->type);
    weft_grad_put(p, ": %s", param->type);
    for (int axis = 0; axis < a->rank; axis++) {
        weft_grad_put(p, axis ? "," : "[");
        p->brackets++;
        weft_grad_put_formula(p, a->axes[axis]->hi, true);
        p->brackets--;
    }
    weft_grad_put(p, "%s", a->rank ? "]" : "");
    put_modes(p, a);
}

static bool is_input(const kernel *k, const array *a)
{
    WEFT_EACH (input, k->inputs)
        if (input->array == a)
            return true;
    return false;
}

static bool is_taken(const printer *p, const parameter *input)
{
    return !input->is_optional || weft_grad_recall(&p->read, input->array);
}

static void put_signature(printer *p, const kernel *k)
{
    const char *before = "";
    p->line = (weft_text){.arena = p->d->arena};
    weft_grad_put(p, "kernel %s(", k->name);
    WEFT_EACH (input, k->inputs) {
        if (!is_taken(p, input))
            continue;
        weft_grad_put(p, "%s", before);
        put_parameter(p, input, true);
        before = "," BREAK "\3";
    }
    weft_grad_put(p, ")" BREAK "\2-> (");
    WEFT_EACH (output, k->outputs) {
        weft_grad_put(p, "%s", output == k->outputs.items ? "" : "," BREAK "\3");
        put_parameter(p, output, !is_input(k, output->array));
    }
    weft_grad_put(p, ") {");
}

/* How well a parameter binds a size or a type: 2 outright, 1 in a dim such as N+2, else 0. */
static int binds(const parameter *param, const char *word)
{
    int best = param->array->rank && !strcmp(param->type, word) ? 2 : 0;
    WEFT_EACH (axis, axes_of(param->array)) {
        affine dim = weft_grad_affine((*axis)->hi);
        if (dim.count == 1 && is_named(dim.atoms->e, FORMULA_SYMBOL, word))
            best = WEFT_MAX(best, (*axis)->hi == dim.atoms->e ? 2 : 1);
    }
    return best;
}

/* Takes an input for the sake of a size or a type that no other binds. Returns whether it found one. */
static bool take_a_binder(printer *p, const kernel *k)
{
    WEFT_EACH (word, p->words) {
        const parameter *best = NULL;
        bool is_bound = weft_type_parse(*word, &(weft_type){0});
        WEFT_EACH (input, k->inputs) {
            is_bound |= is_taken(p, input) && binds(input, *word);
            best = binds(input, *word) > (best ? binds(best, *word) : 0) ? input : best;
        }
        if (best && !is_bound) {
            weft_grad_remember(p->d, &p->read, best->array, best);
            return true;
        }
    }
    return false;
}

static void name_parameters(printer *p, parameters params)
{
    WEFT_EACH (param, params) {
        weft_grad_remember(p->d, &p->names, param->array, param->name);
        if (param->array->rank)
            WEFT_PUSH(p->d->arena, p->arrays, param->name);
    }
}

static const char *print_kernel(printer *p, const kernel *k)
{
    deriver *d = p->d;
    weft_text head = {.arena = d->arena}, body = {.arena = d->arena};
    name_parameters(p, k->inputs);
    name_parameters(p, k->outputs);
    print_block(p, k, k->body, &body, 2);
    for (int known = -1; known != p->read.count || take_a_binder(p, k);) {
        known = p->read.count;
        put_signature(p, k);
    }
    weft_grad_end_line(p, &head, 0);
    return weft_format(d->arena, "%s%s}\n", head.bytes, body.bytes);
}

const char *weft_grad_print(deriver *d, const kernel *forward, const kernel *backward)
{
    printer p = {d, .declarations = {.arena = d->arena}, .line = {.arena = d->arena}, .shows_added = true};
    const char *second = print_kernel(&p, backward);
    p.shows_added = false;
    const char *first = forward ? print_kernel(&p, forward) : NULL;
    return weft_format(d->arena, "%s%s%s%s", weft_text_string(&p.declarations), first ? first : "", first ? "\n" : "",
                       second);
}
