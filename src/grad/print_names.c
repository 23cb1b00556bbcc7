/* Names and their scopes, the breaking of lines, and the declarations that the kernels need. */
#include "grad/printer.h"

enum { LINE_WIDTH = 120, CONTINUATION = 4, MAX_PLAIN_SIZE = 300 };

static bool is_taken(const printer *p, const char *name, name_kind kind)
{
    weft_grad_spend(p->d, p->visible.count / 16);
    WEFT_EACH (each, p->visible)
        if (!strcmp(each->name, name) && !(kind == NAME_INDEX && each->has_axes))
            return true;
    bool may_share = kind == NAME_INDEX && *name >= 'a' && weft_grad_has_name(p->arrays, name);
    return !may_share && weft_grad_has_name(p->d->reserved, name);
}

const char *weft_grad_introduce(printer *p, const void *key, const char *wanted, name_kind kind)
{
    naming made = {key, wanted, wanted, weft_grad_recall(&p->names, key), kind == NAME_ARRAY};
    int number = 1;
    WEFT_EACH (each, p->visible)
        number += !strcmp(each->wanted, wanted);
    char last = wanted[strlen(wanted) - 1];
    for (number = WEFT_MAX(number, 2); is_taken(p, made.name, kind); number++)
        made.name = weft_format(p->d->arena, "%s%s%d", wanted, last >= '0' && last <= '9' ? "_" : "", number);
    WEFT_PUSH(p->d->arena, p->visible, made);
    weft_grad_remember(p->d, &p->names, key, made.name);
    return made.name;
}

void weft_grad_leave_scope(printer *p, int visible_count)
{
    while (p->visible.count > visible_count) {
        const naming *last = &p->visible.items[--p->visible.count];
        weft_grad_remember(p->d, &p->names, last->key, last->hidden);
    }
}

/* The best break that leaves the line neither too long nor very short, or else the first; NULL if the rest fits. */
static const char *choose_break(const char *text, int room)
{
    const char *best = NULL;
    int column = 0;
    for (; *text && (column <= room || !best); text++, column++) {
        if (*text != *BREAK)
            continue;
        bool was_short = best && text - best > 0 && column > room / 3 && column - (text - best) < room / 3;
        best = !best || was_short || text[1] <= best[1] ? text : best;
        text++;
    }
    return column > room ? best : NULL;
}

void weft_grad_end_line(printer *p, weft_text *to, int indent)
{
    const char *text = weft_text_string(&p->line);
    for (int own = indent; text; own = indent + CONTINUATION) {
        const char *end = choose_break(text, LINE_WIDTH - own);
        weft_append(to, "%*s", own, "");
        for (const char *mark; (mark = strchr(text, *BREAK)) != end; text = mark + 2)
            weft_append(to, "%.*s ", (int)(mark - text), text);
        weft_append(to, "%.*s\n", (int)(end ? (size_t)(end - text) : strlen(text)), text);
        text = end ? end + 2 : NULL;
    }
    p->line = (weft_text){.arena = p->d->arena};
    if (to->length > WEFT_MAX_SOURCE_BYTES)
        REFUSE(p->d, "the gradient would be too large");
}

/* A declaration is printed in the middle of a line, and sees none of that line's names. */
static printer begin_declaration(printer *p)
{
    printer outer = *p;
    p->line = (weft_text){.arena = p->d->arena};
    p->visible.items = NULL;
    p->visible.count = p->visible.capacity = p->brackets = 0;
    return outer;
}

static void end_declaration(printer *p, const printer *outer)
{
    weft_grad_leave_scope(p, 0);
    p->line = outer->line;
    p->visible = outer->visible;
    p->brackets = outer->brackets;
}

/* Equal functions are declared once. */
static const char *declare_function(printer *p, const char *wanted, const char *text)
{
    weft_strings taken = {0};
    WEFT_EACH (known, p->functions) {
        if (!strcmp(known->wanted, wanted) && !strcmp(known->text, text))
            return known->name;
        WEFT_PUSH(p->d->arena, taken, known->name);
    }
    const char *name = wanted;
    for (int number = 2; weft_grad_has_name(taken, name) || weft_grad_has_name(p->d->reserved, name); number++)
        name = weft_format(p->d->arena, "%s%d", wanted, number);
    WEFT_PUSH(p->d->arena, p->functions, (declaration){wanted, name, text});
    weft_append(&p->declarations, "fn %s%s\n", name, text);
    return name;
}

/* Lists the operations under e, inner ones first, and notes those that have several parents. */
static void list_operations(deriver *d, const formula *e, memo *parents, formulas *order)
{
    static const int one = 1, several = 2;
    bool is_known = weft_grad_recall(parents, e);
    weft_grad_remember(d, parents, e, is_known ? &several : &one);
    if (is_known || !e->count)
        return;
    for (int k = 0; k < e->count; k++)
        list_operations(d, e->args[k], parents, order);
    WEFT_PUSH(d->arena, *order, e);
}

static bool needs_let(const function *f, const formula *e, const memo *parents)
{
    bool needs = e != f->body && e->kind != FORMULA_LOOP &&
                 (e->hint || (*(const int *)weft_grad_recall(parents, e) > 1 && e->size > 3));
    WEFT_EACH (v, e->free)
        needs &= lists(f->params, *v);
    return needs;
}

