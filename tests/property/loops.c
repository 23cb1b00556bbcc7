/* Random whole programs: stencils that update three arrays, in blocks of each kind. */
#include "property/trial.h"

typedef struct {
    weft_text text;
    uint64_t state;
    int rank, lets, names;
    const char *axes, *visible[3]; /* A letter for each axis; and the scalars that a value may use. */
    bool is_plain;                 /* Nothing rules out a time tile. */
} writer;

static int below(writer *w, int count)
{
    return random_below(&w->state, count);
}

static void put_read(writer *w, int let)
{
    weft_append(&w->text, "%s",
                let && !below(w, 2) ? weft_format(w->text.arena, "t%d", let) : PICK(w, "U", "U", "V", "E"));
    for (int d = 0; d < w->rank; d++)
        weft_append(&w->text, "%s%c%s", d ? "," : "[", w->axes[d], PICK(w, "", "", "", "+1", "-1", "+1", "-1", "-2"));
    weft_append(&w->text, "]");
}

static void put_value(writer *w, int let)
{
    weft_append(&w->text, "(");
    for (int terms = 1 + below(w, 3); terms > 0; terms--) {
        put_read(w, let);
        weft_append(&w->text, "%s", PICK(w, " + ", " - "));
    }
    weft_append(&w->text, "%s) / 3\n", w->visible[below(w, WEFT_COUNT(w->visible))]);
}

static void put_target(writer *w, const char *name, bool is_part)
{
    weft_append(&w->text, "%s", name);
    for (int d = 0; d < w->rank; d++) {
        bool is_cut = is_part && below(w, 2);
        weft_append(&w->text, "%s%c in %d..%c%s", d ? ", " : "[", w->axes[d], is_cut && below(w, 2),
                    w->axes[d] - 'a' + 'A', is_cut ? PICK(w, "", "-1") : "");
    }
    weft_append(&w->text, "]");
}

static void put_update(writer *w)
{
    int let = below(w, 4) ? 0 : ++w->lets;
    if (let) {
        put_target(w, weft_format(w->text.arena, "let t%d", let), false);
        weft_append(&w->text, " %s = ", PICK(w, "zero", "clamp"));
        put_value(w, 0);
    }
    put_target(w, PICK(w, "U", "U", "V"), !below(w, 3));
    weft_append(&w->text, " %s= ", PICK(w, "", "", "+", "-"));
    put_value(w, let);
}

static void put_body(writer *w, int depth);

static void put_block(writer *w, int depth, int kind)
{
    const char *name = weft_format(w->text.arena, "n%d", ++w->names), *outer = w->visible[0];
    if (kind == 0) {
        weft_append(&w->text, "for %s in %s {\n", name,
                    PICK(w, "0..7", "0..4", "reverse(2..8)", "0..count[0] % 9", "1..Y % 6"));
        w->visible[0] = name;
    } else if (kind == 1) {
        weft_append(&w->text, "var %s = 0\nwhile %s < turns %% 4 {\n%s += 1\n", name, name, name);
    } else {
        weft_append(&w->text, "if %s {\n", PICK(w, "turns % 2 == 0", "Y % 2 == 0", "count[0] % 3 > 0"));
    }
    put_body(w, depth + 1);
    if (kind == 2 && below(w, 2)) {
        weft_append(&w->text, "} else {\n");
        put_body(w, depth + 1);
    }
    weft_append(&w->text, "}\n");
    w->visible[0] = outer;
}

static void put_body(writer *w, int depth)
{
    for (int left = 1 + below(w, 3); left > 0; left--) {
        int kind = w->is_plain ? 9 : below(w, 9);
        if (kind < 3 && depth < 3)
            put_block(w, depth, kind);
        else if (kind < 6)
            weft_append(&w->text, "%s\n",
                        PICK(w, "turns += 1", "turns += 1", "s = s / 2 + peak(V) / 4", "U = shift(V)", "V = shift(V)",
                             "V = U"));
        else
            put_update(w);
    }
}

const char *generate_looping_program(weft_arena *arena, uint64_t state)
{
    writer *w = &(writer){.text.arena = arena, .state = state, .visible = {"1", "s", "2"}};
    w->rank = (int[]){1, 2, 2, 2, 3}[below(w, 5)];
    w->axes = w->rank == 1 ? "y" : w->rank == 2 ? "yx" : "zyx";
    const char *at = w->rank == 1 ? "y" : w->rank == 2 ? "y,x" : "z,y,x", *type = PICK(w, "T", "i32", "i32");
    const char *array = weft_format(arena, "%s[%s]", type, w->rank == 1 ? "Y" : w->rank == 2 ? "Y,X" : "Z,Y,X");
    weft_append(&w->text, "kernel looped(");
    for (const char *name = "UVE"; *name; name++)
        weft_append(&w->text, "%c: %s %s, ", *name, array,
                    PICK(w, "zero", "zero", "pad(2)", "clamp", "wrap", "mirror"));
    weft_append(&w->text, "s: %s, count: i32[1]) -> (U, V, s, turns: i64) {\nturns = 3\n", type);
    for (int blocks = 1 + !below(w, 3); blocks > 0; blocks--) {
        w->is_plain = below(w, 2);
        put_block(w, 0, w->is_plain ? 0 : below(w, 2));
    }
    weft_append(&w->text, "}\nkernel shift(A: %s wrap) -> (B: %s) { B[%s] = A[%s+1] }\n", array, array, at, at);
    weft_append(&w->text, "kernel peak(A: %s) -> (m: %s) { m = max(0, max[%s](A[%s])) }\n", array, type, at, at);
    return weft_text_string(&w->text);
}
