/* Prints the signals, statement by statement. Every operand has exactly the width that its place asks for. */
#include "verilog/design.h"

#include <inttypes.h>

typedef struct section {
    weft_arena *arena;
    const hw_design *d;
    weft_text declarations, wires, registers, cleared, clearings;
} section;

const char *weft_hw_counter_name(weft_arena *arena, int timer, int64_t counter)
{
    if (counter < WEFT_MAX_RANK)
        return weft_format(arena, "timer%d_axis%d", timer, (int)counter);
    return weft_format(arena, "timer%d_%s%d", timer, counter % 2 ? "column" : "row",
                       (int)(counter - WEFT_MAX_RANK) / 2);
}

const char *weft_hw_tap_name(weft_arena *arena, hw_tap tap)
{
    return tap.delay ? weft_format(arena, "%s_d%" PRId64, tap.signal->name, tap.delay) : tap.signal->name;
}

static const char *literal(weft_arena *arena, hw_int value, int width)
{
    enum { LARGEST_DECIMAL = 99999 };
    if (value < 0 && value >= -LARGEST_DECIMAL && weft_hw_bits((hw_range){value, 0}) < width)
        return weft_format(arena, "(-%d'd%d)", width, (int)-value);
    value &= ((hw_int)1 << width) - 1;
    if (value >> 64)
        return weft_format(arena, "%d'h%" PRIx64 "%016" PRIx64, width, (uint64_t)(value >> 64), (uint64_t)value);
    return weft_format(arena, value > LARGEST_DECIMAL ? "%d'h%" PRIx64 : "%d'd%" PRIu64, width, (uint64_t)value);
}

static const char *slice(weft_arena *arena, const char *name, int whole, int low, int width)
{
    if (width == whole)
        return name;
    return width == 1 ? weft_format(arena, "%s[%d]", name, low)
                      : weft_format(arena, "%s[%d:%d]", name, low + width - 1, low);
}

const char *weft_hw_bits_of(weft_arena *arena, hw_tap tap, int low, int width)
{
    const hw_signal *signal = tap.signal;
    if (signal->node->kind == HW_CONST)
        return literal(arena, signal->node->value >> low, width);
    const char *name = weft_hw_tap_name(arena, tap), *top = slice(arena, name, signal->width, signal->width - 1, 1);
    int own = WEFT_MAX(WEFT_MIN(signal->width - low, width), 0), added = width - own;
    const char *extension = signal->node->range.least >= 0 ? literal(arena, 0, added)
                            : added == 1                   ? top
                                                           : weft_format(arena, "{%d{%s}}", added, top);
    if (!own)
        return extension;
    name = slice(arena, name, signal->width, low, own);
    return added ? weft_format(arena, "{%s, %s}", extension, name) : name;
}

static const char *operand(const section *s, const hw_signal *signal, int k, int width)
{
    return weft_hw_bits_of(s->arena, signal->operands[k], 0, width);
}

static const char *whole(const section *s, const hw_signal *signal, int k)
{
    return operand(s, signal, k, weft_hw_bits(signal->node->args[k]->range));
}

static const char *binary(const section *s, const hw_signal *signal, const char *symbol, int width, bool is_signed)
{
    return weft_format(s->arena, is_signed ? "$signed(%s) %s $signed(%s)" : "%s %s %s", operand(s, signal, 0, width),
                       symbol, operand(s, signal, 1, width));
}

static hw_range both_ranges(const hw_node *node)
{
    return weft_hw_hull(node->args[0]->range, node->args[1]->range);
}

static const char *comparison(const section *s, const hw_signal *signal, const char *symbol)
{
    hw_range range = both_ranges(signal->node);
    return binary(s, signal, symbol, weft_hw_bits(range), range.least < 0 && *symbol == '<');
}

static const char *product(const section *s, const hw_signal *signal)
{
    if (signal->node->latency)
        return binary(s, signal, "*", signal->width, both_ranges(signal->node).least < 0);
    int zeros = weft_hw_bits(signal->node->args[1]->range) - 1;
    if (zeros >= signal->width)
        return literal(s->arena, 0, signal->width);
    return weft_format(s->arena, "{%s, %d'd0}", operand(s, signal, 0, signal->width - zeros), zeros);
}

