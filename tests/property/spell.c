/* Random computations that can be spelled in many ways. `state` decides what is computed, and `style` how it is
 * grouped, ordered and named, and which parts are lets. */
#include "property/trial.h"

#include <ctype.h>
#include <string.h>

enum { KEPT = 3, INDICES = 6, MOST_FACTORS = 8 };

typedef struct {
    weft_arena *arena;
    uint64_t state;
    struct {
        uint64_t state;
    } style;
    weft_text params, lets, functions;
    const char *letters; /* Three for the result's indices, then three for those of sums. */
    int arrays, named;
} speller;

typedef struct {
    const char *text;
    unsigned indices;
} factor;

#define SAY(s, ...) weft_format((s)->arena, __VA_ARGS__)

static bool by_style(speller *s, int one_in)
{
    return random_below(&s->style.state, one_in) == 0;
}

static const char *listed(speller *s, unsigned indices, const char *letters)
{
    weft_text text = {.arena = s->arena};
    for (int k = 0; k < INDICES; k++)
        if (indices >> k & 1)
            weft_append(&text, "%s%c", text.length ? "," : "", letters[k]);
    return weft_text_string(&text);
}

static const char *commuted(speller *s, const char *a, const char *op, const char *b)
{
    return by_style(s, 2) ? SAY(s, "(%s %s %s)", a, op, b) : SAY(s, "(%s %s %s)", b, op, a);
}

/* Sometimes gives the value a name. */
static const char *perhaps_named(speller *s, const char *subscripts, const char *value)
{
    if (!*subscripts || !by_style(s, 2))
        return value;
    weft_append(&s->lets, "  let t%d[%s] = %s\n", ++s->named, subscripts, value);
    return SAY(s, "t%d[%s]", s->named, subscripts);
}

static factor new_array(speller *s, unsigned indices)
{
    weft_append(&s->params, "X%d: T[%s], ", ++s->arrays, listed(s, indices, "ABCPQR"));
    return (factor){SAY(s, "X%d[%s]", s->arrays, listed(s, indices, s->letters)), indices};
}

/* Multiplies neighbours at random, and may sum over an index as soon as no other factor has it. */
static const char *contract(speller *s, factor *factors, int count, unsigned summed)
{
    for (; count > 1; count--) {
        int a = random_below(&s->style.state, count - 1);
        factor both = {commuted(s, factors[a].text, "*", factors[count - 1].text),
                       factors[a].indices | factors[count - 1].indices};
        unsigned own = both.indices & summed;
        for (int k = 0; k < count - 1; k++)
            own &= k == a ? ~0u : ~factors[k].indices;
        if (own && by_style(s, 2)) {
            both = (factor){SAY(s, "sum[%s](%s)", listed(s, own, s->letters), both.text), both.indices & ~own};
            summed &= ~own;
        }
        both.text = perhaps_named(s, listed(s, both.indices, s->letters), both.text);
        factors[a] = both;
    }
    return summed ? SAY(s, "sum[%s](%s)", listed(s, summed, s->letters), factors->text) : factors->text;
}

/* A chain of two to four arrays, each of which shares an index of a sum with the next, and some lesser factors. */
static const char *spell_contraction(speller *s)
{
    factor factors[MOST_FACTORS];
    int links = 1 + random_below(&s->state, 3), count = 0;
    bool has_batch = links < 3 && random_below(&s->state, 3) == 0;
    unsigned kept = 6 | has_batch, summed = ((1u << links) - 1) << KEPT;
    for (int k = 0; k <= links; k++)
        factors[count++] = new_array(s, (k ? 4u << k : 2 | has_batch) | (k < links ? 8u << k : 4));
    if (random_below(&s->state, 2))
        factors[count++] = new_array(s, 2u << random_below(&s->state, 2));
    if (random_below(&s->state, 2))
        factors[count++] = (factor){PICK(s, "0.25", "alpha", "(-alpha)"), 0};
    if (random_below(&s->state, 3) == 0) {
        int negated = random_below(&s->style.state, count);
        factors[negated].text = SAY(s, "(-%s)", factors[negated].text);
    }
    const char *value = contract(s, factors, count, summed);
    return SAY(s, "kernel spelled(%salpha: T) -> (Y: T[%s]) {\n%s  Y[%s] = %s\n}\n", s->params.bytes,
               listed(s, kept, "ABC"), weft_text_string(&s->lets), listed(s, kept, s->letters), value);
}

static const char *spell_neighbour(speller *s, int edge, const char *array, int down, int right)
{
    const char *y = SAY(s, "y + %d", down), *x = SAY(s, "x + %d", right);
    const char *read = edge == 0   ? SAY(s, "(%s) %% H, (%s) %% W", y, x)
                       : edge == 1 ? SAY(s, "min(max(%s, 0), H - 1), max(min(%s, W - 1), 0)", y, x)
                                   : SAY(s, "%s, %s", y, x);
    read = islower(*array) ? SAY(s, "%s(U, %s)", array, read) : SAY(s, "%s[%s]", array, read);
    return edge < 2 ? read : SAY(s, "(%s >= 0 && %s < H && %s >= 0 && %s < W ? %s : 0)", y, y, x, x, read);
}

