#include "lower/warpgroup.h"

#include "lower/rings.h"
#include "stage/chain.h"

extern const char weft_support_turns[];

enum { PRODUCER_REGISTERS = 24, MOST_REGISTERS = 240, MAX_STRIP_BYTES = 512 };

const char *weft_define_wgmma(weft_lowering *l, const weft_product *product, int columns, weft_factor_form a,
                              weft_factor_form b)
{
    weft_arena *arena = l->arena;
    weft_type type = product->type;
    const weft_matrix_op *instruction = weft_instruction_for(l->pipeline->request, WEFT_UNIT_WGMMA, product);
    bool is_float = weft_types[type].is_float, is_held = a == WEFT_FACTOR_IN_REGISTERS;
    const char *name =
        weft_format(arena, "weft_wgmma_%s_n%d_%c%c", weft_name_factors(l, product), columns, "ntr"[a], "nt"[b]);
    const char *options = !is_float                     ? ""
                          : weft_types[type].bytes != 2 ? ", 1, 1"
                          : is_held                     ? weft_format(arena, ", 1, 1, %d", b)
                                                        : weft_format(arena, ", 1, 1, %d, %d", a, b);
    weft_text numbers = {.arena = arena}, sums = numbers;
    int n = columns / 2;
    for (int k = 0; k < n; k++) {
        weft_append(&numbers, "%s%s%%%d", k ? ", " : "", k % 16 ? "" : "\"\n        \"", k);
        weft_append(&sums, "%s%s\"+%c\"(d[%d])", k ? "," : "", k % 8 || !k ? " " : "\n          ", is_float ? 'f' : 'r',
                    k);
    }
    const char *of_a = is_held ? weft_format(arena, "{%%%d, %%%d, %%%d, %%%d}", n + 2, n + 3, n + 4, n + 5)
                               : weft_format(arena, "%%%d", n + 2);
    weft_support(l,
                 weft_format(arena,
                             "WEFT_DEVICE void %s(%s *d, %sa, unsigned long long b, int adds)\n{\n"
                             "    asm volatile(\"{ .reg .pred adds; setp.ne.b32 adds, %%%d, 0; \"\n"
                             "        \"wgmma.mma_async.sync.aligned.m64n%dk%d.%s {%s}, %s, %%%d, adds%s; }\"\n"
                             "        :%s\n        : \"r\"(adds), \"l\"(b), %s);\n}\n",
                             name, is_float ? "float" : "int", is_held ? "const unsigned *" : "unsigned long long ", n,
                             columns, instruction->k, instruction->spelling, numbers.bytes, of_a, n + 1, options,
                             sums.bytes, is_held ? "\"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3])" : "\"l\"(a)"));
    return name;
}

static void call_for_registers(weft_lowering *l, const char *callee, const weft_expr *fragment)
{
    weft_put_call(l, weft_format(l->arena, "%s<%d>", callee, (int)fragment->buffer->count),
                  WEFT_ARGS(weft_address(l->ir, fragment->buffer, weft_int(l->ir, 0))));
}

void weft_pin(weft_lowering *l, const weft_expr *fragment)
{
    call_for_registers(l, "weft_fence_registers", fragment);
}

void weft_detach(weft_lowering *l, const weft_expr *accumulators)
{
    bool rounds = false, in_pairs = l->choice->epilogue != WEFT_EPILOGUE_DIRECT && !weft_swaps_sides(l->choice);
    WEFT_EACH (store, l->stage->stores)
        rounds |= weft_is_narrow_float(store->buffer->type);
    if (rounds && !in_pairs && accumulators->type == WEFT_F32)
        call_for_registers(l, "weft_detach_registers", accumulators);
}