static const char *expression(const section *s, const hw_signal *signal)
{
    const hw_node *node = signal->node, *second = node->count > 1 ? node->args[1] : NULL;
    weft_arena *arena = s->arena;
    int width = signal->width;
    switch (node->kind) {
    case HW_ADD: return binary(s, signal, "+", width, false);
    case HW_SUB: return binary(s, signal, "-", width, false);
    case HW_MUL: return product(s, signal);
    case HW_AND: return binary(s, signal, "&", width, false);
    case HW_OR: return binary(s, signal, "|", width, false);
    case HW_XOR:
        if (weft_hw_is(second, -1) || (width == 1 && weft_hw_is(second, 1)))
            return weft_format(arena, "~%s", operand(s, signal, 0, width));
        return binary(s, signal, "^", width, false);
    case HW_SHL: return weft_format(arena, "%s << %s", operand(s, signal, 0, width), whole(s, signal, 1));
    case HW_SHR:
        if (second->kind == HW_CONST)
            return weft_hw_bits_of(arena, signal->operands[0], (int)second->value, width);
        return weft_format(arena, node->range.least < 0 ? "$signed(%s) >>> %s" : "%s >> %s", whole(s, signal, 0),
                           whole(s, signal, 1));
    case HW_LT:
        if (weft_hw_is(second, 0))
            return weft_hw_bits_of(arena, signal->operands[0], weft_hw_bits(node->args[0]->range) - 1, 1);
        return comparison(s, signal, "<");
    case HW_EQ: return comparison(s, signal, "==");
    case HW_MIN:
    case HW_MAX:
        return weft_format(arena, "%s ? %s : %s", comparison(s, signal, "<"),
                           operand(s, signal, node->kind == HW_MAX, width),
                           operand(s, signal, node->kind == HW_MIN, width));
    case HW_SELECT:
    case HW_RESTART:
        return weft_format(arena, "%s ? %s : %s", operand(s, signal, 0, 1), operand(s, signal, 1, width),
                           operand(s, signal, 2, width));
    case HW_READ: {
        const hw_signal *memory = signal->operands[0].signal;
        const char *word = weft_format(arena, "%s[%s]", memory->name,
                                       operand(s, signal, 1, weft_hw_bits(memory->node->args[1]->range)));
        return slice(arena, word, memory->width, 0, width);
    }
    case HW_PORT:
    case HW_ELEMENT: {
        const weft_tensor *param = s->d->layout->tree->tensors[node->index];
        int low = (int)node->value * 8 * weft_types[param->type].bytes;
        return weft_format(arena, "%s_%s[%d:%d]", param->name, node->kind == HW_PORT ? "in" : "held", low + width - 1,
                           low);
    }
    default: return operand(s, signal, 0, width);
    }
}

static void declare(section *s, const char *sort, int width, const char *name)
{
    weft_append(&s->declarations, "    %-4s %-7s %s;\n", sort,
                width > 1 ? weft_format(s->arena, "[%d:0]", width - 1) : "", name);
}

static void print_unit(section *s, const hw_signal *signal)
{
    const hw_node *node = signal->node;
    hw_kind kind = node->kind;
    hw_range integer = kind == HW_F32_TO_INT ? node->range : node->args[0]->range;
    const char *unit = weft_hw_kind_name(kind);
    if (kind <= HW_F32_EQ)
        unit = weft_format(s->arena, "compare #(.MODE(%d))", (int)(kind - HW_F32_LT));
    else if (kind <= HW_F32_MAX)
        unit = weft_format(s->arena, "extreme #(.MODE(%d))", kind == HW_F32_MAX);
    else if (kind == HW_F32_ROUND)
        unit = weft_format(s->arena, "round #(.MODE(%d))", (int)node->index);
    else if (kind >= HW_F32_FROM_INT)
        unit = weft_format(s->arena, "%s_int #(.WIDTH(%d), .SIGNED(%d))", kind == HW_F32_TO_INT ? "to" : "from",
                           weft_hw_bits(integer), integer.least < 0);
    declare(s, "wire", signal->width, signal->name);
    weft_append(&s->wires, "    %s_f32_%s %s_unit (aclk, advance", s->d->name, unit, signal->name);
    for (int k = 0; k < node->count; k++)
        weft_append(&s->wires, ", %s", kind == HW_F32_FROM_INT ? whole(s, signal, k) : operand(s, signal, k, 32));
    weft_append(&s->wires, ", %s);\n", signal->name);
}