/* Steps of a stencil. The one before the last may be a function. */
static const char *spell_stencil(speller *s)
{
    int steps = 2 + random_below(&s->state, 2), edge = random_below(&s->state, 3);
    const char *array = "U", *value = NULL;
    for (int step = 0; step < steps; step++) {
        value = spell_neighbour(s, edge, array, 0, 0);
        for (int k = 0, count = 1 + random_below(&s->state, 2); k < count; k++) {
            int down = random_below(&s->state, 4) - 2, right = random_below(&s->state, 3) - 1;
            value = commuted(s, value, PICK(s, "+", "+", "*"), spell_neighbour(s, edge, array, down, right));
        }
        bool is_function = steps == 2 && !step && by_style(s, 2);
        array = SAY(s, "%c%d", is_function ? 'f' : 'L', step);
        if (is_function)
            weft_append(&s->functions, "fn %s(U, y, x) = %s\n", array, value);
        else if (step < steps - 1)
            weft_append(&s->lets, "  let %s[y in 0..H, x in 0..W] = %s\n", array, value);
    }
    return SAY(s, "%skernel spelled(U: T[H,W]) -> (Y: T[H,W]) {\n%s  Y[y,x] = %s\n}\n", weft_text_string(&s->functions),
               weft_text_string(&s->lets), value);
}

/* Attention, or only the log-sum-exp of its scores. */
static const char *spell_softmax(speller *s)
{
    int outputs = 1 + random_below(&s->state, 3);
    bool is_causal = outputs != 2 && random_below(&s->state, 2), is_masked = is_causal && by_style(s, 2);
    bool scales_late = by_style(s, 2);
    const char *j = is_causal && !is_masked ? "j in 0..i+1" : "j", *scale = scales_late ? " * 0.25" : "";
    const char *score = by_style(s, 2) ? "sum[e](Q[b,i,e] * K[b,j,e])" : "sum[e](K[b,j,e] * Q[b,i,e])";
    score = scales_late ? score : by_style(s, 2) ? SAY(s, "%s / 4", score) : SAY(s, "0.25 * %s", score);
    weft_append(&s->lets, "  let s[b,i,j] = %s\n", is_masked ? SAY(s, "j <= i ? %s : -inf", score) : score);
    weft_append(&s->lets, "  let m[b,i] = max[%s](s[b,i,j])\n", j);
    const char *power = by_style(s, 3) ? SAY(s, "exp2((s[b,i,j] - m[b,i])%s * 1.4426950408889634)", scale)
                                       : SAY(s, "exp((s[b,i,j] - m[b,i])%s)", scale);
    power = perhaps_named(s, "b,i,j", power);
    weft_append(&s->lets, "  let z[b,i] = sum[%s](%s)\n", j, power);
    const char *weight = by_style(s, 2) ? SAY(s, "%s / z[b,i]", power) : NULL;
    const char *sum = SAY(s, "sum[%s](%s)%s", j, commuted(s, SAY(s, "T(%s)", weight ? weight : power), "*", "V[b,j,d]"),
                          weight ? "" : " / z[b,i]");
    const char *values = outputs & 1 ? SAY(s, "  O[b,i,d] = %s\n", sum) : "";
    const char *level = outputs & 2 ? SAY(s, "  L[b,i] = m[b,i]%s + log(z[b,i])\n", scale) : "";
    bool level_first = by_style(s, 2);
    return SAY(s, "kernel spelled(Q: T[A,B,E], K: T[A,B,E], V: T[A,B,E]) -> (%s) {\n%s%s%s}\n",
               (const char *[]){"O: T[A,B,E]", "L: T[A,B]", "O: T[A,B,E], L: T[A,B]"}[outputs - 1], s->lets.bytes,
               level_first ? level : values, level_first ? values : level);
}

/* Forces between all pairs, or between neighbours from a list. */
static const char *spell_pairs(speller *s)
{
    int components = 2 + random_below(&s->state, 3);
    const char *other = random_below(&s->state, 2) ? "j" : "near[i,j]", *function = PICK(s, "rsqrt", "exp2", "tanh");
    const char *apart = perhaps_named(s, "i,j,c", SAY(s, "(X[%s,c] - X[i,c])", other));
    const char *square = perhaps_named(s, "i,j", SAY(s, "sum[c](%s * %s)", apart, apart));
    const char *strength = perhaps_named(s, "i,j", SAY(s, "%s(1 + %s / 8)", function, square));
    const char *term = by_style(s, 2) ? commuted(s, apart, "*", commuted(s, strength, "*", SAY(s, "m[%s]", other)))
                                      : commuted(s, commuted(s, apart, "*", strength), "*", SAY(s, "m[%s]", other));
    return SAY(s, "kernel spelled(X: T[B,%d], m: T[B], near: i32[B,E]) -> (Y: T[B,%d]) {\n%s  Y[i,c] = sum[j](%s)\n}\n",
               components, components, weft_text_string(&s->lets), term);
}

const char *spell_program(weft_arena *arena, uint64_t state, uint64_t style)
{
    static const char *(*const families[])(speller *) = {spell_contraction, spell_contraction, spell_stencil,
                                                         spell_softmax, spell_pairs};
    const weft_text empty = {.arena = arena};
    speller s = {arena, state, {style * 0x9E3779B97F4A7C15ULL + state}, empty, empty, empty, NULL, 0, 0};
    s.letters = PICK(&s.style, "abcpqr", "nijklm", "zyxwvu");
    return families[random_below(&s.state, WEFT_COUNT(families))](&s);
}

const char *generate_spelled_program(weft_arena *arena, uint64_t state)
{
    return spell_program(arena, state, state >> 7);
}
