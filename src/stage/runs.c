/* A product whose one factor is chosen by a table for each row, as an expert's weights are. Rows with the same entry
 * that follow each other are a run. Two scans cut the runs into segments, and each segment is an ordinary product. Any
 * table gives the right result, and one with long runs gives few segments. A table with several entries for
 * each row, as of a token's experts, has no long runs, so its entries are sorted first. */
#include "stage/product.h"
#include "stage/rank.h"

#include <string.h>

enum { SEGMENT_ROWS = 128, LEAST_STEPS = 16, LEAST_GATHERED_USES = 512 };

typedef struct {
    int axis, second;         /* Those that the entry uses. The second may be -1. */
    const weft_expr *entry;   /* The table's, for a row. */
    const weft_expr *entries; /* The values that it can have. */
    weft_type type;           /* Of the factor. */
    const weft_expr *other;   /* The factor that is not chosen. */
    bool is_sorted;
} choosing;

static bool can_sort(const weft_stage *stage, const choosing *c)
{
    double rows =
        (double)stage->axes[c->axis]->hi->most * (c->second < 0 ? 1 : (double)stage->axes[c->second]->hi->most);
    return c->entries->most < INT32_MAX && rows <= INT32_MAX;
}

static bool find_axes(const weft_stage *stage, choosing *c)
{
    c->axis = c->second = -1;
    for (int k = 0; k < c->entry->free.count; k++) {
        const weft_var *var = c->entry->free.items[k];
        if (var->role != WEFT_VAR_INDEX)
            continue;
        int axis = weft_axis_of(stage, var->expr);
        if (axis < 0 || c->second >= 0)
            return false;
        c->second = c->axis < 0 ? -1 : WEFT_MAX(c->axis, axis);
        c->axis = c->axis < 0 ? axis : WEFT_MIN(c->axis, axis);
    }
    return c->axis >= 0 && (c->second < 0 || can_sort(stage, c));
}

static bool uses_rows(const weft_stage *stage, const choosing *c, const weft_expr *e)
{
    return weft_uses(e, stage->axes[c->axis]) || (c->second >= 0 && weft_uses(e, stage->axes[c->second]));
}

/* The points that share an element of the other factor. */
static double count_columns(const weft_pipeline *p, const weft_stage *stage, const choosing *c)
{
    double columns = 1;
    for (int k = 0; k < stage->axis_count; k++)
        columns *= weft_uses(c->other, stage->axes[k]) || k == c->axis || k == c->second
                       ? 1
                       : (double)weft_typical(p, stage->axes[k]->hi);
    return columns;
}

static bool find_table(const weft_pipeline *p, const weft_stage *stage, const weft_expr *const *factors, choosing *out)
{
    weft_ir *ir = p->ir;
    for (int side = 0; side < 2; side++) {
        weft_exprs reads = weft_collect(ir, &factors[side], 1, WEFT_EXPR_READ);
        WEFT_EACH (read, reads) {
            for (int k = 0; k < (*read)->buffer->rank; k++) {
                const weft_expr *entry = (*read)->args[k];
                *out = (choosing){.entry = entry,
                                  .entries = (*read)->buffer->dims[k],
                                  .type = factors[side]->type,
                                  .other = factors[!side]};
                if (entry->has_memory && !entry->has_loop && find_axes(stage, out) &&
                    count_columns(p, stage, out) > 1 && uses_rows(stage, out, factors[!side]) &&
                    !uses_rows(stage, out, weft_replace(ir, factors[side], entry, weft_int(ir, 0))))
                    return true;
            }
        }
    }
    return false;
}

static bool is_chosen(const weft_pipeline *p, const weft_stage *stage, const weft_expr *loop, choosing *out)
{
    const weft_expr *factors[2];
    return weft_find_factors(p->ir, loop->loop, factors) && find_table(p, stage, factors, out) &&
           weft_trips(p, loop) >= LEAST_STEPS && !uses_rows(stage, out, loop->loop->lo) &&
           !uses_rows(stage, out, loop->loop->hi);
}

bool weft_needs_tiles(const weft_pipeline *p, const weft_stage *stage, const weft_expr *loop)
{
    choosing c;
    return weft_has_reuse(p, stage, loop) ||
           (is_chosen(p, stage, loop, &c) && count_columns(p, stage, &c) >= LEAST_STEPS);
}

static bool can_cut(const weft_pipeline *p, const weft_stage *stage, choosing *out)
{
    const weft_expr *loop = stage->swept || stage->is_serial ? NULL : weft_main_loop(p, stage);
    bool can = loop && stage->axis_count < WEFT_MAX_INDICES && is_chosen(p, stage, loop, out);
    for (int k = 0; can && k < stage->axis_count; k++)
        can = weft_host_knows(stage->axes[k]->hi);
    WEFT_EACH (store, stage->stores)
        can = can && !weft_stage_reads(p->ir, stage, store->buffer);
    return can;
}

