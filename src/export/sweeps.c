#include "export/sweeps.h"

#include "lang/lang.h"
#include "stage/sums.h"

_Noreturn void weft_refuse_export(const weft_sweeps *all, const char *what)
{
    weft_throw(all->ir->arena, WEFT_ERR_ARGUMENT,
               "the export to %s takes maps, contractions, stencils and reductions, but %s has %s", all->form,
               all->tree->name, what);
}

static int local_position(const weft_sweeps *all, const weft_buffer *array)
{
    int position = 0;
    while (position < all->locals.count && all->locals.items[position] != array)
        position++;
    return position;
}

const char *weft_array_name(const weft_sweeps *all, const weft_buffer *array)
{
    if (array->place.param >= 0)
        return weft_export_param(all->ir->arena, all->tree->tensors[array->place.param]);
    return weft_format(all->ir->arena, "let%d_%s", local_position(all, array), array->name);
}

int64_t weft_array_count(const weft_buffer *array)
{
    return array->rank ? array->dims[0]->value.i * array->strides[0]->value.i : 1;
}

static const weft_expr *read_own(weft_ir *ir, const weft_sweep *sweep, const weft_buffer *array)
{
    const weft_expr *at[WEFT_MAX_RANK];
    for (int k = 0; k < sweep->kept; k++)
        at[k] = sweep->axes[k]->expr;
    return weft_read(ir, array, at, NULL);
}

const weft_expr *weft_sweep_offset(weft_ir *ir, const weft_sweep *sweep)
{
    return weft_offset(ir, sweep->arrays[0], read_own(ir, sweep, sweep->arrays[0])->args);
}

static void note_array(weft_sweeps *all, const weft_buffer *array)
{
    if (array->place.param < 0 && local_position(all, array) == all->locals.count)
        WEFT_PUSH(all->ir->arena, all->locals, array);
}

/* ---- Reads ---- */

typedef struct {
    weft_sweeps *all;
    weft_rewriter rewriter;
} rewriting;

static const weft_expr *edge_rule(void *data, const weft_expr *e)
{
    rewriting *r = data;
    weft_ir *ir = r->all->ir;
    if (e->kind != WEFT_EXPR_READ)
        return NULL;
    const weft_buffer *array = e->buffer;
    const weft_expr *at[WEFT_MAX_RANK], *is_inside = weft_truth(ir, true);
    for (int k = 0; k < array->rank; k++) {
        at[k] = weft_rewrite(&r->rewriter, e->args[k]);
        if (at[k]->least >= 0 && at[k]->most < array->dims[k]->value.i)
            continue;
        if (array->edges[k] == WEFT_EDGE_PAD)
            is_inside = weft_and(ir, is_inside, weft_within(ir, at[k], weft_int(ir, 0), array->dims[k]));
        at[k] =
            weft_bend(ir, array->edges[k] > WEFT_EDGE_PAD ? array->edges[k] : WEFT_EDGE_CLAMP, at[k], array->dims[k]);
    }
    note_array(r->all, array);
    const weft_expr *const choice[] = {is_inside, weft_read(ir, array, at, NULL),
                                       weft_rewrite(&r->rewriter, e->args[array->rank])};
    return weft_is_int(is_inside, 1) ? choice[1] : weft_raw_op(ir, WEFT_OP_SELECT, e->type, choice);
}

static void add_sweep(weft_sweeps *all, weft_sweep *sweep)
{
    rewriting r = {all, {.ir = all->ir, .rule = edge_rule, .data = &r}};
    for (int k = 0; k < sweep->width; k++) {
        sweep->terms[k] = weft_rewrite(&r.rewriter, sweep->terms[k]);
        note_array(all, sweep->arrays[k]);
    }
    WEFT_PUSH(all->ir->arena, all->list, *sweep);
}

/* ---- Reductions ---- */

