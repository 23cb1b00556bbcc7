/* What a thread does for its points once they are placed: the loops, the sweep and the stores. */
#include "ir/affine.h"
#include "lower/parts.h"

enum { MAX_PRIVATE_ELEMENTS = 1 << 18 };

typedef struct {
    const weft_store *store;
    const weft_expr *to, *value; /* `to` is a LOAD of the place, under the store's condition. */
} ready_store;

static const weft_expr *private_key(weft_lowering *l, const weft_buffer *buffer)
{
    return weft_address(l->ir, buffer, weft_int(l->ir, 0));
}

/* With several stores, one may change what another reads: so all that they read is read first. */
static const weft_expr *read_early(weft_lowering *l, const weft_expr *e, bool must)
{
    e = weft_share_divisors(l, weft_lower(l, e));
    return must && e->has_memory ? weft_keep(l, "value", e) : e;
}

static void put_addition(weft_lowering *l, const ready_store *ready, weft_exprs points)
{
    const weft_expr *to = ready->to;
    weft_frame *outer = weft_open_digits(l, points, true);
    weft_open_if(l, to->count > 1 ? to->args[1] : weft_truth(l->ir, true));
    weft_put(l, (weft_stmt){.kind = WEFT_STMT_ADD, .buffer = to->buffer, .offset = to->args[0], .value = ready->value});
    weft_close(l, outer);
}

static weft_exprs digits_of_points(weft_lowering *l, bool in_sweep)
{
    weft_exprs points = in_sweep ? weft_digits_of(l, WEFT_ARGS(l->pace.unroll, l->pace.run)) : (weft_exprs){0};
    for (int k = 0; k < l->stage->axis_count; k++)
        if (l->locals[k])
            weft_add_digits(l, l->places[k], &points);
    return points;
}

/* They come before the stores, since on a GPU a load after a quotient's branch would wait for the loads before it. */
static void lower_values(weft_lowering *l, const weft_stage *placed, bool in_sweep)
{
    weft_exprs written = {0}, values = {0};
    WEFT_EACH (store, placed->stores) {
        if (store->in_sweep != in_sweep || weft_is_int(weft_assume(l->ir, store->guard, l->frame->facts), 0))
            continue;
        WEFT_PUSH(l->arena, written, store->value);
        WEFT_PUSH(l->arena, values, weft_lower(l, store->value));
    }
    weft_keep_common(l, values.count, values.items);
    for (int k = 0; k < values.count; k++)
        weft_remember(l, written.items[k], values.items[k]);
}

void weft_put_stores(weft_lowering *l, const weft_stage *placed, bool in_sweep, const weft_expr *mask)
{
    weft_ir *ir = l->ir;
    WEFT_LIST(ready_store) ready = {0};
    bool early = false;
    WEFT_EACH (store, placed->stores)
        early |= placed->stores.count > 1 && weft_stage_reads(ir, l->stage, store->buffer);
    lower_values(l, placed, in_sweep);
    WEFT_EACH (store, placed->stores) {
        const weft_expr *subscripts[WEFT_MAX_RANK];
        if (store->in_sweep != in_sweep)
            continue;
        const weft_expr *held = weft_map_get(&l->held_sums, private_key(l, store->buffer));
        if (held) {
            weft_assign_all(l, held, weft_add(ir, held, read_early(l, store->value, false)));
            continue;
        }
        const weft_expr *in_struct = weft_place_in_struct(l, (int)(store - placed->stores.items));
        if (in_struct) {
            weft_put_store(l, in_struct, read_early(l, store->value, false));
            continue;
        }
        for (int k = 0; k < store->buffer->rank; k++)
            subscripts[k] = read_early(l, store->subscripts[k], early);
        const weft_expr *guard = store->pads ? mask : weft_and(ir, weft_inside(ir, store->buffer, subscripts), mask);
        guard = weft_assume(ir, weft_and(ir, guard, read_early(l, store->guard, early)), l->frame->facts);
        const weft_buffer *own = weft_map_get(&l->private_sums, private_key(l, store->buffer));
        const weft_buffer *buffer = own ? own : store->buffer;
        if (weft_is_int(guard, 0))
            continue;
        const weft_expr *to =
            weft_load_if(ir, buffer, weft_offset(ir, buffer, subscripts), guard, weft_zero(ir, buffer->type));
        const weft_expr *value = read_early(l, store->value, early);
        WEFT_PUSH(l->arena, ready, (ready_store){store, to, value});
    }
    WEFT_EACH (each, ready) {
        bool has_next = each + 1 < ready.items + ready.count && !each[1].store->adds;
        if (each->store->adds)
            put_addition(l, each, digits_of_points(l, in_sweep));
        else if (has_next && weft_put_parts(l, (const weft_expr *[]){each->to, each[1].to},
                                            (const weft_expr *[]){each->value, each[1].value}))
            each++;
        else
            weft_put_store(l, each->to, each->value);
    }
}

