/* Arrays lie within the workspace or within a block's shared memory, and those that are alive at once lie apart. Their
 * lives are worked out anew here, from the launches' arguments and from the statements. */
#include "lean/theory.h"

#define TERM(...) WEFT_TERM(t->pool, __VA_ARGS__)

typedef struct {
    const weft_buffer *buffer;
    const weft_term *start, *end; /* In bytes. */
    int first, last;              /* In the workspace: launches. */
} placed;

typedef WEFT_LIST(placed) placed_list;

static placed place_at(weft_theory *t, const weft_buffer *buffer, int64_t offset_bytes, int launch)
{
    const weft_term *start = weft_term_number(t->pool, offset_bytes);
    const weft_term *bytes = TERM(MUL, weft_term_number(t->pool, weft_element_count(t, buffer)),
                                  weft_term_number(t->pool, weft_types[buffer->type].bytes));
    return (placed){buffer, start, TERM(ADD, start, bytes), launch, launch};
}

static const weft_term *inside(weft_theory *t, const placed *a, int64_t bytes)
{
    return TERM(AND, TERM(LE, weft_term_number(t->pool, 0), a->start),
                TERM(LE, a->end, weft_term_number(t->pool, bytes)));
}

static const weft_term *apart(weft_theory *t, const placed *a, const placed *b)
{
    return TERM(OR, TERM(LE, a->end, b->start), TERM(LE, b->end, a->start));
}

static bool is_used_in(weft_ir *ir, weft_block block, const weft_buffer *buffer)
{
    WEFT_EACH (each, block) {
        const weft_stmt *s = *each;
        weft_exprs parts = weft_expressions_of(ir->arena, s);
        for (weft_expr_kind kind = WEFT_EXPR_LOAD; kind <= WEFT_EXPR_ADDRESS; kind++) {
            weft_exprs uses = weft_collect(ir, parts.items, parts.count, kind);
            WEFT_EACH (use, uses) {
                if ((*use)->buffer == buffer)
                    return true;
            }
        }
        if (s->buffer == buffer || is_used_in(ir, s->body, buffer) || is_used_in(ir, s->otherwise, buffer))
            return true;
    }
    return false;
}

/* Whether one run of the block may use both. It does not if they belong to the two sides of a branch that no loop
 * holds. */
static bool may_meet(weft_ir *ir, weft_block block, const weft_buffer *a, const weft_buffer *b)
{
    const weft_stmt *only = NULL;
    if (!is_used_in(ir, block, a) || !is_used_in(ir, block, b))
        return false;
    WEFT_EACH (each, block) {
        if (!is_used_in(ir, (weft_block){each, 1, 1}, a) && !is_used_in(ir, (weft_block){each, 1, 1}, b))
            continue;
        if (only || (*each)->kind != WEFT_STMT_IF || (*each)->value->has_memory)
            return true;
        only = *each;
    }
    return may_meet(ir, only->body, a, b) || may_meet(ir, only->otherwise, a, b);
}

void weft_state_shared_memory(weft_theory *t, const weft_function *function)
{
    placed_list list = {0};
    WEFT_EACH (buffer, function->shared) {
        weft_terms facts = {0};
        placed own = place_at(t, *buffer, (*buffer)->offset_bytes, 0);
        weft_term_conjuncts(t->arena, inside(t, &own, function->shared_bytes), &facts);
        WEFT_EACH (other, list) {
            if (may_meet(t->ir, function->body, other->buffer, own.buffer))
                WEFT_PUSH(t->arena, facts, apart(t, other, &own));
        }
        WEFT_PUSH(t->arena, list, own);
        weft_state_facts(t, weft_format(t->arena, "place_%s", own.buffer->name), facts);
    }
}

static void note_use(weft_theory *t, placed_list *list, placed use)
{
    WEFT_EACH (known, *list) {
        if (known->buffer == use.buffer && known->start == use.start) {
            known->last = use.last;
            return;
        }
    }
    WEFT_PUSH(t->arena, *list, use);
}

/* One that reaches into the slabs from outside is alive in all their launches, since those repeat. A launch that
 * follows another may start while that one runs. */
static void lengthen(const weft_plan *plan, placed *life)
{
    weft_slab_loop early = weft_slab_loop_of(plan, life->first), late = weft_slab_loop_of(plan, life->last);
    if (early.last != late.last) {
        life->first = early.first;
        life->last = late.last;
    }
    while (life->last + 1 < plan->launch_count && plan->launches[life->last + 1].follows)
        life->last++;
}

void weft_state_workspace(weft_theory *t)
{
    const weft_plan *plan = t->plan;
    placed_list list = {0};
    for (int launch = 0; launch < plan->launch_count; launch++) {
        const weft_function *f = plan->build->launches.items[launch].lowered.function;
        for (int k = 0; k < f->args.count; k++) {
            weft_place place = plan->launches[launch].args[k].place;
            if (f->args.items[k].buffer && place.param == WEFT_IN_WORKSPACE)
                note_use(t, &list,
                         place_at(t, f->args.items[k].buffer, weft_expr_evaluate(place.offset_bytes, NULL), launch));
        }
    }
    weft_open_section(t, "workspace", "## The temporaries lie in the workspace, and apart while they are alive");
    WEFT_EACH (each, list) {
        weft_terms facts = {0};
        lengthen(plan, each);
        weft_term_conjuncts(t->arena, inside(t, each, weft_expr_evaluate(plan->workspace_bytes, NULL)), &facts);
        for (const placed *other = list.items; other < each; other++)
            if (each->first <= other->last && other->first <= each->last)
                WEFT_PUSH(t->arena, facts, apart(t, other, each));
        weft_state_facts(t, weft_format(t->arena, "place_%s", each->buffer->name), facts);
    }
}