static void add_axis(const weft_sweeps *all, weft_sweep *sweep, const weft_var *axis)
{
    if (!weft_is_int(axis->lo, 0) || !weft_is_const(axis->hi))
        weft_refuse_export(all, "a scan, or another range that varies");
    if (weft_extent(axis) <= 0)
        weft_refuse_export(all, "an empty range");
    if (sweep->axis_count == WEFT_SWEEP_AXES)
        weft_refuse_export(all, "too many reductions inside one another");
    sweep->axes[sweep->axis_count++] = axis;
}

static const weft_buffer *new_array(weft_ir *ir, const weft_sweep *sweep, const char *name, weft_type type)
{
    const weft_expr *dims[WEFT_MAX_RANK];
    for (int k = 0; k < sweep->kept; k++)
        dims[k] = sweep->axes[k]->hi;
    return weft_new_temporary(ir, name, type, sweep->kept, dims);
}

static bool continues(weft_ir *ir, const weft_loop *outer, const weft_expr *term)
{
    const weft_loop *inner = term->kind == WEFT_EXPR_RESULT ? term->args[0]->loop : NULL;
    const weft_expr *next = NULL;
    if (inner && inner->terms && inner->width == 1 && outer->width == 1 && inner->first[0] == outer->first[0])
        weft_combine(ir, inner, &outer->state[0]->expr, &outer->other[0]->expr, &next);
    return next == outer->next[0];
}

/* Whether two factors each lack a kept axis of the other. */
static bool is_product(const weft_sweep *sweep, const weft_expr *term)
{
    bool has_own_axis[2] = {0};
    for (int k = 0; weft_is_op(term, WEFT_OP_MUL) && k < sweep->kept; k++)
        if (weft_uses(term->args[0], sweep->axes[k]) != weft_uses(term->args[1], sweep->axes[k]))
            has_own_axis[weft_uses(term->args[0], sweep->axes[k])] = true;
    return has_own_axis[0] && has_own_axis[1];
}

/* The other compiler chooses the order, so a long f32 sum gets an f64 accumulator in place of blocks. */
static void widen_long_sums(weft_ir *ir, weft_sweep *sweep)
{
    double steps = 1;
    for (int k = sweep->kept; k < sweep->axis_count; k++)
        steps *= (double)weft_extent(sweep->axes[k]);
    for (int k = 0; k < sweep->width; k++) {
        if (sweep->terms[k]->type != WEFT_F32 || !weft_reduces_by(ir, sweep->reducer, k, WEFT_OP_ADD) ||
            steps <= (is_product(sweep, sweep->terms[k]) ? WEFT_PRODUCT_ADDITIONS : WEFT_BLOCK_ADDITIONS))
            continue;
        sweep->terms[k] = weft_convert(ir, WEFT_F64, sweep->terms[k]);
        sweep->reducer = weft_with_term(ir, sweep->reducer, k, WEFT_OP_ADD, sweep->terms[k]);
    }
}

/* Gives the sweep, which has its kept axes, the loop's axis and those of like reductions directly inside it. */
static void take_loop(rewriting *r, weft_sweep *sweep, const weft_loop *loop)
{
    if (!loop->terms)
        weft_refuse_export(r->all, "a fold");
    sweep->reducer = loop;
    sweep->width = loop->width;
    for (add_axis(r->all, sweep, loop->index); continues(r->all->ir, sweep->reducer, loop->terms[0]);) {
        loop = loop->terms[0]->args[0]->loop;
        add_axis(r->all, sweep, loop->index);
    }
    for (int k = 0; k < loop->width; k++) {
        if (!weft_is_const(loop->first[k]) || loop->next[k]->has_memory || loop->next[k]->has_loop ||
            weft_uses_role(loop->next[k], WEFT_VAR_SCALAR) || weft_uses_role(loop->next[k], WEFT_VAR_INDEX))
            weft_refuse_export(r->all, "a reducer that uses more than its operands");
        sweep->terms[k] = weft_rewrite(&r->rewriter, loop->terms[k]);
    }
    widen_long_sums(r->all->ir, sweep);
}

