/* Puts a plan together: the source, the launches and the workspace. */
#include "compile/launches.h"
#include "print/print.h"
#include "stage/notation.h"
#include "tile/tile.h"

#include <ctype.h>
#include <string.h>

/* The number keeps it apart from every name of the dialects and of the preludes. */
static const char *entry_name(weft_arena *arena, const char *kernel, int number)
{
    char *name = weft_format(arena, "%.60s_launch%d", kernel, number);
    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) && !(*at & 0x80) ? *at : '_';
    return name;
}

static weft_choice default_apart(const weft_pipeline *p, int number)
{
    weft_stage *apart = weft_copy_stage(p->ir->arena, p->stages.items[number]);
    apart->fusion = WEFT_FUSE_NONE;
    apart->fused = NULL;
    return weft_build_default(&(weft_build){.pipeline = p}, number, apart);
}

/* The stages that may absorb others get their defaults first, since that decides which have launches. Those that share
 * an absorbed stage fuse together or not at all. */
static void settle_fusions(weft_schedule s)
{
    const weft_pipeline *p = s.pipeline;
    bool *is_stated = weft_copy(p->ir->arena, s.is_given, (size_t)p->stages.count, sizeof(bool));
    for (int k = p->stages.count - 1; k >= 0; k--) {
        const weft_stage *stage = p->stages.items[k];
        if (!s.is_given[k] && !weft_absorber_of(p, s.choices, k) && (s.is_given[k] = stage->absorbed.count))
            s.choices[k] = weft_build_default(&(weft_build){.pipeline = p}, k, stage);
    }
    for (int starved, reader; (starved = weft_find_starved(p, weft_fusions_taken(p, s.choices), &reader)) >= 0;) {
        int absorber = weft_absorber_of(p, s.choices, starved);
        if (is_stated[absorber])
            weft_throw(p->ir->arena, WEFT_ERR_SCHEDULE,
                       "the schedule is illegal: %s is fused into %s, so %s must fuse it too",
                       weft_stage_name(p, starved), weft_stage_name(p, absorber), weft_stage_name(p, reader));
        s.choices[absorber] = default_apart(p, absorber);
        for (int k = 0; k < absorber; k++)
            if (!s.is_given[k] && !weft_absorber_of(p, s.choices, k) &&
                (s.is_given[k] = p->stages.items[k]->absorbed.count))
                s.choices[k] = default_apart(p, k);
    }
}

static weft_build *build_stages(weft_schedule s)
{
    const weft_pipeline *p = s.pipeline;
    weft_build *build = weft_copy(p->ir->arena, &(weft_build){.pipeline = p, .choices = s.choices}, 1, sizeof *build);
    settle_fusions(s);
    for (int k = 0; k < p->stages.count; k++) {
        if (weft_absorber_of(p, s.choices, k))
            continue;
        if (s.is_given[k])
            weft_build_stage(build, k, p->stages.items[k], &s.choices[k]);
        else
            s.choices[k] = weft_build_default(build, k, p->stages.items[k]);
    }
    return build;
}

static bool leaves_a_chain_apart(const weft_build *build)
{
    const weft_pipeline *p = build->pipeline;
    for (int k = 0; k < p->stages.count; k++)
        if (p->stages.items[k]->fusion == WEFT_FUSE_BACK_TO_BACK && !build->choices[k].fuse &&
            !weft_absorber_of(p, build->choices, k))
            return true;
    return false;
}

/* Only the lowering can tell whether a chain fuses. If one does not, the choice is made again without that hope. */
static weft_build *build_default(weft_arena *arena, const weft_request *request)
{
    for (bool fuses = request->machine.sm;; fuses = false) {
        weft_stagings tried = weft_choose_staging(arena, request, fuses);
        const weft_pipeline *p = tried.items->pipeline;
        if (request->log)
            p = weft_build_pipeline(arena, request, (weft_graph){.stated = p->decisions});
        weft_build *build = build_stages(weft_empty_schedule(p));
        build->tried = tried;
        if (!fuses || !leaves_a_chain_apart(build))
            return build;
    }
}

