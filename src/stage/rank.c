/* Translates `largest` and `smallest`. It picks a method by the length of the range and by the ranks that may be asked
 * for, and puts the method's stages before that of the statement, which then only looks its rank up. */
#include "stage/rank.h"
#include "stage/scan.h"
#include "stage/translate.h"

enum {
    LONGEST_NETWORK = 64,
    MOST_NETWORK_STEPS = 128, /* Its length, times the ranks for each of which it is worked out again. */
    MOST_COPIED_NODES = 2048,
    MOST_SEPARATE_RANKS = 4,
    DEEPEST_READ = 8
};

typedef struct {
    weft_ranking r;
    const weft_var *index;  /* From 0, over the range. Its end is not negative. */
    const weft_expr *value; /* At the index, before it is widened. */
    const weft_expr *rank;
} question;

/* The end of an axis outside which the index would make each step fail; or NULL. */
static const weft_expr *end_of_walk(weft_translator *t, const weft_node *node, const weft_variable *index, int depth)
{
    const weft_tensor *tensor = node->tensor;
    for (int k = 0; tensor && k < tensor->rank; k++)
        if (node->args[k]->variable == index && tensor->edges[k] == WEFT_EDGE_NONE)
            return weft_add(t->ir, weft_translate_node(t, tensor->origins[k]).value, t->buffers[tensor->id]->dims[k]);
    bool is_lazy = node->kind == WEFT_NODE_OP && node->op >= WEFT_OP_AND && node->op <= WEFT_OP_SELECT;
    const weft_expr *end = NULL;
    for (int k = 0; depth && !end && k < (is_lazy ? 1 : node->arg_count); k++)
        end = end_of_walk(t, node->args[k], index, depth - 1);
    return end;
}

/* What the host knows the length not to pass, unless there is a fault. NULL if that may be far more than the length. */
static const weft_expr *longest_range(weft_translator *t, const weft_tree_loop *loop, const weft_expr *lo,
                                      const weft_expr *length)
{
    weft_ir *ir = t->ir;
    if (weft_host_knows(length))
        return length;
    if (!weft_host_knows(lo))
        return length->most <= WEFT_MOST_COUNTED ? weft_int(ir, length->most) : NULL;
    const weft_expr *most = weft_extreme_of(ir, length, true);
    const weft_expr *end = end_of_walk(t, loop->terms[0], loop->indices[0], DEEPEST_READ);
    if (end)
        most = most ? weft_min(ir, most, weft_sub(ir, end, lo)) : weft_sub(ir, end, lo);
    return most ? weft_max(ir, most, weft_int(ir, 0)) : NULL;
}

static bool is_row(const weft_ranking *r, const weft_var *var)
{
    bool found = false;
    for (int k = 0; k < r->row_count; k++)
        found |= r->rows[k] == var;
    return found;
}

/* Makes rows of the indices that e uses, but for `own`. Returns false unless arrays can span them. */
static bool add_rows(weft_ranking *r, const weft_expr *e, const weft_var *own)
{
    for (int k = 0; k < e->free.count; k++) {
        const weft_var *var = e->free.items[k];
        if (var->role <= WEFT_VAR_SCALAR || var == own || is_row(r, var))
            continue;
        if (var->role != WEFT_VAR_INDEX || r->row_count == WEFT_MOST_RANKED_ROWS ||
            !weft_extreme_of(r->ir, var->lo, false) || !weft_extreme_of(r->ir, var->hi, true))
            return false;
        int at = r->row_count++;
        for (; at > 0 && r->rows[at - 1]->id > var->id; at--)
            r->rows[at] = r->rows[at - 1];
        r->rows[at] = var;
    }
    return true;
}

/* At most how many ranks are asked of one row. */
static double ranks_of_a_row(const question *q)
{
    double count = 1;
    for (int k = 0; k < q->rank->free.count; k++) {
        const weft_var *var = q->rank->free.items[k];
        if (var->role > WEFT_VAR_SCALAR && !weft_uses(q->value, var) && !weft_uses(q->index->hi, var))
            count *= var->hi ? (double)var->hi->most - (double)var->lo->least : INT32_MAX;
    }
    return count;
}

/* The tag of the record of the rank, given its key: the loop counts down through the equal keys. */
static const weft_expr *find_tag(const question *q, const weft_expr *key)
{
    weft_ir *ir = q->r.ir;
    weft_record record = weft_record_of(&q->r, q->value, q->index->expr);
    weft_type type = weft_fits_i32(record.tag) ? WEFT_I32 : WEFT_I64;
    const weft_expr *is_less = weft_convert(ir, type, weft_lt(ir, record.key, key));
    const weft_expr *below = *weft_sums_until(ir, q->index, q->index->hi, 1, &is_less), *zero = weft_zero(ir, type);
    const weft_var *state[] = {weft_new_var(ir, "tag", type, WEFT_VAR_STATE),
                               weft_new_var(ir, "left", type, WEFT_VAR_STATE)};
    const weft_expr *first[] = {zero, weft_sub(ir, weft_convert(ir, type, q->rank), below)};
    const weft_expr *is_equal = weft_eq(ir, record.key, key);
    const weft_expr *next[] = {weft_select(ir, weft_and(ir, is_equal, weft_eq(ir, state[1]->expr, zero)),
                                           weft_convert(ir, type, record.tag), state[0]->expr),
                               weft_sub(ir, state[1]->expr, weft_convert(ir, type, is_equal))};
    const weft_loop search = {q->index, q->index->lo, q->index->hi, 2, state, NULL, first, NULL, next};
    return weft_convert(ir, WEFT_I64, weft_result(ir, weft_loop_expr(ir, &search), 0));
}

