/* Regions as the tree's blocks give them, and their segments. */
#include "stage/region.h"
#include "stage/translate.h"

#include <string.h>

enum { GUESSED_TURNS = 121 }; /* Of a loop that data ends. It leaves one turn over, however many are taken at once. */

const weft_var *weft_new_turn(weft_ir *ir, const weft_region *region)
{
    const weft_expr *end = region->count->has_memory ? weft_int(ir, region->count->most) : region->count;
    weft_var *turn = (weft_var *)weft_new_index(ir, region->block->index->name, WEFT_VAR_SCALAR, weft_int(ir, 0), end);
    turn->position = -1;
    return turn;
}

const weft_region *weft_region_of_turn(const weft_region *within, const weft_var *var)
{
    while (within && (!var || within->turn != var))
        within = within->outer;
    return within;
}

static void count_turns(weft_translator *t, weft_region *region)
{
    weft_ir *ir = t->ir;
    const weft_variable *index = region->block->index;
    const weft_expr *lo = weft_translate_node(t, index->lo).value, *hi = weft_translate_node(t, index->hi).value;
    region->count = weft_sub(ir, hi, lo);
    if (region->count->kind == WEFT_EXPR_OP && !region->count->exact)
        region->count = weft_select(ir, weft_lt(ir, lo, hi), region->count, weft_int(ir, 0));
    region->turn = weft_new_turn(ir, region);
    t->variables[index->id] = region->block->is_reversed ? weft_sub(ir, weft_addi(ir, hi, -1), region->turn->expr)
                                                         : weft_add(ir, lo, region->turn->expr);
}

weft_region *weft_enter_block(weft_translator *t, weft_region *last, const weft_tree_block *block)
{
    for (weft_region *open = last; open; open = open->outer)
        if (open->block == block)
            return open;
    if (!block)
        return NULL;
    weft_region *region = WEFT_NEW(t->ir->arena, weft_region);
    *region = (weft_region){.block = block, .outer = weft_enter_block(t, last, block->outer)};
    region->depth = region->outer ? region->outer->depth + 1 : 0;
    if (block->kind == WEFT_BLOCK_FOR)
        count_turns(t, region);
    else if (block->kind == WEFT_BLOCK_IF)
        region->count = weft_convert(t->ir, WEFT_I64, weft_translate_node(t, block->condition).value);
    else
        region->flag = t->buffers[block->condition->tensor->id];
    return region;
}

int weft_segment_end(weft_stages stages, int first)
{
    int end = first + 1;
    while (end < stages.count && stages.items[end]->region == stages.items[first]->region &&
           !stages.items[end]->stands_alone && !stages.items[first]->stands_alone)
        end++;
    return end;
}

static void carry(const weft_buffer *buffer)
{
    if (buffer->space == WEFT_SPACE_GLOBAL && buffer->place.param == WEFT_IN_WORKSPACE)
        ((weft_buffer *)buffer)->place.param = WEFT_CARRIED;
}

void weft_find_carried(weft_pipeline *p)
{
    weft_ir *ir = p->ir;
    weft_expr_map homes = {0}; /* From a buffer's ADDRESS of 0 to the first stage of a segment that touches it. */
    for (int at = 0, first = 0, end = 0; at < p->stages.count; at++) {
        const weft_stage *stage = p->stages.items[at];
        first = at == end ? at : first;
        end = at == end ? weft_segment_end(p->stages, at) : end;
        weft_exprs accesses = weft_stage_find(ir, stage, WEFT_EXPR_READ);
        WEFT_EACH (store, stage->stores)
            WEFT_PUSH(ir->arena, accesses, weft_address(ir, store->buffer, weft_int(ir, 0)));
        WEFT_EACH (access, accesses) {
            const weft_expr *key = weft_address(ir, (*access)->buffer, weft_int(ir, 0));
            const weft_stage *home = weft_map_get(&homes, key);
            if (!home)
                weft_map_put(ir->arena, &homes, key, p->stages.items[first]);
            else if (home != p->stages.items[first])
                carry((*access)->buffer);
        }
        for (const weft_region *region = stage->region; at == first && region; region = region->outer) {
            weft_exprs reads = weft_collect(ir, &region->count, region->count != NULL, WEFT_EXPR_READ);
            WEFT_EACH (read, reads)
                carry((*read)->buffer);
        }
    }
}

weft_buffer *weft_new_twin(weft_ir *ir, const weft_buffer *array)
{
    weft_buffer *twin = weft_new_temporary(ir, array->name, array->type, array->rank, array->dims);
    memcpy(twin->edges, array->edges, sizeof twin->edges);
    carry(twin);
    return twin;
}

void weft_run_on_segments(weft_pipeline *p, void (*pass)(weft_pipeline *))
{
    weft_stages all = p->stages;
    if (!p->request->tree->block) {
        pass(p);
        return;
    }
    for (int first = 0, end; first < all.count; first = end) {
        weft_region *region = all.items[first]->region;
        end = weft_segment_end(all, first);
        p->stages = (weft_stages){all.items + first, end - first, end - first};
        p->stages.items = weft_copy(p->ir->arena, p->stages.items, (size_t)p->stages.count, sizeof(weft_stage *));
        if (!all.items[first]->stands_alone || pass == weft_tidy_stages)
            pass(p);
        WEFT_EACH (stage, p->stages) {
            (*stage)->region = region;
            WEFT_PUSH(p->ir->arena, p->earlier, *stage);
        }
    }
    p->stages = p->earlier;
    p->earlier = (weft_stages){0};
}

static const weft_expr *guess_rule(void *data, const weft_expr *e)
{
    weft_ir *ir = data;
    bool is_given = e->kind == WEFT_EXPR_READ || (e->var && e->var->role == WEFT_VAR_SCALAR && !e->var->hi);
    return is_given ? weft_convert(ir, e->type, weft_int(ir, GUESSED_TURNS)) : NULL;
}

static double guess_turns(const weft_pipeline *p, const weft_expr *count)
{
    return (double)weft_typical(p,
                                weft_rewrite(&(weft_rewriter){.ir = p->ir, .rule = guess_rule, .data = p->ir}, count));
}

double weft_typical_turns(const weft_pipeline *p, const weft_region *region)
{
    if (!region)
        return 1;
    double own = !weft_repeats(region) ? 1 : !region->count ? GUESSED_TURNS : guess_turns(p, region->count);
    return own * weft_typical_turns(p, region->outer);
}

double weft_typical_runs(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_region *region = stage->region;
    if (!stage->swaps)
        return weft_typical_turns(p, region);
    bool is_even = region->count && weft_is_const(region->count) && region->count->value.i % 2 == 0;
    return is_even ? 0 : weft_typical_turns(p, region->outer);
}

const weft_expr *weft_fixed_turns(weft_ir *ir, const weft_region *region)
{
    const weft_expr *turns = weft_int(ir, 1);
    for (; region; region = region->outer)
        if (region->count && weft_host_knows(region->count))
            turns = weft_mul(ir, turns, weft_max(ir, region->count, weft_int(ir, 0)));
    return turns;
}
