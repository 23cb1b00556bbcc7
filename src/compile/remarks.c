/* Says why a plan is not a faster one: what it stores, what it does not fuse, and what stays off the matrix units. */
#include "compile/launches.h"
#include "stage/chain.h"

#include <string.h>

enum { MOST_REMARKS = 24 };

typedef struct {
    const weft_build *build;
    weft_text text;
    int count;
} remarking;

static void remark(remarking *r, const weft_stage *stage, const char *format, ...) WEFT_PRINTF(3, 4);

static void remark(remarking *r, const weft_stage *stage, const char *format, ...)
{
    weft_text line = {.arena = r->text.arena};
    va_list args;
    va_start(args, format);
    weft_append(&line, "  line %d: ", weft_line_of(stage->loc));
    weft_vappend(&line, format, args);
    weft_append(&line, "\n");
    va_end(args);
    if (!strstr(weft_text_string(&r->text), line.bytes) && r->count++ < MOST_REMARKS)
        weft_append(&r->text, "%s%s", r->count > 1 ? "" : "why not faster:\n", line.bytes);
}

static const char *spell_bytes(weft_arena *arena, double bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit < WEFT_COUNT(units) - 1; unit++)
        bytes /= 1024;
    return weft_format(arena, "%.4g %s", bytes, units[unit]);
}

/* If the decision was offered and not taken: the line that would take it, and what came of weighing that. */
static const char *untaken(const weft_build *build, weft_decision_kind kind, const char *subject)
{
    weft_arena *arena = build->pipeline->ir->arena;
    const weft_decision *offer = weft_find_decision(build->pipeline->decisions, kind, subject);
    if (!offer || offer->value)
        return NULL;
    const char *line = weft_format(arena, "`%s %s`", weft_decision_kinds[kind].word, subject);
    WEFT_EACH (other, build->tried) {
        const weft_decision *theirs = weft_find_decision(other->decisions, kind, subject);
        if (theirs && theirs->value)
            return weft_format(arena, "with %s, the kernel is estimated to take %.2f times as long", line,
                               other->estimate.cycles / build->tried.items->estimate.cycles);
    }
    return weft_format(arena, "%s in the schedule would change that", line);
}

static const char *why_stored(const weft_build *build, const weft_stage *stage, const char *name,
                              const weft_store *store)
{
    const char *recomputed = untaken(build, WEFT_RECOMPUTE, store->buffer->name),
               *kept = untaken(build, WEFT_KEEP, name);
    const char *why = store->why ? store->why : recomputed ? recomputed : stage->why;
    why = why ? why : "it holds a reduction that would otherwise be repeated, or a scan";
    return kept ? weft_format(build->pipeline->ir->arena, "%s; %s", why, kept) : why;
}

static void remark_on_stores(remarking *r, int number)
{
    const weft_pipeline *p = r->build->pipeline;
    const weft_stage *stage = p->stages.items[number];
    WEFT_EACH (store, stage->stores) {
        if (store->buffer->place.param != WEFT_IN_WORKSPACE || !store->buffer->rank ||
            (store > stage->stores.items && store[-1].buffer == store->buffer))
            continue;
        const weft_expr *count = weft_mul(p->ir, store->buffer->dims[0], store->buffer->strides[0]);
        const char *size =
            weft_is_const(count) ? spell_bytes(p->ir->arena, weft_typical_bytes(p, store->buffer)) : "a dynamic size";
        remark(r, stage, "%s is stored (%s%s): %s", store->buffer->name, size, stage->slabs ? " for each slab" : "",
               why_stored(r->build, stage, weft_stage_name(p, number), store));
    }
}

static const char *why_scalar(const weft_build *build, int number, const weft_expr *loop)
{
    const weft_pipeline *p = build->pipeline;
    const weft_stage *stage = p->stages.items[number];
    const char *name = weft_stage_name(p, number), *why;
    const weft_expr *factors[2];
    weft_product product;
    if ((why = untaken(build, WEFT_NARROW, name)) || (why = untaken(build, WEFT_REGROUP, name)) ||
        (why = untaken(build, WEFT_RUNS, name)))
        return why;
    if (!weft_find_factors(p->ir, loop->loop, factors))
        return "they take only a sum of products of two factors of one type";
    if (!weft_match_any_product(p, weft_mask_triangle(p, stage), &product))
        return "its range changes from row to row or along both sides, or a factor holds a reduction";
    if (!weft_find_instruction(p->request, WEFT_UNIT_MMA, product.type) &&
        !weft_find_instruction(p->request, WEFT_UNIT_WGMMA, product.type))
        return product.type == WEFT_F32 &&
                       weft_find_matrix_op(weft_target_of(&p->request->machine), WEFT_UNIT_MMA, WEFT_F32, WEFT_F32)
                   ? "an f32 product needs --math tf32, or on sm_90a --math split"
                   : weft_format(p->ir->arena, "this device has no matrix instruction for %s",
                                 weft_types[product.type].name);
    return build->tried.count ? "the scalar units are estimated to be as fast at these sizes"
                              : "the schedule has unit=scalar";
}

static void remark_on_units(remarking *r, int number)
{
    const weft_pipeline *p = r->build->pipeline;
    const weft_stage *stage = p->stages.items[number];
    const weft_choice *choice = &r->build->choices[number];
    const weft_expr *loop = weft_main_loop(p, stage);
    const char *name = weft_stage_name(p, number);
    const weft_decision *narrowed = weft_find_decision(p->decisions, WEFT_NARROW, name);
    if ((narrowed && narrowed->value) ||
        (choice->fuse == WEFT_FUSE_BACK_TO_BACK && stage->fused->chain->outers->terms > 1))
        remark(r, stage,
               "the f32 factor of %s goes to the matrix units as several 16-bit terms; a cast, as in T(w), would make "
               "it one",
               name);
    if (p->request->machine.sm && loop && choice->unit == WEFT_UNIT_SCALAR && weft_has_reuse(p, stage, loop))
        remark(r, stage, "%s is not on the matrix units: %s", name, why_scalar(r->build, number, loop));
}

static void remark_on_fusion(remarking *r, int number)
{
    const weft_pipeline *p = r->build->pipeline;
    const weft_stage *stage = p->stages.items[number];
    const char *why = stage->why_apart;
    if (stage->fusion == WEFT_FUSE_BACK_TO_BACK && !r->build->choices[number].fuse)
        why = !weft_find_instruction(p->request, WEFT_UNIT_MMA, stage->fused->chain->outers->product.type)
                  ? "back-to-back products run in one launch only on the matrix units"
              : r->build->tried.count ? "its tiles do not fit a multiprocessor, or are too few"
                                      : "the schedule has no fuse=back_to_back";
    if (why && !r->build->choices[number].fuse && !stage->kept.count)
        remark(r, stage, "%s is not fused with the stage before it: %s", weft_stage_name(p, number), why);
}

const char *weft_remark_on_build(const weft_build *build)
{
    const weft_pipeline *p = build->pipeline;
    remarking r = {build, {.arena = p->ir->arena}, 0};
    for (int k = 0; k < p->stages.count && r.count <= MOST_REMARKS; k++) {
        if (weft_absorber_of(p, build->choices, k))
            continue;
        remark_on_fusion(&r, k);
        remark_on_units(&r, k);
        remark_on_stores(&r, k);
    }
    if (r.count > MOST_REMARKS)
        weft_append(&r.text, "  and more\n");
    return weft_text_string(&r.text);
}
