/* Back-to-back products on the matrix units, as a tile program:
 *
 *     queries = load
 *     for each K block
 *         scores = dot(queries, load keys)
 *         weights = map scores
 *         accumulators += dot(weights, load values)
 *
 * The scores arrive in the very registers from which the outer product takes its weights. */
#include "lower/chain.h"

#include "stage/scan.h"

extern const char weft_support_halves[];

static int round_up(int64_t count, int unit)
{
    return (int)((count + unit - 1) / unit * unit);
}

static bool is_on_wgmma(const weft_chaining *c)
{
    return c->base.instruction->unit == WEFT_UNIT_WGMMA;
}

static void put_inner_dot(void *chaining, const weft_tile_op *op)
{
    weft_chaining *c = chaining;
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_tile_use *uses = op->inputs.items;
    int k = op->instruction->k;
    const weft_expr *zero = weft_int(ir, 0);
    const weft_expr *step = weft_new_digit(l, "step", round_up(c->chain->inners[op->number].step->hi->value.i, k) / k);
    const weft_expr *a = weft_matrix_descriptor(l, uses[0], c->mine.first_row, zero, weft_muli(ir, step, k));
    const weft_expr *b = weft_matrix_descriptor(l, uses[1], zero, zero, weft_muli(ir, step, k));
    weft_put_call(l, "weft_wgmma_fence", 0, NULL);
    weft_open_digits(l, weft_digits_of(l, 1, &step), false);
    weft_put_call(
        l,
        weft_define_wgmma(l, &c->chain->outers->product, l->choice->tile_k, weft_form_in(uses[0]),
                          weft_form_in(uses[1])),
        WEFT_ARGS(weft_address(ir, weft_held(op->result)->values->buffer, zero), a, b, weft_lt(ir, zero, step)));
}

static void put_outer_dot(void *chaining, const weft_tile_op *op)
{
    enum { WORDS_OF_A_STEP = 4 };
    weft_chaining *c = chaining;
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_tile_use *uses = op->inputs.items;
    int k = op->instruction->k, steps = l->choice->tile_k / k;
    const weft_expr *zero = weft_int(ir, 0), *step = weft_new_digit(l, "step", steps), *term = c->terms[op->number];
    const weft_expr *b = weft_matrix_descriptor(l, uses[1], zero, zero, weft_muli(ir, step, k));
    const weft_expr *word = weft_muli(ir, weft_add(ir, weft_muli(ir, term, steps), step), WORDS_OF_A_STEP);
    weft_put_call(l, "weft_wgmma_fence", 0, NULL);
    weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(step, term)), false);
    weft_put_call(l,
                  weft_define_wgmma(l, &c->chain->outers->product, op->result->shape[WEFT_AXIS_N],
                                    WEFT_FACTOR_IN_REGISTERS, weft_form_in(uses[1])),
                  WEFT_ARGS(weft_address(ir, weft_held(op->result)->values->buffer, zero),
                            weft_address(ir, weft_held(uses[0].tile)->values->buffer, word), b, weft_truth(ir, true)));
}

static weft_tile *add_registers(weft_chaining *c, const char *name, weft_type type, weft_tile_axis axis, int extent)
{
    weft_tile tile = {name, type, WEFT_IN_REGISTERS, .shape = {c->base.l->choice->tile[c->chain->axes[WEFT_SIDE_M]]}};
    tile.shape[axis] = extent;
    return &weft_new_tile(&c->base, tile)->tile;
}

static void add_inner_dot(weft_chaining *c, int number, weft_tile_op *loop)
{
    weft_lowering *l = c->base.l;
    const weft_inner *inner = &c->chain->inners[number];
    int rows = c->chain->axes[WEFT_SIDE_M],
        depth = round_up(inner->step->hi->value.i,
                         is_on_wgmma(c) ? WEFT_PANEL_WIDTH : weft_fragment_depth(c->base.instruction));
    weft_tile *tiles[] = {weft_add_panel(c, &c->base.written->consumer.each_tile, NULL, inner->factors[0],
                                         l->stage->axes[rows], inner->step, l->choice->tile[rows], depth),
                          weft_add_panel(c, &loop->body, loop->var, inner->factors[1], c->chain->index, inner->step,
                                         l->choice->tile_k, depth)};
    weft_tile_op *dot = weft_add_tile_op(
        l->ir, &loop->body,
        (weft_tile_op){WEFT_TILE_DOT, .result = c->scores[number], .instruction = c->base.instruction, .starts = true,
                       .write = is_on_wgmma(c) ? put_inner_dot : weft_put_inner_mma, .number = number});
    for (int side = 0; side < 2; side++) {
        weft_add_tile_input(l->ir, dot, tiles[side]);
        if (is_on_wgmma(c) &&
            !weft_ends_in_zeros(l->ir, inner->factors[side], inner->step, inner->step->hi, c->base.instruction->k))
            WEFT_ILLEGAL(l, "a chain's inner product must run to its arrays' ends, or for a multiple of 16 steps");
    }
}

