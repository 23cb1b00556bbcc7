/* Each rewrite of an integer expression keeps its value, wherever its variables are within their ranges. */
#include "lean/theory.h"

#define TERM(...) WEFT_TERM(r->theory->pool, __VA_ARGS__)

typedef struct {
    weft_theory *theory;
    weft_meaning meaning;
    weft_term_map bounds; /* From a variable to its range, where that is not constant. */
    weft_terms letters, constants;
} rewriter;

static const weft_term *meaning_of_index(void *data, const weft_expr *e)
{
    rewriter *r = data;
    if (!e->var || !e->var->lo)
        return NULL;
    const weft_term *lo = weft_integer_of(&r->meaning, e->var->lo), *hi = weft_integer_of(&r->meaning, e->var->hi);
    const weft_term *index = weft_term_variable(r->theory->pool, e->var->name, e->least, e->most, 0);
    weft_term_put(r->theory->arena, &r->bounds, index, TERM(WITHIN, index, lo, hi));
    return index;
}

static void add_bounds(rewriter *r, weft_claim *claim)
{
    for (int before = -1; before < claim->givens.count;) {
        before = claim->givens.count;
        weft_terms variables = weft_claim_variables(r->theory->arena, claim);
        WEFT_EACH (variable, variables) {
            if (weft_term_get(&r->bounds, *variable))
                weft_term_conjuncts(r->theory->arena, weft_term_get(&r->bounds, *variable), &claim->givens);
        }
    }
}

/* Gives a letter to each largest part of t that the other side has too. */
static void letter_parts(rewriter *r, const weft_term *t, const weft_term_map *other, weft_term_map *letters,
                         weft_term_map *seen)
{
    weft_arena *arena = r->theory->arena;
    if (!t->count && t->kind != WEFT_TERM_VARIABLE)
        return;
    if (weft_term_get(seen, t))
        return;
    weft_term_put(arena, seen, t, t);
    if (t->count && !weft_term_get(other, t)) {
        for (int k = 0; k < t->count; k++)
            letter_parts(r, t->args[k], other, letters, seen);
        return;
    }
    if (letters->count == r->letters.count) {
        const char *name = weft_format(arena, "%c", 'a' + r->letters.count % 26);
        const weft_term *fresh = weft_term_variable(r->theory->pool, name, -WEFT_UNBOUNDED, WEFT_UNBOUNDED, 0);
        WEFT_PUSH(arena, r->letters, fresh);
    }
    const weft_term *letter = r->letters.items[letters->count];
    weft_term_put(arena, letters, t,
                  weft_is_proposition(t) ? TERM(LT, weft_term_number(r->theory->pool, 0), letter) : letter);
}

static const weft_term *equal(rewriter *r, const weft_term *before, const weft_term *after)
{
    if (after->kind == WEFT_TERM_TRUE || after->kind == WEFT_TERM_FALSE)
        return after->kind == WEFT_TERM_TRUE ? before : TERM(NOT, before);
    return weft_is_proposition(before) ? TERM(IFF, before, after) : TERM(EQ, before, after);
}

/* Most rewrites only regroup. With letters for the parts, one theorem serves many. */
static bool try_in_general(rewriter *r, const weft_term *before, const weft_term *after)
{
    weft_term_map other = {0}, letters = {0};
    weft_terms parts = weft_term_parts(r->theory->arena, (weft_terms){&after, 1, 1});
    WEFT_EACH (part, parts)
        weft_term_put(r->theory->arena, &other, *part, *part);
    letter_parts(r, before, &other, &letters, &(weft_term_map){0});
    const weft_term *goal = weft_term_substitute(r->theory->pool, equal(r, before, after), &letters);
    return weft_try_claim(r->theory, "identity", (weft_claim){.goal = goal});
}

static void state_rewrite(rewriter *r, const weft_expr *before, const weft_logged_rewrite *entry)
{
    weft_arena *arena = r->theory->arena;
    weft_meaning *m = &r->meaning;
    const weft_expr *after = entry->result;
    bool is_truth = weft_is_truth_operation(before) &&
                    (weft_is_truth_operation(after) || weft_is_int(after, 0) || weft_is_int(after, 1));
    const weft_term *(*meaning)(weft_meaning *, const weft_expr *) = is_truth ? weft_proposition_of : weft_integer_of;
    const weft_term *sides[] = {meaning(m, before), meaning(m, after)};
    weft_claim claim = {.goal = equal(r, sides[0], sides[1])};
    if (sides[0] == sides[1])
        return;
    if (!weft_claim_variables(arena, &claim).count) {
        if (sides[0]->kind >= WEFT_TERM_BIT_AND &&
            sides[0]->kind <= WEFT_TERM_BIT_XOR) /* The prover only bounds these. */
            weft_state_by_evaluation(r->theory, "constants", claim.goal);
        else
            weft_term_conjuncts(arena, claim.goal, &r->constants);
        return;
    }
    if (weft_is_ring_operation(before) ? try_in_general(r, weft_unreduced(m, before), weft_unreduced(m, after))
                                       : try_in_general(r, sides[0], sides[1]))
        return;
    for (int k = 0; k < entry->fact_count; k++)
        WEFT_PUSH(arena, claim.givens,
                  TERM(LE, weft_term_number(r->theory->pool, 0), weft_integer_of(m, entry->facts[k])));
    for (int k = 0; k < (before->op == WEFT_OP_SELECT                            ? 1
                         : before->op == WEFT_OP_AND || before->op == WEFT_OP_OR ? 2
                                                                                 : 0);
         k++)
        if (!weft_is_const(before->args[k]) && !weft_is_truth_operation(before->args[k])) /* As base/op.h has it. */
            WEFT_PUSH(arena, claim.givens,
                      weft_term_between(r->theory->pool, weft_integer_of(m, before->args[k]), 0, 1));
    add_bounds(r, &claim);
    weft_state_claim(r->theory, "rewrite", claim);
}

void weft_state_rewrites(weft_theory *t, const weft_rewrite_log *log)
{
    rewriter r = {.theory = t};
    weft_expr_map seen = {0};
    r.meaning = (weft_meaning){.pool = t->pool, .rule = meaning_of_index, .data = &r};
    WEFT_EACH (entry, log->entries) {
        if (!weft_is_integer(entry->result))
            continue;
        const weft_expr *before = entry->op == WEFT_OP_COUNT
                                      ? entry->args[0]
                                      : weft_raw_op(t->ir, entry->op, entry->result->type, entry->args);
        if (before == entry->result || (!entry->fact_count && weft_map_get(&seen, before) == entry->result))
            continue;
        if (!entry->fact_count)
            weft_map_put(t->arena, &seen, before, entry->result);
        if (weft_is_followed(before))
            state_rewrite(&r, before, entry);
        else if (weft_is_integer(before->args[0]))
            weft_leave_out(t, "the rewrites of %s", weft_ops[before->op].name);
    }
    weft_state_facts(t, "constants", r.constants);
}