static weft_plan_launch *list_launches(weft_build *build, weft_plan *plan)
{
    const weft_pipeline *p = build->pipeline;
    const weft_machine *machine = &p->request->machine;
    weft_plan_launch *launches = WEFT_NEW_ARRAY(p->ir->arena, weft_plan_launch, build->launches.count);
    for (int k = 0, first = 0; k < build->launches.count; k++) {
        const weft_built_launch *built = &build->launches.items[k];
        const weft_slabs *slabs = p->stages.items[built->stage_number]->slabs;
        weft_function *f = built->lowered.function;
        f->name = entry_name(p->ir->arena, p->request->tree->name, k + 1);
        if (k && weft_target_of(machine)->has_dependent_launch && built->stage_number == built[-1].stage_number)
            f->follows = built[-1].lowered.function->leads = true;
        WEFT_PUSH(p->ir->arena, build->unit.functions, f);
        bool shares_memory = machine->dialect == WEFT_DIALECT_CUDA || machine->dialect == WEFT_DIALECT_HIP;
        launches[k] = (weft_plan_launch){
            .entry = f->name,
            .stage = built->stage_number,
            .blocks = built->lowered.blocks,
            .tiles = built->lowered.tiles && weft_host_knows(built->lowered.tiles) ? built->lowered.tiles : NULL,
            .threads = f->threads,
            .shared_bytes = shares_memory ? f->shared_bytes : 0,
            .follows = f->follows};
        first = k && slabs == p->stages.items[built[-1].stage_number]->slabs ? first : k;
        if (slabs && (k == build->launches.count - 1 || p->stages.items[built[1].stage_number]->slabs != slabs)) {
            launches[k].slabs = slabs->count;
            launches[k].slab_launches = k + 1 - first;
        }
        plan->uses_matrix_units |= built->choice.unit != WEFT_UNIT_SCALAR;
        plan->fault_count = weft_stage_writes(built->stage, p->fault_flag) ? p->faults.count : plan->fault_count;
    }
    return launches;
}

/* Work that is done twice is not counted twice. Regrouping may spare some. */
static const weft_expr *flops_asked_for(const weft_pipeline *p)
{
    bool may_repeat = false;
    WEFT_EACH (d, p->decisions)
        may_repeat |= d->value && (d->kind == WEFT_RECOMPUTE || d->kind == WEFT_NARROW || weft_has_size(d->kind));
    if (!may_repeat)
        return p->flops;
    weft_request *request = weft_copy(p->ir->arena, p->request, 1, sizeof *request);
    request->log = NULL;
    const weft_pipeline *written = weft_build_pipeline(p->ir->arena, request, (weft_graph){0});
    return weft_typical(written, written->flops) < weft_typical(p, p->flops) ? written->flops : p->flops;
}

const weft_plan *weft_compile(weft_arena *arena, const weft_request *request, const char *schedule)
{
    weft_schedule given = schedule ? weft_parse_schedule(arena, request, schedule) : (weft_schedule){0};
    weft_build *build = given.pipeline ? build_stages(given) : build_default(arena, request);
    const weft_pipeline *p = build->pipeline;
    weft_plan *plan = WEFT_NEW(arena, weft_plan);
    weft_plan_launch *launches = list_launches(build, plan);
    weft_pass_turns(build);
    plan->workspace_bytes = weft_place_temporaries(build, launches);
    weft_list_regions(build, launches, plan);
    plan->schedule = weft_format_schedule(p, build->choices);
    build->unit.heading = weft_format(arena, "The kernel %s, generated by Weft with this schedule:\n\n%s",
                                      request->tree->name, plan->schedule);
    plan->source = weft_print_unit(p->ir, &build->unit, &request->machine, request->math);
    plan->stage_count = p->stages.count;
    plan->launch_count = build->launches.count;
    plan->launches = launches;
    plan->faults = p->faults.items;
    plan->flops = flops_asked_for(p);
    plan->traffic_bytes = p->traffic_bytes;
    plan->build = build;
    plan->explanation =
        weft_format(arena, "%s%s%s%s",
                    schedule && !given.pipeline ? "The given schedule is for other stages than this kernel now has, so "
                                                  "the default is used. Tune it again.\n\n"
                                                : "",
                    weft_explain_build(build, plan), weft_explain_regions(build, plan), weft_remark_on_build(build));
    return plan;
}

static const char *tile_programs(const weft_build *build)
{
    weft_ir *ir = build->pipeline->ir;
    weft_text text = {.arena = ir->arena};
    WEFT_EACH (launch, build->launches) {
        const weft_tile_program *program = launch->lowered.tile_program;
        weft_append(&text, "launch %s\n%s", launch->lowered.function->name,
                    program ? weft_print_tiles(ir, program) : "  has no tiles in shared memory\n");
    }
    return weft_text_string(&text);
}

const char *weft_dump_after(weft_arena *arena, const weft_request *request, const char *schedule, const char *pass)
{
    const weft_plan *plan = weft_compile(arena, request, schedule);
    if (strcmp(pass, "lower") == 0)
        return plan->source;
    if (strcmp(pass, "tiles") == 0)
        return tile_programs(plan->build);
    weft_graph graph = {.stated = plan->build->pipeline->decisions};
    return weft_notate_pipeline(weft_run_passes(arena, request, graph, pass));
}
