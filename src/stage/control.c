/* Decides which regions the host counts. Any other gets a flag, and stages that set it: a `for` then runs as a `while`
 * does. So does each region around one with a flag, and the device never has to wait for the host. */
#include "stage/region.h"

static bool is_operation_of_host(const weft_expr *e)
{
    if (e->op >= WEFT_OP_LT && e->op <= WEFT_OP_SELECT)
        return true;
    return e->type == WEFT_I64 && (e->op == WEFT_OP_CAST || (e->op >= WEFT_OP_NEG && e->op <= WEFT_OP_MOD) ||
                                   e->op == WEFT_OP_MIN || e->op == WEFT_OP_MAX);
}

/* `room` is how many nodes it may still have. */
static bool host_can_count(const weft_region *region, const weft_expr *e, int *room)
{
    if (--*room < 0 || e->has_memory || e->has_loop || weft_types[e->type].is_float || e->type == WEFT_U64)
        return false;
    if (weft_host_knows(e))
        return true;
    const weft_region *counted = weft_region_of_turn(region, e->var);
    bool can = e->var ? !counted || !counted->flag : is_operation_of_host(e);
    for (int k = 0; can && k < e->count; k++)
        can = host_can_count(region, e->args[k], room);
    return can;
}

static const weft_buffer *new_scalar(weft_ir *ir, const char *name, weft_type type)
{
    return weft_new_twin(ir, &(weft_buffer){.name = name, .type = type});
}

/* Returns whether it has given any. */
static bool give_flags(weft_pipeline *p)
{
    bool has_given = false;
    WEFT_EACH (stage, p->stages) {
        bool holds_flag = false;
        for (weft_region *region = (*stage)->region; region; region = region->outer) {
            if (!region->flag && (holds_flag || !host_can_count(region, region->count, &(int){WEFT_MAX_COUNT_TERMS}))) {
                region->flag = new_scalar(p->ir, "condition", WEFT_I32);
                region->counter = region->turn ? new_scalar(p->ir, region->turn->name, WEFT_I64) : NULL;
                has_given = true;
            }
            holds_flag |= region->flag != NULL;
        }
    }
    return has_given;
}

/* The stage that sets the flag for the given turn. */
static weft_stage *start_turn(weft_ir *ir, const weft_region *region, const weft_expr *turn, weft_region *home)
{
    weft_stage *stage = WEFT_NEW(ir->arena, weft_stage);
    stage->loc = region->block->loc;
    stage->region = home;
    stage->stands_alone = home == region; /* The other stages read the counter as they start. */
    weft_add_store(ir, stage, region->flag, weft_lt(ir, turn, region->count));
    if (region->counter)
        weft_add_store(ir, stage, region->counter, turn);
    return stage;
}

void weft_control_regions(weft_pipeline *p)
{
    weft_ir *ir = p->ir;
    weft_stages old = p->stages;
    while (give_flags(p))
        continue;
    p->stages = (weft_stages){0};
    for (int at = 0; at < old.count; at++) {
        weft_region *region;
        for (int depth = 0; (region = weft_region_at(old.items[at], depth)); depth++)
            if (region->flag && region->count && (!at || weft_region_at(old.items[at - 1], depth) != region))
                WEFT_PUSH(ir->arena, p->stages, start_turn(ir, region, weft_int(ir, 0), region->outer));
        WEFT_PUSH(ir->arena, p->stages, old.items[at]);
        for (region = old.items[at]->region; region; region = region->outer) {
            if (!region->counter || (at + 1 < old.count && weft_region_at(old.items[at + 1], region->depth) == region))
                continue;
            const weft_expr *next = weft_addi(ir, weft_read(ir, region->counter, NULL, NULL), 1);
            WEFT_PUSH(ir->arena, p->stages, start_turn(ir, region, next, region));
        }
    }
}
