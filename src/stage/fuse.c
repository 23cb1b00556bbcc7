/* Joins a stage to the one before it, where each point needs only what that same point has computed. The later stage
 * may have one more axis, which is then swept: a row is reduced and used in one visit. */
#include "stage/keyed.h"
#include "stage/product.h"

#include <string.h>

enum { LEAST_GROUP = 16, SHORT_TRIPS = 32, LEAST_WALK = 256, MAX_FUSED_ACCESSES = 96 };

typedef struct {
    weft_pipeline *p;
    const weft_stage *early;
    bool failed;
} forwarding;

/* Of its array, or of its part of a complex one. */
static bool is_only_store(const weft_pipeline *p, const weft_stage *stage, const weft_store *store)
{
    int param = store->buffer->place.param;
    return weft_stage_writes(stage, store->buffer) == 1 ||
           (param >= 0 && p->request->tree->tensors[param]->is_complex && weft_has_own_elements(stage, store));
}

static const weft_expr *forward_rule(void *data, const weft_expr *e)
{
    forwarding *f = data;
    int writes = e->buffer ? weft_stage_writes(f->early, e->buffer) : 0;
    if (!writes)
        return e->has_memory ? NULL : e;
    WEFT_EACH (store, f->early->stores) {
        if (weft_reads_own(store, e) && is_only_store(f->p, f->early, store) && !store->adds &&
            weft_is_int(store->guard, 1) && weft_is_one_to_one(f->early, store))
            return store->value;
    }
    f->failed = true;
    return e;
}

const weft_expr *weft_forward_stores(weft_pipeline *p, const weft_stage *stage, const weft_expr *e)
{
    forwarding f = {p, stage, false};
    e = weft_rewrite(&(weft_rewriter){.ir = p->ir, .rule = forward_rule, .data = &f}, e);
    return f.failed ? NULL : e;
}

/* For each axis of the later stage, the axis of the early one that it becomes, or NULL. */
static void pair_axes(weft_ir *ir, const weft_stage *early, const weft_stage *late, const weft_var **partners,
                      bool *taken)
{
    weft_exprs reads = weft_stage_find(ir, late, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        WEFT_EACH (store, early->stores) {
            for (int k = 0; store->buffer == (*read)->buffer && k < store->buffer->rank; k++) {
                int theirs = weft_axis_of(early, store->subscripts[k]), ours = weft_axis_of(late, (*read)->args[k]);
                if (theirs >= 0 && ours >= 0 && !taken[theirs] && !partners[ours] &&
                    early->axes[theirs]->hi == late->axes[ours]->hi) {
                    partners[ours] = early->axes[theirs];
                    taken[theirs] = true;
                }
            }
        }
    }
    for (int ours = 0; ours < late->axis_count; ours++) {
        for (int theirs = 0; theirs < early->axis_count && !partners[ours]; theirs++) {
            if (!taken[theirs] && early->axes[theirs]->hi == late->axes[ours]->hi) {
                partners[ours] = early->axes[theirs];
                taken[theirs] = true;
            }
        }
    }
}

/* Restates the later stage on the joint axes. Returns false if there are none. */
static bool align_axes(weft_ir *ir, weft_stage *joint, weft_stage *late, bool *swaps)
{
    const weft_var *partners[WEFT_MAX_AXES] = {0};
    const weft_expr *values[WEFT_MAX_AXES];
    bool taken[WEFT_MAX_AXES] = {0}, sweeps = false;
    pair_axes(ir, joint, late, partners, taken);
    for (int k = 0; k < joint->axis_count; k++)
        if (!weft_host_knows(joint->axes[k]->hi) || (!taken[k] && joint->axes[k] != joint->swept))
            return false;
    for (int k = 0; k < late->axis_count; k++) {
        if (!partners[k]) {
            if (joint->swept || k != late->axis_count - 1 || !weft_host_knows(late->axes[k]->hi))
                return false;
            partners[k] = joint->swept = weft_add_axis(ir, joint, late->axes[k]->name, late->axes[k]->hi);
        }
        sweeps |= partners[k] == joint->swept;
        values[k] = partners[k]->expr;
        *swaps |= k && weft_axis_of(joint, values[k]) < weft_axis_of(joint, values[k - 1]);
    }
    weft_substitute_stage(ir, late, late->axis_count, late->axes, values);
    WEFT_EACH (store, late->stores)
        store->in_sweep = sweeps;
    return true;
}

/* Where the later stage reads one result for each group along its last axis, as a scale for each 128 elements, cuts
 * that axis in two. The group is then a row. */
