/* Random programs whose values stay moderate, and whose reads stay in bounds. */
#include "base/random.h"
#include "grad/harness.h"

#include <string.h>

enum { MAX_SCOPE = 8, MAX_ARRAYS = 40, MAX_LOOPS = 2 };

typedef struct array {
    const char *name, *dims; /* A letter for each axis. */
    bool has_modes, is_writable;
} array;

typedef struct writer {
    weft_text text;
    uint64_t state;
    char indices[MAX_SCOPE], sizes[MAX_SCOPE];
    int scope, loops, folds, blocks, names;
    array arrays[MAX_ARRAYS];
    int array_count;
} writer;

#define PUT(w, ...) weft_append(&(w)->text, __VA_ARGS__)
#define PICK(w, ...) ((const char *[]){__VA_ARGS__}[below(w, WEFT_COUNT(((const char *[]){__VA_ARGS__})))])

static int below(writer *w, int count)
{
    return (int)(weft_next_random(&w->state) % (uint64_t)count);
}

/* Of that size, or of any if that is 0. Returns its place in the scope, or -1. */
static int find_index(writer *w, char size)
{
    for (int k = 0, start = below(w, 3) ? w->scope - 1 : below(w, MAX_SCOPE); k < w->scope; k++)
        if (!size || w->sizes[(start + k) % w->scope] == size)
            return (start + k) % w->scope;
    return -1;
}

/* In the pattern, i stands for an index, j for another, and S for the size. */
static void put_pattern(writer *w, const char *pattern, int index, char size)
{
    for (; *pattern; pattern++) {
        bool is_word = (pattern[1] >= 'a' && pattern[1] <= 'z');
        if (*pattern == 'S')
            PUT(w, "%c", size);
        else if ((*pattern == 'i' || *pattern == 'j') && !is_word)
            PUT(w, "%c", w->scope ? w->indices[*pattern == 'i' && index >= 0 ? index : find_index(w, 0)] : '1');
        else
            PUT(w, "%c", *pattern);
    }
}

static void put_subscript(writer *w, char size, bool has_mode)
{
    int own = find_index(w, size);
    if (own >= 0 && below(w, 2))
        put_pattern(w, "i", own, size);
    else if (has_mode && below(w, 4))
        put_pattern(w,
                    PICK(w, "i+1", "i-1", "i-2", "2*i-1", "i+j-3", "i-j", "S-i", "2*i+j-4", "i/2-1", "3*at[i%M]-2",
                         "i-9", "i*j"),
                    own, size);
    else if (own >= 0 && below(w, 3))
        put_pattern(w, PICK(w, "S-1-i", "i/2", "(i+2)%S", "min(i+1,S-1)", "max(i-j,0)", "i%3"), own, size);
    else
        put_pattern(w, PICK(w, "0", "S-1", "at[i%M]", "(i+j)%S", "i%4", "i/3"), -1, size);
}

static void put_element(writer *w, const array *a, bool is_written)
{
    PUT(w, "%s", a->name);
    for (const char *dim = a->dims; *dim; dim++) {
        PUT(w, dim == a->dims ? "[" : ",");
        put_subscript(w, *dim, a->has_modes && !is_written);
    }
    PUT(w, "%s", *a->dims ? "]" : "");
}

static void put_value(writer *w, int depth);

/* In the pattern, $ stands for a value. */
static void put_values(writer *w, const char *pattern, int depth)
{
    for (const char *mark; (mark = strchr(pattern, '$')); pattern = mark + 1) {
        PUT(w, "%.*s", (int)(mark - pattern), pattern);
        put_value(w, depth);
    }
    PUT(w, "%s", pattern);
}

static void put_loop(writer *w, int depth)
{
    char size = "MNK"[below(w, 3)], name = (char)('p' + w->loops);
    int outer = find_index(w, size);
    const char *kind = PICK(w, "sum", "sum", "sum", "prod", "max", "min", "fold", "fold", "pair", "largest", "lse");
    bool may_be_empty = strchr("spf", *kind), is_fold = *kind == 'f' || !strcmp(kind, "pair");
    bool is_reversed = is_fold && !below(w, 3);
    PUT(w, "%s[%c in %s",
        !strcmp(kind, "pair")      ? "first(fold"
        : !strcmp(kind, "largest") ? "first(largest"
        : !strcmp(kind, "lse")     ? "log_add"
                                   : kind,
        name, is_reversed ? "reverse(" : "");
    const char *moving = may_be_empty
                             ? PICK(w, "0..i+1", "i..S", "0..i", "i+1..S", "max(0,i-1)..min(S,i+2)",
                                    "0..min(at[i%M],S)", "at[i%M]..at[(i+1)%M]+1", "max(0,at[i%M])..min(at[0]+1,S)")
                             : PICK(w, "0..i+1", "i..S", "max(0,i-1)..min(S,i+2)");
    put_pattern(w, outer >= 0 && below(w, 2) ? moving : PICK(w, "0..S", "0..S", "1..S-1", "0..3"), outer, size);
    PUT(w, "%s](", is_reversed ? ")" : "");
    if (is_fold)
        put_values(w, *kind == 'f' ? (below(w, 2) ? "a = 0, " : "a = $, ") : "(a, b) = ($, 1), ", 0);
    w->indices[w->scope] = name;
    w->sizes[w->scope++] = size;
    w->loops++;
    w->folds += is_fold;
    put_values(w,
               *kind == 'f'               ? "sin(a * x[p] + $))"
               : is_fold                  ? "(b * tanh($), sin(a + b) + x[p])))"
               : !strcmp(kind, "largest") ? "$ + x[p], 0))"
               : !strcmp(kind, "lse")     ? "tanh($))"
                                          : "$)",
               depth - 1);
    w->folds -= is_fold;
    w->loops--;
    w->scope--;
}