/* In a gradient, an outer product's factor is that of an inner one, and the two share its tile. */
static weft_tile_use find_values(weft_chaining *c, int number, weft_tile_op *loop)
{
    weft_lowering *l = c->base.l;
    const weft_expr *read = c->chain->outers[number].product.factors[WEFT_SIDE_N];
    const weft_var *column = l->stage->axes[c->chain->axes[WEFT_SIDE_N]];
    int columns = l->choice->tile[c->chain->axes[WEFT_SIDE_N]];
    for (const weft_panel *panel = c->panels; panel < c->panels + c->panel_count; panel++)
        if (panel->point == c->chain->index && panel->step->hi == column->hi &&
            panel->tile->shape[WEFT_AXIS_K] == columns &&
            weft_substitute1(l->ir, read, column, panel->step->expr) == panel->tile->sources[0])
            return (weft_tile_use){panel->tile, .is_transposed = true};
    return (weft_tile_use){
        .tile = weft_add_panel(c, &loop->body, loop->var, read, column, c->chain->index, columns, l->choice->tile_k)};
}

static void add_maps(weft_chaining *c, weft_tile_op *loop)
{
    weft_ir *ir = c->base.l->ir;
    const weft_chain *chain = c->chain;
    weft_tile_op *op = weft_add_tile_op(
        ir, &loop->body,
        (weft_tile_op){WEFT_TILE_MAP, .result = c->scores[0], .k_block = loop->var, .write = weft_weigh_scores,
                       .name = chain->top ? "the scores to their powers against the running maximum"
                                          : "the scores to weights"});
    for (int k = 0; k < chain->inner_count; k++)
        weft_add_tile_input(ir, op, c->scores[k]);
    if (chain->top)
        weft_add_tile_op(ir, &loop->body,
                         (weft_tile_op){WEFT_TILE_MAP, .result = c->accumulators[0], .write = weft_rescale_accumulators,
                                        .name = "the accumulators to the new maximum"});
    for (int k = 0; k < chain->outer_count; k++) {
        op = weft_add_tile_op(ir, &loop->body,
                              (weft_tile_op){WEFT_TILE_MAP, .result = c->weights[k], .write = weft_narrow_weights,
                                             .number = k, .name = "the weights to 16 bits"});
        weft_add_tile_input(ir, op, c->scores[k]);
    }
}

static void write_program(weft_chaining *c)
{
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_chain *chain = c->chain;
    weft_begin_tiles(&c->base, !weft_is_int(chain->index->lo, 0) || l->stage->has_parts);
    weft_tile_ops *ops = &c->base.written->consumer.each_tile;
    weft_tile_op loop = {WEFT_TILE_LOOP, .var = weft_new_tile_scalar(ir, "k_blk", WEFT_I64),
                         .value = c->base.written->k_blocks};
    weft_tile_use values[WEFT_MOST_LINKS];
    for (int k = 0; k < WEFT_MAX(chain->inner_count, chain->outer_count); k++)
        c->scores[k] = add_registers(c, "scores", WEFT_F32, WEFT_AXIS_N, l->choice->tile_k);
    for (int k = 0; k < chain->inner_count; k++)
        add_inner_dot(c, k, &loop);
    for (int k = 0; k < chain->outer_count; k++) {
        c->weights[k] = add_registers(c, "weights", chain->outers->product.type, WEFT_AXIS_K, l->choice->tile_k);
        c->accumulators[k] =
            add_registers(c, "accumulators", WEFT_F32, WEFT_AXIS_N, l->choice->tile[chain->axes[WEFT_SIDE_N]]);
        weft_add_tile_op(
            ir, ops,
            (weft_tile_op){WEFT_TILE_FILL, .result = c->accumulators[k], .write = weft_fill_chain, .number = k});
        values[k] = find_values(c, k, &loop);
    }
    add_maps(c, &loop);
    weft_tile_op store = {WEFT_TILE_STORE, .write = weft_store_chain};
    for (int k = 0; k < chain->outer_count; k++) {
        weft_tile_op *dot = weft_add_tile_op(
            ir, &loop.body,
            (weft_tile_op){WEFT_TILE_DOT, .result = c->accumulators[k], .instruction = c->base.instruction,
                           .write = is_on_wgmma(c) ? put_outer_dot : weft_put_outer_mma, .number = k});
        weft_add_tile_input(ir, dot, c->weights[k]);
        WEFT_PUSH(l->arena, dot->inputs, values[k]);
        weft_add_tile_input(ir, &store, c->accumulators[k]);
    }
    weft_add_tile_op(ir, ops, loop);
    weft_add_tile_op(ir, ops, store);
}