static weft_group_tile place_accumulators(weft_lowering *l, const weft_product *product)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    int rows = weft_side_tile(l->stage, product, c, WEFT_SIDE_M) / c->warps_m;
    int columns = weft_side_tile(l->stage, product, c, WEFT_SIDE_N);
    int bytes =
        weft_types[(l->stage->chain ? l->stage->chain->outers->stage : l->stage)->stores.items->buffer->type].bytes;
    int strip = c->epilogue == WEFT_EPILOGUE_TMA ? weft_strip_columns(c, columns, bytes) : columns;
    while (c->epilogue == WEFT_EPILOGUE_ROWS && strip * bytes > MAX_STRIP_BYTES && strip % 16 == 0)
        strip /= 2;
    if (columns % strip)
        WEFT_ILLEGAL(l, "a bulk store takes %d columns at a time", strip);
    const weft_matrix_op *op = weft_instruction_for(l->pipeline->request, WEFT_UNIT_WGMMA, product);
    weft_group_tile mine = {.band = weft_new_digit(l, "band", rows / op->m)};
    mine.strip = weft_new_digit(l, "strip", columns / strip);
    mine.eighth = weft_new_digit(l, "eighth", strip / op->n);
    weft_placement *p = &mine.placement;
    *p = weft_place_layout(ir, op->layouts[WEFT_ACCUMULATORS]);
    weft_vary_registers(l, p);
    weft_exprs own = weft_register_digits(l, p, 0);
    mine.half = own.items[0];
    mine.pair = own.items[1];
    WEFT_PUSH(l->arena, l->vectors, mine.pair);
    weft_add_digit(p, WEFT_REGISTER, WEFT_AXIS_N, mine.eighth);
    mine.warp =
        weft_let_index(l, "consumer", WEFT_VAR_THREAD, l->warp, weft_int(ir, 4 * c->warps_m * weft_consumer_sets(c)));
    mine.lane = weft_let_index(l, "lane", WEFT_VAR_THREAD, weft_modi(ir, l->thread, 32), weft_int(ir, 32));
    const weft_expr *group = weft_modi(ir, weft_divi(ir, mine.warp, 4), c->warps_m);
    mine.first_row = weft_muli(ir, group, rows);
    weft_placement in_warp = *p;
    weft_set_source(ir, p, WEFT_WARP, mine.warp);
    weft_add_digit(p, WEFT_REGISTER, WEFT_AXIS_N, mine.strip);
    weft_add_digit(p, WEFT_REGISTER, WEFT_AXIS_N,
                   mine.product = weft_new_digit(l, "dual", 1 + (c->fuse == WEFT_FUSE_DUAL)));
    weft_add_digit(p, WEFT_REGISTER, WEFT_AXIS_M, mine.band);
    weft_add_digit(p, WEFT_WARP, WEFT_AXIS_M, group);
    for (int side = 0; side < 2; side++) { /* Both products of a dual GEMM are for the same points. */
        const weft_expr *point = weft_at(ir, weft_coordinate(ir, p, side), mine.product, weft_int(ir, 0));
        mine.corner[side] = weft_sub(ir, point, weft_coordinate(ir, &in_warp, side));
    }
    weft_set_source(ir, p, WEFT_LANE, mine.lane);
    weft_set_source(ir, &in_warp, WEFT_LANE, mine.lane);
    for (int side = 0; side < 2; side++) {
        mine.within[side] = weft_coordinate(ir, &in_warp, side);
        weft_place_side(l, product, side, weft_add(ir, mine.corner[side], mine.within[side]));
    }
    return mine;
}

weft_factor_form weft_form_in(weft_tile_use use)
{
    return weft_is_k_major(use.tile) != use.is_transposed ? WEFT_K_MAJOR : WEFT_MN_MAJOR;
}

/* A descriptor counts addresses in units of 16 bytes. */
const weft_expr *weft_matrix_descriptor(weft_lowering *l, weft_tile_use use, const weft_expr *first,
                                        const weft_expr *point, const weft_expr *k)
{
    weft_ir *ir = l->ir;
    const weft_tile *tile = use.tile;
    const weft_expr *zero = weft_int(ir, 0);
    int steps = tile->shape[use.is_transposed ? weft_side_of(tile) : WEFT_AXIS_K];
    int leading_bytes = weft_form_in(use) == WEFT_K_MAJOR ? WEFT_VECTOR_BYTES : steps * tile->swizzle_bytes;
    const weft_expr *start =
        weft_address(ir, weft_held(use.tile)->buffer, weft_offset_in_use(ir, use, use.slot, first, zero));
    const weft_expr *descriptor =
        weft_let(l, weft_side_of(tile) == WEFT_AXIS_N ? "b" : "a",
                 weft_invoke(ir, WEFT_U64, "weft_matrix_descriptor",
                             WEFT_ARGS(start, weft_int(ir, tile->swizzle_bytes), weft_int(ir, leading_bytes))));
    const weft_expr *ahead = weft_offset_in_use(ir, use, zero, point, k);
    return weft_add(ir, descriptor,
                    weft_convert(ir, WEFT_U64, weft_divi(ir, ahead, WEFT_VECTOR_BYTES / weft_types[tile->type].bytes)));
}

