/* Refutes the denial of a claim. While the inequalities alone have a solution, it takes cases on whatever that solution
 * gets wrong: a disjunction, an unknown that is no integer, or a product. */
#include "lean/eliminate.h"
#include "lean/facts.h"

#include <string.h>

enum {
    QUICK_ROWS = 20000,
    LEMMA_ROWS = 30000,
    PATIENT_ROWS = 1500000,
    LEMMA_SPLITS = 2,
    MAX_DEPTH = 400,
    ORDERS = 3,
    INEXACT_ROWS = 10
};

typedef struct {
    weft_fact fact;
    weft_wide times;
} summand;

typedef struct proof {
    enum { BY_SUM, BY_OR, BY_SPLIT, BY_RULE_AT } kind;
    WEFT_LIST(summand) summands; /* SUM. OR has its disjunction as the only one. */
    const weft_wide *numbers;    /* SPLIT: the factors of a sum, which is first taken as not negative. */
    int count;                   /* RULE_AT has the atom and two numbers. */
    weft_hypothesis *assumed[2];
    struct proof *then[2];
} proof;

typedef WEFT_LIST(proof *) proofs;

typedef struct {
    const weft_claim *claim;
    weft_arena *arena;
    weft_facts facts;
    int width, depth, splits_left;
    int64_t budget;
    const weft_hypothesis *ignored;
    WEFT_LIST(weft_hypothesis *) givens;
    weft_text certificate;
} prover;

static bool uses(const proof *p, const weft_hypothesis *h)
{
    WEFT_EACH (each, p->summands) {
        if (each->fact.hypothesis == h)
            return true;
    }
    return (p->then[0] && uses(p->then[0], h)) || (p->then[1] && uses(p->then[1], h));
}

static proof *new_split(prover *s, const weft_wide *factors)
{
    proof *p = WEFT_NEW(s->arena, proof);
    *p = (proof){.kind = BY_SPLIT, .count = s->width};
    p->numbers = weft_copy(s->arena, factors, (size_t)s->width, sizeof *factors);
    return p;
}

/* Puts each split around the rest, if that needs it. Their second branches are proved already. */
static proof *after_splits(proofs splits, proof *rest)
{
    for (int k = splits.count - 1; k >= 0; k--) {
        if (uses(rest, splits.items[k]->assumed[0])) {
            splits.items[k]->then[0] = rest;
            rest = splits.items[k];
        }
    }
    return rest;
}

/* ---- From an elimination to a proof.  ---- */

typedef struct { /* A sum of facts, which is a row times the scale. */
    WEFT_LIST(summand) summands;
    weft_wide scale;
} combination;

typedef struct {
    prover *s;
    weft_elimination result;
    proof *proof;
    proofs cuts;
    int order; /* Of the unknowns. */
} attempt;

static void add_times(weft_arena *arena, combination *sum, const combination *part, weft_wide times)
{
    WEFT_EACH (each, part->summands) {
        int at = 0;
        while (at < sum->summands.count && (sum->summands.items[at].fact.hypothesis != each->fact.hypothesis ||
                                            sum->summands.items[at].fact.place != each->fact.place))
            at++;
        if (at == sum->summands.count)
            WEFT_PUSH(arena, sum->summands, (summand){each->fact, 0});
        sum->summands.items[at].times = weft_multiply_add(arena, each->times, times, sum->summands.items[at].times);
    }
}

static combination *just(weft_arena *arena, weft_fact fact)
{
    combination *c = WEFT_NEW(arena, combination);
    WEFT_PUSH(arena, c->summands, (summand){fact, 1});
    c->scale = 1;
    return c;
}

static proof *by_sum(prover *s, const combination *c)
{
    proof *p = WEFT_NEW(s->arena, proof);
    WEFT_EACH (each, c->summands)
        WEFT_PUSH(s->arena, p->summands, *each);
    return p;
}

