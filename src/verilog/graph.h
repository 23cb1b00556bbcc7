/* A dataflow graph over streams.
 *
 * A frame is a grid of positions, which pass in row-major order, one on each tick of the pipeline. A node has a value
 * at every position. Each value is an integer without a type, of a known range; an f32 is its bits. Nodes are interned,
 * and their constructors simplify. No node says when it is computed: retime.c decides that. */
#ifndef WEFT_VERILOG_GRAPH_H
#define WEFT_VERILOG_GRAPH_H

#include "base/arena.h"
#include "lang/tree.h"

__extension__ typedef __int128 hw_int;

typedef struct hw_range {
    hw_int least, most;
} hw_range;

/* X(enumerator, name, latency in ticks). The latencies of the f32 units are those of the modules in rtl/. */
#define HW_KINDS(X)                                                                                                 \
    X(CONST, "const", 0)                                                                                            \
    X(PORT, "port", 0)             /* Element `value` of the parameter `index`, which is steady during a frame. */  \
    X(COORDINATE, "coordinate", 0) /* The counter `index`: an axis of the grid, or of a side grid. */               \
    X(ACTIVE, "active", 0)         /* 1 at each position of a frame, and 0 between frames. */                       \
    X(PARITY, "parity", 0)         /* The number of earlier frames, modulo 2. */                                    \
    X(INPUT, "input", 0)           /* Takes a beat of the parameter `index` where its operand is 1. */              \
    X(ELEMENT, "element", 0)       /* Value number `value` in the beat of an INPUT. */                              \
    X(OUTPUT, "output", 0)         /* Of the parameter `index`. Operands: valid, last, whole, then the values. */   \
    X(SHIFT, "shift", 0)           /* Its operand, `value` positions later. */                                      \
    X(FEEDBACK, "feedback", 0)     /* Its target, which is made after it. The operands only tell it from others. */ \
    X(REGISTER, "pass", 1)                                                                                          \
    X(NARROW, "cut", 0) /* The low bits that its own range takes. */                                                \
    X(ADD, "add", 1)                                                                                                \
    X(SUB, "sub", 1)                                                                                                \
    X(MUL, "mul", 1)                                                                                                \
    X(SHL, "shl", 1) /* Its count, and that of SHR, is in 0..127. */                                                \
    X(SHR, "shr", 1)                                                                                                \
    X(AND, "and", 1)                                                                                                \
    X(OR, "or", 1)                                                                                                  \
    X(XOR, "xor", 1)                                                                                                \
    X(LT, "less", 1)                                                                                                \
    X(EQ, "equal", 1)                                                                                               \
    X(MIN, "min", 1)                                                                                                \
    X(MAX, "max", 1)                                                                                                \
    X(SELECT, "select", 1)                                                                                          \
    X(RESTART, "start", 0) /* A SELECT without a register, for the loop of an accumulator. */                       \
    X(LOOKUP, "lookup", 1) /* The operand, after the first, that the first counts to. */                            \
    X(WRITE, "ram", 1)     /* A memory of `value` words. Operands: enable, address, data. */                        \
    X(READ, "read", 1)     /* Operands: a WRITE and an address. It lags that by `value` to `index` ticks. */        \
    X(F32_LT, "less", 1)                                                                                            \
    X(F32_LE, "atmost", 1)                                                                                          \
    X(F32_EQ, "equal", 1)                                                                                           \
    X(F32_MIN, "min", 1)                                                                                            \
    X(F32_MAX, "max", 1)                                                                                            \
    X(F32_ADD, "add", 7)                                                                                            \
    X(F32_MUL, "mul", 8)                                                                                            \
    X(F32_DIV, "div", 34)                                                                                           \
    X(F32_ROUND, "round", 2) /* `index` is 0 for floor, 1 for ceil and 2 for round. */                              \
    X(F32_FROM_INT, "float", 4)                                                                                     \
    X(F32_TO_INT, "int", 2) /* `index` is the integer's type. */

#define HW_ENUMERATOR(id, name, latency) HW_##id,
typedef enum { HW_KINDS(HW_ENUMERATOR) HW_KIND_COUNT } hw_kind;
#undef HW_ENUMERATOR

/* What a value depends on. A steady one needs no delay, and a positional one is made from a counter near its use. */
typedef enum { HW_STEADY, HW_POSITIONAL, HW_DATA } hw_variation;

