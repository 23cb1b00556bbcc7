/* A plan's regions, and the way in which its launches get their turns. */
#include "compile/launches.h"
#include "stage/notation.h"
#include "stage/region.h"

#include <string.h>

/* The turn of a region with a flag is not passed, but loaded as the function starts. */
static void load_turn(weft_ir *ir, weft_function *f, weft_function_arg *arg, const weft_region *region)
{
    weft_stmt let = {.kind = WEFT_STMT_LET, .var = arg->var, .value = weft_load(ir, region->counter, weft_int(ir, 0))};
    *arg = (weft_function_arg){{.kind = WEFT_ARG_POINTER, .place = region->counter->place}, .buffer = region->counter};
    WEFT_PUSH(ir->arena, f->body, NULL);
    memmove(f->body.items + 1, f->body.items, (size_t)(f->body.count - 1) * sizeof(weft_stmt *));
    f->body.items[0] = weft_copy(ir->arena, &let, 1, sizeof let);
}

void weft_pass_turns(const weft_build *build)
{
    WEFT_EACH (launch, build->launches) {
        weft_function *f = launch->lowered.function;
        WEFT_EACH (arg, f->args) {
            const weft_region *region = weft_region_of_turn(weft_stage_of(build, launch)->region, arg->var);
            if (region && region->flag)
                load_turn(build->pipeline->ir, f, arg, region);
            else if (region)
                arg->plan = (weft_plan_arg){.kind = WEFT_ARG_TURN, .size = region->depth};
        }
    }
}

static const weft_expr *offset_of(const weft_build *build, const weft_plan_launch *launches, const weft_buffer *buffer)
{
    for (int k = 0;; k++)
        for (int a = 0; a < launches[k].arg_count; a++)
            if (build->launches.items[k].lowered.function->args.items[a].buffer == buffer)
                return launches[k].args[a].place.offset_bytes;
}

static const weft_region *region_at(const weft_build *build, int launch, int depth)
{
    bool exists = launch >= 0 && launch < build->launches.count;
    return exists ? weft_region_at(weft_stage_of(build, &build->launches.items[launch]), depth) : NULL;
}

void weft_list_regions(const weft_build *build, weft_plan_launch *launches, weft_plan *plan)
{
    WEFT_LIST(weft_plan_region) list = {0};
    for (int k = 0; k < build->launches.count; k++) {
        const weft_region *region;
        launches[k].swaps = weft_stage_of(build, &build->launches.items[k])->swaps;
        for (int depth = 0; (region = region_at(build, k, depth)); depth++) {
            if (region_at(build, k - 1, depth) == region)
                continue;
            weft_plan_region made = {k,
                                     k,
                                     depth,
                                     region->flag ? NULL : region->count,
                                     region->turn,
                                     region->flag ? offset_of(build, launches, region->flag) : NULL,
                                     weft_repeats(region),
                                     !region->count};
            while (region_at(build, made.end, depth) == region)
                made.end++;
            WEFT_PUSH(build->pipeline->ir->arena, list, made);
        }
    }
    plan->regions = list.items;
    plan->region_count = list.count;
}

const char *weft_explain_regions(const weft_build *build, const weft_plan *plan)
{
    weft_ir *ir = build->pipeline->ir;
    weft_text text = {.arena = ir->arena};
    for (int k = 0; k < plan->region_count; k++) {
        const weft_plan_region *own = &plan->regions[k];
        const weft_tree_block *block = region_at(build, own->first, own->depth)->block;
        weft_append(&text, "the '%s' of line %d: ", weft_block_keyword(block), weft_line_of(block->loc));
        if (own->end - own->first == 1)
            weft_append(&text, "launch %d runs ", own->end);
        else
            weft_append(&text, "launches %d to %d run ", own->first + 1, own->end);
        if (own->count)
            weft_append(&text, "%s times\n", weft_notate(ir, own->count));
        else
            weft_append(&text, "%s a flag on the device is set\n", own->repeats ? "while" : "if");
    }
    return weft_text_string(&text);
}
