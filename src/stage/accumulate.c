/* A sum over the rows of an array that another stage walks anyway, as for the gradient of a gain or a bias, is begun in
 * that stage. Each of its blocks takes a group of rows in order, and keeps their sum in registers. The stage of the sum
 * then only adds up the groups. A sum over the whole array, as for a residual's norm, adds up their columns too. */
#include "stage/keyed.h"
#include "stage/product.h"
#include "stage/sums.h"

#include <string.h>

enum {
    LEAST_ROWS = 256,
    WANTED_GROUPS = 512,
    SMALLEST_GROUP = 4,
    LARGEST_GROUP = 64,
    DYNAMIC_GROUP = 16,
    MOST_SUMS = 4
};

typedef struct {
    weft_stage *host, *summing;
    const weft_expr *loop;
    int row_axes;                      /* The host's first ones, which the loop's index counts through. */
    const weft_expr *rows, *columns;   /* The second is NULL unless the index also counts through the last axis. */
    const weft_expr *terms[MOST_SUMS]; /* At the host's axes. */
} pairing;

static bool is_plain(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_expr *main = weft_main_loop(p, stage);
    bool plain = !stage->is_serial && !stage->only_checks && !stage->fused && !stage->kept.count && !stage->slabs &&
                 !stage->serial_axis && !weft_find_keyed(p->ir, stage).loop && !weft_stage_scan(p->ir, stage) &&
                 !weft_can_be_absorbed(p, stage) &&
                 !(main && (weft_has_reuse(p, stage, main) || weft_holds_product(p, main)));
    for (int k = 0; k < stage->axis_count; k++)
        plain &= weft_host_knows(stage->axes[k]->hi);
    WEFT_EACH (store, stage->stores)
        plain &= !store->adds;
    return plain;
}

/* All the stage's loops as one, if they are sums over one long range; else NULL. */
static const weft_expr *join_sums(weft_ir *ir, weft_stage *stage)
{
    weft_exprs loops = weft_stage_find(ir, stage, WEFT_EXPR_LOOP);
    int width = 0;
    WEFT_EACH (each, loops) {
        const weft_loop *loop = (*each)->loop;
        width += loop->width;
        if (!loop->terms || !weft_is_int(loop->lo, 0) || loop->hi != loops.items[0]->loop->hi || width > MOST_SUMS)
            return NULL;
        for (int k = 0; k < loop->width; k++)
            if (loop->terms[k]->has_loop || !weft_reduces_by(ir, loop, k, WEFT_OP_ADD))
                return NULL;
    }
    if (!width || loops.items[0]->loop->hi->most < LEAST_ROWS)
        return NULL;
    const weft_expr *joint = weft_join_loops(ir, loops.count, loops.items);
    weft_replace_results(ir, stage, loops.count, loops.items, weft_results_of(ir, joint));
    return joint;
}

static bool restate_terms(weft_pipeline *p, pairing *a)
{
    weft_ir *ir = p->ir;
    const weft_loop *loop = a->loop->loop;
    const weft_var *vars[WEFT_MAX_AXES + 1] = {loop->index};
    const weft_expr *values[WEFT_MAX_AXES + 1] = {loop->lo}, *rows = weft_int(ir, 1);
    for (int k = 0; k < a->host->axis_count; k++) {
        const weft_var *axis = a->host->axes[k];
        if (k < a->row_axes || a->columns) {
            a->rows = k < a->row_axes ? weft_mul(ir, rows, axis->hi) : rows;
            rows = weft_mul(ir, rows, axis->hi);
            values[0] = weft_add(ir, weft_mul(ir, values[0], axis->hi), axis->expr);
            continue;
        }
        vars[k - a->row_axes + 1] = a->summing->axes[k - a->row_axes];
        values[k - a->row_axes + 1] = axis->expr;
        if (vars[k - a->row_axes + 1]->hi != axis->hi)
            return false;
    }
    for (int k = 0; k < loop->width; k++)
        a->terms[k] = weft_substitute(ir, loop->terms[k], a->summing->axis_count + 1, vars, values);
    return rows == loop->hi && (!a->host->swept || weft_axis_of(a->host, a->host->swept->expr) >= a->row_axes);
}

/* Whether the terms read, at every point, an element that the host reads or writes there. */
static bool shares_an_array(weft_ir *ir, const pairing *a)
{
    weft_exprs reads = weft_collect(ir, a->terms, a->loop->loop->width, WEFT_EXPR_READ);
    weft_exprs own = weft_stage_find(ir, a->host, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        bool is_whole = true, is_shared = weft_stage_writes(a->host, (*read)->buffer);
        for (int k = 0; k < a->host->axis_count; k++)
            is_whole &= weft_uses(*read, a->host->axes[k]) || a->host->axes[k]->hi->most <= 1;
        WEFT_EACH (other, own)
            is_shared |= *other == *read;
        if (is_whole && is_shared)
            return true;
    }
    return false;
}

static bool writes_what_it_touches(weft_ir *ir, const weft_stage *writer, const weft_stage *other)
{
    WEFT_EACH (store, writer->stores) {
        if (store->buffer->place.param != WEFT_IN_FAULT_FLAG && weft_stage_touches(ir, other, store->buffer))
            return true;
    }
    return false;
}

