#include "stage/notation.h"

#include "stage/chain.h"
#include "stage/sums.h"

#include <inttypes.h>

enum { NAMED_DEPTH = 3, NAMED_INDEX_DEPTH = 7 };
typedef enum { ANY, CHOICE, LOGIC, COMPARISON, SUM, PRODUCT, OPERAND } precedence;

typedef struct {
    weft_ir *ir;
    weft_text *text;
    weft_expr_map seen, shared, names;
    weft_exprs named; /* In the order of their numbers. */
} notation;

static void put(notation *n, const weft_expr *e, precedence least);

static void find_shared(notation *n, const weft_expr *e)
{
    bool is_index = e->type == WEFT_I64 && !e->has_memory, is_plain_read = e->buffer != NULL;
    for (int k = 0; k < e->count; k++)
        is_plain_read &= !e->args[k]->has_memory;
    if (!weft_map_get(&n->seen, e)) {
        weft_map_put(n->ir->arena, &n->seen, e, e);
        for (int k = 0; k < e->count; k++)
            find_shared(n, e->args[k]);
    } else if (!e->loop && !is_plain_read && e->depth >= (is_index ? NAMED_INDEX_DEPTH : NAMED_DEPTH)) {
        weft_map_put(n->ir->arena, &n->shared, e, e);
    }
}

static void put_list(notation *n, const weft_expr *const *items, int count)
{
    for (int k = 0; k < count; k++) {
        weft_append(n->text, "%s", k ? ", " : "");
        put(n, items[k], ANY);
    }
}

static void put_tuple(notation *n, const weft_expr *const *items, int count)
{
    weft_append(n->text, "%s", count > 1 ? "(" : "");
    put_list(n, items, count);
    weft_append(n->text, "%s", count > 1 ? ")" : "");
}

static void put_infix(notation *n, const weft_expr *a, const char *symbol, const weft_expr *b, precedence own)
{
    put(n, a, own);
    weft_append(n->text, " %s ", symbol);
    put(n, b, own + 1);
}

static void put_sum(notation *n, const weft_expr *a, const weft_expr *b)
{
    const weft_expr *factor = weft_is_op(b, WEFT_OP_MUL) ? b->args[1] : b;
    bool subtracts = b->type == WEFT_I64 && weft_is_const(factor) && factor->value.i < 0 && factor->value.i > INT64_MIN;
    put_infix(n, a, subtracts ? "-" : "+", subtracts ? weft_muli(n->ir, b, -1) : b, SUM);
}

static void put_operation(notation *n, const weft_expr *e, precedence least)
{
    static const struct {
        const char *symbol;
        precedence own;
    } infixes[WEFT_OP_COUNT] = {
        [WEFT_OP_ADD] = {"+", SUM},        [WEFT_OP_SUB] = {"-", SUM},        [WEFT_OP_MUL] = {"*", PRODUCT},
        [WEFT_OP_DIV] = {"/", PRODUCT},    [WEFT_OP_MOD] = {"%", PRODUCT},    [WEFT_OP_LT] = {"<", COMPARISON},
        [WEFT_OP_LE] = {"<=", COMPARISON}, [WEFT_OP_EQ] = {"==", COMPARISON}, [WEFT_OP_NE] = {"!=", COMPARISON},
        [WEFT_OP_OR] = {"||", LOGIC},      [WEFT_OP_AND] = {"&&", LOGIC},     [WEFT_OP_SELECT] = {"?", CHOICE}};
    if (e->op == WEFT_OP_CAST && weft_types[e->args[0]->type].wide == e->type) {
        put(n, e->args[0], least);
    } else if (e->op == WEFT_OP_NEG) {
        weft_append(n->text, "-");
        put(n, e->args[0], OPERAND);
    } else if (!infixes[e->op].symbol) {
        weft_append(n->text, "%s(", e->op == WEFT_OP_CAST ? weft_types[e->type].name : weft_ops[e->op].name);
        put_list(n, e->args, e->count);
        weft_append(n->text, ")");
    } else {
        precedence own = infixes[e->op].own;
        weft_append(n->text, "%s", own < least ? "(" : "");
        if (e->op == WEFT_OP_ADD)
            put_sum(n, e->args[0], e->args[1]);
        else
            put_infix(n, e->args[0], infixes[e->op].symbol, e->args[1], own == CHOICE ? LOGIC : own);
        if (e->op == WEFT_OP_SELECT) {
            weft_append(n->text, " : ");
            put(n, e->args[2], CHOICE);
        }
        weft_append(n->text, "%s", own < least ? ")" : "");
    }
}

static const char *built_in_reducer(weft_ir *ir, const weft_loop *loop, int k)
{
    static const char *const names[WEFT_OP_COUNT] = {
        [WEFT_OP_ADD] = "sum", [WEFT_OP_MUL] = "prod", [WEFT_OP_MAX] = "max", [WEFT_OP_MIN] = "min"};
    const weft_expr *next = loop->next[k];
    return next->kind == WEFT_EXPR_OP && weft_reduces_by(ir, loop, k, next->op) ? names[next->op] : NULL;
}