/* Without cuts, the sum's constant is greater by the row's gain. That does no harm where it leaves the margin. */
static const combination *explain(weft_arena *arena, attempt *a, const weft_row *row, bool cuts, double margin)
{
    if (row->notes[cuts])
        return row->notes[cuts];
    combination *c = WEFT_NEW(arena, combination), none = {.scale = 1};
    const combination *parts[] = {&none, &none};
    for (int k = 0; k < 2 && row->from[k]; k++)
        parts[k] = explain(arena, a, row->from[k], cuts && row->gain > 0.999 * WEFT_MAX(margin, row->is_rounded), 0);
    weft_wide common = weft_wide_gcd(parts[0]->scale, parts[1]->scale);
    for (int k = 0; k < 2; k++)
        add_times(arena, c, parts[k], weft_multiply_add(arena, row->times[k], parts[!k]->scale / common, 0));
    c->scale = weft_multiply_add(arena, parts[0]->scale / common, parts[1]->scale, 0);
    common = c->scale = weft_multiply_add(arena, c->scale, row->divisor, 0);
    WEFT_EACH (each, c->summands)
        common = weft_wide_gcd(common, each->times);
    WEFT_EACH (each, c->summands)
        each->times /= common;
    c->scale /= common;
    if (row->is_rounded && cuts) {
        proof *cut = new_split(a->s, row->factors);
        for (int k = 0; k < 2; k++)
            cut->assumed[k] = weft_copy(a->s->arena, &(weft_hypothesis){.count = 1}, 1, sizeof(weft_hypothesis));
        WEFT_PUSH(arena, c->summands, (summand){{NULL, cut->assumed[1], 0, false}, c->scale});
        cut->then[1] = by_sum(a->s, c);
        WEFT_PUSH(arena, a->cuts, cut);
        c = just(arena, (weft_fact){NULL, cut->assumed[0], 0, false});
    }
    return ((weft_row *)row)->notes[cuts] = c;
}

static void eliminate(weft_arena *arena, void *data)
{
    attempt *a = data;
    prover *s = a->s;
    WEFT_LIST(weft_row) rows = {0};
    WEFT_EACH (fact, s->facts.list) {
        weft_row row = {.factors = (weft_wide *)weft_term_get(&s->facts.rows, fact->term)};
        row.notes[0] = row.notes[1] = just(arena, *fact);
        if (row.factors && fact->hypothesis != s->ignored)
            WEFT_PUSH(arena, rows, row);
    }
    double *ranks = WEFT_NEW_ARRAY(arena, double, s->width);
    for (int k = 1; k < s->width; k++) { /* A number should give way to its digits. */
        const weft_term *atom = s->facts.atoms.items[k];
        ranks[k] = a->order == 0 ? (double)atom->most - (double)atom->least : a->order == 1 ? k : -k;
    }
    weft_elimination result = weft_eliminate(
        arena,
        (weft_inequalities){rows.items, rows.count, s->width, ranks, a->order == 1 ? INT32_MAX / 2 : INEXACT_ROWS},
        &s->budget);
    if (result.absurd) {
        proof *last = by_sum(s, explain(arena, a, result.absurd, true, -(double)result.absurd->factors[0]));
        a->proof = after_splits(a->cuts, last);
    } else {
        memcpy(a->result.point, result.point, (size_t)s->width * sizeof *result.point);
        a->result.gap = result.gap;
    }
}

/* ---- The search. It gives NULL if it finds no proof. ---- */

static weft_wide value_of(prover *s, const weft_term *t, const weft_wide *point)
{
    return weft_row_value(s->arena, weft_factors_of(&s->facts, t), point, s->width);
}

static bool holds(prover *s, const weft_term *p, const weft_wide *point)
{
    const weft_term *a = p->args[0], *b = p->args[1];
    switch (p->kind) {
    case WEFT_TERM_LE: return value_of(s, a, point) <= value_of(s, b, point);
    case WEFT_TERM_LT: return value_of(s, a, point) < value_of(s, b, point);
    case WEFT_TERM_EQ: return value_of(s, a, point) == value_of(s, b, point);
    case WEFT_TERM_NOT: return !holds(s, a, point);
    case WEFT_TERM_AND: return holds(s, a, point) && holds(s, b, point);
    case WEFT_TERM_OR: return holds(s, a, point) || holds(s, b, point);
    case WEFT_TERM_IFF: return holds(s, a, point) == holds(s, b, point);
    default: return p->kind == WEFT_TERM_TRUE;
    }
}

static proof *refute(prover *s);

static proof *refute_with(prover *s, const weft_term *proposition, weft_hypothesis **assumed)
{
    int count = s->facts.list.count;
    *assumed = weft_add_hypothesis(&s->facts, proposition);
    proof *p = ++s->depth > MAX_DEPTH ? NULL : refute(s);
    s->depth--;
    s->facts.list.count = count;
    return p;
}

static proof *take_cases(prover *s, proof *p, const weft_term *first, const weft_term *second)
{
    for (int k = 0; k < 2 && (k ? second : first); k++) {
        p->then[k] = refute_with(s, k ? second : first, &p->assumed[k]);
        if (!p->then[k] || !uses(p->then[k], p->assumed[k]))
            return p->then[k];
    }
    return p;
}

static proof *split_at(prover *s, const weft_term *atom, weft_wide most)
{
    weft_term_pool *pool = &s->facts.pool;
    const weft_term *bound = weft_term_number(pool, most), *below = WEFT_TERM(pool, LE, atom, bound);
    return take_cases(s, new_split(s, weft_factors_of(&s->facts, below)), below, WEFT_TERM(pool, LT, bound, atom));
}

