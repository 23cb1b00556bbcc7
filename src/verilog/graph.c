/* Makes, simplifies and interns the nodes of a graph. */
#include "verilog/graph.h"

#include <string.h>

enum { FIRST_SLOTS = 1024, MAX_NODES = 200000 };

#define HW_ROW(id, name, latency) {name, latency},
static const struct {
    const char *name;
    int latency;
} kinds[] = {HW_KINDS(HW_ROW)};
#undef HW_ROW

const char *weft_hw_kind_name(hw_kind kind)
{
    return kinds[kind].name;
}

static uint64_t hash_of(const hw_node *node)
{
    uint64_t hash = node->kind + 64 * (uint64_t)node->index + 0x9E3779B97F4A7C15ULL * (uint64_t)node->value;
    for (int k = 0; k <= node->count; k++) {
        hash = (hash ^ (k < node->count ? (uint64_t)node->args[k]->id : 0)) * 0x9E3779B97F4A7C15ULL;
        hash ^= hash >> 29;
    }
    return hash;
}

static bool same(const hw_node *a, const hw_node *b)
{
    return a->hash == b->hash && a->kind == b->kind && a->value == b->value && a->index == b->index &&
           a->range.least == b->range.least && a->range.most == b->range.most && a->count == b->count &&
           (!a->count || memcmp(a->args, b->args, (size_t)a->count * sizeof *a->args) == 0);
}

static const hw_node **find_slot(const hw_graph *g, const hw_node *node)
{
    size_t mask = (size_t)g->slot_count - 1, at = node->hash & mask;
    while (g->slots[at] && !same(g->slots[at], node))
        at = (at + 1) & mask;
    return &g->slots[at];
}

static void grow(hw_graph *g)
{
    g->slot_count = g->slot_count ? 4 * g->slot_count : FIRST_SLOTS;
    g->slots = WEFT_NEW_ARRAY(g->arena, const hw_node *, g->slot_count);
    WEFT_EACH (node, g->nodes)
        *find_slot(g, *node) = *node;
}

/* Wiring needs no register. Nor do tests of a counter, which the handshakes need within the tick. */
static bool is_combinational(const hw_node *node)
{
    if (node->kind < HW_MUL || node->kind > HW_EQ)
        return false;
    const hw_node *by = node->args[1];
    bool is_const = by->kind == HW_CONST, is_positional = node->variation != HW_DATA;
    switch (node->kind) {
    case HW_MUL: return is_const && by->value > 0 && !(by->value & (by->value - 1));
    case HW_LT:
    case HW_EQ: return (is_const && is_positional) || (node->kind == HW_LT && weft_hw_is(by, 0));
    default: return is_const || (is_positional && node->range.least == 0 && node->range.most == 1);
    }
}

static void describe(hw_node *node)
{
    hw_kind kind = node->kind;
    node->variation = kind <= HW_PORT ? HW_STEADY : kind <= HW_PARITY ? HW_POSITIONAL : HW_DATA;
    if (kind > HW_FEEDBACK && kind != HW_WRITE)
        node->variation = HW_STEADY;
    node->counters = kind == HW_COORDINATE ? 1ULL << node->index : 0;
    node->uses_active = kind == HW_ACTIVE;
    for (int k = 0; k < node->count && kind != HW_FEEDBACK; k++) {
        node->variation = WEFT_MAX(node->variation, node->args[k]->variation);
        node->depth = WEFT_MAX(node->depth, node->args[k]->depth);
        node->counters |= kind > HW_FEEDBACK ? node->args[k]->counters : 0;
        node->uses_active |= node->args[k]->uses_active;
    }
    node->uses_active &= node->variation == HW_POSITIONAL;
    node->latency = is_combinational(node) ? 0 : kinds[kind].latency;
    node->depth += node->latency;
}

const hw_node *weft_hw_node(hw_graph *g, hw_node model)
{
    if (model.range.least == model.range.most && model.kind != HW_CONST)
        return weft_hw_const(g, model.range.least);
    if (2 * g->nodes.count >= g->slot_count)
        grow(g);
    model.hash = hash_of(&model);
    const hw_node **slot = find_slot(g, &model);
    if (*slot)
        return *slot;
    if (g->nodes.count == MAX_NODES)
        weft_throw(g->arena, WEFT_ERR_ARGUMENT, "the hardware would have more than %d operators", MAX_NODES);
    hw_node *node = weft_copy(g->arena, &model, 1, sizeof model);
    node->args = weft_copy(g->arena, model.args, (size_t)model.count, sizeof *model.args);
    node->id = g->nodes.count;
    node->owner = g->owner;
    node->label = g->label;
    describe(node);
    WEFT_PUSH(g->arena, g->nodes, node);
    return *slot = node;
}