typedef struct {
    const weft_stage *placed;
    const weft_expr *scan;
    const weft_expr *place, *own_scan; /* Of the thread's states, or NULL; the scan for those. */
    weft_sum_blocks blocks;            /* The scan's carry is its accumulators. */
} sweep;

static void sweep_step(weft_lowering *l, void *data, const weft_expr *index, const weft_expr *mask)
{
    const sweep *s = data;
    weft_stage *here = weft_copy_stage(l->arena, s->placed);
    if (s->scan) {
        const weft_expr *end = weft_substitute1(l->ir, s->scan->loop->hi, here->swept, index);
        weft_state results = weft_scan_step(l, s->own_scan->loop, s->blocks.accumulators, weft_addi(l->ir, end, -1));
        results = weft_add_totals(l, &s->blocks, results);
        if (here->relay)
            weft_relay_scan(l, s->scan->loop, weft_addi(l->ir, end, -1), s->blocks.accumulators, results);
        weft_replace_results(l->ir, here, 1, &s->scan, results);
    }
    weft_substitute_stage(l->ir, here, 1, &s->placed->swept, &index);
    if (s->place) {
        weft_reduce_states(l, here, s->place);
        mask = weft_and(l->ir, mask, weft_eqi(l->ir, l->pace.member, 0));
    }
    weft_put_stores(l, here, true, mask);
}

static void put_sweep(weft_lowering *l, const weft_stage *placed)
{
    weft_ir *ir = l->ir;
    const weft_expr *scan = weft_stage_scan(ir, l->stage);
    sweep s = {placed, .scan = scan ? weft_in_thread(l, weft_in_tile(l, scan)) : NULL};
    const weft_expr *zero = weft_int(ir, 0), *length = weft_needed_length(l, placed->swept);
    weft_pace pace = l->pace;
    if (s.scan) {
        s.place = placed->state_index ? weft_place_states(l) : NULL;
        s.own_scan = s.place ? weft_substitute1(ir, s.scan, placed->state_index, s.place) : s.scan;
        pace.member = s.place ? zero : pace.member;
        const weft_loop *loop = s.own_scan->loop;
        const weft_expr *start = weft_substitute1(ir, s.own_scan, placed->swept, weft_int(ir, -1));
        const weft_expr **first = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
        for (int k = 0; k < loop->width; k++)
            first[k] =
                weft_proves_le(ir, start->loop->hi, start->loop->lo) ? loop->first[k] : weft_result(ir, start, k);
        /* A team's carry takes one total from each warp, and a lone thread's each term. */
        int64_t additions =
            pace.member->var ? weft_digit_count(pace.member) / l->shuffle_width : weft_digit_count(pace.run);
        s.blocks = weft_plan_sum_blocks(l, loop,
                                        (weft_turns){weft_count_turns(l, zero, length, pace),
                                                     .additions = additions * weft_digit_count(pace.unroll)});
        s.blocks.is_long = weft_truth(ir, s.blocks.turns > 0); /* Each step adds the totals, without a branch. */
        weft_open_sum_blocks(l, &s.blocks, weft_digits_of(l, 1, &s.own_scan), first);
        pace.blocks = &s.blocks;
    }
    weft_put_steps(l, zero, length, pace, sweep_step, &s);
}

static void finish(weft_lowering *l, weft_stage *placed)
{
    weft_keep_row(l, placed);
    weft_exprs loops = weft_stage_find(l->ir, placed, WEFT_EXPR_LOOP);
    WEFT_EACH (loop, loops) {
        if (!weft_uses_role(*loop, WEFT_VAR_INDEX) && !weft_uses_role(*loop, WEFT_VAR_STATE))
            weft_lower_loop(l, *loop);
    }
    if (placed->reduction)
        weft_gather_points(l, placed);
    weft_begin_structs(l);
    weft_put_stores(l, placed, false, weft_eqi(l->ir, l->pace.member, 0));
    weft_put_structs(l);
    if (placed->swept && !weft_sweep_keyed(l, placed))
        put_sweep(l, placed);
}

