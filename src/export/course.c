/* A launcher's launches, in the loops of their slabs and regions. A place that is swapped is a variable. */
#include "export/launcher.h"

#include <string.h>

/* The number of the first argument of a swap that has the place, among those of all launches; or -1. */
static int swapped_number(const weft_plan *plan, weft_place place)
{
    for (int k = 0, number = 0; k < plan->launch_count; k++) {
        const weft_plan_launch *launch = &plan->launches[k];
        for (const weft_plan_arg *arg = launch->args; launch->swaps && arg < launch->args + launch->arg_count; arg++) {
            if (arg->kind != WEFT_ARG_POINTER)
                continue;
            if (arg->place.param == place.param && arg->place.offset_bytes == place.offset_bytes)
                return number;
            number++;
        }
    }
    return -1;
}

const char *weft_spell_place(const weft_launcher *l, weft_place place)
{
    int number = swapped_number(l->plan, place);
    return number < 0 ? weft_spell_home(l, place) : weft_format(l->arena, "place%d", number);
}

/* Its two variables, as arguments. NULL for an empty array. */
static const char *spell_swap(const weft_launcher *l, int position)
{
    const weft_plan_launch *launch = &l->plan->launches[position];
    weft_text text = {.arena = l->arena};
    for (int k = 0; launch->swaps && !weft_is_int(launch->blocks, 0) && k < launch->arg_count; k++)
        if (launch->args[k].kind == WEFT_ARG_POINTER)
            weft_append(&text, "%s&%s", text.length ? ", " : "", weft_spell_place(l, launch->args[k].place));
    return text.bytes;
}

static const weft_plan_region *innermost_region(const weft_plan *plan, int position)
{
    const weft_plan_region *found = NULL;
    for (int k = 0; k < plan->region_count; k++)
        found = plan->regions[k].first <= position && position < plan->regions[k].end ? &plan->regions[k] : found;
    return found;
}

/* The first launch of its region that swaps the same two. */
static int first_alike(const weft_launcher *l, int position)
{
    const weft_plan_region *region = innermost_region(l->plan, position);
    int k = region->first;
    while (innermost_region(l->plan, k) != region || !spell_swap(l, k) ||
           strcmp(spell_swap(l, k), spell_swap(l, position)) != 0)
        k++;
    return k;
}

bool weft_records_graphs(const weft_launcher *l)
{
    bool has_loop = false;
    for (int k = 0; k < l->plan->region_count; k++)
        has_loop |= !l->plan->regions[k].count && l->plan->regions[k].repeats;
    return has_loop && l->dialect == WEFT_DIALECT_CUDA;
}

static bool is_first_swap(const weft_launcher *l, const weft_plan_region *region, int position)
{
    return spell_swap(l, position) && innermost_region(l->plan, position) == region &&
           first_alike(l, position) == position;
}

/* Whether the launch is the first swap of two places that one turn of the region leaves swapped. */
static bool stays_swapped(const weft_launcher *l, const weft_plan_region *region, int position)
{
    bool is_odd = false;
    for (int k = position; is_first_swap(l, region, position) && k < region->end; k++)
        is_odd ^= spell_swap(l, k) && first_alike(l, k) == position;
    return is_odd && region->repeats;
}

static void open_node(weft_text *out, const weft_launcher *l, const weft_plan_region *region)
{
    bool swaps = false;
    int number = (int)(region - l->plan->regions);
    for (int k = region->first; k < region->end; k++)
        swaps |= stays_swapped(l, region, k);
    weft_append(out,
                "    weft_host_region region%d = {(int *)((char *)workspace + %s), %s, %d, %d};\n"
                "    while (weft_host_goes_on(&course, &region%d, &error)) {\n",
                number, weft_spell_size(l, region->flag_bytes),
                region->repeats && l->plan->fault_count ? "flag" : "NULL", region->repeats, swaps, number);
}

