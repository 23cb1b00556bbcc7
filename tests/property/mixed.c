/* Random programs over arrays of every type, with every operator and cast, and with reads that skip or run backwards.
 */
#include "property/trial.h"

enum { INPUTS = 5, OUTPUTS = 4, INTEGER_TYPES = 9, REAL_TYPES = 15 };

static const char *const types[] = {"bool", "u8",   "i8",  "u16", "i16",    "u32",    "i32", "u64", "i64",
                                    "f16",  "bf16", "f32", "f64", "f8e4m3", "f8e5m2", "c64", "c128"};

typedef struct {
    weft_text text;
    uint64_t state;
    int input_types[INPUTS];
    const char *row, *column; /* The indices of a read. */
} writer;

/* The kinds are the letters of a pattern. */
static void put_read(writer *w, char kind)
{
    int input = random_below(&w->state, INPUTS);
    const char *cast = kind == 'I' && w->input_types[input] >= INTEGER_TYPES ? PICK(w, "i32", "u8", "bool", "i64") : "";
    const char *part = kind != 'C' && w->input_types[input] >= REAL_TYPES ? PICK(w, "real", "imag", "abs") : "";
    weft_append(&w->text, "(%s(%s(X%d[%s,", cast, part, input, w->row);
    if (input == 0) /* It has an edge mode; the others are long enough. */
        weft_append(&w->text, "%s%s", w->column, PICK(w, "", "+1", "-3", "*2"));
    else
        weft_append(&w->text, "%s%s%s", PICK(w, "", "", "", "2*", "3*", "1+3*", "4*", "3+4*", "N-"), w->column,
                    PICK(w, "", "", "", "/2"));
    weft_append(&w->text, "])%s))", *cast ? " * 99" : "");
}

/* In a pattern, I stands for an integer, V for any real value, and C for one that may be complex. */
static const char *pick_pattern(writer *w, char kind)
{
    if (kind == 'C')
        return PICK(w, "C + C", "C - C", "C * C", "C * C", "C / (C * C + 99.0)", "conj(C)", "complex(V, V)",
                    "V ? C : C", "c64(C)", "exp(complex(0, 0.01) * C)", "sqrt(complex(V, 1))");
    if (kind == 'I' || random_below(&w->state, 3) == 0)
        return PICK(w, "I + I", "I - I", "I * I", "I / I", "I % I", "I / 7", "I % 10", "I << I % 40", "I >> I % 70",
                    "I >> 3", "I & I", "I | I", "I ^ I", "~I", "-I", "!V", "V < V", "V == V", "V >= V", "V && V",
                    "V || V", "V ? I : I", "min(I, I)", "max(I, I)", "abs(I)", "popcount(I)", "I * 1234567891",
                    "bool(V)", "u8(V)", "i8(V * 77)", "u16(V * 9999)", "i16(V)", "u32(V * 1e9)", "i32(V * 1e9)",
                    "u64(V)", "i64(V * 1e12)", "~(V < V)", "I + 3000000000", "I > -1", "clamp(I, -5, I)", "sign(I)",
                    "isfinite(V)");
    return PICK(w, "V + V", "V * V", "V / 3.0", "V / 0.7", "V ? V : V", "min(V, V)", "max(V, V)", "abs(V)", "f16(V)",
                "bf16(V)", "f8e4m3(V)", "f8e5m2(V * 99)", "f32(V)", "f64(V)", "floor(V * 2.5)", "round(V * 0.5)",
                "exp2(V * 0.01)", "log1p(abs(V) * 0.5)", "pow(abs(V) * 0.5, 1.5)", "pow(V * 0.5, 3)",
                "atan2(V * 0.5, V)", "trunc(V * 2.5)", "sign(V)", "hypot(V, V)", "sigmoid(V)", "abs(C)", "imag(C)",
                "uniform(I, I, 3)", "normal(7, I, I)");
}

static void put_value(writer *w, int depth, char kind)
{
    if (depth == 0 || random_below(&w->state, 4) == 0) {
        put_read(w, kind);
        return;
    }
    weft_append(&w->text, "(");
    for (const char *at = pick_pattern(w, kind); *at; at++) {
        if (*at == 'I' || *at == 'V' || *at == 'C')
            put_value(w, depth - 1, *at);
        else
            weft_append(&w->text, "%c", *at);
    }
    weft_append(&w->text, ")");
}

static void put_product(writer *w, char kind)
{
    const char *function = kind == 'C' ? "conj" : PICK(w, "", "", "", "min", "max", "abs");
    weft_append(&w->text, "%s[k in 0..%s](%s(", kind == 'C' ? "sum" : PICK(w, "sum", "sum", "max", "min"),
                PICK(w, "M", "M", "M", "i+1"), function);
    w->row = "k";
    w->column = "i%N";
    put_value(w, random_below(&w->state, 2), kind);
    weft_append(&w->text, "%s", *function == 'm' ? ", " : PICK(w, " * ", " * ", " * ", " + ", " - "));
    w->column = "j";
    put_value(w, random_below(&w->state, 2), kind);
    weft_append(&w->text, "))");
}

static void put_statement(writer *w, int output, bool is_complex)
{
    int form = random_below(&w->state, 4);
    char kind = *(is_complex ? "C" : PICK(w, "I", "V"));
    weft_append(&w->text, "  Y%d[i,j] = ", output);
    w->row = "i";
    w->column = form == 0 ? "k" : "j";
    if (form == 0)
        weft_append(&w->text, "%s[k in 0..N]", is_complex ? "sum" : PICK(w, "sum", "max", "argmin"));
    if (form == 1)
        put_product(w, kind);
    else
        put_value(w, 1 + random_below(&w->state, 3), kind);
    weft_append(&w->text, "\n");
}

const char *generate_mixed_program(weft_arena *arena, uint64_t state)
{
    writer *w = &(writer){.text.arena = arena, .state = state};
    for (int k = 0; k < INPUTS; k++) {
        w->input_types[k] = random_below(&w->state, random_below(&w->state, 2) ? WEFT_COUNT(types) : 3);
        weft_append(&w->text, "%sX%d: %s[M,%s] %s", k ? ", " : "kernel mixed(", k, types[w->input_types[k]],
                    k ? "4*N" : "N", k ? "" : PICK(w, "zero", "pad(1)", "clamp", "wrap"));
    }
    int output_types[OUTPUTS];
    for (int k = 0; k < OUTPUTS; k++) {
        output_types[k] = random_below(&w->state, WEFT_COUNT(types));
        weft_append(&w->text, "%sY%d: %s[M,N]", k ? ", " : ") -> (", k, types[output_types[k]]);
    }
    weft_append(&w->text, ") {\n");
    for (int k = 0; k < OUTPUTS; k++)
        put_statement(w, k, output_types[k] >= REAL_TYPES);
    weft_append(&w->text, "}\n");
    return weft_text_string(&w->text);
}