/* A store that accumulates does so in registers, unless its row takes several steps. Then it does so in its buffer. */
static void finish_in_order(weft_lowering *l, weft_stage *placed)
{
    weft_ir *ir = l->ir;
    const weft_var *axis = placed->serial_axis, *swept = placed->swept;
    int64_t step = weft_digit_count(l->pace.unroll) * weft_digit_count(l->pace.member) * weft_digit_count(l->pace.run);
    weft_stage last = *placed;
    last.stores = (__typeof__(last.stores)){0};
    WEFT_EACH (store, placed->stores) {
        if (!store->accumulates)
            continue;
        const weft_expr *zero = weft_zero(ir, store->buffer->type);
        if (swept && swept->hi->most > step) {
            const weft_expr *before = weft_read(ir, store->buffer, store->subscripts, NULL);
            store->value = weft_add(ir, weft_select(ir, weft_eqi(ir, axis->expr, 0), zero, before), store->value);
            continue;
        }
        weft_store sum = *store;
        sum.value = weft_fragment(l, "group_sum", zero->type, digits_of_points(l, store->in_sweep));
        weft_assign_all(l, sum.value, zero);
        weft_map_put(l->arena, &l->held_sums, private_key(l, store->buffer), sum.value);
        WEFT_PUSH(l->arena, last.stores, sum);
    }
    const weft_expr *turn;
    weft_frame *outer = weft_open_for(l, axis->name, axis->hi, 1, &turn);
    weft_substitute_stage(ir, placed, 1, &axis, &turn);
    if (l->choice->prefetch)
        weft_prefetch_rows(l, turn);
    finish(l, placed);
    weft_close(l, outer);
    l->held_sums = (weft_expr_map){0};
    if (last.stores.count)
        finish(l, &last);
}

void weft_finish_points(weft_lowering *l)
{
    if (l->choice->prefetch && !l->choice->look_back && !l->stage->serial_axis)
        weft_prefetch_rows(l, NULL);
    (l->stage->serial_axis ? finish_in_order : finish)(l, weft_placed_stage(l, true));
}

/* Opens a loop in which the block's threads share out the elements of a buffer. */
static weft_frame *open_elements(weft_lowering *l, const weft_buffer *own, const weft_expr **element)
{
    weft_ir *ir = l->ir;
    int threads = l->function->threads;
    weft_frame *outer = weft_open_for(l, "turn", weft_int(ir, (own->count + threads - 1) / threads), 0, element);
    *element = weft_add(ir, weft_muli(ir, *element, threads), l->thread);
    weft_open_if(l, weft_lti(ir, *element, own->count));
    return outer;
}

void weft_open_private_sums(weft_lowering *l)
{
    WEFT_EACH (store, l->stage->stores) {
        const weft_buffer *buffer = store->buffer;
        if (!store->adds || weft_map_get(&l->private_sums, private_key(l, buffer)))
            continue;
        weft_buffer *dense = weft_new_temporary(l->ir, "own", buffer->type, buffer->rank, buffer->dims);
        const weft_expr *count = buffer->rank ? weft_mul(l->ir, dense->dims[0], dense->strides[0]) : weft_int(l->ir, 1),
                        *element;
        if (!weft_is_const(count) || count->value.i > MAX_PRIVATE_ELEMENTS || count->value.i < 1)
            WEFT_ILLEGAL(l, "%s is too large for a block to have its own", buffer->name);
        weft_buffer *own = weft_new_shared(l, "own_sums", buffer->type, count->value.i, WEFT_VECTOR_BYTES);
        own->rank = buffer->rank;
        for (int k = 0; k < buffer->rank; k++) {
            own->dims[k] = dense->dims[k];
            own->strides[k] = dense->strides[k];
        }
        weft_map_put(l->arena, &l->private_sums, private_key(l, buffer), own);
        weft_frame *outer = open_elements(l, own, &element);
        weft_assign(l, weft_load(l->ir, own, element), weft_zero(l->ir, own->type));
        weft_close(l, outer);
    }
    weft_put_barrier(l);
}

void weft_close_private_sums(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    weft_put_barrier(l);
    WEFT_EACH (store, l->stage->stores) {
        const weft_buffer *own = weft_map_get(&l->private_sums, private_key(l, store->buffer));
        const weft_expr *element, *subscripts[WEFT_MAX_RANK];
        if (!own)
            continue;
        weft_map_put(l->arena, &l->private_sums, private_key(l, store->buffer), NULL);
        weft_frame *outer = open_elements(l, own, &element);
        const weft_expr *sum = weft_let(l, "sum", weft_load(ir, own, element));
        for (int k = 0; k < own->rank; k++)
            subscripts[k] = weft_mod(ir, weft_div(ir, element, own->strides[k]), own->dims[k]);
        weft_open_if(l, weft_operate2(ir, WEFT_OP_NE, sum, weft_zero(ir, own->type)));
        weft_put(l, (weft_stmt){.kind = WEFT_STMT_ADD,
                                .buffer = store->buffer,
                                .offset = weft_offset(ir, store->buffer, subscripts),
                                .value = sum});
        weft_close(l, outer);
    }
}
