#include "lean/indices.h"

enum { READS = 4, DEPTH = 3 };

typedef struct {
    weft_text text;
    uint64_t state;
} writer;

static void put_pattern(writer *w, const char *pattern, int depth);

static void put_expression(writer *w, int depth)
{
    if (depth == 0) {
        put_pattern(w, PICK(w, "i", "j", "i + S", "i * D + j", "j * S + i", "S - j", "j * D + S"), 0);
        return;
    }
    const char *pattern =
        random_below(&w->state, 3)
            ? PICK(w, "E + E", "E - E", "E * S", "E + S", "E / D", "E / D / D", "E % D", "E % D / D", "E / -D",
                   "E % -D", "min(E, E)", "max(E, S)", "min(E, S)", "abs(E)", "C ? E : E", "E >> 2", "E << 1", "E & 7",
                   "E * 100000000")
            /* These lie at or near the edge of what a rule may do. */
            : PICK(w, "X / K * K + X % K", "X / K % D * K + X % K", "X - X / K * K", "(E * K + E % K + N) / K",
                   "(E * K + E % K + N) % K", "min(X / K * K + K - 1 + N, X)", "max(X / K * K + N, X)",
                   "X / K * K + K + N > X ? E : E", "X % K < K + N ? E : E", "min(X, S) <= X + N ? E : E");
    put_pattern(w, pattern, depth - 1 - (depth > 1 && random_below(&w->state, 2)));
}

/* In a pattern, E stands for an index expression, C for a comparison, D for a divisor, S for a small number, and N for
 * -1, 0 or 1. X is one expression wherever it stands, and K is one divisor. */
static void put_pattern(writer *w, const char *pattern, int depth)
{
    static const int divisors[] = {2, 3, 4, 4, 6, 8, 16};
    const writer repeated = {.text.arena = w->text.arena, .state = ~w->state};
    int divisor = divisors[random_below(&w->state, WEFT_COUNT(divisors))];
    weft_append(&w->text, "(");
    for (const char *at = pattern; *at; at++) {
        writer again = repeated;
        switch (*at) {
        case 'E': put_expression(w, depth); break;
        case 'X':
            put_expression(&again, depth);
            weft_append(&w->text, "%s", weft_text_string(&again.text));
            break;
        case 'C':
            put_pattern(w, PICK(w, "E < S", "E <= E", "E == S", "E != S", "E * D > S", "E / D >= S", "E % D == 0"), 0);
            break;
        case 'D': weft_append(&w->text, "%d", divisors[random_below(&w->state, WEFT_COUNT(divisors))]); break;
        case 'K': weft_append(&w->text, "%d", divisor); break;
        case 'S': weft_append(&w->text, "(%d)", random_below(&w->state, 25) - 8); break;
        case 'N': weft_append(&w->text, "(%d)", random_below(&w->state, 3) - 1); break;
        default: weft_append(&w->text, "%c", *at);
        }
    }
    weft_append(&w->text, ")");
}

const char *generate_indexing_program(weft_arena *arena, uint64_t state)
{
    writer w = {.text.arena = arena, .state = state};
    int rows = 1 + random_below(&w.state, 17), columns = 1 + random_below(&w.state, 17);
    weft_append(&w.text, "kernel indices(X: f32[%d] ", 1 + random_below(&w.state, 40));
    weft_append(&w.text, "%s) -> (Y: f32[%d,%d]) {\n  Y[i,j] = ", PICK(&w, "zero", "zero", "clamp", "wrap", "mirror"),
                rows, columns);
    for (int k = 0; k < READS; k++) {
        weft_append(&w.text, "%sX[", k ? " + " : "");
        put_expression(&w, DEPTH);
        weft_append(&w.text, "]");
    }
    weft_append(&w.text, "\n}\n");
    return weft_text_string(&w.text);
}