static void print_lookup(section *s, const hw_signal *signal)
{
    int last = signal->node->count - 1, bits = weft_hw_bits(signal->node->args[0]->range);
    declare(s, "reg", signal->width, signal->name);
    weft_append(&s->registers, "        case (%s)\n", whole(s, signal, 0));
    for (int k = 1; k <= last; k++)
        weft_append(&s->registers, "            %s: %s <= %s;\n", k < last ? literal(s->arena, k - 1, bits) : "default",
                    signal->name, operand(s, signal, k, signal->width));
    weft_append(&s->registers, "        endcase\n");
}

static void print_memory(section *s, const hw_signal *signal)
{
    weft_append(&s->declarations, "    (* no_rw_check *) reg [%d:0] %s [0:%d];\n", signal->width - 1, signal->name,
                (int)signal->node->value - 1);
    weft_append(&s->registers, "        if (%s) %s[%s] <= %s;\n", operand(s, signal, 0, 1), signal->name,
                whole(s, signal, 1), operand(s, signal, 2, signal->width));
}

static void print_delays(section *s, const hw_signal *signal)
{
    WEFT_EACH (at, signal->stretches) {
        const hw_stretch *stretch = *at;
        for (int64_t delay = stretch->is_in_buffer ? stretch->to : stretch->from + 1; delay <= stretch->to; delay++) {
            const char *name = weft_hw_tap_name(s->arena, (hw_tap){signal, delay});
            declare(s, stretch->is_in_buffer ? "wire" : "reg", signal->width, name);
            if (!stretch->is_in_buffer)
                weft_append(signal->node->uses_active ? &s->cleared : &s->registers, "        %s <= %s;\n", name,
                            weft_hw_tap_name(s->arena, (hw_tap){signal, delay - 1}));
            if (signal->node->uses_active)
                weft_append(&s->clearings, "        %s <= 1'b0;\n", name);
        }
    }
}

static void print_signal(section *s, const hw_signal *signal)
{
    hw_kind kind = signal->node->kind;
    if (kind >= HW_F32_LT) {
        print_unit(s, signal);
    } else if (kind == HW_LOOKUP) {
        print_lookup(s, signal);
    } else if (kind == HW_WRITE) {
        print_memory(s, signal);
    } else if (kind == HW_PORT || kind == HW_ELEMENT || kind > HW_OUTPUT) { /* Timers and streams make the others. */
        bool is_register = signal->node->latency;
        declare(s, is_register ? "reg" : "wire", signal->width, signal->name);
        weft_append(is_register ? &s->registers : &s->wires,
                    is_register ? "        %s <= %s;\n" : "    assign %s = %s;\n", signal->name, expression(s, signal));
    }
    print_delays(s, signal);
}

static void print_heading(weft_text *out, const weft_write *write)
{
    weft_diag place;
    weft_fail_at(&place, WEFT_OK, write->loc, "%s", "");
    weft_append(out, "\n    // %s, as line %d writes it.\n", write->tensor->name, place.line);
}

static void flush(section *s, weft_text *out)
{
    weft_append(out, "%s%s", weft_text_string(&s->declarations), weft_text_string(&s->wires));
    if (s->registers.length)
        weft_append(out, "    always @(posedge aclk) if (advance) begin\n%s    end\n", s->registers.bytes);
    if (s->cleared.length)
        weft_append(out, "    always @(posedge aclk) if (reset) begin\n%s    end else if (advance) begin\n%s    end\n",
                    s->clearings.bytes, s->cleared.bytes);
    s->declarations = s->wires = s->registers = s->cleared = s->clearings = (weft_text){.arena = s->arena};
}

void weft_hw_print_signals(const hw_design *d, weft_text *out)
{
    section s = {.arena = out->arena, .d = d};
    const weft_write *owner = NULL;
    flush(&s, out);
    weft_append(out, "\n    // What depends only on the position, or on the ports that are steady.\n");
    WEFT_EACH (signal, d->signals)
        if ((*signal)->node->variation != HW_DATA)
            print_signal(&s, *signal);
    flush(&s, out);
    weft_append(out, "\n    // The inputs' values. NAME_dN is what NAME was N ticks ago.\n");
    WEFT_EACH (signal, d->signals) {
        const hw_node *node = (*signal)->node;
        if (node->variation != HW_DATA)
            continue;
        if (node->owner && node->owner != owner) {
            flush(&s, out);
            print_heading(out, owner = node->owner);
        }
        print_signal(&s, *signal);
    }
    flush(&s, out);
}
