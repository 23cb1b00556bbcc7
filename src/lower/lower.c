/* Picks the driver for a stage, and gathers what its function needs from outside. */
#include "lower/lowering.h"

void weft_place_axis(weft_lowering *l, int axis, const weft_expr *warp, const weft_expr *lane)
{
    const weft_choice *c = l->choice;
    const char *name = l->stage->axes[axis]->name;
    const weft_expr *repeat = weft_new_digit(l, weft_format(l->arena, "repeat_%s", name),
                                             c->tile[axis] / (c->threads[axis] * c->vector[axis]));
    const weft_expr *element = weft_new_digit(l, weft_format(l->arena, "next_%s", name), c->vector[axis]);
    const weft_expr *digits[] = {warp, repeat, lane, element};
    int64_t count;
    if (element->var)
        WEFT_PUSH(l->arena, l->vectors, element);
    l->places[axis] = weft_flat_index(l->ir, (weft_exprs){digits, 4, 4}, &count);
}

static void need_buffer(weft_lowering *l, const weft_buffer *buffer, bool written)
{
    if (buffer->space == WEFT_SPACE_TABLE) {
        WEFT_EACH (table, l->unit->tables) {
            if (*table == buffer)
                return;
        }
        WEFT_PUSH(l->arena, l->unit->tables, buffer);
    }
    if (buffer->space != WEFT_SPACE_GLOBAL)
        return;
    WEFT_EACH (arg, l->function->args) {
        if (arg->buffer == buffer && arg->plan.kind != WEFT_ARG_TENSOR_MAP) {
            arg->written |= written;
            return;
        }
    }
    weft_plan_arg plan = {.kind = buffer == l->pipeline->fault_flag ? WEFT_ARG_FAULT : WEFT_ARG_POINTER,
                          .place = buffer->place};
    WEFT_PUSH(l->arena, l->function->args, (weft_function_arg){plan, buffer, written, NULL});
}

static void need_value(weft_lowering *l, const weft_expr *e, weft_expr_map *seen)
{
    if (!e || weft_map_get(seen, e))
        return;
    weft_map_put(l->arena, seen, e, e);
    for (int k = 0; k < e->count; k++)
        need_value(l, e->args[k], seen);
    if (e->buffer)
        need_buffer(l, e->buffer, e->buffer == l->stage->relay);
    if (e->var && (e->var->role == WEFT_VAR_SIZE || e->var->role == WEFT_VAR_SCALAR)) {
        bool is_size = e->var->role == WEFT_VAR_SIZE;
        weft_plan_arg plan = {is_size ? WEFT_ARG_SIZE : WEFT_ARG_SCALAR,
                              {is_size ? 0 : e->var->position, NULL},
                              e->var->position,
                              NULL,
                              e->var->part};
        if (e->var->position < 0)
            plan = (weft_plan_arg){.kind = WEFT_ARG_SLAB};
        WEFT_PUSH(l->arena, l->function->args, (weft_function_arg){.plan = plan, .var = e->var});
    }
}

static void need_block(weft_lowering *l, weft_block block, weft_expr_map *seen)
{
    WEFT_EACH (each, block) {
        const weft_stmt *s = *each;
        const weft_expr *const roots[] = {s->offset, s->value, s->limit, s->step};
        for (int k = 0; k < WEFT_COUNT(roots); k++)
            need_value(l, roots[k], seen);
        if (s->buffer)
            need_buffer(l, s->buffer, true);
        need_block(l, s->body, seen);
        need_block(l, s->otherwise, seen);
    }
}

weft_lowered weft_lower_stage(const weft_pipeline *p, const weft_stage *stage, const weft_choice *choice,
                              weft_unit *unit)
{
    static void (*const drivers[])(weft_lowering *) = {weft_lower_simt, weft_lower_mma, weft_lower_wgmma};
    weft_arena *arena = p->ir->arena;
    weft_function *function = WEFT_NEW(arena, weft_function);
    *function = (weft_function){
        .threads = 1, .resident = choice->resident, .cluster = choice->cluster, .streams = choice->nontemporal};
    const weft_expr *zero = weft_int(p->ir, 0);
    weft_lowering l = {.pipeline = p,
                       .ir = p->ir,
                       .arena = arena,
                       .machine = &p->request->machine,
                       .stage = stage,
                       .choice = choice,
                       .unit = unit,
                       .function = function,
                       .remarks = {.arena = arena},
                       .frame = &(weft_frame){.block = &function->body},
                       .is_cpu = p->request->machine.dialect == WEFT_DIALECT_C,
                       .thread = zero,
                       .colleague = zero,
                       .shuffle_width = 1,
                       .stencil = choice->window > 1 ? weft_find_stencil(p, stage) : (weft_stencil){.axis = -1}};
    l.pace = (weft_pace){weft_new_digit(&l, "unroll", choice->tile_k ? 1 : choice->unroll),
                         zero,
                         weft_new_digit(&l, "run", choice->run),
                         0,
                         NULL,
                         false};
    if (l.pace.run->var)
        WEFT_PUSH(arena, l.vectors, l.pace.run);
    (l.is_cpu ? weft_lower_cpu : choice->fuse == WEFT_FUSE_BACK_TO_BACK ? weft_lower_chain : drivers[choice->unit])(&l);
    weft_divide_by_constants(&l);
    weft_convert_fields(&l);
    need_block(&l, function->body, &(weft_expr_map){0});
    return (weft_lowered){function, l.blocks, l.tiles, weft_text_string(&l.remarks), l.tile_program};
}