static void close_node(weft_text *out, const weft_launcher *l, const weft_plan_region *region)
{
    weft_append(out, "    while (weft_host_copies_back(&course, &region%d, &error)) {\n",
                (int)(region - l->plan->regions));
    for (int k = region->first; k < region->end; k++)
        if (stays_swapped(l, region, k))
            weft_put_launch(out, l, k);
    weft_append(out, "    }\n");
}

static void open_region(weft_text *out, const weft_launcher *l, const weft_plan_region *region)
{
    if (region->count) {
        weft_append(out, "    for (int64_t turn%d = 0; !error && turn%d < %s; turn%d++) {\n", region->depth,
                    region->depth, weft_spell_size(l, region->count), region->depth);
        return;
    }
    if (weft_records_graphs(l)) {
        open_node(out, l, region);
        return;
    }
    const char *queue = l->dialect == WEFT_DIALECT_C        ? ""
                        : l->dialect == WEFT_DIALECT_OPENCL ? "program, "
                                                            : "stream, ";
    weft_append(out, "    %s (weft_host_is_set(%sworkspace, %s, &error)", region->repeats ? "while" : "if", queue,
                weft_spell_size(l, region->flag_bytes));
    if (region->repeats && l->plan->fault_count)
        weft_append(out, " && !weft_host_is_set(%sflag, 0, &error) && !error", queue);
    weft_append(out, ") {\n");
}

static void close_region(weft_text *out, const weft_launcher *l, const weft_plan_region *region)
{
    weft_append(out, "    }\n");
    for (int k = region->first; k < region->end; k++) {
        if (!is_first_swap(l, region, k))
            continue;
        weft_append(out, "    if (is_swapped%d) {\n    weft_host_swap(%s, &is_swapped%d);\n", k, spell_swap(l, k), k);
        weft_put_launch(out, l, k);
        weft_append(out, "    }\n");
    }
    if (!region->count && weft_records_graphs(l))
        close_node(out, l, region);
}

static void declare_swaps(weft_text *out, const weft_launcher *l)
{
    const weft_plan *plan = l->plan;
    for (int k = 0, number = 0; k < plan->launch_count; k++) {
        const weft_plan_launch *launch = &plan->launches[k];
        for (const weft_plan_arg *arg = launch->args; launch->swaps && arg < launch->args + launch->arg_count; arg++)
            if (arg->kind == WEFT_ARG_POINTER && swapped_number(plan, arg->place) == number++)
                weft_append(out, "    weft_host_arg place%d = %s;\n", number - 1, weft_spell_home(l, arg->place));
        if (spell_swap(l, k) && first_alike(l, k) == k)
            weft_append(out, "    int is_swapped%d = 0;\n", k);
    }
}

void weft_put_course(weft_text *out, const weft_launcher *l)
{
    const weft_plan *plan = l->plan;
    declare_swaps(out, l);
    if (weft_records_graphs(l))
        weft_append(out, "    weft_host_course course = {stream};\n");
    for (int k = 0; k < plan->launch_count; k++) {
        for (int r = 0; r < plan->region_count; r++)
            if (plan->regions[r].first == k)
                open_region(out, l, &plan->regions[r]);
        for (int last = k; last < plan->launch_count; last++)
            if (plan->launches[last].slabs && plan->launches[last].slab_launches == last + 1 - k)
                weft_append(out, "    for (int64_t slab = 0; !error && slab < %s; slab++) {\n",
                            weft_spell_size(l, plan->launches[last].slabs));
        if (spell_swap(l, k))
            weft_append(out, "    if (%s > 0)\n        weft_host_swap(%s, &is_swapped%d);\n",
                        weft_spell_size(l, plan->launches[k].blocks), spell_swap(l, k), first_alike(l, k));
        else
            weft_put_launch(out, l, k);
        weft_append(out, "%s", plan->launches[k].slabs ? "    }\n" : "");
        for (int r = plan->region_count - 1; r >= 0; r--)
            if (plan->regions[r].end == k + 1)
                close_region(out, l, &plan->regions[r]);
    }
}