/* The host may come at any place before the sum, or right after it if the two can change places. */
static bool pair_up(weft_pipeline *p, int host, int at, pairing *a)
{
    a->host = p->stages.items[host];
    a->row_axes = a->host->axis_count - WEFT_MAX(a->summing->axis_count, 1);
    a->columns = a->row_axes > 0 && !a->summing->axis_count ? a->host->axes[a->row_axes]->hi : NULL;
    if (a->row_axes < 1 || a->host->axis_count >= WEFT_MAX_RANK || !is_plain(p, a->host) || !restate_terms(p, a) ||
        a->rows->most < LEAST_ROWS || !shares_an_array(p->ir, a))
        return false;
    if (host > at)
        return !writes_what_it_touches(p->ir, a->host, a->summing) &&
               !writes_what_it_touches(p->ir, a->summing, a->host);
    for (int k = 0; k < a->loop->loop->width; k++)
        if (!(a->terms[k] = weft_forward_stores(p, a->host, a->terms[k])))
            return false;
    return !weft_is_overwritten(p, a->summing, host + 1, at);
}

static int64_t rows_of_a_group(const weft_expr *rows, const weft_expr *columns)
{
    int64_t size = SMALLEST_GROUP, groups = columns ? WANTED_GROUPS / 2 : WANTED_GROUPS;
    while (size < LARGEST_GROUP && 2 * size * groups <= rows->most)
        size *= 2;
    return weft_is_const(rows) ? size : DYNAMIC_GROUP;
}

static void accumulate(weft_ir *ir, const pairing *a)
{
    weft_stage *host = a->host, groups = {0};
    const weft_loop *loop = a->loop->loop;
    int64_t size = rows_of_a_group(a->rows, a->columns);
    const weft_var *group = weft_add_axis(ir, &groups, "group", weft_ceil_div(ir, a->rows, size));
    const weft_var *member = weft_new_index(ir, "row", WEFT_VAR_INDEX, loop->lo, weft_int(ir, size));
    const weft_expr *row = weft_add(ir, weft_muli(ir, group->expr, size), member->expr);
    const weft_expr *exists = weft_lt(ir, row, a->rows), *sums[MOST_SUMS], *places[WEFT_MAX_AXES];
    for (int k = a->row_axes; k < host->axis_count; k++)
        groups.axes[groups.axis_count++] = host->axes[k];
    WEFT_EACH (store, host->stores)
        store->guard = weft_and(ir, store->guard, exists);

    const weft_var *part = weft_new_index(ir, "group", WEFT_VAR_INDEX, loop->lo,
                                          a->columns ? weft_mul(ir, group->hi, a->columns) : group->hi);
    places[0] = a->columns ? weft_div(ir, part->expr, a->columns) : part->expr;
    places[1] = a->columns ? weft_mod(ir, part->expr, a->columns) : NULL;
    for (int k = 0; k < a->summing->axis_count; k++)
        places[k + 1] = a->summing->axes[k]->expr;
    for (int k = 0; k < loop->width; k++) {
        const weft_buffer *buffer = weft_temporary_for(ir, &groups, "group_sums", a->terms[k]->type);
        weft_add_store(ir, &groups, buffer, weft_select(ir, exists, a->terms[k], weft_zero(ir, buffer->type)));
        groups.stores.items[k].in_sweep = host->swept;
        groups.stores.items[k].accumulates = true;
        groups.stores.items[k].why = "it holds the sum of each group of rows";
        WEFT_PUSH(ir->arena, host->stores, groups.stores.items[k]);
        sums[k] = weft_read(ir, buffer, places, NULL);
    }
    weft_replace_results(ir, a->summing, 1, &a->loop, weft_results_of(ir, weft_reduce_over(ir, loop, part, sums)));

    for (int k = a->row_axes - 1; k >= 0; k--) {
        places[k] = k ? weft_mod(ir, row, host->axes[k]->hi) : row;
        row = weft_div(ir, row, host->axes[k]->hi);
    }
    weft_substitute_stage(ir, host, a->row_axes, host->axes, places);
    memcpy(host->axes + 1, groups.axes, (size_t)groups.axis_count * sizeof group);
    host->axis_count = groups.axis_count + 1;
    host->axes[0] = group;
    host->axes[1] = host->serial_axis = member;
}

void weft_accumulate_rows(weft_pipeline *p)
{
    bool has_changed = false;
    for (int at = 0; at < p->stages.count; at++) {
        weft_stage *stage = p->stages.items[at];
        if (p->stages.count < 2 || stage->swept || !is_plain(p, stage))
            continue;
        pairing a = {.summing = weft_copy_stage(p->ir->arena, stage)};
        int host = (a.loop = join_sums(p->ir, a.summing)) ? WEFT_MIN(at + 1, p->stages.count - 1) : -1;
        while (host >= 0 && (host == at || !pair_up(p, host, at, &a)))
            host--;
        if (host < 0 || !weft_decide(p, WEFT_ACCUMULATE, at))
            continue;
        accumulate(p->ir, &a);
        *stage = *a.summing;
        p->stages.items[WEFT_MIN(host, at)] = a.host;
        p->stages.items[WEFT_MAX(host, at)] = stage;
        has_changed = true;
    }
    if (has_changed)
        weft_drop_dead_stores(p);
}
