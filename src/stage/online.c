/* Joins the reductions that each work out the same product, so that it is worked out once and need not be stored. A sum
 * that waits for a maximum joins it by the online softmax, which is an ordinary reducer and can be split. A lone
 * element of the product, such as the logit of a target, joins as a sum of one term. Reductions down
 * the columns of an array are joined likewise, so that it is read once. */
#include "stage/exponential.h"
#include "stage/product.h"

enum { MOST_MEMBERS = 8 };

static const char online_softmax[] = "online_softmax";

typedef struct {
    weft_ir *ir;
    const weft_loop *anchor;
    const weft_expr *product; /* The LOOP that the anchor's terms hold, or the READ of columns. */
    /* The loops to replace. If `scaled` is above 0, the first is a maximum, and so many sums that wait for it follow.
     */
    const weft_expr *old[MOST_MEMBERS], *members[MOST_MEMBERS]; /* The second use the anchor's index. */
    int count, scaled;
    double rate;
} joining;

const weft_expr *weft_rescaling(weft_ir *ir, const weft_expr *lesser, const weft_expr *greater, double rate)
{
    weft_type type = lesser->type;
    const weft_expr *exponent = weft_mul(ir, weft_sub(ir, lesser, greater),
                                         weft_convert(ir, type, weft_const(ir, WEFT_F64, (weft_number){.f = rate})));
    return weft_select(ir, weft_eq(ir, lesser, greater), weft_convert(ir, type, weft_int(ir, 1)),
                       weft_operate(ir, WEFT_OP_EXP, type, &exponent));
}

static const weft_expr *plain_sum(weft_ir *ir, const weft_var *index, const weft_expr *term)
{
    return weft_plain_reduction(ir, "sum", WEFT_OP_ADD, index, term);
}

static const weft_expr *on_anchor(const joining *j, const weft_loop *loop)
{
    const weft_expr **terms = WEFT_NEW_ARRAY(j->ir->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++)
        terms[k] = weft_substitute1(j->ir, loop->terms[k], loop->index, j->anchor->index->expr);
    return weft_reduce_over(j->ir, loop, j->anchor->index, terms);
}

/* A sum that is proportional to an exponential against the anchor's maximum. */
static void add_scaled(joining *j, const weft_expr *loop, const weft_expr *member)
{
    weft_ir *ir = j->ir;
    weft_exponential x;
    const weft_expr *term = member->loop->terms[0];
    if (!weft_is_plain_reduction(ir, member->loop, WEFT_OP_ADD) || !weft_find_exponential(ir, member->loop, term, &x) ||
        x.top->loop->state[0] != j->anchor->state[0] || !weft_is_proportional(ir, term, &x) ||
        term->type != x.power->type || (j->scaled && x.rate != j->rate))
        return;
    int at = ++j->scaled;
    j->old[j->count] = j->old[at];
    j->members[j->count++] = j->members[at];
    j->old[at] = loop;
    j->members[at] =
        plain_sum(ir, j->anchor->index, weft_replace(ir, term, x.power, weft_convert(ir, term->type, weft_int(ir, 1))));
    j->rate = x.rate;
}

/* The value of the anchor's index for which the product is this loop, or NULL. Any other value would be a fault. */
static const weft_expr *find_pick(const joining *j, const weft_expr *loop)
{
    weft_exprs ours = weft_collect(j->ir, &j->product, 1, WEFT_EXPR_READ),
               theirs = weft_collect(j->ir, &loop, 1, WEFT_EXPR_READ);
    const weft_var *index = j->anchor->index;
    WEFT_EACH (our, ours) {
        const weft_buffer *buffer = (*our)->buffer;
        WEFT_EACH (their, theirs) {
            for (int k = 0; k < buffer->rank && (*their)->buffer == buffer; k++)
                if ((*our)->args[k] == index->expr && buffer->dims[k] == index->hi && !buffer->edges[k] &&
                    weft_substitute1(j->ir, j->product, index, (*their)->args[k]) == loop)
                    return (*their)->args[k];
        }
    }
    return NULL;
}

