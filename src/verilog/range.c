/* The ranges of integers, which give signals their widths, fold constants and prove subscripts. */
#include "verilog/graph.h"

struct hw_probed {
    int64_t round;
    hw_range range;
};

static const hw_int largest = (hw_int)1 << 100;

hw_range weft_hw_type_range(weft_type type)
{
    const weft_type_info *info = &weft_types[type];
    hw_int count = (hw_int)1 << (type == WEFT_BOOL ? 1 : 8 * info->bytes);
    return info->is_signed && !info->is_float ? (hw_range){-count / 2, count / 2 - 1} : (hw_range){0, count - 1};
}

hw_range weft_hw_hull(hw_range a, hw_range b)
{
    return (hw_range){WEFT_MIN(a.least, b.least), WEFT_MAX(a.most, b.most)};
}

bool weft_hw_covers(hw_range outer, hw_range inner)
{
    return outer.least <= inner.least && inner.most <= outer.most;
}

int weft_hw_bits(hw_range range)
{
    int bits = range.least < 0;
    for (hw_int rest = WEFT_MAX(range.most, ~range.least); rest > 0; rest >>= 1)
        bits++;
    return WEFT_MAX(bits, 1);
}

/* All that the range's bits can hold. */
static hw_range filled(hw_range range)
{
    hw_int count = (hw_int)1 << weft_hw_bits(range);
    return range.least < 0 ? (hw_range){-count / 2, count / 2 - 1} : (hw_range){0, count - 1};
}

hw_int weft_hw_wrap(hw_int value, hw_range range)
{
    hw_range all = filled(range);
    return ((value - all.least) & (all.most - all.least)) + all.least;
}

static hw_range single(hw_int value)
{
    return (hw_range){value, value};
}

static hw_range bounded(hw_range range)
{
    return weft_hw_covers((hw_range){-largest, largest}, range) ? range : weft_hw_type_range(WEFT_I64);
}

static hw_range product_range(hw_range a, hw_range b)
{
    hw_int corners[4];
    for (int k = 0; k < 4; k++)
        if (__builtin_mul_overflow(k & 1 ? a.most : a.least, k & 2 ? b.most : b.least, &corners[k]))
            return weft_hw_type_range(WEFT_I64);
    hw_range range = single(corners[0]);
    for (int k = 1; k < 4; k++)
        range = weft_hw_hull(range, single(corners[k]));
    return bounded(range);
}

static hw_range bitwise_range(hw_kind kind, hw_range a, hw_range b)
{
    if (a.least == a.most && b.least == b.most)
        return single(kind == HW_AND ? a.least & b.least : kind == HW_OR ? a.least | b.least : a.least ^ b.least);
    if (kind == HW_AND && (a.least >= 0 || b.least >= 0))
        return (hw_range){0, a.least < 0 ? b.most : b.least < 0 ? a.most : WEFT_MIN(a.most, b.most)};
    hw_range range = filled(weft_hw_hull(a, b));
    if (kind == HW_OR && range.least == 0)
        range.least = WEFT_MAX(a.least, b.least);
    return range;
}

hw_range weft_hw_op_range(hw_kind kind, hw_range a, hw_range b)
{
    switch (kind) {
    case HW_ADD: return bounded((hw_range){a.least + b.least, a.most + b.most});
    case HW_SUB: return bounded((hw_range){a.least - b.most, a.most - b.least});
    case HW_MUL: return product_range(a, b);
    case HW_SHL: return product_range(a, (hw_range){(hw_int)1 << b.least, (hw_int)1 << b.most});
    case HW_SHR:
        return weft_hw_hull((hw_range){a.least >> b.least, a.most >> b.least},
                            (hw_range){a.least >> b.most, a.most >> b.most});
    case HW_LT: return (hw_range){a.most < b.least, a.least < b.most};
    case HW_EQ: return (hw_range){a.least == b.most && a.most == b.least, a.least <= b.most && b.least <= a.most};
    case HW_MIN: return (hw_range){WEFT_MIN(a.least, b.least), WEFT_MIN(a.most, b.most)};
    case HW_MAX: return (hw_range){WEFT_MAX(a.least, b.least), WEFT_MAX(a.most, b.most)};
    default: return bitwise_range(kind, a, b);
    }
}

static hw_range range_in_box(hw_probe *probe, const hw_node *node);

static hw_range derive_range(hw_probe *probe, const hw_node *node)
{
    if (node->kind == HW_COORDINATE && node->index < WEFT_MAX_RANK)
        return probe->axes[node->index];
    if (node->kind < HW_NARROW || node->kind > HW_LOOKUP)
        return node->range;
    hw_range a = range_in_box(probe, node->args[0]);
    if (node->kind == HW_NARROW)
        return a.least == a.most ? single(weft_hw_wrap(a.least, node->range)) : a;
    if (node->kind < HW_SELECT)
        return weft_hw_op_range(node->kind, a, range_in_box(probe, node->args[1]));
    if (a.least == a.most)
        return range_in_box(probe, node->args[node->kind == HW_LOOKUP ? 1 + a.least : 2 - a.least]);
    if (node->kind == HW_LOOKUP)
        return node->range;
    return weft_hw_hull(range_in_box(probe, node->args[1]), range_in_box(probe, node->args[2]));
}

static hw_range range_in_box(hw_probe *probe, const hw_node *node)
{
    if (!node->counters)
        return node->range;
    if (probe->found.items[node->id].round != probe->round) {
        hw_range range = derive_range(probe, node);
        probe->found.items[node->id] =
            (struct hw_probed){probe->round, weft_hw_covers(node->range, range) ? range : node->range};
        probe->work++;
    }
    return probe->found.items[node->id].range;
}

hw_range weft_hw_probe(hw_probe *probe, const hw_node *node)
{
    while (probe->found.count <= node->id)
        WEFT_PUSH(probe->arena, probe->found, (struct hw_probed){0});
    probe->round++;
    return range_in_box(probe, node);
}

int weft_hw_open_axis(hw_probe *probe, const hw_node *node)
{
    struct hw_probed *found = &probe->found.items[node->id];
    if (!node->counters || found->round != probe->round || found->range.least == found->range.most)
        return -1;
    found->round = 0;
    int axis = node->kind == HW_COORDINATE && node->index < WEFT_MAX_RANK ? (int)node->index : -1;
    for (int k = 0; k < node->count && axis < 0; k++)
        axis = weft_hw_open_axis(probe, node->args[k]);
    return axis;
}