static void put_value(writer *w, int depth)
{
    int kind = depth > 0 ? below(w, 10) : 0;
    if (kind < 2 && w->folds && !below(w, 3)) {
        PUT(w, "a");
    } else if (kind < 2) {
        put_element(w, &w->arrays[below(w, w->array_count)], false);
    } else if (kind < 4 && w->loops < MAX_LOOPS) {
        put_loop(w, depth);
    } else if (kind < 5) {
        put_pattern(w,
                    PICK(w, "(i > 1 ? ", "(i <= j ? ", "(i == j ? ", "(at[i%M] != 2 && i < 3 ? ", "(x[i%N] > 0 ? ",
                         "(i == 0 || j > 2 ? "),
                    -1, 0);
        put_values(w, PICK(w, "$ : $)", "$ : 0)", "1 : $)"), depth - 1);
    } else {
        put_values(w,
                   PICK(w, "($ + $)", "($ - $)", "$ * $", "$ * $", "-$", "$ / 3", "$ / (2 + sin($))", "tanh($)",
                        "exp(cos($))", "max($, $)", "min($, 0.2)", "abs($)", "sqrt(1 + square($))", "log(2 + erf($))",
                        "T($)", "bent($, $)", "clamp($, -0.5, 0.5)", "pow($, 2)", "$ * at[1] / N", "sigmoid($)",
                        "first(turn(($, $)))", "inverse($)"),
                   depth - 1);
    }
}

static void put_indices(writer *w, const char *dims, bool states_ranges)
{
    for (const char *dim = dims; *dim; dim++) {
        w->indices[w->scope] = (char)('u' + (dim - dims));
        w->sizes[w->scope] = *dim;
        PUT(w, states_ranges ? "%c%c in 0..%c" : "%c%c", dim == dims ? '[' : ',', w->indices[w->scope], *dim);
        w->scope++;
    }
    PUT(w, "%s", *dims ? "]" : "");
}

static const char *pick_mode(writer *w, const char *dims)
{
    return strlen(dims) == 2 && !below(w, 3)
               ? PICK(w, "(clamp, wrap)", "(zero, mirror)", "(wrap, pad(s))", "(pad(2), pad(s))")
               : PICK(w, "zero", "zero", "clamp", "wrap", "mirror", "pad(s)");
}

static void put_let(writer *w)
{
    array made = {weft_format(w->text.arena, "t%d", w->names++), PICK(w, "", "M", "N", "K", "MN", "NK", "NN", "MN"),
                  .is_writable = below(w, 2)};
    made.has_modes = *made.dims && !below(w, 3);
    PUT(w, "%s %s", made.is_writable ? "var" : "let", made.name);
    put_indices(w, made.dims, true);
    PUT(w, " %s = ", made.has_modes ? pick_mode(w, made.dims) : "");
    put_values(w, "s * $", 2);
    w->arrays[w->array_count++] = made;
}

static void put_write(writer *w, const array *to)
{
    int kind = *to->dims ? below(w, 4) : 0;
    if (kind < 2) {
        PUT(w, "%s", to->name);
        put_indices(w, to->dims, false);
        put_values(w, kind ? " += tanh($)" : " = sin($)", 2);
        return;
    }
    int outer = w->scope;
    w->indices[w->scope] = 'u';
    w->sizes[w->scope++] = *to->dims;
    if (kind == 2) {
        put_element(w, to, true);
    } else { /* No two writes meet. */
        PUT(w, "%s[", to->name);
        put_pattern(w, PICK(w, "u", "S-1-u", "u*u/2", "(u+2)%S"), outer, *to->dims);
        PUT(w, "%s]", to->dims[1] ? PICK(w, ",0", ",at[u]", ",u") : "");
    }
    put_values(w, kind == 2 ? " -= tanh($) for u in 1..4" : " = sin($) for u in 1..3", 2);
}