static void try_member(joining *j, const weft_expr *loop)
{
    weft_ir *ir = j->ir;
    const weft_loop *own = loop->loop;
    const weft_expr *pick = own->width == 1 && j->product->loop ? find_pick(j, loop) : NULL, *member = NULL;
    if (pick && !pick->has_loop) {
        const weft_expr *value = weft_result(ir, j->product, 0);
        member =
            plain_sum(ir, j->anchor->index,
                      weft_select(ir, weft_eq(ir, j->anchor->index->expr, pick), value, weft_zero(ir, value->type)));
    } else if (own->terms && own->lo == j->anchor->lo && own->hi == j->anchor->hi) {
        member = on_anchor(j, own);
    }
    if (!member || !weft_contains(ir, member, j->product))
        return;
    for (int k = 1; k < j->count; k++)
        if (weft_contains(ir, loop, j->old[k]))
            return;
    if (weft_contains(ir, loop, j->old[0])) {
        add_scaled(j, loop, member);
        return;
    }
    j->old[j->count] = loop;
    j->members[j->count++] = member;
}

/* The side with the lesser maximum is rescaled. */
static const weft_expr *couple(const joining *j, const weft_expr *joint)
{
    weft_ir *ir = j->ir;
    weft_loop loop = *joint->loop;
    const weft_expr **next = weft_copy(ir->arena, loop.next, (size_t)loop.width, sizeof(weft_expr *));
    const weft_expr *ours = loop.state[0]->expr, *theirs = loop.other[0]->expr, *rises = weft_lt(ir, ours, theirs);
    const weft_expr *scale = weft_rescaling(ir, weft_select(ir, rises, ours, theirs), next[0], j->rate);
    for (int k = 1; k <= j->scaled; k++) {
        const weft_expr *sums[] = {loop.state[k]->expr, loop.other[k]->expr};
        next[k] = weft_operate(ir, WEFT_OP_FMA, scale->type,
                               (const weft_expr *[]){weft_select(ir, rises, sums[0], sums[1]), scale,
                                                     weft_select(ir, rises, sums[1], sums[0])});
    }
    for (int k = 0; k <= j->scaled; k++) {
        ((weft_var *)loop.state[k])->reducer = online_softmax;
        ((weft_var *)loop.state[k])->rate = k ? j->rate : 0;
    }
    loop.next = next;
    return weft_loop_expr(ir, &loop);
}

static void replace_members(const joining *j, weft_stage *stage)
{
    weft_ir *ir = j->ir;
    const weft_expr *joint = weft_join_loops(ir, j->count, j->members);
    joint = j->scaled ? couple(j, joint) : joint;
    const weft_expr **results = weft_results_of(ir, joint), *has_terms = weft_lt(ir, j->anchor->lo, j->anchor->hi);
    for (int k = 1; k <= j->scaled; k++) /* Against a maximum that is not finite, the program's sum is NaN. */
        results[k] =
            weft_select(ir, has_terms, weft_add(ir, results[k], weft_sub(ir, results[0], results[0])), results[k]);
    weft_replace_results(ir, stage, j->count, j->old, results);
}

static joining gather_members(weft_ir *ir, weft_exprs loops, const weft_expr *anchor, const weft_expr *shared)
{
    joining j = {ir, anchor->loop, shared, {anchor}, {anchor}, 1, 0, 0};
    WEFT_EACH (loop, loops) {
        if (*loop != anchor && j.count < MOST_MEMBERS && !weft_contains(ir, anchor, *loop))
            try_member(&j, *loop);
    }
    return j;
}

static bool has_factor(const weft_expr *term, const weft_expr *loop)
{
    if (weft_is_op(term, WEFT_OP_MUL) && term->args[0] != term->args[1] && term->has_loop)
        return has_factor(term->args[0], loop) || has_factor(term->args[1], loop);
    return term->kind == WEFT_EXPR_RESULT && term->args[0] == loop;
}