static weft_stage *new_scan(weft_ir *ir, const weft_var *rows, const char *why)
{
    weft_stage *stage = WEFT_NEW(ir->arena, weft_stage);
    stage->swept = weft_add_axis(ir, stage, rows->name, rows->hi);
    stage->why = why;
    return stage;
}

static const weft_var *up_to(weft_ir *ir, const weft_var *row)
{
    return weft_new_index(ir, "row", WEFT_VAR_INDEX, row->lo, weft_addi(ir, row->expr, 1));
}

static const weft_expr *read_at(weft_ir *ir, const weft_buffer *buffer, const weft_expr *at)
{
    return weft_read(ir, buffer, &at, NULL);
}

/* Gives each row the first row of its run. */
static const weft_buffer *find_runs(weft_pipeline *p, int at, const weft_var *rows, const weft_expr *entry)
{
    weft_ir *ir = p->ir;
    weft_stage *stage = new_scan(ir, rows, "finds the runs of rows that have the same entry in the table");
    const weft_var *row = up_to(ir, stage->swept);
    const weft_expr *same = weft_eq(ir, weft_substitute1(ir, entry, rows, row->expr),
                                    weft_substitute1(ir, entry, rows, weft_addi(ir, row->expr, -1)));
    const weft_expr *first =
        weft_plain_reduction(ir, "run", WEFT_OP_MAX, row, weft_select(ir, same, row->lo, row->expr));
    const weft_buffer *runs = weft_temporary_for(ir, stage, "runs", WEFT_I64);
    weft_add_store(ir, stage, runs, weft_result(ir, first, 0));
    weft_insert_stage(p, at, stage);
    return runs;
}

static const weft_expr *starts_segment(weft_ir *ir, const weft_buffer *runs, const weft_expr *row)
{
    return weft_eqi(ir, weft_modi(ir, weft_sub(ir, row, read_at(ir, runs, row)), SEGMENT_ROWS), 0);
}

enum { START, END, ENTRY, COUNT, LISTS };

/* There are at most as many segments as rows. The last row stores their count. */
static void list_segments(weft_pipeline *p, int at, const weft_var *rows, const weft_expr *entry,
                          const weft_buffer *runs, weft_buffer *lists[LISTS])
{
    static const char *const names[] = {"segments", "segment_ends", "segment_entries", "segment_count"};
    weft_ir *ir = p->ir;
    weft_stage *stage = new_scan(ir, rows, "cuts the runs into segments, each of which is one product");
    const weft_var *earlier = up_to(ir, stage->swept);
    const weft_expr *row = stage->swept->expr, *next = weft_addi(ir, row, 1), *is_last = weft_eq(ir, next, rows->hi);
    const weft_expr *starts = weft_convert(ir, WEFT_I64, starts_segment(ir, runs, earlier->expr));
    const weft_expr *count = weft_result(ir, weft_plain_reduction(ir, "count", WEFT_OP_ADD, earlier, starts), 0);
    const weft_expr *values[] = {row, next, weft_substitute1(ir, entry, rows, row), count};
    const weft_expr *guards[] = {starts_segment(ir, runs, row),
                                 weft_operate2(ir, WEFT_OP_OR, is_last, starts_segment(ir, runs, next)),
                                 starts_segment(ir, runs, row), is_last};
    for (int k = 0; k < LISTS; k++) {
        lists[k] = weft_new_temporary(ir, names[k], WEFT_I64, k != COUNT, &rows->hi);
        WEFT_PUSH(ir->arena, stage->stores,
                  (weft_store){
                      lists[k], {weft_addi(ir, count, -1)}, values[k], guards[k], .in_sweep = true, .why = stage->why});
    }
    weft_insert_stage(p, at, stage);
}

/* Rows that are gathered or worked out, and that many tiles use, are stored first. Returns the stages that it adds. */
static int store_rows(weft_pipeline *p, int at, const choosing *c)
{
    weft_stage *stage = p->stages.items[at];
    const weft_expr *loop = weft_main_loop(p, stage);
    weft_product product = {.loop = loop};
    bool is_direct = weft_is_plain_read(p->ir, c->other);
    for (int k = 0; k < c->other->count; k++)
        is_direct &= !c->other->args[k]->has_memory;
    if (is_direct || c->other->has_loop || count_columns(p, stage, c) < LEAST_GATHERED_USES ||
        !weft_is_int(loop->loop->lo, 0) || !weft_host_knows(loop->loop->hi) ||
        stage->axis_count >= WEFT_TENSOR_MAP_RANK)
        return 0;
    weft_find_factors(p->ir, loop->loop, product.factors);
    weft_stage *copy = weft_repack_factor(p->ir, stage, &product, product.factors[1] == c->other, true);
    copy->why = "stores the rows that a table gathers, so that their tiles lie together";
    weft_insert_stage(p, at, copy);
    return 1;
}