/* It needs no memory, so it serves anywhere: each bit of the key takes one count of the values. */
static weft_record bisect(const question *q)
{
    const weft_ranking *r = &q->r;
    weft_ir *ir = r->ir;
    const weft_expr *least = weft_key_constant(r, 0);
    const weft_var *step = weft_rank_index(r, "bit", weft_int(ir, weft_key_bits(r)));
    const weft_var *key = weft_new_var(ir, "key", least->type, WEFT_VAR_STATE);
    const weft_expr *shift = weft_convert(ir, least->type, weft_sub(ir, weft_addi(ir, step->hi, -1), step->expr));
    const weft_expr *trial =
        weft_add(ir, key->expr, weft_operate2(ir, WEFT_OP_SHL, weft_convert(ir, least->type, weft_int(ir, 1)), shift));
    const weft_expr *is_less = weft_convert(ir, WEFT_I64, weft_lt(ir, weft_key_of(r, q->value, false), trial));
    const weft_expr *next = weft_select(
        ir, weft_le(ir, *weft_sums_until(ir, q->index, q->index->hi, 1, &is_less), q->rank), trial, key->expr);
    const weft_loop search = {step, step->lo, step->hi, 1, &key, NULL, &least, NULL, &next};
    const weft_expr *found = weft_result(ir, weft_loop_expr(ir, &search), 0);
    return (weft_record){found, find_tag(q, found), NULL};
}

static const weft_expr *written_out_rule(void *data, const weft_expr *e)
{
    weft_rewriter *rewriter = data;
    if (e->kind != WEFT_EXPR_RESULT)
        return e->has_loop ? NULL : e;
    const weft_expr *results[2];
    weft_write_out(rewriter->ir, weft_rewrite(rewriter, e->args[0])->loop, results);
    return results[e->value.i];
}

/* The value, and the tag. The second is a search of its own, which goes if only the value is used. */
static void ask_network(const question *q, const weft_expr *answer[2])
{
    const weft_ranking *r = &q->r;
    weft_ir *ir = r->ir;
    const weft_expr *keys[LONGEST_NETWORK], *key = weft_key_of(r, q->value, true);
    int count = (int)q->index->hi->value.i;
    for (int k = 0; k < count; k++)
        keys[k] = weft_substitute1(ir, key, q->index, weft_int(ir, k));
    weft_sort_by_network(ir, count, keys);
    int last = (int)WEFT_MAX(WEFT_MIN(q->rank->most, count - 1), 0);
    key = keys[last];
    for (int k = last - 1; k >= WEFT_MAX(q->rank->least, 0); k--)
        key = weft_select(ir, weft_eqi(ir, q->rank, k), keys[k], key);
    answer[0] = weft_value_of(r, key, NULL);

    question blank = *q; /* The rank and the key may hold loops of their own, which must stay. */
    const weft_var *holes[] = {weft_new_var(ir, "rank", WEFT_I64, WEFT_VAR_LOCAL),
                               weft_new_var(ir, "key", key->type, WEFT_VAR_LOCAL)};
    blank.rank = holes[0]->expr;
    weft_rewriter writer = {.ir = ir, .rule = written_out_rule, .data = &writer};
    key = weft_key_of(r, weft_convert(ir, r->type, answer[0]), false);
    answer[1] = weft_substitute(ir, weft_rewrite(&writer, find_tag(&blank, holes[1]->expr)), 2, holes,
                                (const weft_expr *[]){q->rank, key});
}

static bool suits_network(const question *q)
{
    const weft_expr *length = q->index->hi;
    return weft_is_const(length) && length->value.i <= LONGEST_NETWORK &&
           ranks_of_a_row(q) * (double)length->value.i <= MOST_NETWORK_STEPS;
}

static bool can_copy_value(const question *q)
{
    return !q->value->has_loop && weft_count_nodes(q->r.ir, &q->value, 1) * q->index->hi->value.i <= MOST_COPIED_NODES;
}