/* Each reduction becomes a sweep over the indices that it uses, and its result a read. */
static const weft_expr *hoist_rule(void *data, const weft_expr *e)
{
    rewriting *r = data;
    weft_ir *ir = r->all->ir;
    if (e->kind != WEFT_EXPR_RESULT)
        return e->has_loop ? NULL : e;
    const weft_expr *whole = e->args[0];
    weft_sweep sweep = {0};
    for (int k = 0; k < whole->free.count; k++)
        if (whole->free.items[k]->role == WEFT_VAR_INDEX)
            add_axis(r->all, &sweep, whole->free.items[k]);
    if ((sweep.kept = sweep.axis_count) > WEFT_MAX_RANK)
        weft_refuse_export(r->all, "too many reductions inside one another");
    take_loop(r, &sweep, whole->loop);
    for (int k = 0; k < sweep.width; k++) {
        sweep.arrays[k] = new_array(ir, &sweep, whole->loop->state[k]->name, sweep.terms[k]->type);
        weft_map_put(ir->arena, &r->rewriter.done, weft_result(ir, whole, k),
                     weft_convert(ir, whole->loop->state[k]->type, read_own(ir, &sweep, sweep.arrays[k])));
    }
    add_sweep(r->all, &sweep);
    return weft_map_get(&r->rewriter.done, e);
}

/* ---- Stores ---- */

static bool covers_array(const weft_stage *stage, const weft_store *store)
{
    bool covers = store->buffer->rank == stage->axis_count && weft_is_one_to_one(stage, store);
    for (int k = 0; covers && k < stage->axis_count; k++)
        covers =
            weft_axis_of(stage, store->subscripts[k]) >= 0 && store->subscripts[k]->var->hi == store->buffer->dims[k];
    return covers;
}

/* A store to a box inside the array, as a choice between the value and what was there. */
static void widen_store(rewriting *r, const weft_stage *stage, const weft_store *store, weft_sweep *sweep)
{
    weft_ir *ir = r->all->ir;
    const weft_expr *is_inside = weft_truth(ir, true), *values[WEFT_MAX_AXES] = {0};
    for (int k = 0; k < sweep->kept; k++) {
        int64_t start = weft_constant_term(store->subscripts[k]);
        const weft_expr *rest = weft_addi(ir, store->subscripts[k], -start), *extent = weft_int(ir, 1);
        int axis = weft_axis_of(stage, rest);
        sweep->axes[k] = weft_new_index(ir, "i", WEFT_VAR_INDEX, weft_int(ir, 0), store->buffer->dims[k]);
        const weft_expr *at = weft_addi(ir, sweep->axes[k]->expr, -start);
        if (axis >= 0 && !values[axis]) {
            values[axis] = at;
            extent = stage->axes[axis]->hi;
        } else if (!weft_is_int(rest, 0)) {
            weft_refuse_export(r->all, "a scatter");
        }
        is_inside = weft_and(ir, is_inside, weft_within(ir, at, weft_int(ir, 0), extent));
    }
    for (int axis = 0; axis < stage->axis_count; axis++) {
        if (!values[axis] && weft_extent(stage->axes[axis]) > 1)
            weft_refuse_export(r->all, "a scatter");
        values[axis] = values[axis] ? values[axis] : weft_int(ir, 0);
    }
    const weft_expr *value = weft_rewrite(&r->rewriter, store->value);
    const weft_expr *const choice[] = {is_inside, weft_substitute(ir, value, stage->axis_count, stage->axes, values),
                                       read_own(ir, sweep, store->buffer)};
    sweep->terms[0] = weft_is_int(is_inside, 1) ? choice[1] : weft_raw_op(ir, WEFT_OP_SELECT, value->type, choice);
}

