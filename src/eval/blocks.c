/* The order of a tree's statements, as its loops and conditions have it. */
#include "eval/walk.h"

typedef struct course {
    walker *w;
    bool (*run)(walker *, const weft_statement *);
    int64_t max_iterations, iterations; /* The second are of the `while` loops in the outermost block at hand. */
} course;

static bool run_statements(course *c, const weft_tree_block *outer);

static bool run_for(course *c, const weft_tree_block *block)
{
    estimate lo = weft_walk(c->w, block->index->lo), hi = weft_walk(c->w, block->index->hi);
    if (is_undecided(lo) || is_undecided(hi))
        return false;
    for (int64_t up = lo.value.i, down = hi.value.i; up < hi.value.i; up++) {
        weft_walk_bind(c->w, block->index, (estimate){.value.i = block->is_reversed ? --down : up});
        if (!run_statements(c, block))
            return false;
    }
    return true;
}

static bool run_block(course *c, const weft_tree_block *block)
{
    if (block->kind == WEFT_BLOCK_FOR)
        return run_for(c, block);
    do {
        estimate holds = weft_walk(c->w, block->condition);
        if (is_undecided(holds) || !holds.value.i)
            return !is_undecided(holds);
        if (block->kind == WEFT_BLOCK_WHILE && c->max_iterations && c->iterations++ >= c->max_iterations)
            return true;
        if (!run_statements(c, block))
            return false;
    } while (block->kind == WEFT_BLOCK_WHILE);
    return true;
}

static bool run_statements(course *c, const weft_tree_block *outer)
{
    const weft_tree *tree = c->w->tree;
    for (int at = outer ? outer->first : 0; at < (outer ? outer->end : tree->statement_count);) {
        const weft_tree_block *block = weft_block_within(&tree->statements[at], outer);
        c->iterations = outer ? c->iterations : 0;
        if (!(block ? run_block(c, block) : c->run(c->w, &tree->statements[at])))
            return false;
        c->w->written_at = c->w->clock++;
        at = block ? block->end : at + 1;
    }
    return true;
}

bool weft_walk_blocks(walker *w, int64_t max_iterations, bool (*run)(walker *, const weft_statement *))
{
    return run_statements(&(course){w, run, max_iterations, 0}, NULL);
}
