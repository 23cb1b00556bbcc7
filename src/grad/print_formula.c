/* Formulas as text, with the fewest brackets, and with a range wherever the language would not infer it. */
#include "grad/printer.h"

#include <math.h>

enum { CHOICE = 1, ADDITIVE = 10, UNARY = 12, PRIMARY = 13 };

void weft_grad_put(printer *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    weft_vappend(&p->line, format, args);
    va_end(args);
    if (p->line.length > WEFT_MAX_SOURCE_BYTES)
        REFUSE(p->d, "the gradient would be too large");
}

void weft_grad_put_break(printer *p, int precedence)
{
    weft_grad_put(p, BREAK "%c", WEFT_MIN(2 + p->brackets * PRIMARY + precedence, 127));
}

void weft_grad_use_word(printer *p, const char *word)
{
    if (!weft_grad_has_name(p->words, word))
        WEFT_PUSH(p->d->arena, p->words, word);
}

static int precedence_of(printer *p, const formula *e)
{
    static const char *const levels[][4] = {{"?"},        {"||"},     {"&&"},         {"|"},
                                            {"^"},        {"&"},      {"==", "!="},   {"<", ">", "<=", ">="},
                                            {"<<", ">>"}, {"+", "-"}, {"*", "/", "%"}};
    if (e->kind == FORMULA_NUMBER)
        return signbit(e->number) ? UNARY : PRIMARY;
    if (e->kind != FORMULA_OP || (*e->name >= 'a' && *e->name <= 'z') || weft_grad_recall(&p->names, e))
        return PRIMARY;
    for (int level = 0; e->count > 1 && level < WEFT_COUNT(levels); level++)
        for (int k = 0; k < 4 && levels[level][k]; k++)
            if (!strcmp(e->name, levels[level][k]))
                return CHOICE + level;
    return UNARY;
}

static void put(printer *p, const formula *e, int least, bool is_tight);

static void open_bracket(printer *p, const char *name, char bracket)
{
    weft_grad_put(p, "%s%c", name, bracket);
    p->brackets++;
}

static void close_bracket(printer *p, char bracket)
{
    weft_grad_put(p, "%c", bracket);
    p->brackets--;
}

static void put_comma(printer *p, int place)
{
    if (!place)
        return;
    weft_grad_put(p, ",");
    weft_grad_put_break(p, 0);
}

static void put_call(printer *p, const char *name, const formula *e, bool is_tight)
{
    open_bracket(p, name, '(');
    for (int k = 0; k < e->count; k++) {
        put_comma(p, k);
        put(p, e->args[k], CHOICE, is_tight);
    }
    close_bracket(p, ')');
}

static void put_sign(printer *p, const char *sign, int precedence, bool is_tight)
{
    bool is_spaced = !is_tight || precedence < ADDITIVE;
    weft_grad_put(p, is_spaced ? " %s" : "%s", sign);
    if (is_spaced)
        weft_grad_put_break(p, precedence);
}

static void put_operation(printer *p, const formula *e, int own, bool is_tight)
{
    if (own == UNARY) {
        weft_grad_put(p, "%s", e->name);
        put(p, e->args[0], PRIMARY, is_tight);
        return;
    }
    put(p, e->args[0], own + (own == CHOICE), is_tight);
    put_sign(p, e->name, own, is_tight);
    put(p, e->args[1], own + 1, is_tight);
    if (own == CHOICE) {
        put_sign(p, ":", own, is_tight);
        put(p, e->args[2], own, is_tight);
    }
}

typedef struct inference {
    printer *p;
    const variable *index;
    memo seen;
    bool is_used[2], disagrees[2]; /* On axes without a boundary mode, and with one. */
} inference;

static void find_uses(inference *in, const formula *e, bool is_written)
{
    if (!uses(e, in->index) || weft_grad_recall(&in->seen, e))
        return;
    if (!is_written)
        weft_grad_remember(in->p->d, &in->seen, e, e);
    for (int k = 0; k < e->count; k++) {
        find_uses(in, e->args[k], false);
        if (!e->array || e->args[k] != in->index->node)
            continue;
        bool has_mode = !is_written && mode_of(e->array, k, in->p->shows_added);
        in->is_used[has_mode] = true;
        in->disagrees[has_mode] |= !have_one_range(in->p->d, in->index, e->array->axes[k]);
    }
}

bool weft_grad_is_implied(printer *p, const variable *index, formulas roots, const formula *written)
{
    inference in = {p, .index = index};
    if (written)
        find_uses(&in, written, true);
    WEFT_EACH (root, roots)
        find_uses(&in, *root, false);
    return in.is_used[0] ? !in.disagrees[0] : in.is_used[1] && !in.disagrees[1];
}

