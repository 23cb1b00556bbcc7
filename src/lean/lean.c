/* Puts the file together. */
#include "lean/theory.h"

#include <inttypes.h>

extern const char weft_lean_checker[], weft_lean_laws[], weft_lean_preface[];

const weft_plan *weft_compile_for_proofs(weft_arena *arena, const weft_request *request, const char *schedule)
{
    const weft_tree *tree = request->tree;
    if (tree->block)
        weft_throw_at(arena, WEFT_ERR_ARGUMENT, tree->block->loc, "the proofs do not cover '%s'",
                      weft_block_keyword(tree->block));
    if (tree->size_count)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the proofs are for fixed sizes, and %s is dynamic: give it a value",
                   tree->size_names[0]);
    weft_request *logging = weft_copy(arena, request, 1, sizeof *request);
    logging->log = WEFT_NEW(arena, weft_rewrite_log);
    const weft_plan *plan = weft_compile(arena, logging, schedule);
    plan->build->pipeline->ir->log = NULL;
    return plan;
}

static void state_launch(weft_theory *t, int launch)
{
    const weft_plan_launch *planned = &t->plan->launches[launch];
    const char *group = weft_format(t->arena, "launch%d", launch + 1);
    if (weft_expr_evaluate(planned->blocks, NULL) <= 0)
        return;
    weft_open_section(t, group, "## %s: each access lies in its array, and each variable in its range", planned->entry);
    weft_state_accesses(t, launch);
    weft_open_section(t, group, "## %s: each operation is in its range, and so none wraps", planned->entry);
    weft_state_ranges(t, launch);
}

static void put_list(weft_text *text, const char *heading, weft_strings items)
{
    if (items.count)
        weft_append(text, "\n%s\n", heading);
    WEFT_EACH (item, items) {
        weft_append(text, "- ");
        weft_append_wrapped(text, *item, "", "  ");
        weft_append(text, "\n");
    }
}

static void put_parameters(weft_text *text, const weft_tree *tree)
{
    for (int k = 0; k < tree->param_count; k++) {
        const weft_tensor *param = tree->tensors[k];
        weft_append(text, "    %s: %s", param->name, weft_types[param->type].name);
        for (int d = 0; d < param->rank; d++)
            weft_append(text, "%s%" PRId64, d ? "," : "[", param->dims[d]->value.i);
        weft_append(text, "%s\n", param->rank ? "]" : "");
    }
}

static weft_strings notes_on(weft_arena *arena, const weft_theorems *theorems)
{
    weft_strings notes = {0};
    WEFT_EACH (what, theorems->left_out)
        WEFT_PUSH(arena, notes, weft_format(arena, "no theorem covers %s", *what));
    WEFT_EACH (name, theorems->uncertified)
        WEFT_PUSH(arena, notes,
                  weft_format(arena, "no proof of %s was found, so Lean may well reject the file", *name));
    return notes;
}

weft_theorems weft_state_theorems(const weft_plan *plan)
{
    const weft_pipeline *p = plan->build->pipeline;
    const weft_tree *tree = p->request->tree;
    weft_arena *arena = p->ir->arena;
    weft_term_pool pool = {.arena = arena};
    weft_theory t = {
        .arena = arena, .ir = p->ir, .plan = plan, .request = p->request, .pool = &pool, .out.arena = arena};
    for (int launch = 0; launch < plan->launch_count; launch++)
        state_launch(&t, launch);
    weft_open_section(&t, "printer", "## The offsets of whole vectors are in their ranges too");
    weft_state_printer_ranges(&t);
    weft_state_workspace(&t);
    for (int param = 0; param < tree->param_count; param++)
        if (tree->tensors[param]->is_output)
            weft_state_writes(&t, param);
    weft_open_section(&t, "simplifier", "## Each rewrite of an integer keeps its value");
    weft_state_rewrites(&t, p->request->log);

    weft_text text = {.arena = arena};
    const char *name = weft_lean_name(arena, tree->name);
    weft_append(&text, "/-\n%d theorems about Weft's plan for the kernel %s. Check them with `lean %s.lean`.\n\n",
                t.result.count, tree->name, tree->name);
    put_parameters(&text, tree);
    weft_append(&text, "\n%s\n%s", plan->schedule, weft_lean_preface);
    put_list(&text, "For this plan, no theorem covers:", t.result.left_out);
    put_list(&text, "Weft found no proof of these, so Lean is left to try. If it fails, the plan may be wrong:",
             t.result.uncertified);
    weft_append(&text, "-/\n%s\n%s\n/-! # The plan -/\n\nnamespace %s\nopen Weft\n%s\nend %s\n", weft_lean_checker,
                weft_lean_laws, name, weft_text_string(&t.out), name);
    t.result.text = text.bytes;
    t.result.notes = notes_on(arena, &t.result);
    return t.result;
}
