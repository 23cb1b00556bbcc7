/* Copies to shared memory in which each of the block's threads has a share: plain ones, and cp.async. */
#include "lower/tiles.h"

void weft_stage_operand(weft_tile_lowering *t, weft_operand operand, weft_tile_axis side, bool is_k_major, int padding)
{
    weft_lowering *l = t->l;
    weft_exprs reads = weft_collect(l->ir, &operand.value, 1, WEFT_EXPR_READ);
    const char *name =
        weft_format(l->arena, "staged_%s", reads.count ? reads.items[reads.count - 1]->buffer->name : "factor");
    weft_tile tile = {name, operand.value->type, WEFT_IN_SHARED, .sources = {operand.value}};
    weft_tile_axis fast = is_k_major ? WEFT_AXIS_K : side, slow = is_k_major ? side : WEFT_AXIS_K;
    tile.shape[side] = operand.points;
    tile.shape[WEFT_AXIS_K] = l->choice->tile_k / operand.steps;
    weft_repeat_layout(&tile.layout, WEFT_OFFSET, tile.shape[fast] + padding, fast, NULL);
    weft_repeat_layout(&tile.layout, WEFT_OFFSET, tile.shape[slow], slow, NULL);
    weft_new_tile(t, tile)->operand = operand;
}

/* Neighbouring threads take neighbouring runs. */
weft_cut weft_cut_into_runs(weft_lowering *l, const weft_tile_op *load, int length, int total)
{
    weft_ir *ir = l->ir;
    int threads = l->function->threads;
    int width = WEFT_MIN(length & -length, load->ring->copy->most_bytes / weft_types[load->result->type].bytes);
    while (width > 1 && total / width < threads && load->ring->copy->completion == WEFT_IN_ORDER)
        width /= 2;
    const weft_expr *turn = weft_new_digit(l, "turn", (total / width + threads - 1) / threads);
    const weft_expr *element = weft_new_digit(l, "element", width);
    if (element->var)
        WEFT_PUSH(l->arena, l->vectors, element);
    const weft_expr *item = weft_add(ir, weft_muli(ir, turn, threads), l->thread);
    return (weft_cut){weft_divi(ir, item, length / width),
                      weft_add(ir, weft_muli(ir, weft_modi(ir, item, length / width), width), element),
                      weft_lti(ir, item, total / width)};
}

/* The runs are those of the operand as it lies in memory. */
static weft_share share_out(const weft_tile_lowering *t, const weft_tile_op *load)
{
    weft_lowering *l = t->l;
    const weft_held_tile *held = weft_held(load->result);
    const weft_operand *operand = &held->operand;
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    int depth = held->tile.shape[WEFT_AXIS_K];
    weft_cut cut = weft_cut_into_runs(l, load, operand->dense_axis < 0 ? depth : c->tile[operand->dense_axis],
                                      operand->points * depth);
    const weft_expr *first = cut.place, *rest = cut.row, *index = first, *values[WEFT_MAX_AXES + 1];
    const weft_var *vars[WEFT_MAX_AXES + 1];
    for (int k = operand->axis_count - 1; k >= 0; k--) {
        int axis = operand->axes[k];
        vars[k] = l->locals[axis];
        values[k] = axis == operand->dense_axis ? first : weft_modi(ir, rest, c->tile[axis]);
        rest = axis == operand->dense_axis ? rest : weft_divi(ir, rest, c->tile[axis]);
    }
    if (operand->dense_axis >= 0)
        index = weft_modi(ir, rest, depth);
    const weft_expr *point = weft_int(ir, 0);
    for (int k = 0; k < operand->axis_count; k++)
        point = weft_add(ir, weft_muli(ir, point, c->tile[operand->axes[k]]), values[k]);
    const weft_expr *at =
        weft_add(ir, weft_lower(l, t->range.lo),
                 weft_add(ir, weft_muli(ir, load->k_block, c->tile_k), weft_muli(ir, index, operand->steps)));
    vars[operand->axis_count] = t->range.index;
    values[operand->axis_count] = at;
    /* A matrix instruction takes whole K blocks, so it needs zeros past the end. */
    return (weft_share){weft_substitute(ir, operand->value, operand->axis_count + 1, vars, values),
                        t->instruction ? weft_lt(ir, at, weft_lower(l, t->range.hi)) : weft_truth(ir, true),
                        weft_load_if(ir, held->buffer, weft_offset_in_tile(ir, &held->tile, load->slot, point, index),
                                     cut.exists, weft_zero(ir, operand->value->type))};
}

static const weft_expr *fetch_share(weft_lowering *l, const weft_share *s)
{
    if (s->value->kind == WEFT_EXPR_READ)
        return weft_fetch(l, weft_guarded_load(l, s->value, s->mask));
    return weft_select(l->ir, s->mask, weft_lower(l, s->value), weft_zero(l->ir, s->value->type));
}

static bool copy_async(weft_lowering *l, const weft_copy_op *copy, const weft_share *s)
{
    weft_ir *ir = l->ir;
    const weft_expr *load = s->value->kind == WEFT_EXPR_READ ? weft_guarded_load(l, s->value, s->mask) : NULL;
    if (!load || load->kind != WEFT_EXPR_LOAD || load->buffer->space != WEFT_SPACE_GLOBAL ||
        (load->count > 1 && load->args[2] != weft_zero(ir, load->type)))
        return false;
    const weft_expr *zero = weft_int(ir, 0), *always = weft_truth(ir, true), *to = s->to;
    weft_run from_run, to_run;
    if (weft_find_run(l, load, &from_run) && weft_find_run(l, to, &to_run) && to_run.width >= from_run.width)
        to = weft_at(ir, to, from_run.digit, weft_muli(ir, from_run.piece, from_run.width));
    else
        from_run = (weft_run){zero, zero, 1, load};
    int bytes = from_run.width * weft_types[load->type].bytes;
    if (bytes < copy->least_bytes)
        return false;
    weft_frame *outer = weft_open_runs(l, weft_digits_of(l, WEFT_ARGS(load, s->to)), &from_run);
    const weft_expr *from = from_run.load, *exists = from->count > 1 ? from->args[1] : always;
    weft_open_if(l, to->count > 1 ? to->args[1] : always);
    weft_put_call(
        l, weft_format(l->arena, "weft_cp_async<%d>", bytes),
        WEFT_ARGS(weft_address(ir, to->buffer, to->args[0]), weft_address(ir, from->buffer, from->args[0]), exists));
    weft_close(l, outer);
    return true;
}

void weft_copy_share(weft_lowering *l, const weft_tile_op *op, weft_share s)
{
    weft_held_tile *held = weft_held(op->result);
    if (op->ring->copy->completion == WEFT_BY_GROUP && copy_async(l, op->ring->copy, &s))
        return;
    const weft_expr *value = fetch_share(l, &s);
    if (op->kind == WEFT_TILE_LOAD) { /* Also what cp.async cannot take, such as a value that is worked out. */
        weft_put_store(l, s.to, value);
        return;
    }
    bool is_kept = value->kind == WEFT_EXPR_LOAD && value->buffer->space == WEFT_SPACE_REGISTER;
    held->prefetched = is_kept ? value : weft_keep(l, "ahead", value);
    held->destination = s.to;
}

void weft_copy_by_threads(weft_tile_lowering *t, const weft_tile_op *op)
{
    const weft_held_tile *held = weft_held(op->result);
    if (op->kind == WEFT_TILE_DEPOSIT)
        weft_put_store(t->l, held->destination, held->prefetched);
    else
        weft_copy_share(t->l, op, share_out(t, op));
}