/* Regrouping spares such sums the product altogether. */
static bool are_linear(const joining *j)
{
    bool are = weft_is_plain_reduction(j->ir, j->product->loop, WEFT_OP_ADD);
    for (int k = 0; k < j->count; k++)
        are = are && weft_is_plain_reduction(j->ir, j->members[k]->loop, WEFT_OP_ADD) &&
              has_factor(j->members[k]->loop->terms[0], j->product);
    return are;
}

static void join_stage(weft_pipeline *p, int at)
{
    weft_stage *stage = p->stages.items[at];
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    const weft_expr *anchor = NULL;
    WEFT_EACH (loop, loops) {
        bool is_maximum = weft_is_plain_reduction(p->ir, (*loop)->loop, WEFT_OP_MAX);
        if (weft_holds_product(p, *loop) && !weft_is_recomputed(p, *loop) &&
            (!anchor || (is_maximum && !weft_contains(p->ir, *loop, anchor))))
            anchor = *loop;
    }
    if (!anchor)
        return;
    joining j = gather_members(p->ir, loops, anchor, weft_inner_product(p->ir, anchor));
    if (j.count > 1 && !are_linear(&j) && weft_decide(p, WEFT_ONLINE, at))
        replace_members(&j, stage);
}

void weft_join_online(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count; at++)
        join_stage(p, at);
}

/* A GPU walks all columns at once, so its cache holds none of them for a second pass. */
void weft_join_columns(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count && p->request->machine.dialect != WEFT_DIALECT_C; at++) {
        weft_stage *stage = p->stages.items[at];
        weft_exprs loops = stage->swept ? (weft_exprs){0} : weft_outer_loops(p->ir, stage);
        joining j = {0};
        WEFT_EACH (loop, loops) {
            const weft_loop *own = (*loop)->loop;
            bool may = !j.scaled && weft_is_plain_reduction(p->ir, own, WEFT_OP_MAX) && !own->terms[0]->has_loop;
            const weft_expr *read = may ? weft_read_of_columns(p, *loop, NULL) : NULL;
            j = read ? gather_members(p->ir, loops, *loop, read) : j;
        }
        if (j.scaled && weft_decide(p, WEFT_ONLINE, at))
            replace_members(&j, stage);
    }
}

/* The parts of an online softmax are joined in two passes, so that their sums are plain ones, which do not drift. */
const weft_expr **weft_join_parts(weft_ir *ir, const weft_loop *loop, const weft_var *part,
                                  const weft_expr *const *values)
{
    const weft_expr **results = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->width);
    int done = 0;
    for (; done < loop->width && loop->state[done]->reducer == online_softmax; done++) {
        const weft_var *own = weft_new_index(ir, part->name, WEFT_VAR_INDEX, part->lo, part->hi);
        const weft_expr *top = weft_substitute1(ir, values[0], part, own->expr),
                        *value = weft_substitute1(ir, values[done], part, own->expr);
        results[done] = weft_result(
            ir,
            done ? plain_sum(ir, own, weft_mul(ir, value, weft_rescaling(ir, top, results[0], loop->state[done]->rate)))
                 : weft_plain_reduction(ir, "largest", WEFT_OP_MAX, own, top),
            0);
    }
    if (done == loop->width)
        return results;
    weft_loop rest = {.width = loop->width - done,
                      .state = loop->state + done,
                      .other = loop->other + done,
                      .first = loop->first + done,
                      .next = loop->next + done};
    const weft_expr *joined = weft_reduce_over(ir, &rest, part, values + done);
    for (int k = 0; k < rest.width; k++) {
        ((weft_var *)joined->loop->state[k])->breaks_ties = false; /* The parts are not in the order of the index. */
        results[done + k] = weft_result(ir, joined, k);
    }
    return results;
}