/* The least or the greatest of the chain's lower or upper bound, over the rows of the tile. */
static const weft_expr *bound_in_tile(const weft_chaining *c, bool is_upper, bool is_greatest)
{
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_expr *in_band = c->chain->extremes[is_upper][is_greatest];
    const weft_expr *found =
        in_band ? NULL
                : weft_at_corner(l, weft_in_tile(l, is_upper ? c->chain->index->hi : c->chain->index->lo), is_greatest);
    const weft_var *row = l->locals[c->chain->axes[WEFT_SIDE_M]];
    for (int first = 0; in_band && first < row->hi->value.i; first += WEFT_BAND_ROWS) {
        const weft_expr *own = weft_substitute1(ir, weft_in_tile(l, in_band), row, weft_int(ir, first));
        found = found ? weft_operate2(ir, is_greatest ? WEFT_OP_MAX : WEFT_OP_MIN, found, own) : own;
    }
    found = weft_lower(l, found);
    if (!found->has_memory)
        return found;
    found = weft_min(ir, weft_max(ir, found, weft_int(ir, 0)), weft_int(ir, INT32_MAX / 2));
    return weft_let_index(l, "bound", WEFT_VAR_LOCAL, found, weft_int(ir, INT32_MAX / 2 + 1));
}

/* The K blocks that some row of the tile needs. A range from data may be absurd, but past the sound steps it is a
 * fault, whatever is summed. A part that has no K block takes one past the range, where every weight is 0. */
static void enter_tile(weft_tile_lowering *t)
{
    weft_chaining *c = (weft_chaining *)t;
    weft_lowering *l = t->l;
    weft_ir *ir = l->ir;
    int depth = l->choice->tile_k;
    const weft_expr *zero = weft_int(ir, 0), *all = weft_int(ir, INT32_MAX / depth);
    const weft_expr *end = weft_max(ir, bound_in_tile(c, true, true), zero);
    if (!weft_extreme_of(ir, c->chain->index->hi, true))
        end = weft_min(ir, end, c->chain->sound_steps ? c->chain->sound_steps : weft_int(ir, INT32_MAX / 2));
    const weft_expr *start = weft_min(ir, weft_max(ir, bound_in_tile(c, false, false), zero), end);
    c->first = weft_let_index(l, "first", WEFT_VAR_LOCAL, weft_divi(ir, start, depth), all);
    const weft_expr *count = weft_sub(ir, weft_ceil_div(ir, end, depth), c->first);
    if (l->stage->has_parts) {
        const weft_expr *share = weft_let_index(
            l, "share", WEFT_VAR_LOCAL,
            weft_ceil_div(ir, weft_max(ir, count, weft_int(ir, 1)), l->stage->axes[0]->hi->value.i), all);
        const weft_expr *skipped = weft_mul(ir, l->origins[0], share);
        count = weft_min(ir, share, weft_sub(ir, count, skipped));
        c->first = weft_let_index(l, "first_of_part", WEFT_VAR_LOCAL, weft_add(ir, c->first, skipped), all);
    }
    c->k_blocks = weft_let_index(l, "k_blocks", WEFT_VAR_LOCAL, weft_max(ir, count, weft_int(ir, 1)), all);
    c->latest_start = bound_in_tile(c, false, true);
    c->earliest_end = bound_in_tile(c, true, false);
    weft_bind_tile_scalar(t, t->written->k_blocks, c->k_blocks);
    weft_bind_tile_scalar(t, t->written->first, c->first);
    weft_bind_tile_scalar(t, t->written->all, all);
}

static void put_warps(weft_chaining *c)
{
    weft_lowering *l = c->base.l;
    weft_support(l, weft_support_halves);
    weft_plan_grid(l, -1);
    weft_place_chain_in_warps(c);
    weft_frame *outer = weft_open_tiles(l, -1);
    weft_plan_pipeline(&c->base);
    weft_lay_out_accumulators(&c->base, &c->mine.placement);
    enter_tile(&c->base);
    weft_put_tile_ops(&c->base, c->base.program->consumer.each_tile);
    weft_close(l, outer);
}

void weft_lower_chain(weft_lowering *l)
{
    const weft_chain *chain = l->stage->chain;
    const weft_product *product = &chain->outers->product;
    weft_chaining c = {
        {l, weft_instruction_for(l->pipeline->request, l->choice->unit, product), .enter_tile = enter_tile},
        .chain = chain};
    write_program(&c);
    weft_append(&l->remarks, "a chain of %d products on %s: the weights stay in registers%s\n",
                chain->inner_count + chain->outer_count, is_on_wgmma(&c) ? "wgmma, fed by TMA" : "mma.sync",
                chain->top ? ", under a running maximum" : "");
    if (!is_on_wgmma(&c)) {
        put_warps(&c);
        return;
    }
    weft_plan_pipeline(&c.base);
    weft_put_warpgroups(&c.base, product, -1, weft_support_halves, &c.mine);
}