/* The values must have been stored. Those past the end of a shorter row get the greatest key. */
static weft_record ask_stages(const question *q, const weft_var *index)
{
    const weft_ranking *r = &q->r;
    weft_ir *ir = r->ir;
    const weft_expr *length = index->hi, *last = weft_extreme_of(ir, q->rank, true);
    const weft_expr *count =
        last ? weft_min(ir, weft_max(ir, weft_addi(ir, last, 1), weft_int(ir, 1)), length) : length;
    weft_records list = {index, weft_record_of(r, weft_substitute1(ir, q->value, q->index, index->expr), index->expr)};
    if (length != q->index->hi)
        list.each = weft_make_record(
            r, weft_select(ir, weft_lt(ir, index->expr, q->index->hi), list.each.key, weft_key_constant(r, UINT64_MAX)),
            list.each.tag);
    weft_ranking each_rank = *r;
    if (weft_suits_tournament(length, count))
        return weft_record_at(r, weft_hold_tournament(r, list, (int)count->most), q->rank);
    double ranks = ranks_of_a_row(q);
    if (length->most > (ranks > 1 ? WEFT_MOST_COUNTED : LONGEST_NETWORK) && ranks <= MOST_SEPARATE_RANKS &&
        add_rows(&each_rank, q->rank, NULL))
        return weft_select_record(&each_rank, list, q->rank);
    bool is_most = weft_is_const(count) && weft_is_const(length) ? 2 * count->value.i > length->value.i
                                                                 : last == weft_addi(ir, length, -1) || !last;
    if (length->most > WEFT_MOST_COUNTED && !is_most)
        list = weft_select_records(r, list, count);
    return weft_record_at(r, weft_sort_records(r, list), q->rank);
}

/* Gives the value, and the tag. Returns whether that takes stages which count in 32 bits. */
static bool ask(question *q, const weft_expr *longest, const weft_expr *answer[2])
{
    weft_ranking *r = &q->r;
    const weft_var *index = NULL;
    bool is_short = suits_network(q);
    if (!(is_short && can_copy_value(q)) && longest && add_rows(r, q->value, q->index) &&
        add_rows(r, q->index->hi, NULL)) {
        index = weft_rank_index(r, q->index->name, longest);
        const weft_expr *stored = weft_store_rows(
            r, "values", index, weft_substitute1(r->ir, q->value, q->index, index->expr), "works out the values");
        WEFT_EACH (store, r->p->stages.items[r->p->stages.count - 1]->stores)
            store->stays = false; /* They are a let like any other. */
        q->value = weft_substitute1(r->ir, stored, index, q->index->expr);
    }
    if (is_short && can_copy_value(q)) {
        ask_network(q, answer);
        return false;
    }
    weft_record found = index ? ask_stages(q, index) : bisect(q);
    answer[0] = weft_value_of(r, found.key, found.tag);
    answer[1] = found.tag;
    return index != NULL;
}

weft_checked *weft_translate_ranking(weft_translator *t, const weft_node *node)
{
    weft_ir *ir = t->ir;
    const weft_tree_loop *loop = node->loop;
    const weft_variable *written = loop->indices[0];
    weft_checked lo = weft_translate_node(t, written->lo), hi = weft_translate_node(t, written->hi);
    weft_checked rank = weft_translate_node(t, node->args[0]);
    const weft_expr *zero = weft_int(ir, 0), *length = weft_max(ir, weft_sub(ir, hi.value, lo.value), zero);
    question q = {{t->pipeline, ir, loop->name, loop->kind == WEFT_LOOP_LARGEST, .row_count = 0}, .rank = rank.value};
    q.index = weft_rank_index(&q.r, written->name, length);
    t->variables[written->id] = weft_add(ir, lo.value, q.index->expr);
    weft_checked term = weft_translate_node(t, loop->terms[0]);
    bool is_widened =
        weft_is_op(term.value, WEFT_OP_CAST) && weft_types[term.value->args[0]->type].wide == term.value->type;
    q.value = is_widened ? term.value->args[0] : term.value;
    q.r.type = q.value->type;

    const weft_expr *longest = longest_range(t, loop, lo.value, length),
                    *answer[] = {weft_zero(ir, term.value->type), zero};
    bool is_limited =
        length->most > 0 && !(longest && longest->most <= 0) && ask(&q, longest, answer) && !weft_host_knows(length);
    const weft_expr *fault = weft_max(ir, weft_max(ir, lo.fault, hi.fault), rank.fault);
    fault = weft_max(ir, fault, weft_fault_of_any_step(t, q.index, term.fault));
    if (is_limited && longest->most > INT32_MAX)
        fault = weft_add_check(t, fault, weft_le(ir, length, weft_int(ir, INT32_MAX)), node->loc,
                               weft_format(ir->arena, "'%s' has too many values", loop->name));
    fault = weft_add_check(t, fault, weft_within(ir, rank.value, zero, length), node->loc,
                           weft_format(ir->arena, "the rank of '%s' falls outside its range", loop->name));
    weft_checked results[] = {{answer[0], fault}, {weft_add(ir, lo.value, weft_divi(ir, answer[1], 2)), fault}};
    return weft_copy(ir->arena, results, WEFT_COUNT(results), sizeof *results);
}