const hw_node *weft_hw_const(hw_graph *g, hw_int value)
{
    return weft_hw_node(g, (hw_node){.kind = HW_CONST, .value = value, .range = {value, value}});
}

static bool is_by_const(const hw_node *node, hw_kind kind)
{
    return node->kind == kind && node->args[1]->kind == HW_CONST;
}

/* The operation gives its true result, and not one that is wrapped. */
static bool is_exact(const hw_node *node)
{
    return node->range.least != INT64_MIN || node->range.most != INT64_MAX;
}

static const hw_node *simplify_comparison(hw_graph *g, hw_kind kind, const hw_node *a, hw_int c)
{
    if (is_by_const(a, HW_ADD) && is_exact(a))
        return weft_hw_op_by(g, kind, a->args[0], c - a->args[1]->value);
    if (is_by_const(a, HW_MUL) && is_exact(a) && a->args[1]->value > 0) {
        hw_int factor = a->args[1]->value;
        if (kind == HW_EQ && c % factor)
            return weft_hw_const(g, 0);
        return weft_hw_op_by(g, kind, a->args[0], c / factor + (c % factor > 0));
    }
    if (kind == HW_EQ)
        return weft_hw_covers((hw_range){0, 1}, a->range) ? weft_hw_op_by(g, HW_XOR, a, !c) : NULL;
    if (c == a->range.least + 1)
        return weft_hw_op_by(g, HW_EQ, a, c - 1);
    return c == a->range.most && c ? weft_hw_not(g, weft_hw_op_by(g, HW_EQ, a, c)) : NULL;
}

static const hw_node *simplify_by_const(hw_graph *g, hw_kind kind, const hw_node *a, hw_int c)
{
    if (kind == HW_LT || kind == HW_EQ)
        return simplify_comparison(g, kind, a, c);
    if (kind == HW_SUB)
        return weft_hw_op_by(g, HW_ADD, a, -c);
    if (kind == HW_SHL)
        return weft_hw_op_by(g, HW_MUL, a, (hw_int)1 << c);
    if (kind == HW_MIN || kind == HW_MAX)
        return NULL;
    if (kind == HW_AND)
        return c == -1 || (c > 0 && !(c & (c + 1)) && weft_hw_covers((hw_range){0, c}, a->range)) ? a : NULL;
    if (c == (kind == HW_MUL))
        return a;
    if ((kind == HW_ADD || kind == HW_XOR) && is_by_const(a, kind) && is_exact(a))
        return weft_hw_op_by(g, kind, a->args[0], kind == HW_ADD ? a->args[1]->value + c : a->args[1]->value ^ c);
    return NULL;
}

static bool is_negation(const hw_node *a, const hw_node *of)
{
    return a->kind == HW_XOR && a->args[0] == of && weft_hw_is(a->args[1], 1) && of->range.least == 0 &&
           of->range.most == 1;
}

static const hw_node *simplify(hw_graph *g, hw_kind kind, const hw_node *a, const hw_node *b)
{
    if ((kind == HW_MIN || kind == HW_MAX) && (a->range.most <= b->range.least || b->range.most <= a->range.least))
        return (a->range.most <= b->range.least) == (kind == HW_MIN) ? a : b;
    if (b->kind == HW_CONST)
        return simplify_by_const(g, kind, a, b->value);
    if (a->kind == HW_CONST && kind == HW_LT)
        return weft_hw_not(g, weft_hw_op_by(g, HW_LT, b, a->value + 1));
    if (a == b && (kind == HW_AND || kind == HW_OR || kind == HW_MIN || kind == HW_MAX))
        return a;
    if (a == b && (kind == HW_SUB || kind == HW_XOR || kind == HW_LT || kind == HW_EQ))
        return weft_hw_const(g, kind == HW_EQ);
    return kind == HW_AND && (is_negation(a, b) || is_negation(b, a)) ? weft_hw_const(g, 0) : NULL;
}