static const char *print_function(printer *p, const function *f)
{
    deriver *d = p->d;
    weft_text head = {.arena = d->arena}, lets = {.arena = d->arena};
    WEFT_EACH (param, f->params)
        weft_append(&head, "%s%s", head.length ? ", " : "", weft_grad_introduce(p, *param, (*param)->name, NAME_INDEX));
    memo parents = {0};
    formulas order = {0};
    list_operations(d, f->body, &parents, &order);
    WEFT_EACH (e, order) {
        if (!needs_let(f, *e, &parents))
            continue;
        const char *name = weft_grad_introduce(p, *e, (*e)->hint ? (*e)->hint : "t", NAME_INDEX);
        weft_grad_remember(d, &p->names, *e, NULL);
        weft_grad_put(p, "let %s = ", name);
        weft_grad_put_formula(p, *e, false);
        weft_grad_end_line(p, &lets, 2);
        weft_grad_remember(d, &p->names, *e, name);
    }
    weft_grad_put_formula(p, f->body, false);
    bool is_one_line = !lets.length && p->line.length + head.length + strlen(f->name) < LINE_WIDTH;
    weft_grad_end_line(p, &lets, is_one_line ? 0 : 2);
    return weft_format(d->arena, is_one_line ? "(%s) = %s" : "(%s) {\n%s}\n", weft_text_string(&head), lets.bytes);
}

const char *weft_grad_function_name(printer *p, const function *f)
{
    const char *name = weft_grad_recall(&p->names, f);
    if (name)
        return name;
    printer outer = begin_declaration(p);
    bool was_in_function = p->is_in_function;
    p->is_in_function = true;
    if (f->is_const) {
        weft_grad_put(p, "const %s = ", name = f->name);
        weft_grad_put_formula(p, f->body, false);
        weft_grad_end_line(p, &p->declarations, 0);
        weft_append(&p->declarations, "\n");
    } else {
        name = declare_function(p, f->name, print_function(p, f));
    }
    p->is_in_function = was_in_function;
    end_declaration(p, &outer);
    weft_grad_remember(p->d, &p->names, f, name);
    return name;
}

static const formula **put_entries(printer *p, const array *table, int axis, const formula **entry)
{
    if (axis == table->rank) {
        weft_grad_put_formula(p, *entry, false);
        return entry + 1;
    }
    weft_grad_put(p, "[");
    for (int k = 0; k < (int)table->axes[axis]->hi->number; k++) {
        if (k) {
            weft_grad_put(p, ",");
            weft_grad_put_break(p, axis);
        }
        entry = put_entries(p, table, axis + 1, entry);
    }
    weft_grad_put(p, "]");
    return entry;
}

const char *weft_grad_table_name(printer *p, const array *table)
{
    if (weft_grad_recall(&p->names, table))
        return table->name;
    printer outer = begin_declaration(p);
    weft_grad_put(p, "const %s = ", table->name);
    put_entries(p, table, 0, table->table);
    weft_grad_end_line(p, &p->declarations, 0);
    weft_append(&p->declarations, "\n");
    end_declaration(p, &outer);
    weft_grad_remember(p->d, &p->names, table, table->name);
    return table->name;
}

const char *weft_grad_projection_name(printer *p, int position, int width)
{
    weft_text text = {.arena = p->d->arena};
    for (int k = 0; k < width; k++)
        weft_append(&text, "%s%s", k ? ", " : "((", k == position ? "x" : "_");
    weft_append(&text, ")) = x\n");
    return declare_function(p, weft_format(p->d->arena, "part_%d_of_%d", position + 1, width), text.bytes);
}

typedef struct outlining {
    function *made;
    formulas args;
} outlining;

static const formula *outline(deriver *d, outlining *o, memo *done, const formula *e)
{
    const formula *known = e->kind == FORMULA_NUMBER ? e : weft_grad_recall(done, e);
    if (known)
        return known;
    if (e->kind < FORMULA_OP || e->kind > FORMULA_CALL) {
        WEFT_PUSH(d->arena, o->made->params, weft_grad_scalar(d, "x", e->is_float));
        WEFT_PUSH(d->arena, o->args, e);
        known = o->made->params.items[o->args.count - 1]->node;
    } else {
        formula made = *e;
        const formula **args = WEFT_NEW_ARRAY(d->arena, const formula *, e->count);
        for (int k = 0; k < e->count; k++)
            args[k] = outline(d, o, done, e->args[k]);
        made.args = args;
        known = weft_grad_make(d, made);
    }
    weft_grad_remember(d, done, e, known);
    return known;
}

const formula *weft_grad_outline(printer *p, const formula *e)
{
    deriver *d = p->d;
    if (p->is_in_function || e->size <= MAX_PLAIN_SIZE || e->kind < FORMULA_OP || e->kind > FORMULA_CALL)
        return e;
    outlining o = {.made = WEFT_NEW(d->arena, function)};
    memo done = {0};
    o.made->name = "term";
    o.made->body = outline(d, &o, &done, e);
    return o.made->body->size > MAX_PLAIN_SIZE && o.made->body->size > 8 * done.count
               ? weft_grad_call(d, o.made, o.args.items)
               : e;
}