/* Tries a rule at the corners of its operands' ranges, and then at the point itself. */
static proof *refine(prover *s, const weft_wide *point)
{
    for (int k = 1; k < s->width; k++) {
        const weft_term *atom = s->facts.atoms.items[k], *a = atom->args[0], *b = atom->args[1];
        bool is_bits = (atom->kind == WEFT_TERM_BIT_OR || atom->kind == WEFT_TERM_BIT_XOR) && atom->least == 0;
        for (int corner = 0; corner < (atom->kind == WEFT_TERM_MUL ? 5 : is_bits); corner++) {
            weft_wide numbers[] = {k, corner & 1 ? a->most : a->least, corner & 2 ? b->most : b->least};
            if (corner == 4)
                numbers[1] = value_of(s, a, point), numbers[2] = value_of(s, b, point);
            for (numbers[2] *= !is_bits; is_bits && (numbers[1] = (weft_wide)1 << numbers[2]) <= atom->most;)
                numbers[2]++;
            if (corner < 4 && !is_bits && atom->most > WEFT_UNBOUNDED >> 32)
                continue;
            const weft_term *rule = weft_rule_at(&s->facts, atom, numbers[1], numbers[2]);
            if (holds(s, rule, point))
                continue;
            proof model = {.kind = BY_RULE_AT, .numbers = weft_copy(s->arena, numbers, 3, sizeof *numbers), .count = 3};
            return take_cases(s, weft_copy(s->arena, &model, 1, sizeof model), rule, NULL);
        }
    }
    return NULL;
}

/* The latest that the point gets wrong, or -1. */
static int wrong_disjunction(prover *s, const weft_wide *point)
{
    for (int k = s->facts.list.count - 1; k >= 0; k--) {
        weft_fact fact = s->facts.list.items[k];
        if (fact.term->kind == WEFT_TERM_OR && !fact.is_taken && fact.hypothesis != s->ignored &&
            !holds(s, fact.term, point))
            return k;
    }
    return -1;
}

static proof *take_disjunction(prover *s, int number)
{
    weft_fact fact = s->facts.list.items[number];
    proof *p = WEFT_NEW(s->arena, proof);
    p->kind = BY_OR;
    WEFT_PUSH(s->arena, p->summands, (summand){fact, 1});
    s->facts.list.items[number].is_taken = true;
    p = take_cases(s, p, fact.term->args[0], fact.term->args[1]);
    s->facts.list.items[number].is_taken = false;
    return p;
}

/* An elimination that is not exact may succeed in another order. Splitting on an unknown is the last resort. */
static proof *refute(prover *s)
{
    WEFT_EACH (fact, s->facts.list) {
        if (fact->term->kind == WEFT_TERM_LE)
            weft_factors_of(&s->facts, fact->term);
    }
    attempt a = {.s = s, .result.point = WEFT_NEW_ARRAY(s->arena, weft_wide, s->width)};
    const weft_wide *point = a.result.point;
    for (; a.order < ORDERS; a.order++) {
        weft_arena scratch = {0};
        a.cuts = (proofs){0};
        weft_status status = weft_try(&scratch, NULL, eliminate, &a);
        weft_arena_free(&scratch);
        int disjunction = status || a.proof ? -1 : wrong_disjunction(s, point);
        if (a.proof || disjunction >= 0)
            return a.proof ? a.proof : take_disjunction(s, disjunction);
        if (!status && !a.result.gap)
            return refine(s, point);
    }
    if (!a.result.gap || s->splits_left-- <= 0)
        return NULL;
    return split_at(s, s->facts.atoms.items[a.result.gap], point[a.result.gap]);
}

