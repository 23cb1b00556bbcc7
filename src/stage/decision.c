#include "stage/stage.h"

#include <string.h>

#define DESCRIBE(id, word, subject) {word, subject},
const struct weft_decision_info weft_decision_kinds[WEFT_DECISION_KINDS] = {WEFT_DECISIONS(DESCRIBE)};

weft_decision *weft_find_decision(weft_decisions list, weft_decision_kind kind, const char *subject)
{
    WEFT_EACH (decision, list) {
        if (decision->kind == kind && strcmp(decision->subject, subject) == 0)
            return decision;
    }
    return NULL;
}

static const char *first_name(const weft_stage *stage)
{
    const char *name = "checks";
    for (int k = stage->stores.count - 1; k >= 0; k--) {
        const weft_buffer *buffer = stage->stores.items[k].buffer;
        name = buffer->place.param == WEFT_IN_FAULT_FLAG ? name : buffer->name;
    }
    WEFT_EACH (store, stage->stores) {
        if (store->buffer->place.param >= 0)
            return store->buffer->name;
    }
    return name;
}

const char *weft_stage_name(const weft_pipeline *p, int at)
{
    const char *name = first_name(p->stages.items[at]);
    int number = 1;
    WEFT_EACH (stage, p->earlier)
        number += strcmp(first_name(*stage), name) == 0;
    for (int k = 0; k < at; k++)
        number += strcmp(first_name(p->stages.items[k]), name) == 0;
    return number > 1 ? weft_format(p->ir->arena, "%s.%d", name, number) : name;
}

weft_strings weft_stage_names(const weft_pipeline *p)
{
    weft_strings names = {0};
    for (int k = 0; k < p->stages.count; k++)
        WEFT_PUSH(p->ir->arena, names, weft_stage_name(p, k));
    return names;
}

int64_t weft_decide_value(weft_pipeline *p, weft_decision_kind kind, const char *subject, int64_t presumed)
{
    const weft_decision *known = weft_find_decision(p->decisions, kind, subject);
    if (known)
        return known->value;
    const weft_decision *stated = weft_find_decision(p->graph.stated, kind, subject);
    uint64_t chance = (p->graph.seed + (uint64_t)p->decisions.count) * 0x9E3779B97F4A7C15ULL;
    bool is_taken =
        p->graph.seed ? (chance ^ chance >> 31) * 0xD1342543DE82EF95ULL >> 62 : p->graph.presumed >> kind & 1;
    weft_decision made = {kind, subject, stated ? stated->value : is_taken * presumed, 0};
    WEFT_PUSH(p->ir->arena, p->decisions, made);
    return made.value;
}

bool weft_decide(weft_pipeline *p, weft_decision_kind kind, int at)
{
    return weft_decide_value(p, kind, weft_stage_name(p, at), 1);
}

void weft_offer_rewrite(weft_pipeline *p, weft_decision_kind kind, int at, weft_rewriter *rewriter)
{
    weft_stage *stage = p->stages.items[at], *changed = weft_copy_stage(p->ir->arena, stage);
    weft_rewrite_stage(changed, rewriter);
    weft_exprs before = weft_stage_roots(p->ir->arena, stage), after = weft_stage_roots(p->ir->arena, changed);
    bool differs = false;
    for (int k = 0; k < before.count; k++)
        differs |= before.items[k] != after.items[k];
    if (differs && weft_decide(p, kind, at))
        *stage = *changed;
}
