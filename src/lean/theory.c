/* Writes theorems, with their proofs. */
#include "lean/theory.h"

#include <string.h>

enum { FACTS_IN_THEOREM = 24 };

void weft_open_section(weft_theory *t, const char *group, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    t->heading = weft_vformat(t->arena, format, args);
    va_end(args);
    t->group = group;
}

void weft_leave_out(weft_theory *t, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *what = weft_vformat(t->arena, format, args);
    va_end(args);
    WEFT_EACH (known, t->result.left_out) {
        if (strcmp(*known, what) == 0)
            return;
    }
    WEFT_PUSH(t->arena, t->result.left_out, what);
}

weft_exprs weft_expressions_of(weft_arena *arena, const weft_stmt *statement)
{
    weft_exprs list = {0};
    const weft_expr *const parts[] = {statement->offset, statement->value, statement->limit, statement->step};
    for (int k = 0; k < WEFT_COUNT(parts); k++)
        if (parts[k])
            WEFT_PUSH(arena, list, parts[k]);
    return list;
}

weft_wide weft_element_count(const weft_theory *t, const weft_buffer *buffer)
{
    if (buffer->space != WEFT_SPACE_GLOBAL)
        return buffer->count;
    if (buffer->place.param < 0) /* Its rows may be padded. */
        return buffer->rank ? (weft_wide)buffer->dims[0]->value.i * buffer->strides[0]->value.i : 1;
    const weft_tensor *param = t->request->tree->tensors[buffer->place.param];
    weft_wide count = 1;
    for (int k = 0; k < param->rank; k++)
        count *= param->dims[k]->value.i;
    return count;
}

weft_slab_loop weft_slab_loop_of(const weft_plan *plan, int launch)
{
    for (int last = launch; last < plan->launch_count; last++) {
        const weft_plan_launch *end = &plan->launches[last];
        if (end->slabs && last - end->slab_launches < launch)
            return (weft_slab_loop){last + 1 - end->slab_launches, last, weft_expr_evaluate(end->slabs, NULL)};
    }
    return (weft_slab_loop){launch, launch, 0};
}

/* Stands for a text in a map. */
static const weft_term *key_of(weft_theory *t, const char *text)
{
    weft_term *key = WEFT_NEW(t->arena, weft_term);
    for (key->name = text; *text; text++)
        key->hash = key->hash * 0x100000001B3ULL + (unsigned char)*text;
    return key;
}

typedef struct {
    const char *stem, *name;
} theorem;

static const char *start_theorem(weft_theory *t, const char *stem)
{
    const weft_term *key = key_of(t, stem);
    int *count = (int *)weft_term_get(&t->stems, key);
    if (!count)
        weft_term_put(t->arena, &t->stems, key, count = WEFT_NEW(t->arena, int));
    const char *name = weft_format(t->arena, "%s_%d", stem, ++*count);
    if (t->heading) {
        weft_append(&t->out, "\n/-! ");
        weft_append_wrapped(&t->out, t->heading, "", "");
        weft_append(&t->out, " -/\n");
    }
    t->heading = NULL;
    t->result.count++;
    weft_append(&t->out, "\ntheorem %s : ", name);
    return name;
}

/* Whether the statement has been made. If that was about something else, it gets a second name. */
static bool is_stated(weft_theory *t, const char *stem, const weft_term *key, bool needs_name)
{
    const theorem *known = weft_term_get(&t->stated, key);
    if (known && needs_name && strcmp(known->stem, stem) != 0) {
        theorem again = {stem, start_theorem(t, stem)};
        weft_append(&t->out, "type_of%% %s := %s\n", known->name, known->name);
        weft_term_put(t->arena, &t->stated, key, weft_copy(t->arena, &again, 1, sizeof again));
    }
    return known;
}

/* With an empty certificate, Lean evaluates the claim. */
static void put_theorem(weft_theory *t, const char *stem, const weft_claim *claim, const char *certificate)
{
    const char *statement = weft_claim_text(t->arena, claim);
    const weft_term *key = key_of(t, statement);
    bool needs_name = strchr(stem, '_');
    stem = weft_format(t->arena, "%s.%s", t->group, stem);
    if (is_stated(t, stem, key, needs_name))
        return;
    theorem made = {stem, start_theorem(t, stem)};
    weft_term_put(t->arena, &t->stated, key, weft_copy(t->arena, &made, 1, sizeof made));
    weft_append(&t->out, "int%%\n%s :=\n  ", statement);
    if (certificate && !*certificate) {
        weft_append(&t->out, "by decide");
    } else if (certificate) {
        weft_append_wrapped(&t->out, weft_format(t->arena, "certificate \"%s\"", certificate), " \\", "    ");
    } else {
        weft_append(&t->out, "by without_certificate");
        WEFT_PUSH(t->arena, t->result.uncertified, made.name);
    }
    weft_append(&t->out, "\n");
}

static bool state(weft_theory *t, const char *stem, weft_claim claim, weft_effort effort)
{
    claim = weft_with_bounds(t->pool, claim);
    WEFT_EACH (given, claim.givens) {
        if (*given == claim.goal) /* It would say nothing. */
            return true;
    }
    weft_verdict verdict = weft_prove(t->arena, &claim, effort);
    if (verdict.certificate && verdict.needed.count < claim.givens.count) {
        weft_claim shorter = {verdict.needed, claim.goal, claim.lemmas};
        const char *certificate = weft_prove(t->arena, &shorter, effort).certificate;
        claim = certificate ? shorter : claim;
        verdict.certificate = certificate ? certificate : verdict.certificate;
    }
    if (verdict.certificate || effort == WEFT_PROVE_PATIENTLY)
        put_theorem(t, stem, &claim, verdict.certificate);
    return verdict.certificate;
}

bool weft_try_claim(weft_theory *t, const char *stem, weft_claim claim)
{
    return state(t, stem, claim, WEFT_PROVE_QUICKLY);
}

void weft_state_claim(weft_theory *t, const char *stem, weft_claim claim)
{
    state(t, stem, claim, WEFT_PROVE_PATIENTLY);
}

void weft_state_by_evaluation(weft_theory *t, const char *stem, const weft_term *goal)
{
    put_theorem(t, stem, &(weft_claim){.goal = goal}, "");
}

void weft_state_facts(weft_theory *t, const char *stem, weft_terms facts)
{
    for (int k = 0; k < facts.count; k += FACTS_IN_THEOREM) {
        weft_terms some = {facts.items + k, WEFT_MIN(facts.count - k, FACTS_IN_THEOREM), 0};
        weft_state_claim(t, stem, (weft_claim){.goal = weft_term_join(t->pool, WEFT_TERM_AND, some)});
    }
}