static void cut_into_groups(weft_pipeline *p, const weft_stage *early, weft_stage *late)
{
    weft_ir *ir = p->ir;
    const weft_var *last = late->axis_count ? late->axes[late->axis_count - 1] : NULL;
    bool may = last && late->axis_count == early->axis_count && !early->swept && weft_main_loop(p, early);
    weft_exprs reads = may ? weft_stage_find(ir, late, WEFT_EXPR_READ) : (weft_exprs){0};
    WEFT_EACH (read, reads) {
        const weft_expr *group = weft_stage_writes(early, (*read)->buffer) && (*read)->buffer->rank
                                     ? (*read)->args[(*read)->buffer->rank - 1]
                                     : NULL;
        const weft_expr *groups = early->axes[early->axis_count - 1]->hi;
        if (!group || !weft_is_op(group, WEFT_OP_DIV) || group->args[0] != last->expr ||
            !weft_is_const(group->args[1]) || group->args[1]->value.i < LEAST_GROUP ||
            weft_mul(ir, groups, group->args[1]) != last->hi)
            continue;
        late->axis_count--;
        const weft_expr *place = weft_mul(ir, weft_add_axis(ir, late, "group", groups)->expr, group->args[1]);
        place = weft_add(ir, place, weft_add_axis(ir, late, last->name, group->args[1])->expr);
        weft_substitute_stage(ir, late, 1, &last, &place);
        return;
    }
}

bool weft_is_safe_to_fuse(const weft_pipeline *p, const weft_stage *joint)
{
    weft_ir *ir = p->ir;
    WEFT_EACH (store, joint->stores) {
        if (store->buffer->place.param == WEFT_IN_FAULT_FLAG)
            continue;
        if (!is_only_store(p, joint, store) || weft_has_hazard(ir, joint, store) ||
            (joint->swept && !store->in_sweep && weft_stage_reads(ir, joint, store->buffer)))
            return false;
    }
    return true;
}

/* Only the arrays count of which each point has elements of its own. */
int weft_find_walks(const weft_pipeline *p, const weft_stage *stage)
{
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    int walks = 0;
    WEFT_EACH (loop, loops) {
        const weft_loop *own = (*loop)->loop;
        weft_exprs reads = weft_trips(p, *loop) < LEAST_WALK || weft_points(p, stage) < LEAST_WALK
                               ? (weft_exprs){0}
                               : weft_collect(p->ir, own->terms, own->terms ? own->width : 0, WEFT_EXPR_READ);
        WEFT_EACH (read, reads) {
            if (weft_uses(*read, own->index) && !weft_varies_alone(own, *loop, *read))
                walks |= weft_stride_along(p, *read, own->index) > 1 ? WEFT_DOWN_COLUMNS : WEFT_ALONG_ROWS;
        }
    }
    return walks;
}

bool weft_waits_down_columns(const weft_pipeline *p, const weft_stage *stage)
{
    weft_exprs loops = stage->swept ? (weft_exprs){0} : weft_outer_loops(p->ir, stage);
    WEFT_EACH (loop, loops) {
        for (const weft_expr **other = loops.items; other < loop; other++)
            if (weft_trips(p, *loop) >= LEAST_WALK && weft_contains(p->ir, *loop, *other) &&
                !weft_inner_product(p->ir, *other) && weft_read_of_columns(p, *loop, NULL) &&
                weft_stride_along(p, *other, (*other)->loop->index) > 1)
                return true;
    }
    return false;
}

/* NULL if the joint stage is the faster. */
static const char *why_slower(weft_pipeline *p, const weft_stage *early, const weft_stage *joint)
{
    static const char too_few_rows[] = "its rows are so few and so long that several blocks must share each";
    weft_ir *ir = p->ir;
    weft_exprs outer = weft_outer_loops(ir, joint), all = weft_stage_find(ir, joint, WEFT_EXPR_LOOP);
    const weft_expr *scan = weft_stage_scan(ir, joint);
    bool is_scarce = weft_points(p, joint) < WEFT_FEW_ROWS, is_new_sweep = joint->swept && !early->swept;
    int64_t longest = 0;
    if (joint->stores.count + weft_stage_find(ir, joint, WEFT_EXPR_READ).count > MAX_FUSED_ACCESSES)
        return "together they would have too many reads and stores";
    if (scan && is_scarce && weft_typical(p, joint->swept->hi) > WEFT_LONG_TRIPS && weft_can_split(p, early) &&
        !weft_can_split(p, joint)) {
        p->is_staged_anew = true;
        return too_few_rows;
    }
    WEFT_EACH (loop, all) {
        if (!joint->swept || *loop == scan || !weft_uses(*loop, joint->swept))
            continue;
        if (weft_trips(p, *loop) > SHORT_TRIPS)
            return "its long reduction needs tiles, and the earlier stage whole rows";
        const weft_loop *own = (*loop)->loop;
        if (own->index->ranges || (weft_uses_role(own->lo, WEFT_VAR_INDEX) && weft_has_reuse(p, joint, *loop))) {
            p->is_staged_anew = true;
            return "each point of a row would walk the row's range in its turn";
        }
    }
    WEFT_EACH (loop, outer) {
        int64_t trips = weft_trips(p, *loop);
        longest = WEFT_MAX(longest, trips);
        bool is_tiled = weft_needs_tiles(p, joint, *loop) || weft_holds_product(p, *loop);
        if (is_tiled && (outer.count > 1 || joint->swept))
            return "a tiled product shares its stage with no other reduction, and sweeps no row";
        WEFT_EACH (other, outer) { /* Only a loop that waits for no other can be split among blocks. */
            if (is_scarce && trips > WEFT_LONG_TRIPS && weft_contains(ir, *loop, *other) && *loop != *other)
                return too_few_rows;
        }
    }
    if (!is_new_sweep)
        return NULL;
    int64_t row = weft_typical(p, joint->swept->hi);
    if (is_scarce && WEFT_MAX(row, longest) > WEFT_LONG_TRIPS)
        return too_few_rows;
    return 4 * longest < row ? "the earlier stage has too little work to give a block each row" : NULL;
}