typedef struct hw_node {
    hw_kind kind;
    int id, count;
    const struct hw_node *const *args;
    hw_int value;
    int64_t index;
    hw_range range;
    int latency, depth; /* Its own ticks, and those of the longest path to it. */
    hw_variation variation;
    uint64_t counters;            /* A bit for each COORDINATE that it uses, other than through a SHIFT. */
    bool uses_active;             /* Then a reset must clear its delays. */
    const struct hw_node *target; /* FEEDBACK */
    const weft_write *owner;      /* The first write that needed it, or NULL. */
    const char *label;            /* For its name, in place of the kind's; may be NULL. */
    uint64_t hash;
} hw_node;

typedef WEFT_LIST(const hw_node *) hw_nodes;

typedef struct hw_graph { /* Starts as {arena}. */
    weft_arena *arena;
    hw_nodes nodes; /* By id. */
    const hw_node **slots;
    int slot_count;
    const weft_write *owner; /* For new nodes, as is the label. */
    const char *label;
} hw_graph;

/* ---- graph.c ---- */

const char *weft_hw_kind_name(hw_kind kind);
const hw_node *weft_hw_node(hw_graph *g, hw_node model); /* As it is: the caller gives the range. */
const hw_node *weft_hw_const(hw_graph *g, hw_int value);
/* One of ADD to MAX. A result past 2^100, which only 64-bit operands give, is wrapped to an i64. */
const hw_node *weft_hw_op(hw_graph *g, hw_kind kind, const hw_node *a, const hw_node *b);
const hw_node *weft_hw_op_by(hw_graph *g, hw_kind kind, const hw_node *a, hw_int b);
const hw_node *weft_hw_not(hw_graph *g, const hw_node *truth);
const hw_node *weft_hw_select(hw_graph *g, const hw_node *truth, const hw_node *yes, const hw_node *no);
const hw_node *weft_hw_narrow(hw_graph *g, const hw_node *a, hw_range range);
const hw_node *weft_hw_shift(hw_graph *g, const hw_node *a, int64_t positions);
const hw_node *weft_hw_register(hw_graph *g, const hw_node *a);
const hw_node *weft_hw_within(hw_graph *g, const hw_node *a, hw_int least, hw_int most);
/* `a` where the truth was last 1, among this position and those that are multiples of `stride` before it. */
const hw_node *weft_hw_hold(hw_graph *g, const hw_node *truth, const hw_node *a, int64_t stride);

static inline bool weft_hw_is(const hw_node *node, hw_int value)
{
    return node->kind == HW_CONST && node->value == value;
}

/* ---- range.c ---- */

hw_range weft_hw_type_range(weft_type type); /* A float's is that of its bits. */
hw_range weft_hw_hull(hw_range a, hw_range b);
bool weft_hw_covers(hw_range outer, hw_range inner);
int weft_hw_bits(hw_range range); /* In two's complement if it has negative values. */
hw_int weft_hw_wrap(hw_int value, hw_range range);
hw_range weft_hw_op_range(hw_kind kind, hw_range a, hw_range b); /* Exact for single values. */

/* Finds ranges where each axis of the grid has a narrower one. It starts as {arena}. */
typedef struct hw_probe {
    weft_arena *arena;
    hw_range axes[WEFT_MAX_RANK];
    WEFT_LIST(struct hw_probed) found; /* By node. */
    int64_t round, work;
} hw_probe;

hw_range weft_hw_probe(hw_probe *probe, const hw_node *node);
int weft_hw_open_axis(hw_probe *probe, const hw_node *node); /* One that left the last probe undecided, or -1. */

/* ---- arithmetic.c ---- */

/* The sum of the products of nodes and factors, as a balanced tree. */
const hw_node *weft_hw_sum(hw_graph *g, int count, const hw_node *const *nodes, const hw_int *factors);
const hw_node *weft_hw_divide(hw_graph *g, weft_op div_or_mod, const hw_node *a, const hw_node *b);
/* An operation of the language, on operands of the type `from`. Returns NULL if it has no hardware. */
const hw_node *weft_hw_operate(hw_graph *g, weft_op op, weft_type from, weft_type to, const hw_node *const *args);
const hw_node *weft_hw_number(hw_graph *g, weft_type type, weft_number number);
const hw_node *weft_hw_rank_of_f32(hw_graph *g, const hw_node *a, bool for_max); /* Greatest for what argmax prefers. */

#endif
