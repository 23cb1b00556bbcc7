#include "lean/claim.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { COLUMNS = 116, MOST_REPEATED_SYMBOLS = 24, SHORT_SYMBOLS = 4, MOST_PRIMES = 3 };
enum { ARROW = 25, NEGATION = 40, MINUS = 60, CALL = 99, ATOM = 100 }; /* How tightly they bind. */

/* Lean's words of lower-case letters. */
static const char keywords[] =
    " abbrev at attribute axiom bif break by calc catch certificate class coinductive continue def deriving do "
    "dsimproc "
    "elab else end example exists export extends finally for forall from fun generalizing have hiding idbg if import "
    "in "
    "include inductive infix infixl infixr initialize instance let local macro match matches meta mut mutual namespace "
    "nofun nomatch noncomputable nonrec notation omit opaque open partial postfix prefix private protected public "
    "renaming repeat return scoped seal section show simproc sorry structure suffices syntax then theorem try universe "
    "unless unsafe unseal until using variable where while with ";

static const struct {
    const char *symbol;
    int binds; /* Lean's precedence, or 0 for a function. */
} spellings[] = {[WEFT_TERM_ADD] = {"+", 65},         [WEFT_TERM_SUB] = {"-", 65},
                 [WEFT_TERM_MUL] = {"*", 70},         [WEFT_TERM_DIV] = {"/", 70},
                 [WEFT_TERM_MOD] = {"%", 70},         [WEFT_TERM_MIN] = {"min", 0},
                 [WEFT_TERM_MAX] = {"max", 0},        [WEFT_TERM_SHIFT_RIGHT] = {"shiftRight", 0},
                 [WEFT_TERM_BIT_AND] = {"bitAnd", 0}, [WEFT_TERM_BIT_OR] = {"bitOr", 0},
                 [WEFT_TERM_BIT_XOR] = {"bitXor", 0}, [WEFT_TERM_TRUE] = {"True", ATOM},
                 [WEFT_TERM_FALSE] = {"False", ATOM}, [WEFT_TERM_LE] = {"≤", 50},
                 [WEFT_TERM_LT] = {"<", 50},          [WEFT_TERM_EQ] = {"=", 50},
                 [WEFT_TERM_WITHIN] = {"∈", 50},      [WEFT_TERM_AND] = {"∧", 35},
                 [WEFT_TERM_OR] = {"∨", 30},          [WEFT_TERM_IFF] = {"↔", 20}};

static weft_terms parts_of(weft_arena *arena, const weft_claim *claim)
{
    weft_terms roots = {0};
    WEFT_EACH (given, claim->givens)
        WEFT_PUSH(arena, roots, *given);
    WEFT_PUSH(arena, roots, claim->goal);
    return weft_term_parts(arena, roots);
}

static int by_id(const void *a, const void *b)
{
    return (*(const weft_term *const *)a)->id - (*(const weft_term *const *)b)->id;
}

weft_terms weft_claim_variables(weft_arena *arena, const weft_claim *claim)
{
    weft_terms parts = parts_of(arena, claim), variables = {0};
    WEFT_EACH (part, parts) {
        if ((*part)->kind == WEFT_TERM_VARIABLE)
            WEFT_PUSH(arena, variables, *part);
    }
    if (variables.count)
        qsort(variables.items, (size_t)variables.count, sizeof *variables.items, by_id);
    return variables;
}

weft_claim weft_with_bounds(weft_term_pool *pool, weft_claim claim)
{
    weft_terms variables = weft_claim_variables(pool->arena, &claim), givens = {0};
    WEFT_EACH (each, variables) {
        if ((*each)->most < WEFT_UNBOUNDED)
            WEFT_PUSH(pool->arena, givens, weft_term_between(pool, *each, (*each)->least, (*each)->most));
    }
    WEFT_EACH (given, claim.givens)
        weft_term_conjuncts(pool->arena, *given, &givens);
    claim.givens = givens;
    return claim;
}