/* Gives why they stay apart, or NULL. */
static const char *join(weft_pipeline *p, weft_stage *early, const weft_stage *later, const char *name)
{
    bool swaps = false;
    weft_ir *ir = p->ir;
    weft_stage *joint = weft_copy_stage(ir->arena, early), *late = weft_copy_stage(ir->arena, later);
    if (early->only_checks != late->only_checks || early->is_serial || late->is_serial || late->swept)
        return "one of them is a scan, runs on one thread, or only checks subscripts";
    if (early->is_time_step != late->is_time_step)
        return "only one of them is a step of a time tile";
    bool has_room = early->axis_count < WEFT_MAX_INDICES && !weft_find_keyed(ir, early).loop;
    if (has_room)
        cut_into_groups(p, early, late);
    if (!has_room || !align_axes(ir, joint, late, &swaps))
        return "they have different axes";
    forwarding f = {p, early, false};
    weft_rewrite_stage(late, &(weft_rewriter){.ir = ir, .rule = forward_rule, .data = &f});
    WEFT_EACH (store, late->stores)
        WEFT_PUSH(ir->arena, joint->stores, *store);
    joint->why = early->why ? early->why : late->why;
    const char *why = f.failed || !weft_is_safe_to_fuse(p, joint) ? "a point reads what other points write"
                                                                  : why_slower(p, early, joint);
    bool crosses = !why && weft_find_walks(p, early) * weft_find_walks(p, later) == WEFT_ALONG_ROWS * WEFT_DOWN_COLUMNS;
    if (crosses && weft_decide_value(p, WEFT_APART, name, 1))
        return "one of them reduces along rows, and the other down columns";
    if (!why && weft_waits_down_columns(p, joint) && !weft_waits_down_columns(p, early) &&
        weft_decide_value(p, WEFT_APART, name, 1))
        return "a reduction down columns that waits for another cannot be shared among blocks";
    if (!why && swaps && weft_decide_value(p, WEFT_APART, name, 1))
        return "one of them would walk its arrays across their rows";
    if (!why)
        *early = *joint;
    p->is_staged_anew |= !why && late->axis_count != later->axis_count;
    return why;
}

void weft_drop_dead_stores(weft_pipeline *p)
{
    WEFT_LIST(const weft_buffer *) wanted = {0};
    int first = p->stages.count;
    for (int at = p->stages.count - 1; at >= 0; at--) {
        weft_stage *stage = p->stages.items[at];
        int kept = 0;
        WEFT_EACH (store, stage->stores) {
            bool is_wanted = store->buffer->place.param != WEFT_IN_WORKSPACE;
            WEFT_EACH (buffer, wanted)
                is_wanted |= *buffer == store->buffer;
            if (is_wanted)
                stage->stores.items[kept++] = *store;
        }
        stage->stores.count = kept;
        if (!kept)
            continue;
        weft_exprs reads = weft_stage_find(p->ir, stage, WEFT_EXPR_READ);
        WEFT_EACH (read, reads)
            WEFT_PUSH(p->ir->arena, wanted, (*read)->buffer);
        p->stages.items[--first] = stage;
    }
    p->stages.count -= first;
    if (first)
        memmove(p->stages.items, p->stages.items + first, (size_t)p->stages.count * sizeof(weft_stage *));
}

void weft_fuse_stages(weft_pipeline *p)
{
    int count = 0;
    weft_drop_dead_stores(p);
    weft_strings names = weft_stage_names(p);
    WEFT_EACH (stage, p->stages) {
        weft_stage *early = count ? p->stages.items[count - 1] : NULL;
        const char *why = early ? join(p, early, *stage, names.items[stage - p->stages.items]) : NULL;
        if (early && !why)
            continue;
        for (int k = 0; early && k < early->stores.count; k++)
            if (weft_stage_reads(p->ir, *stage, early->stores.items[k].buffer))
                (*stage)->why_apart = why;
        p->stages.items[count++] = *stage;
    }
    p->stages.count = count;
    weft_drop_dead_stores(p);
}
