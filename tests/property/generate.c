/* Random programs: lets, outputs, updates and scatters over random expressions with nested loops. */
#include "property/trial.h"

#include <string.h>

enum { MAX_SCOPE = 8, MAX_ARRAYS = 16, MAX_LOOP_NESTING = 2 };

typedef struct {
    const char *name, *dims; /* A letter for each axis. */
    bool has_edges;
} array;

typedef struct {
    weft_text text;
    uint64_t state;
    char names[MAX_SCOPE], sizes[MAX_SCOPE];
    int scope, loops;
    array arrays[MAX_ARRAYS];
    int array_count;
    bool is_float, ranks;
} writer;

static int below(writer *w, int count)
{
    return random_below(&w->state, count);
}

static char index_of_size(writer *w, char size)
{
    for (int k = 0, start = below(w, 3) ? w->scope - 1 : below(w, MAX_SCOPE); k < w->scope; k++)
        if (w->sizes[(start + k) % w->scope] == size)
            return w->names[(start + k) % w->scope];
    return 0;
}

static void put_read(writer *w)
{
    for (;;) {
        const array *a = &w->arrays[below(w, w->array_count)];
        bool fits = true;
        for (const char *dim = a->dims; *dim; dim++)
            fits &= index_of_size(w, *dim) || (a->has_edges && !below(w, 3));
        if (!fits)
            continue;
        weft_append(&w->text, "%s", a->name);
        for (const char *dim = a->dims; *dim; dim++) {
            char index = index_of_size(w, *dim);
            weft_append(&w->text, "%s%c%s%s", dim == a->dims ? "[" : ", ", index ? index : '1',
                        a->has_edges ? PICK(w, "", "", "+1", "-1", "-2", "*2", "/2") : "", dim[1] ? "" : "]");
        }
        return;
    }
}

static void put_value(writer *w, int depth);

static void put_loop(writer *w, int depth)
{
    char size = "MNK"[below(w, 3)], name = (char)('p' + w->scope), outer = index_of_size(w, size);
    bool is_fold = !below(w, 6), ranks = w->ranks && !is_fold && below(w, 2);
    if (ranks)
        weft_append(&w->text, "%s(%s[%c in ", PICK(w, "value", "value", "place"), PICK(w, "largest", "smallest"), name);
    else
        weft_append(&w->text, "%s[%c in ", is_fold ? "fold" : PICK(w, "sum", "sum", "sum", "max", "min"), name);
    if (outer && !below(w, 2))
        weft_append(&w->text, below(w, 4) ? "0..%c%s](" : "%c%s..1](", outer, PICK(w, "+1", ""));
    else
        weft_append(&w->text, "0..%c](", size);
    w->names[w->scope] = name;
    w->sizes[w->scope++] = size;
    w->loops++;
    if (is_fold)
        weft_append(&w->text, "s%c = %s, s%c / 2 - ", name, w->is_float ? "1.0" : "1", name);
    put_value(w, depth - 1);
    if (ranks && below(w, 2))
        weft_append(&w->text, ", %c%s)", outer ? outer : size, PICK(w, " / 2", " % 3", " / 5"));
    else if (ranks)
        weft_append(&w->text, ", 0)");
    weft_append(&w->text, ")");
    w->loops--;
    w->scope--;
}

static void put_value(writer *w, int depth)
{
    int kind = depth > 0 ? below(w, 9) : 0;
    if (kind < 2) {
        put_read(w);
        return;
    }
    if (kind < 5 && w->loops < MAX_LOOP_NESTING && w->scope < 3 + !w->loops) {
        put_loop(w, depth);
        return;
    }
    if (kind == 5 && w->scope)
        weft_append(&w->text, "(%c %% 3 == 1 ? ", w->names[below(w, w->scope)]);
    else
        weft_append(&w->text, "%s(", kind == 6 ? PICK(w, "min", "max") : "");
    put_value(w, depth - 1);
    weft_append(&w->text, "%s", kind == 5 && w->scope ? " : " : kind == 6 ? ", " : PICK(w, " + ", " - ", " * ", " * "));
    put_value(w, depth - 1);
    weft_append(&w->text, ")");
}

static void put_statement(writer *w, const char *prefix, array target, bool is_part)
{
    weft_append(&w->text, "  %s%s", prefix, target.name);
    for (w->scope = 0; target.dims[w->scope]; w->scope++) {
        char size = w->sizes[w->scope] = target.dims[w->scope];
        weft_append(&w->text, "%s%c", w->scope ? ", " : "[", w->names[w->scope] = (char)('i' + w->scope));
        if (*prefix || is_part)
            weft_append(&w->text, " in %d..%c", is_part ? below(w, 2) : 0, size);
    }
    weft_append(&w->text, "%s %s= ", w->scope ? "]" : "", is_part && below(w, 2) ? "+" : "");
    put_value(w, 1 + below(w, 3));
    weft_append(&w->text, "\n");
}

static const char *generate(weft_arena *arena, uint64_t state, bool ranks)
{
    static const array inputs[] = {{"A", "MK", false}, {"B", "KN", false}, {"E", "MN", true},
                                   {"v", "K", true},   {"c", "", false},   {"U", "MN", true}};
    writer *w = &(writer){.text.arena = arena, .state = state, .ranks = ranks};
    if (ranks)
        weft_append(&w->text, "fn value((v, _)) = v\nfn place((_, j)) = j\n");
    w->is_float = below(w, 2);
    const char *type = w->is_float ? "T" : PICK(w, "i32", "i32", "i8", "i64", "u16"), *dims[2];
    for (int k = 0; k < 2; k++)
        dims[k] = PICK(w, "MN", "MN", "NM", "M", "N", "MK", "MNK", "");
    weft_append(&w->text, "kernel %s(A: %s[M,K], B: %s[K,N], E: %s[M,N] %s, v: %s[K] %s, c: %s, U: %s[M,N] zero) -> (U",
                ranks ? "ranked" : "made", type, type, type, PICK(w, "zero", "(wrap, pad(2))", "mirror"), type,
                PICK(w, "zero", "clamp"), type, type);
    for (int k = 0; k < 2; k++) {
        weft_append(&w->text, ", %s: %s", k ? "Z" : "Y", type);
        for (const char *dim = dims[k]; *dim; dim++)
            weft_append(&w->text, "%s%c%s", dim == dims[k] ? "[" : ",", *dim, dim[1] ? "" : "]");
    }
    weft_append(&w->text, ") {\n");
    memcpy(w->arrays, inputs, sizeof inputs);
    w->array_count = WEFT_COUNT(inputs);
    for (int k = 0; k < 2; k++) {
        for (int lets = below(w, 3); lets > 0; lets--) {
            array let = {weft_format(arena, "t%d", w->array_count), PICK(w, "M", "N", "MN", "MK", "", dims[k]), false};
            put_statement(w, PICK(w, "let ", "let ", "let ", "inline let "), let, false);
            w->arrays[w->array_count++] = let;
        }
        if (below(w, 2) == k || k)
            put_statement(w, "", inputs[WEFT_COUNT(inputs) - 1], below(w, 2));
        array output = {k ? "Z" : "Y", dims[k], false};
        put_statement(w, "", output, false);
        w->arrays[w->array_count++] = output;
    }
    weft_append(&w->text, "}\n");
    return weft_text_string(&w->text);
}

const char *generate_program(weft_arena *arena, uint64_t state)
{
    return generate(arena, state, false);
}

const char *generate_ranking_program(weft_arena *arena, uint64_t state)
{
    return generate(arena, state, true);
}