/* No word of Lean's has a digit or a prime, is one letter, or ends in _ and one letter. */
const char *weft_lean_name(weft_arena *arena, const char *hint)
{
    size_t length = strlen(hint);
    bool is_word = strspn(hint, "abcdefghijklmnopqrstuvwxyz") == length;
    bool is_plain = is_word ? !strstr(keywords, weft_format(arena, " %s ", hint))
                            : strpbrk(hint, "0123456789'") || (isalpha((unsigned char)hint[length - 1]) &&
                                                               (length == 1 || hint[length - 2] == '_'));
    return is_plain ? hint : weft_format(arena, "«%s»", hint);
}

static size_t columns_of(const char *text, size_t bytes)
{
    size_t columns = 0;
    for (size_t k = 0; k < bytes; k++)
        columns += (text[k] & 0xC0) != 0x80;
    return columns;
}

static size_t last_column(const weft_text *text)
{
    size_t start = text->length;
    while (start && text->bytes[start - 1] != '\n')
        start--;
    return columns_of(weft_text_string(text) + start, text->length - start);
}

void weft_append_wrapped(weft_text *text, const char *line, const char *ending, const char *indent)
{
    for (size_t length; *line; line += length) {
        length = 1 + strcspn(line + 1, " ");
        bool breaks = *line == ' ' && last_column(text) + columns_of(line, length) > COLUMNS;
        if (breaks)
            weft_append(text, "%s\n%s", ending, indent);
        weft_append(text, "%.*s", (int)length - breaks, line + breaks);
    }
}

typedef struct {
    weft_arena *arena;
    weft_text out;
    weft_term_map names, uses;
    weft_strings hints; /* One for each name that is taken. */
} writer;

static const char *take_name(writer *w, const weft_term *t, const char *hint)
{
    char *stem = weft_format(w->arena, "%s", hint);
    for (char *at = stem; *at; at++)
        *at = isalnum((unsigned char)*at) && !(*at & 0x80) ? *at : '_';
    int taken = strcmp(stem, "Int") == 0;
    for (int k = 0; k < WEFT_COUNT(spellings); k++)
        taken += spellings[k].symbol && strcmp(stem, spellings[k].symbol) == 0;
    WEFT_EACH (each, w->hints)
        taken += strcmp(*each, stem) == 0;
    WEFT_PUSH(w->arena, w->hints, stem);
    const char *name = taken > MOST_PRIMES ? weft_format(w->arena, "%s'%d", stem, taken)
                                           : weft_format(w->arena, "%s%.*s", stem, taken, "'''");
    weft_term_put(w->arena, &w->names, t, name = weft_lean_name(w->arena, name));
    return name;
}

static const char *spell(writer *w, const weft_term *t, int least);

/* How tightly an argument must bind to need no brackets. */
static int least_for(const weft_term *t, int k)
{
    int binds = spellings[t->kind].binds;
    switch (t->kind) {
    case WEFT_TERM_LET: return 0;
    case WEFT_TERM_IF: return 1;
    case WEFT_TERM_AND:
    case WEFT_TERM_OR: return binds + (k == 0);
    default: return !binds ? ATOM : binds + (k > 0 || weft_is_proposition(t));
    }
}

static const char *spell_outside(writer *w, const weft_term *t, int *binds)
{
    const char *symbol = spellings[t->kind].symbol, *parts[3] = {0};
    for (int k = 0; k < t->count; k++)
        parts[k] = spell(w, t->args[k], least_for(t, k));
    *binds = spellings[t->kind].binds;
    switch (t->kind) {
    case WEFT_TERM_NUMBER: *binds = t->value < 0 ? MINUS : ATOM; return weft_wide_digits(w->arena, t->value);
    case WEFT_TERM_LET: return parts[0];
    case WEFT_TERM_NEG: *binds = MINUS; return weft_format(w->arena, "-%s", parts[0]);
    case WEFT_TERM_NOT: *binds = NEGATION; return weft_format(w->arena, "¬%s", parts[0]);
    case WEFT_TERM_IF: return weft_format(w->arena, "if %s then %s else %s", parts[0], parts[1], parts[2]);
    case WEFT_TERM_WITHIN: return weft_format(w->arena, "%s ∈ [%s, %s)", parts[0], parts[1], parts[2]);
    default: break;
    }
    if (*binds)
        return t->count ? weft_format(w->arena, "%s %s %s", parts[0], symbol, parts[1]) : symbol;
    *binds = CALL;
    return weft_format(w->arena, "%s %s %s", symbol, parts[0], parts[1]);
}