void weft_grad_put_range(printer *p, const formula *lo, const formula *hi, bool is_reversed)
{
    weft_grad_put(p, is_reversed ? " in reverse(" : " in ");
    put(p, lo, CHOICE + 1, true);
    weft_grad_put(p, "..");
    put(p, hi, CHOICE + 1, true);
    weft_grad_put(p, "%s", is_reversed ? ")" : "");
}

static void put_tuple(printer *p, int count, const formula *const *parts)
{
    if (count > 1)
        open_bracket(p, "", '(');
    for (int k = 0; k < count; k++) {
        put_comma(p, k);
        weft_grad_put_formula(p, parts[k], false);
    }
    if (count > 1)
        close_bracket(p, ')');
}

void weft_grad_put_loop(printer *p, const formula *loop)
{
    int visible = p->visible.count, states = loop->bound.count - loop->position;
    formulas roots = {(const formula **)loop->args, loop->count, 0};
    open_bracket(p, loop->name, '[');
    for (int k = 0; k < loop->position; k++) {
        const variable *index = loop->bound.items[k];
        weft_grad_put(p, "%s%s", k ? ", " : "",
                      weft_grad_introduce(p, index, index->name ? index->name : "k", NAME_INDEX));
        if (loop->is_reversed || !weft_grad_is_implied(p, index, roots, NULL))
            weft_grad_put_range(p, loop->args[2 * k], loop->args[2 * k + 1], loop->is_reversed);
    }
    weft_grad_put(p, "](%s", states > 1 ? "(" : "");
    for (int k = 1; k <= states; k++)
        weft_grad_put(p, "%s%s", weft_grad_introduce(p, loop->bound.items[k], loop->bound.items[k]->name, NAME_INDEX),
                      k < states   ? ", "
                      : states > 1 ? ") = "
                                   : " = ");
    int width = WEFT_MAX(states, 1);
    for (int k = 2 * loop->position; k < loop->count; k += width) {
        put_comma(p, k - 2 * loop->position);
        put_tuple(p, width, loop->args + k);
    }
    close_bracket(p, ')');
    weft_grad_leave_scope(p, visible);
}

static void put_part(printer *p, const formula *e)
{
    int width = is_named(e->args[0], FORMULA_LOOP, "fold") ? width_of(e->args[0]) : 2;
    if (width > 1)
        open_bracket(p, weft_grad_projection_name(p, e->position, width), '(');
    weft_grad_put_loop(p, e->args[0]);
    if (width > 1)
        close_bracket(p, ')');
}

static void put_read(printer *p, const formula *e)
{
    const array *a = e->array;
    weft_grad_remember(p->d, &p->read, a, a);
    weft_grad_put(p, "%s", a->table ? weft_grad_table_name(p, a) : (const char *)weft_grad_recall(&p->names, a));
    p->brackets++;
    for (int axis = 0; axis < a->rank; axis++) {
        weft_grad_put(p, axis ? "," : "[");
        weft_grad_put_formula(p, e->args[axis], true);
    }
    p->brackets--;
    weft_grad_put(p, "%s", a->rank ? "]" : "");
}

static void put_primary(printer *p, const formula *e, bool is_tight)
{
    if (e->kind == FORMULA_SYMBOL || e->kind == FORMULA_CAST || e->kind == FORMULA_BITCAST)
        weft_grad_use_word(p, e->name);
    switch (e->kind) {
    case FORMULA_NUMBER:
    case FORMULA_SYMBOL: weft_grad_put(p, "%s", e->name); break;
    case FORMULA_VARIABLE: weft_grad_put(p, "%s", (const char *)weft_grad_recall(&p->names, e->variable)); break;
    case FORMULA_READ: put_read(p, e); break;
    case FORMULA_OP:
    case FORMULA_CAST: put_call(p, e->name, e, is_tight); break;
    case FORMULA_LOOP: weft_grad_put_loop(p, e); break;
    case FORMULA_PART: put_part(p, e); break;
    case FORMULA_BITCAST:
        weft_grad_put(p, "bitcast(%s, ", e->name);
        put(p, e->args[0], CHOICE, is_tight);
        weft_grad_put(p, ")");
        break;
    case FORMULA_CALL:
        if (e->function->is_const)
            weft_grad_put(p, "%s", weft_grad_function_name(p, e->function));
        else
            put_call(p, weft_grad_function_name(p, e->function), e, is_tight);
    }
}

static void put(printer *p, const formula *e, int least, bool is_tight)
{
    const char *name = weft_grad_recall(&p->names, e);
    int own = precedence_of(p, e);
    if (own < least)
        open_bracket(p, "", '(');
    if (name)
        weft_grad_put(p, "%s", name);
    else if (e->kind == FORMULA_OP && own < PRIMARY)
        put_operation(p, e, own, is_tight);
    else
        put_primary(p, e, is_tight);
    if (own < least)
        close_bracket(p, ')');
}

void weft_grad_put_formula(printer *p, const formula *e, bool is_tight)
{
    put(p, weft_grad_outline(p, e), CHOICE, is_tight);
}