const hw_node *weft_hw_op(hw_graph *g, hw_kind kind, const hw_node *a, const hw_node *b)
{
    bool commutes = kind != HW_SUB && kind != HW_SHL && kind != HW_SHR && kind != HW_LT;
    if (commutes && b->kind != HW_CONST && (a->kind == HW_CONST || a->id > b->id))
        return weft_hw_op(g, kind, b, a);
    hw_range range = weft_hw_op_range(kind, a->range, b->range);
    if (range.least == range.most)
        return weft_hw_const(g, range.least);
    if (kind == HW_MUL && a->kind == HW_CONST)
        return weft_hw_const(g, (int64_t)((uint64_t)a->value * (uint64_t)b->value));
    if (kind == HW_MUL && a == b && range.least != INT64_MIN)
        range.least = WEFT_MAX(range.least, 0);
    const hw_node *simpler = simplify(g, kind, a, b), *args[] = {a, b};
    return simpler ? simpler : weft_hw_node(g, (hw_node){.kind = kind, .count = 2, .args = args, .range = range});
}

const hw_node *weft_hw_op_by(hw_graph *g, hw_kind kind, const hw_node *a, hw_int b)
{
    return weft_hw_op(g, kind, a, weft_hw_const(g, b));
}

const hw_node *weft_hw_not(hw_graph *g, const hw_node *truth)
{
    return weft_hw_op_by(g, HW_XOR, truth, 1);
}

const hw_node *weft_hw_select(hw_graph *g, const hw_node *truth, const hw_node *yes, const hw_node *no)
{
    if (truth->kind == HW_CONST || yes == no)
        return weft_hw_is(truth, 0) ? no : yes;
    if (truth->kind == HW_XOR && is_negation(truth, truth->args[0]))
        return weft_hw_select(g, truth->args[0], no, yes);
    const hw_node *args[] = {truth, yes, no};
    return weft_hw_node(
        g, (hw_node){.kind = HW_SELECT, .count = 3, .args = args, .range = weft_hw_hull(yes->range, no->range)});
}

const hw_node *weft_hw_narrow(hw_graph *g, const hw_node *a, hw_range range)
{
    if (weft_hw_covers(range, a->range))
        return a;
    if (a->kind == HW_CONST)
        return weft_hw_const(g, weft_hw_wrap(a->value, range));
    return weft_hw_node(g, (hw_node){.kind = HW_NARROW, .count = 1, .args = &a, .range = range});
}

const hw_node *weft_hw_shift(hw_graph *g, const hw_node *a, int64_t positions)
{
    if (!positions || a->variation == HW_STEADY)
        return a;
    if (a->kind == HW_SHIFT)
        return weft_hw_shift(g, a->args[0], (int64_t)a->value + positions);
    return weft_hw_node(g, (hw_node){.kind = HW_SHIFT, .count = 1, .args = &a, .value = positions, .range = a->range});
}

const hw_node *weft_hw_register(hw_graph *g, const hw_node *a)
{
    if (a->variation == HW_STEADY)
        return a;
    return weft_hw_node(g, (hw_node){.kind = HW_REGISTER, .count = 1, .args = &a, .range = a->range});
}

const hw_node *weft_hw_within(hw_graph *g, const hw_node *a, hw_int least, hw_int most)
{
    if (least >= most)
        return least == most ? weft_hw_op_by(g, HW_EQ, a, least) : weft_hw_const(g, 0);
    return weft_hw_op(g, HW_AND, weft_hw_not(g, weft_hw_op_by(g, HW_LT, a, least)),
                      weft_hw_op_by(g, HW_LT, a, most + 1));
}

const hw_node *weft_hw_hold(hw_graph *g, const hw_node *truth, const hw_node *a, int64_t stride)
{
    if (a->variation == HW_STEADY || weft_hw_is(truth, 1))
        return a;
    const hw_node *key[] = {truth, a};
    hw_node *held = (hw_node *)weft_hw_node(
        g, (hw_node){.kind = HW_FEEDBACK, .count = 2, .args = key, .value = stride, .index = -1, .range = a->range});
    return held->target = weft_hw_select(g, truth, a, weft_hw_shift(g, held, -stride));
}