/* A loop may hold several reducers. The k-th scalar of its state is printed with those of its own reducer. */
static void put_result(notation *n, const weft_loop *loop, int k)
{
    const char *reducer = loop->state[k]->reducer;
    int first = loop->terms ? k : 0, end = loop->terms ? k + 1 : loop->width;
    while (reducer && first > 0 && loop->state[first - 1]->reducer == reducer)
        first--;
    while (reducer && end < loop->width && loop->state[end]->reducer == reducer)
        end++;
    reducer = !loop->terms ? "fold" : reducer ? reducer : built_in_reducer(n->ir, loop, k);
    weft_append(n->text, "%s[%s in ", reducer ? reducer : "reduce", loop->index->name);
    put(n, loop->lo, SUM);
    weft_append(n->text, "..");
    put(n, loop->hi, SUM);
    weft_append(n->text, "](");
    if (loop->terms) {
        put_list(n, loop->terms + first, end - first);
    } else {
        for (int each = 0; each < end; each++)
            weft_append(n->text, "%s%s", each ? ", " : end > 1 ? "(" : "", loop->state[each]->name);
        weft_append(n->text, "%s = ", end > 1 ? ")" : "");
        put_tuple(n, loop->first, end);
        weft_append(n->text, ", ");
        put_tuple(n, loop->next, end);
    }
    weft_append(n->text, ")");
    if (end - first > 1)
        weft_append(n->text, ".%s", loop->state[k]->name);
}

static void put_whole(notation *n, const weft_expr *e, precedence least)
{
    if (e->kind == WEFT_EXPR_CONST && weft_types[e->type].is_float) {
        weft_append(n->text, "%g", e->value.f);
    } else if (e->kind == WEFT_EXPR_CONST) {
        weft_append(n->text, "%" PRId64, e->value.i);
    } else if (e->kind == WEFT_EXPR_VAR) {
        weft_append(n->text, "%s", e->var->name);
    } else if (e->kind == WEFT_EXPR_OP) {
        put_operation(n, e, least);
    } else if (e->kind == WEFT_EXPR_RESULT) {
        put_result(n, e->args[0]->loop, (int)e->value.i);
    } else if (e->buffer) {
        int count = e->kind == WEFT_EXPR_READ ? e->buffer->rank : 1;
        weft_append(n->text, "%s%s", e->buffer->name, count ? "[" : "");
        put_list(n, e->args, count);
        weft_append(n->text, "%s", count ? "]" : "");
    }
}

static void put(notation *n, const weft_expr *e, precedence least)
{
    if (!weft_map_get(&n->shared, e)) {
        put_whole(n, e, least);
        return;
    }
    if (!weft_map_get(&n->names, e)) {
        WEFT_PUSH(n->ir->arena, n->named, e);
        weft_map_put(n->ir->arena, &n->names, e, weft_format(n->ir->arena, "$%d", n->named.count));
    }
    weft_append(n->text, "%s", (const char *)weft_map_get(&n->names, e));
}

const char *weft_notate(weft_ir *ir, const weft_expr *e)
{
    weft_text text = {.arena = ir->arena};
    put(&(notation){.ir = ir, .text = &text}, e, ANY);
    return weft_text_string(&text);
}

static void put_store(notation *n, const weft_store *store)
{
    if (store->buffer->place.param == WEFT_IN_FAULT_FLAG) {
        weft_append(n->text, "  checks at run time that its subscripts are inside their arrays\n");
        return;
    }
    weft_append(n->text, "  ");
    put_whole(n, weft_read(n->ir, store->buffer, store->subscripts, NULL), ANY);
    weft_append(n->text, " %s ", store->adds ? "+=" : "=");
    put(n, store->value, ANY);
    if (!weft_is_int(store->guard, 1)) {
        weft_append(n->text, ", if ");
        put(n, store->guard, ANY);
    }
    weft_append(n->text, "\n");
}

const char *weft_notate_stores(weft_ir *ir, const weft_stage *stage)
{
    weft_text text = {.arena = ir->arena};
    notation n = {.ir = ir, .text = &text};
    WEFT_EACH (store, stage->stores) {
        if (store->buffer->place.param == WEFT_IN_FAULT_FLAG)
            continue;
        for (int k = 0; k < store->buffer->rank; k++)
            find_shared(&n, store->subscripts[k]);
        find_shared(&n, store->value);
        find_shared(&n, store->guard);
    }
    WEFT_EACH (store, stage->stores)
        put_store(&n, store);
    for (int k = 0; k < n.named.count; k++) {
        weft_append(&text, "    where $%d = ", k + 1);
        put_whole(&n, n.named.items[k], ANY);
        weft_append(&text, "\n");
    }
    return weft_text_string(&text);
}

static void put_stage(weft_text *text, weft_ir *ir, const char *title, const weft_stage *stage)
{
    weft_append(text, "%s", title);
    for (int k = 0; k < stage->axis_count; k++)
        weft_append(text, "%s %s in 0..%s%s", k ? "," : " over", stage->axes[k]->name,
                    weft_notate(ir, stage->axes[k]->hi), stage->axes[k] == stage->swept ? " (swept)" : "");
    weft_append(text, "\n%s", weft_notate_stores(ir, stage));
}

const char *weft_notate_pipeline(const weft_pipeline *p)
{
    weft_ir *ir = p->ir;
    weft_text text = {.arena = ir->arena};
    for (int k = 0; k < p->stages.count; k++) {
        const weft_stage *stage = p->stages.items[k];
        WEFT_EACH (kept, stage->kept)
            put_stage(&text, ir, "kept at the tiles of the next stage,", *kept);
        put_stage(&text, ir,
                  weft_format(ir->arena, "stage %s (line %d)", weft_stage_name(p, k), weft_line_of(stage->loc)), stage);
        if (stage->fusion && stage->absorbed.count)
            put_stage(&text, ir, "or, fused with earlier products,", stage->fused);
        for (const weft_stage *fused = stage->fused; fused && fused->addend; fused = fused->addend)
            put_stage(&text, ir, "whose sum starts from", fused->addend);
        if (stage->unfolded)
            put_stage(&text, ir, "or, with its reduction unfolded,", stage->unfolded);
    }
    return weft_text_string(&text);
}