/* Makes one axis of those that the entry uses, along which the entries rise. Returns the stages that it adds. */
static int sort_rows(weft_pipeline *p, int at, choosing *c)
{
    weft_ir *ir = p->ir;
    weft_stage *stage = p->stages.items[at];
    const weft_var *old[] = {stage->axes[c->axis], c->second < 0 ? weft_new_index(ir, "column", WEFT_VAR_INDEX,
                                                                                  weft_int(ir, 0), weft_int(ir, 1))
                                                                 : stage->axes[c->second]};
    weft_ranking r = {.p = p, .ir = ir, .name = "the table"};
    const weft_var *pair = weft_rank_index(&r, "entry", weft_mul(ir, old[0]->hi, old[1]->hi));
    const weft_expr *values[] = {weft_div(ir, pair->expr, old[1]->hi), weft_mod(ir, pair->expr, old[1]->hi)};
    weft_stages others = p->stages, added;
    p->stages = (weft_stages){0};
    weft_records sorted = weft_sort_by_bin(&r, pair, weft_substitute(ir, c->entry, 2, old, values), c->entries);
    weft_extract_loops(p);
    weft_sweep_keys(p);
    added = p->stages;
    p->stages = others;
    for (int k = 0; k < added.count; k++)
        weft_insert_stage(p, at + k, added.items[k]);

    const weft_var *row = stage->axes[c->axis] = weft_rank_index(&r, old[0]->name, pair->hi);
    stage->axis_count -= c->second >= 0;
    if (c->second >= 0)
        memmove(stage->axes + c->second, stage->axes + c->second + 1,
                (size_t)(stage->axis_count - c->second) * sizeof row);
    for (int k = 0; k < 2; k++)
        values[k] = weft_substitute1(ir, values[k], pair, weft_divi(ir, weft_record_at(&r, sorted, row->expr).tag, 2));
    weft_rewriter reordering = weft_substitution(ir, 2, old, values);
    weft_rewrite_stage(stage, &reordering);
    c->entry = weft_rewrite(&reordering, c->entry);
    c->other = weft_rewrite(&reordering, c->other);
    c->second = -1;
    c->is_sorted = true;
    return added.count;
}

static void cut_into_segments(weft_pipeline *p, int at, choosing c)
{
    weft_ir *ir = p->ir;
    weft_stage *stage = p->stages.items[at];
    const weft_var *rows = stage->axes[c.axis];
    weft_buffer *lists[LISTS];
    list_segments(p, at + 1, rows, c.entry, find_runs(p, at, rows, c.entry), lists);
    /* The matrix units take a segment of one row no longer than its factor takes to arrive, so only they are planned
     * for long runs. */
    bool is_cheap = c.is_sorted || (weft_types[c.type].bytes <= 2 && p->request->machine.sm);
    lists[COUNT]->typical =
        is_cheap
            ? weft_min(ir, rows->hi, weft_add(ir, weft_divi(ir, rows->hi, SEGMENT_ROWS), weft_divi(ir, c.entries, 2)))
            : rows->hi;
    const weft_expr *count = weft_min(ir, weft_max(ir, weft_read(ir, lists[COUNT], NULL, NULL), rows->lo), rows->hi);
    memmove(stage->axes + 1, stage->axes, (size_t)stage->axis_count++ * sizeof rows);
    const weft_expr *segment = (stage->axes[0] = weft_new_index(ir, "segment", WEFT_VAR_INDEX, rows->lo, count))->expr;
    stage->axes[c.axis + 1] = weft_new_index(ir, rows->name, WEFT_VAR_INDEX, rows->lo, weft_int(ir, SEGMENT_ROWS));
    const weft_expr *start = weft_min(ir, weft_max(ir, read_at(ir, lists[START], segment), rows->lo), rows->hi);
    const weft_expr *row = weft_add(ir, start, stage->axes[c.axis + 1]->expr);
    weft_rewriter rewriter = weft_substitution(ir, 1, &rows, &row);
    weft_map_put(ir->arena, &rewriter.done, c.entry, read_at(ir, lists[ENTRY], segment));
    weft_rewrite_stage(stage, &rewriter);
    WEFT_EACH (store, stage->stores)
        store->guard = weft_and(ir, store->guard, weft_lt(ir, row, read_at(ir, lists[END], segment)));
}

/* The product may take only one column of such a table. */
static bool has_several_entries(const weft_pipeline *p, const weft_stage *stage, const choosing *c)
{
    weft_exprs reads = weft_collect(p->ir, &c->entry, 1, WEFT_EXPR_READ);
    bool is_column = false;
    WEFT_EACH (read, reads)
        is_column |= (*read)->buffer->rank > 1 && (*read)->args[0] == stage->axes[c->axis]->expr &&
                     (*read)->buffer->dims[1]->most > 1;
    return c->second >= 0 || (is_column && can_sort(stage, c));
}

void weft_cut_runs(weft_pipeline *p)
{
    for (int at = p->stages.count - 1; at >= 0; at--) {
        choosing c = {0};
        if (!can_cut(p, p->stages.items[at], &c) || !weft_decide(p, WEFT_RUNS, at))
            continue;
        int now = at + (has_several_entries(p, p->stages.items[at], &c) ? sort_rows(p, at, &c) : 0);
        now += store_rows(p, now, &c);
        cut_into_segments(p, now, c);
    }
}
