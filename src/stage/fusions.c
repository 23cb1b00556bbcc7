/* Gives stages their fused forms. The stages stay as they are, and a schedule may choose those forms. */
#include "stage/chain.h"
#include "stage/series.h"

static void offer(weft_stage *stage, weft_fusion fusion, weft_stage *whole, weft_stages absorbed)
{
    stage->fusion = whole->fusion = fusion;
    stage->fused = whole;
    stage->absorbed = absorbed;
}

static bool has_absorbed(const weft_stage *stage, const weft_stage *other)
{
    WEFT_EACH (each, stage->absorbed) {
        if (*each == other)
            return true;
    }
    return false;
}

bool weft_can_be_absorbed(const weft_pipeline *p, const weft_stage *stage)
{
    WEFT_EACH (other, p->stages) {
        if (has_absorbed(*other, stage))
            return true;
    }
    return false;
}

int weft_find_absorber(const weft_pipeline *p, const bool *fuses, int number)
{
    for (int k = p->stages.count - 1; k > number; k--)
        if (fuses[k] && has_absorbed(p->stages.items[k], p->stages.items[number]))
            return k;
    return 0;
}

int weft_find_starved(const weft_pipeline *p, const bool *fuses, int *reader)
{
    for (int at = 0; at < p->stages.count; at++) {
        int absorber = weft_find_absorber(p, fuses, at);
        for (int k = at + 1; absorber && k < p->stages.count; k++) {
            const weft_stage *stage = fuses[k] ? p->stages.items[k]->fused : p->stages.items[k];
            WEFT_EACH (store, p->stages.items[at]->stores) {
                if (!weft_stage_writes(p->stages.items[absorber]->fused, store->buffer) &&
                    weft_stage_reads(p->ir, stage, store->buffer) && !weft_find_absorber(p, fuses, k)) {
                    *reader = k;
                    return at;
                }
            }
        }
    }
    return -1;
}

static void withdraw(weft_stage *stage)
{
    stage->fusion = WEFT_FUSE_NONE;
    stage->fused = NULL;
    stage->absorbed = (weft_stages){0};
}

/* Several chains may absorb one stage, but only if no reader of it is left. */
static void withdraw_the_starving(weft_pipeline *p)
{
    bool *fuses = WEFT_NEW_ARRAY(p->ir->arena, bool, p->stages.count);
    for (int reader;;) {
        for (int k = 0; k < p->stages.count; k++)
            fuses[k] = p->stages.items[k]->fused;
        int starved = weft_find_starved(p, fuses, &reader);
        if (starved < 0)
            return;
        withdraw(p->stages.items[weft_find_absorber(p, fuses, starved)]);
    }
}

void weft_forget_fusion(weft_pipeline *p, int at)
{
    WEFT_EACH (stage, p->stages) {
        if (*stage == p->stages.items[at] || has_absorbed(*stage, p->stages.items[at]))
            withdraw(*stage);
    }
    withdraw_the_starving(p);
}

/* An earlier chain that shares an inner product joins this one, if it can run as late. */
static void join_sibling(weft_pipeline *p, int at, weft_absorbing *a)
{
    for (int k = at - 1; k >= 0; k--) {
        const weft_stage *early = p->stages.items[k];
        if (early->fusion != WEFT_FUSE_BACK_TO_BACK || weft_can_be_absorbed(p, early))
            continue;
        weft_absorbing both = *a;
        both.whole = weft_join_chains(p->ir, early->fused, a->whole);
        if (!both.whole)
            continue;
        both.stages = weft_copy(p->ir->arena, a->stages, (size_t)p->stages.count, sizeof *a->stages);
        for (int each = 0; each <= k; each++)
            if (each == k || has_absorbed(early, p->stages.items[each]))
                both.stages[each].is_absorbed = both.stages[each].is_checked = true;
        both.stages[k].is_sibling = true;
        if (weft_can_absorb(&both)) {
            *a = both;
            return;
        }
    }
}

static void find_fusion(weft_pipeline *p, int at)
{
    weft_stage *stage = p->stages.items[at];
    weft_absorbing a;
    weft_product product, dual;
    if (weft_match_chain(p, at, &a)) {
        join_sibling(p, at, &a);
        offer(stage, WEFT_FUSE_BACK_TO_BACK, a.whole, weft_list_absorbed(&a));
        return;
    }
    const weft_scaling *scaling = weft_find_scaling(p, stage);
    if (scaling) {
        weft_stage *whole = weft_copy_stage(p->ir->arena, stage);
        whole->scaling = scaling;
        offer(stage, WEFT_FUSE_SCALED, whole, (weft_stages){0});
        return;
    }
    if (!weft_match_product(p, stage, &product) || weft_types[product.type].wide != WEFT_F32)
        return;
    weft_start_absorbing(&a, p, at, NULL, false);
    if (!weft_can_absorb(&a))
        return;
    if (weft_types[product.type].bytes == 2 && weft_match_product(p, a.whole, &product) &&
        weft_match_dual(p, a.whole, &product, &dual))
        offer(stage, WEFT_FUSE_DUAL, a.whole, weft_list_absorbed(&a));
    else if (weft_nest_addends(p, a.whole))
        offer(stage, WEFT_FUSE_SUM, a.whole, weft_list_absorbed(&a));
}

void weft_find_fusions(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count; at++) {
        const weft_stage *stage = p->stages.items[at];
        if (!stage->swept && !stage->is_serial && weft_main_loop(p, stage))
            find_fusion(p, at);
    }
    withdraw_the_starving(p);
}