static void put_statements(writer *w, int count);

static void put_block(writer *w)
{
    int kind = below(w, 5);
    char counter = (char)('e' + w->blocks++);
    if (kind < 3) {
        PUT(w, "for %c in %s {\n", counter, PICK(w, "0..3", "reverse(1..4)", "0..at[2]", "1..M"));
        w->indices[w->scope] = counter;
        w->sizes[w->scope++] = 'M';
    } else if (kind == 3) {
        PUT(w, "if %s {\n", PICK(w, "s > 0", "at[0] > 1", "x[0] < x[1]"));
    } else {
        PUT(w, "var n%d = 0\nwhile n%d < 1 + at[3] {\nn%d += 1\n", w->names, w->names, w->names);
        w->names++;
    }
    put_statements(w, 1 + below(w, 3));
    if (kind == 3 && below(w, 2)) {
        PUT(w, "} else {\n");
        put_statements(w, 1);
    }
    PUT(w, "}");
    w->blocks--;
}

static void put_statement(writer *w)
{
    const array *a = &w->arrays[below(w, w->array_count)];
    for (int tries = w->blocks ? 20 : 1; tries && !a->is_writable; tries--)
        a = &w->arrays[below(w, w->array_count)];
    if (w->blocks < 2 && w->array_count > 6 && !below(w, 3)) {
        put_block(w);
    } else if (a->is_writable && below(w, 4)) {
        put_write(w, a);
    } else if (strlen(a->dims) == 2 && below(w, 2)) {
        array made = {weft_format(w->text.arena, "t%d", w->names++), a->dims, false, false};
        PUT(w, "let %s = %s(%s%s)", made.name, w->names % 2 ? "blur" : "softmax", a->name, w->names % 2 ? ", s" : "");
        w->arrays[w->array_count++] = made;
    } else {
        put_let(w);
    }
}

static void put_statements(writer *w, int count)
{
    int scope = w->scope, array_count = w->array_count;
    for (; count && w->array_count < MAX_ARRAYS; count--) {
        put_statement(w);
        PUT(w, "\n");
        w->scope = scope;
    }
    w->array_count = w->blocks ? array_count : w->array_count;
}

static const char preamble[] = "fn square(x) = x * x\n"
                               "fn first((a, _)) = a\n"
                               "fn inverse(x) = first((x > 0.25 ? log(x) / x : 0, 0))\n"
                               "fn turn((a, b)) = (a * cos(b), a - b)\n"
                               "fn bent(x, y) {\n"
                               "  let c = cos(x * y)\n"
                               "  c > 0.5 ? square(c) + y : atan2(x, 2 + c)\n"
                               "}\n"
                               "reducer log_add(a, b) from -20.0 { log(exp(a) + exp(b)) }\n"
                               "kernel blur(U: T[H,W] (mirror, zero), c: T) -> (V: T[H,W]) {\n"
                               "  V[y,x] = c * (U[y-1,x] + U[y,x+1]) / W\n"
                               "}\n"
                               "kernel softmax(X: T[H,W]) -> (Y: T[H,W]) {\n"
                               "  let top[i] = max[j](X[i,j])\n"
                               "  Y[i,j] = exp(X[i,j] - top[i]) / sum[k](exp(X[i,k] - top[i]))\n"
                               "}\n";

const char *random_program(weft_arena *arena, uint64_t seed)
{
    writer *w = WEFT_NEW(arena, writer);
    *w = (writer){.text = {.arena = arena},
                  .state = seed,
                  .arrays = {{"A", "MN", true, false},
                             {"B", "NK", true, false},
                             {"C", "MK", false, false},
                             {"x", "N", true, false},
                             {"s", "", false, false}},
                  .array_count = 5};
    PUT(w, "%skernel k(A: T[M,N] %s, ", preamble, pick_mode(w, "MN"));
    PUT(w, "B: T[N,K] %s, C: T[M,K], ", pick_mode(w, "NK"));
    PUT(w, "x: T[N] %s, s: T, at: i32[M]) -> (Y: T[M,N], z: T[K]) {\n", pick_mode(w, "N"));
    static const array outputs[] = {{"Y", "MN", false, true}, {"z", "K", false, true}};
    for (int k = 0; k < WEFT_COUNT(outputs); k++) {
        put_statements(w, below(w, 4));
        PUT(w, "%s", outputs[k].name);
        put_indices(w, outputs[k].dims, false);
        put_values(w, " = $ + ", 3);
        put_element(w, &w->arrays[w->array_count - 1], false);
        PUT(w, "\n");
        w->scope = 0;
        w->arrays[WEFT_MIN(w->array_count, MAX_ARRAYS - 1)] = outputs[k];
        w->array_count += w->array_count < MAX_ARRAYS;
    }
    put_statements(w, below(w, 2));
    PUT(w, "}\n");
    return w->text.bytes;
}
