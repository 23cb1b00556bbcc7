/* `for`, `while` and `if`. Bounds and conditions that may change are stored first, by statements of their own. */
#include "lang/elab.h"

typedef WEFT_LIST(array *) arrays;

static arrays undefined_outputs(elab *e)
{
    arrays found = {0};
    for (const scope *s = e->kernel_scope; s; s = s->outer, e->work++)
        if (s->value.array && !s->value.array->is_defined)
            WEFT_PUSH(e->arena, found, s->value.array);
    return found;
}

/* Gives those that have been defined, and makes all undefined again. */
static bool *take_definitions(elab *e, arrays outputs)
{
    bool *were_defined = WEFT_NEW_ARRAY(e->arena, bool, outputs.count);
    for (int k = 0; k < outputs.count; k++) {
        were_defined[k] = outputs.items[k]->is_defined;
        outputs.items[k]->is_defined = false;
    }
    return were_defined;
}

static weft_tree_block *open_block(elab *e, weft_block_kind kind, weft_loc loc)
{
    int nesting = 0;
    for (const weft_tree_block *outer = e->block; outer; outer = outer->outer)
        if (++nesting == WEFT_MAX_NESTING)
            REFUSE(e, loc, "with calls expanded, blocks may be nested at most %d deep", WEFT_MAX_NESTING);
    weft_tree_block *block = WEFT_NEW(e->arena, weft_tree_block);
    *block = (weft_tree_block){.kind = kind, .loc = loc, .outer = e->block, .first = e->statements.count};
    e->block = block;
    return block;
}

static void close_block(elab *e, weft_tree_block *block)
{
    block->end = e->statements.count;
    e->block = block->outer;
}

static value truth_of(elab *e, const term *condition)
{
    const term *zero = &(term){.kind = TERM_NUMBER, .loc = condition->loc, .type = WEFT_I64};
    e->indices.count = 0;
    value v = weft_elab_scalar(e, weft_elab_term(e, NULL, condition));
    if (!(v.traits & TRAIT_BOOL) || v.stored == WEFT_BOOL)
        v = weft_elab_builtin(e, &(term){.kind = TERM_OPERATOR, .loc = condition->loc, .name = "!=", .count = 2},
                              (value[]){v, weft_elab_term(e, NULL, zero)});
    return scalar_value(weft_elab_convert(e, v, WEFT_I32), false);
}

static void elaborate_for(elab *e, const line *written)
{
    const term *range = written->source;
    if (strcmp(range->name, "_") != 0 &&
        (weft_elab_find(e, e->kernel_scope, range, false) || weft_elab_symbol(e, range->name)->is_size))
        REFUSE(e, range->loc, "'%s' is declared twice", range->name);
    const weft_node *bounds[2];
    for (int k = 0; k < 2; k++) {
        e->indices.count = 0;
        const weft_node *bound = weft_elab_whole(e, weft_elab_term(e, NULL, range->parts[k]), "a bound");
        bounds[k] = weft_elab_steady(e, k ? "end" : "start", scalar_value(bound, false)).node;
    }
    index_facts *index = weft_elab_variable(e, range->name, range->loc, WEFT_I64);
    index->variable.lo = bounds[0];
    index->variable.hi = bounds[1];
    ((node_facts *)index->node)->is_steady = true;

    const scope *outer = e->kernel_scope;
    weft_tree_block *block = open_block(e, WEFT_BLOCK_FOR, written->loc);
    block->index = &index->variable;
    block->is_reversed = range->is_reversed;
    e->kernel_scope = weft_elab_declare(e, outer, range->name, scalar_value(index->node, false));
    weft_elab_lines(e, written->body);
    e->kernel_scope = outer;
    close_block(e, block);
}

static void elaborate_while(elab *e, const line *written)
{
    array *goes_on = weft_elab_temporary(e, written->loc, "condition", truth_of(e, written->source));
    weft_tree_block *block = open_block(e, WEFT_BLOCK_WHILE, written->loc);
    block->condition = weft_elab_read_scalar(e, written->loc, goes_on).node;
    weft_elab_lines(e, written->body);
    weft_elab_copy(e, written->loc, goes_on, truth_of(e, written->source));
    close_block(e, block);
}

/* A condition that is known leaves no block. */
static void elaborate_branch(elab *e, weft_loc loc, const weft_node *condition, lines body)
{
    weft_tree_block *block = is_integer_constant(condition, 1) ? NULL : open_block(e, WEFT_BLOCK_IF, loc);
    weft_elab_lines(e, body);
    if (!block)
        return;
    block->condition = condition;
    e->statements.count = is_integer_constant(condition, 0) ? block->first : e->statements.count;
    close_block(e, block);
}

static void elaborate_if(elab *e, const line *written, arrays outputs)
{
    weft_loc loc = written->loc;
    const weft_node *holds = weft_elab_steady(e, "condition", truth_of(e, written->source)).node;
    const weft_node *no = weft_elab_constant(e, loc, WEFT_I32, (weft_number){0});
    elaborate_branch(e, loc, holds, written->body);
    const bool *by_first = take_definitions(e, outputs);
    elaborate_branch(e, loc, weft_elab_pair(e, loc, WEFT_OP_EQ, holds, no), written->otherwise);
    for (int k = 0; k < outputs.count; k++)
        outputs.items[k]->is_defined &= by_first[k];
}

void weft_elab_lines(elab *e, lines body)
{
    const scope *outer = e->kernel_scope;
    WEFT_EACH (written, body) {
        arrays outputs = written->kind == LINE_WRITE ? (arrays){0} : undefined_outputs(e);
        if (written->kind == LINE_IF) {
            elaborate_if(e, written, outputs);
        } else if (written->kind != LINE_WRITE) {
            (written->kind == LINE_FOR ? elaborate_for : elaborate_while)(e, written);
            take_definitions(e, outputs);
        } else if (!weft_elab_whole_arrays(e, written)) {
            weft_elab_statement(e, written);
        }
    }
    e->kernel_scope = outer;
}