static weft_sweep sweep_of_store(rewriting *r, const weft_stage *stage, const weft_store *store, bool is_read)
{
    const weft_expr *value = store->value;
    weft_sweep sweep = {.kept = store->buffer->rank, .axis_count = store->buffer->rank, .width = 1};
    sweep.arrays[0] = store->buffer;
    if (!covers_array(stage, store)) {
        widen_store(r, stage, store, &sweep);
        return sweep;
    }
    for (int k = 0; k < sweep.kept; k++)
        sweep.axes[k] = store->subscripts[k]->var;
    if (value->kind == WEFT_EXPR_RESULT && value->args[0]->loop->width == 1 && !is_read) {
        weft_sweep direct = sweep;
        take_loop(r, &direct, value->args[0]->loop);
        if (direct.terms[0]->type == value->type)
            return direct;
    }
    sweep.terms[0] = weft_rewrite(&r->rewriter, value);
    return sweep;
}

static void take_stage(weft_sweeps *all, const weft_stage *stage)
{
    weft_ir *ir = all->ir;
    rewriting r = {all, {.ir = ir, .rule = hoist_rule, .data = &r}};
    WEFT_LIST(weft_sweep) copies = {0};
    weft_sweep checked = {0};
    for (int k = 0; k < stage->axis_count && stage->stores.count; k++)
        add_axis(all, &checked, stage->axes[k]);
    WEFT_EACH (store, stage->stores) {
        bool is_read = weft_stage_reads(ir, stage, store->buffer);
        if (is_read && weft_stage_writes(stage, store->buffer) > 1)
            weft_refuse_export(all, "a scatter");
        weft_sweep sweep = sweep_of_store(&r, stage, store, is_read);
        if (is_read && (stage->stores.count > 1 || weft_has_hazard(ir, stage, store))) {
            weft_sweep copy = sweep;
            sweep.arrays[0] = new_array(ir, &sweep, store->buffer->name, store->buffer->type);
            copy.terms[0] = read_own(ir, &sweep, sweep.arrays[0]);
            WEFT_PUSH(ir->arena, copies, copy);
        }
        add_sweep(all, &sweep);
    }
    WEFT_EACH (copy, copies)
        add_sweep(all, copy);
}

weft_sweeps weft_find_sweeps(weft_arena *arena, const weft_tree *tree, const char *form)
{
    weft_sweeps all = {.ir = WEFT_NEW(arena, weft_ir), .tree = tree, .form = form};
    all.ir->arena = arena;
    if (tree->complex_loc.source)
        weft_throw_at(arena, WEFT_ERR_ARGUMENT, tree->complex_loc, "the export to %s does not take complex numbers",
                      form);
    if (tree->f8_name)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the export to %s does not take the type %s", form, tree->f8_name);
    if (tree->block)
        weft_refuse_export(&all, weft_format(arena, "'%s'", weft_block_keyword(tree->block)));
    if (tree->ranking)
        weft_refuse_export(&all, weft_format(arena, "'%s'", tree->ranking->loop->name));
    if (tree->size_count)
        weft_refuse_export(&all, "a dynamic size");
    for (int k = 0; k < tree->tensor_count; k++)
        if (!weft_tensor_shape(tree->tensors[k], NULL, NULL))
            weft_refuse_export(&all, "an empty array");
    weft_pipeline p = {.ir = all.ir, .request = &(weft_request){.tree = tree}, .keeps_loops = true};
    weft_refuse_outside_access(arena, tree);
    weft_translate(&p);
    weft_inline_lets(&p);
    weft_narrow_sums(&p);
    WEFT_EACH (stage, p.stages) {
        WEFT_EACH (store, (*stage)->stores) {
            if (store->adds)
                weft_refuse_export(&all, "a scatter");
        }
        if (weft_stage_writes(*stage, p.fault_flag))
            weft_refuse_export(&all, "a gather, or another subscript that needs a check at run time");
        take_stage(&all, *stage);
    }
    return all;
}