/* Proves what it can of the lemmas, in as many rounds as add one. Each becomes a split whose denial is refuted. */
static proofs prove_lemmas(prover *s)
{
    weft_term_pool *pool = &s->facts.pool;
    weft_terms given = {0}, open = {0};
    proofs splits = {0};
    WEFT_EACH (lemma, s->claim->lemmas)
        weft_term_conjuncts(s->arena, weft_import_term(&s->facts, *lemma), &given);
    WEFT_EACH (lemma, given) {
        const weft_term *t = *lemma, *a = t->args[0], *b = t->args[1];
        if (t->kind >= WEFT_TERM_LE && t->kind <= WEFT_TERM_EQ)
            weft_term_conjuncts(
                s->arena, WEFT_TERM(pool, LE, weft_term_by(pool, a, WEFT_TERM_ADD, t->kind == WEFT_TERM_LT), b), &open);
        if (t->kind == WEFT_TERM_EQ)
            weft_term_conjuncts(s->arena, WEFT_TERM(pool, LE, b, a), &open);
    }
    for (int before = -1; before < splits.count;) {
        before = splits.count;
        WEFT_EACH (lemma, open) {
            const weft_wide *factors = *lemma ? weft_factors_of(&s->facts, *lemma) : NULL;
            if (!factors)
                continue;
            proof *split = new_split(s, factors);
            s->budget = LEMMA_ROWS;
            s->splits_left = LEMMA_SPLITS;
            if (!(split->then[1] = refute_with(s, WEFT_TERM(pool, NOT, *lemma), &split->assumed[1])))
                continue;
            split->assumed[0] = weft_add_hypothesis(&s->facts, *lemma);
            WEFT_PUSH(s->arena, splits, split);
            *lemma = NULL;
        }
    }
    return splits;
}

static void write_proof(prover *s, const proof *p, int fact_count)
{
    static const char *const steps[] = {"sum", "or", "split", "at"};
    weft_text *text = &s->certificate;
    const char *gap = ":";
    weft_append(text, "%s%s", text->length ? " " : "", steps[p->kind]);
    WEFT_EACH (each, p->summands) {
        if (p->kind == BY_SUM)
            weft_append(text, "%s%s", gap, weft_wide_digits(s->arena, each->times));
        weft_append(text, "%s%d", p->kind == BY_SUM ? "," : gap, each->fact.hypothesis->first + each->fact.place);
        each->fact.hypothesis->is_used = true;
        gap = ",";
    }
    for (int k = 0; k < p->count; k++) {
        if (!p->numbers[k] && p->kind == BY_SPLIT)
            continue;
        weft_append(text, "%s%s", gap, weft_wide_digits(s->arena, p->numbers[k]));
        if (p->kind == BY_SPLIT)
            weft_append(text, ",%d", k);
        gap = ",";
    }
    for (int k = 0; k < 2 && p->then[k]; k++) {
        p->assumed[k]->first = fact_count;
        write_proof(s, p->then[k], fact_count + p->assumed[k]->count);
    }
}

static void prove(weft_arena *arena, void *data)
{
    prover *s = data;
    weft_facts *f = &s->facts;
    weft_terms variables = weft_claim_variables(arena, s->claim);
    WEFT_PUSH(arena, f->atoms, weft_term_number(&f->pool, 1));
    WEFT_EACH (variable, variables)
        weft_number_atoms(f, weft_import_term(f, *variable));
    for (int k = 0; k <= s->claim->givens.count; k++) {
        const weft_term *t = k < s->claim->givens.count ? weft_import_term(f, s->claim->givens.items[k])
                                                        : WEFT_TERM(&f->pool, NOT, weft_import_term(f, s->claim->goal));
        weft_number_atoms(f, t);
        WEFT_PUSH(arena, s->givens, weft_add_hypothesis(f, t));
    }
    int fact_count = f->list.count;
    int64_t budget = s->budget;
    s->width = f->atoms.count;
    s->ignored = s->givens.items[s->givens.count - 1];
    proofs lemmas = prove_lemmas(s);
    s->ignored = NULL;
    s->budget = budget;
    s->splits_left = INT32_MAX;
    proof *rest = refute(s);
    if (rest)
        write_proof(s, after_splits(lemmas, rest), fact_count);
}

typedef struct {
    const prover *s;
    weft_verdict verdict;
} keeping;

static void keep_verdict(weft_arena *arena, void *data)
{
    keeping *k = data;
    k->verdict.certificate = weft_format(arena, "%s", weft_text_string(&k->s->certificate));
    for (int at = 0; at < k->s->claim->givens.count; at++)
        if (k->s->givens.items[at]->is_used)
            WEFT_PUSH(arena, k->verdict.needed, k->s->claim->givens.items[at]);
}

weft_verdict weft_prove(weft_arena *arena, const weft_claim *claim, weft_effort effort)
{
    weft_arena scratch = {0};
    prover s = {.claim = claim,
                .arena = &scratch,
                .facts.pool.arena = &scratch,
                .budget = effort == WEFT_PROVE_QUICKLY ? QUICK_ROWS : PATIENT_ROWS,
                .certificate.arena = &scratch};
    keeping k = {&s, {0}};
    weft_status status = weft_try(&scratch, NULL, prove, &s);
    if (!status && s.certificate.length)
        status = weft_try(arena, NULL, keep_verdict, &k);
    weft_arena_free(&scratch);
    if (status == WEFT_ERR_MEMORY)
        weft_throw(arena, status, "a proof does not fit in memory");
    return k.verdict;
}