void weft_retake_nan_sums(weft_lowering *l, const weft_expr *sums, const weft_expr *loop)
{
    weft_ir *ir = l->ir;
    const weft_expr *all = weft_keep(l, "all", weft_f32(l->ir, 0));
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &sums), false);
    weft_assign(l, all, weft_add(ir, all, sums));
    weft_close(l, outer);
    weft_open_if(l, weft_not(ir, weft_eq(ir, all, all)));
    l->is_repairing = true;
    weft_assign_all(l, sums, weft_lower_loop(l, loop)[0]);
    l->is_repairing = false;
    weft_close(l, outer);
}

void weft_finish_accumulators(weft_lowering *l, const weft_product *product, const weft_group_tile *mine)
{
    if (l->choice->epilogue == WEFT_EPILOGUE_TMA)
        weft_put_bulk_store(l, product, mine);
    else if (l->choice->epilogue == WEFT_EPILOGUE_ROWS)
        weft_put_row_store(l, product, mine);
    else
        weft_finish_points(l);
}

/* One thread of an extra warpgroup is the producer. An elected one issues its copies faster. But consumers that wait
 * for each K block's product were up to 13 % slower with it on an H200, unless they take turns. */
static void put_roles(weft_tile_lowering *t, const weft_product *product, int cluster_axis)
{
    weft_lowering *l = t->l;
    weft_ir *ir = l->ir;
    int groups = l->choice->warps_m * weft_consumer_sets(l->choice),
        at_entry = WEFT_GPU_REGISTERS / (l->function->threads * l->choice->resident) / 8 * 8;
    int taken = WEFT_MIN((at_entry * (groups + 1) - PRODUCER_REGISTERS) / groups / 8 * 8, MOST_REGISTERS);
    int given = at_entry * (groups + 1) - taken * groups;
    bool elects = l->choice->overlap || !weft_adds_k_blocks_apart(l->pipeline->request, product, l->choice);
    const weft_expr *own = elects ? l->warp : l->thread;
    const weft_expr *first = weft_int(ir, groups * (elects ? 4 : WEFT_WARPGROUP_THREADS));
    weft_frame *outside = weft_open_if(l, weft_le(ir, first, own));
    weft_put_comment(l, "The producer: one thread keeps the ring full.");
    if (at_entry < taken)
        weft_put_call(l, weft_format(l->arena, "weft_setmaxnreg_dec<%d>", given), 0, NULL);
    weft_frame *outer = (elects ? weft_open_for_leader : weft_open_if)(l, weft_eq(ir, own, first));
    weft_put_role(t, &t->program->producer, cluster_axis);
    weft_close(l, outer);
    weft_open_else(l);
    weft_put_comment(l, "The consumers: each warpgroup multiplies its own rows.");
    if (at_entry < taken)
        weft_put_call(l, weft_format(l->arena, "weft_setmaxnreg_inc<%d>", taken), 0, NULL);
    weft_put_role(t, &t->program->consumer, cluster_axis);
    weft_close(l, outside);
}

void weft_put_warpgroups(weft_tile_lowering *t, const weft_product *product, int cluster_axis, const char *support,
                         weft_group_tile *mine)
{
    weft_lowering *l = t->l;
    const weft_tile_program *program = t->program;
    weft_plan_grid(l, cluster_axis);
    weft_set_up_rings(l, program);
    if (support)
        weft_support(l, support);
    *mine = place_accumulators(l, product);
    weft_lay_out_accumulators(t, &mine->placement);
    if (program->side) {
        weft_support(l, weft_support_turns);
        weft_bind_tile_scalar(t, program->side, weft_divi(l->ir, mine->warp, 4 * program->warpgroups_of_a_side));
    }
    if (l->choice->roles == WEFT_UNIFORM)
        weft_put_role(t, &program->consumer, cluster_axis);
    else
        put_roles(t, product, cluster_axis);
}