static void put_line(writer *w, const char *line)
{
    weft_append(&w->out, "\n    ");
    weft_append_wrapped(&w->out, line, "", "        ");
}

/* First writes the lines that define the names in it. A large part that stands twice gets one. */
static const char *spell(writer *w, const weft_term *t, int least)
{
    const char *text = weft_term_get(&w->names, t);
    if (text)
        return text;
    int binds;
    text = spell_outside(w, t, &binds);
    bool is_repeated = weft_term_get(&w->uses, t) == w && t->size > MOST_REPEATED_SYMBOLS && !weft_is_proposition(t);
    if (t->kind != WEFT_TERM_LET && !is_repeated)
        return binds < least ? weft_format(w->arena, "(%s)", text) : text;
    const char *name = take_name(w, t, t->name ? t->name : "part");
    put_line(w, weft_format(w->arena, "let %s := %s;", name, text));
    return name;
}

/* A long goal has a line for each conjunct, and one between its alternatives. */
static void list_goal(writer *w, const weft_term *t, int least, weft_strings *lines)
{
    for (; t->kind == WEFT_TERM_OR && t->args[0]->kind == WEFT_TERM_AND; t = t->args[1]) {
        list_goal(w, t->args[0], least_for(t, 0), lines);
        WEFT_PUSH(w->arena, *lines, "∨");
        least = spellings[WEFT_TERM_OR].binds;
    }
    for (bool is_long = t->size > 2 * SHORT_SYMBOLS; is_long && t->kind == WEFT_TERM_AND; t = t->args[1]) {
        const char *line = weft_format(w->arena, "%s ∧", spell(w, t->args[0], least_for(t, 0)));
        WEFT_PUSH(w->arena, *lines, line);
        least = least_for(t, 1);
    }
    const char *line = spell(w, t, least);
    WEFT_PUSH(w->arena, *lines, line);
}

const char *weft_claim_text(weft_arena *arena, const weft_claim *claim)
{
    writer w = {.arena = arena, .out.arena = arena};
    weft_terms variables = weft_claim_variables(arena, claim), parts = parts_of(arena, claim);
    WEFT_EACH (part, parts) {
        for (const weft_term *const *arg = (*part)->args; arg < (*part)->args + (*part)->count; arg++)
            weft_term_put(arena, &w.uses, *arg, weft_term_get(&w.uses, *arg) ? (const void *)&w : *arg);
    }
    weft_text line = {.arena = arena};
    WEFT_EACH (variable, variables)
        weft_append(&line, "%s %s", line.length ? "" : "∀", take_name(&w, *variable, (*variable)->name));
    if (variables.count)
        put_line(&w, weft_format(arena, "%s : Int,", line.bytes));
    size_t after_short = 0; /* Short givens share a line. */
    WEFT_EACH (given, claim->givens) {
        const char *text = weft_format(arena, "%s →", spell(&w, *given, ARROW + 1));
        if (after_short && after_short == w.out.length &&
            last_column(&w.out) + columns_of(text, strlen(text)) < COLUMNS)
            weft_append(&w.out, " %s", text);
        else
            put_line(&w, text);
        after_short = (*given)->size <= SHORT_SYMBOLS ? w.out.length : 0;
    }
    weft_strings lines = {0};
    list_goal(&w, claim->goal, claim->givens.count ? ARROW : 0, &lines);
    WEFT_EACH (each, lines)
        put_line(&w, *each);
    return w.out.bytes + 1;
}
