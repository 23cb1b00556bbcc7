/* The memory that the hand-written device functions touch. This is trusted. */
#include "lean/scope.h"
#include "target/target.h"

#include <stdlib.h>
#include <string.h>

#define TERM(...) WEFT_TERM(s->pool, __VA_ARGS__)

/* Extents that follow from the numbers in the function's name, or from the size of an element. */
enum { NAMED_ELEMENTS = -1, NAMED_BYTES = -2, HALF_NAMED_COLUMNS = -3, MATRIX_ROW = -4, MMA_FRAGMENT = -5 };
enum { MATRIX_ROW_BYTES = 16, DESCRIPTOR_UNIT_BYTES = 16, WGMMA_ROWS = 64, WGMMA_K_BYTES = 32 };

static const struct helper {
    const char *prefix;
    int extents[3]; /* In elements, for each argument that is an address. */
    int guard;      /* If above 0, the argument without which the second address is not used. */
} helpers[] = {{"weft_cp_async<", {NAMED_BYTES, NAMED_BYTES}, 2},
               {"weft_ldmatrix_x4<", {4, MATRIX_ROW}, 0},
               {"weft_mma_m", {MMA_FRAGMENT, MMA_FRAGMENT, MMA_FRAGMENT}, 0},
               {"weft_wgmma_", {HALF_NAMED_COLUMNS, 4}, 0},
               {"weft_matrix_descriptor", {1}, 0}, /* The wgmma that is given it reads the rest. */
               {"weft_fence_registers<", {NAMED_ELEMENTS}, 0},
               {"weft_divide_", {NAMED_ELEMENTS}, 0},
               {"weft_mbarrier_", {1}, 0},
               {"weft_post", {1}, 0},
               {"weft_await", {1}, 0},
               {"weft_prefetch", {1}, 0},
               {"weft_st_release", {1}, 0},
               {"weft_ld_acquire_until_set", {1}, 0}};

static const struct helper *helper_for(const char *callee)
{
    for (int k = 0; k < WEFT_COUNT(helpers); k++)
        if (strncmp(callee, helpers[k].prefix, strlen(helpers[k].prefix)) == 0)
            return &helpers[k];
    return NULL;
}

static long last_number_in(const char *name)
{
    long number = 0;
    for (char *end; (name = strpbrk(name, "0123456789")); name = end)
        number = strtol(name, &end, 10);
    return number;
}

/* A lane's share of the accumulators, of A or of B, for a name such as weft_mma_m16n8k16_f16. */
static weft_wide fragment_registers(const char *callee, int position, const weft_buffer *buffer)
{
    char *at = strpbrk(callee, "0123456789");
    long m = strtol(at, &at, 10), n = strtol(at + 1, &at, 10), k = strtol(at + 1, &at, 10);
    long elements = (position == 0 ? m * n : position == 1 ? m * k : n * k) / WEFT_WARP_THREADS;
    return position ? elements * last_number_in(at) / (8 * weft_types[buffer->type].bytes) : elements;
}

static weft_wide elements_of(int extent, const char *callee, int position, const weft_buffer *buffer)
{
    switch (extent) {
    case MMA_FRAGMENT: return fragment_registers(callee, position, buffer);
    case NAMED_ELEMENTS: return last_number_in(callee);
    case NAMED_BYTES: return last_number_in(callee) / weft_types[buffer->type].bytes;
    case HALF_NAMED_COLUMNS: return last_number_in(callee) / 2;
    case MATRIX_ROW: return MATRIX_ROW_BYTES / weft_types[buffer->type].bytes;
    default: return extent;
    }
}

static const weft_function_arg *map_among(const weft_function_scope *s, const weft_expr *call)
{
    WEFT_EACH (arg, s->function->args) {
        for (int k = 0; k < call->count; k++)
            if (arg->plan.kind == WEFT_ARG_TENSOR_MAP && call->args[k] == arg->var->expr)
                return arg;
    }
    return NULL;
}

/* TMA takes a place in shared memory, a map, a barrier if it loads, and the coordinates of the box's corner. It leaves
 * out the elements that lie past the map's dims. */
static void state_box(weft_function_scope *s, const weft_expr *call, const weft_function_arg *arg)
{
    const weft_tensor_map *map = arg->plan.map;
    const weft_function_scope outer = *s;
    const weft_expr *tile = call->args[0];
    bool stores = call->count == 2 + map->rank;
    weft_wide count = 1;
    weft_terms corners = {0};
    for (int k = 0; k < map->rank; k++) {
        const weft_term *corner = weft_integer_of(&s->meaning, call->args[call->count - map->rank + k]);
        WEFT_PUSH(s->pool->arena, corners, weft_term_between(s->pool, corner, INT32_MIN, INT32_MAX));
        count *= (map->box[k] + map->steps[k] - 1) / map->steps[k];
    }
    weft_state_access(s, (weft_access){stores ? "load" : "store", tile->buffer, tile->args[0], NULL, count, false});
    if (!stores)
        weft_state_access(s, (weft_access){"use", call->args[2]->buffer, call->args[2]->args[0], NULL, 1, false});
    weft_state_here(s, weft_format(s->pool->arena, "corner_%s", arg->buffer->name),
                    weft_term_join(s->pool, WEFT_TERM_AND, corners), NULL);
    weft_sum offset = {0};
    for (int k = 0; k < map->rank; k++) {
        const weft_term *at = corners.items[k]->args[0];
        weft_wide stride = k ? weft_expr_evaluate(map->stride_bytes[k], NULL) / weft_types[map->type].bytes : 1;
        weft_wide dim = weft_expr_evaluate(map->dims[k], NULL);
        if (map->box[k] > 1) {
            const weft_term *place = weft_add_counter(s, "place", (map->box[k] + map->steps[k] - 1) / map->steps[k]);
            at = TERM(ADD, at, weft_term_by(s->pool, place, WEFT_TERM_MUL, map->steps[k]));
        }
        weft_add_condition(s, weft_term_between(s->pool, at, 0, dim - 1));
        WEFT_PUSH(s->pool->arena, offset.addends, (weft_addend){at, stride});
    }
    const weft_term *element = weft_sum_term(s->pool, &offset);
    weft_state_here(s, weft_format(s->pool->arena, "%s_%s", stores ? "store" : "load", arg->buffer->name),
                    weft_term_between(s->pool, element, 0, weft_element_count(s->theory, arg->buffer) - 1), NULL);
    if (stores)
        weft_note_site(s, arg->buffer, element);
    s->counters.count = outer.counters.count;
    s->conditions.count = outer.conditions.count;
}

typedef struct {
    const weft_buffer *tile;
    const weft_term *first;
    int64_t row_bytes, leading_bytes;
} descriptor;

const weft_term *weft_note_descriptor(weft_function_scope *s, const weft_expr *call)
{
    const weft_expr *tile = call->args[0];
    const weft_term *value = weft_any_value(&s->meaning, call, WEFT_VARIES_BY_DATA);
    descriptor made = {tile->buffer, weft_integer_of(&s->meaning, tile->args[0]),
                       weft_expr_evaluate(call->args[1], NULL), weft_expr_evaluate(call->args[2], NULL)};
    weft_term_put(s->pool->arena, &s->descriptors, value, weft_copy(s->pool->arena, &made, 1, sizeof made));
    return value;
}

/* An operand of wgmma in shared memory is a descriptor, plus a distance in units of 16 bytes. A K-major one has a row
 * for each point. An MN-major one has a row for each step along K, in each block of columns. A swizzle stays within a
 * row. The last two letters of the function's name say which operands are MN-major. */
static void state_wgmma_operand(weft_function_scope *s, const weft_expr *call, int side)
{
    weft_sum sum = {0};
    const descriptor *d = NULL;
    weft_sum_add(s->pool->arena, &sum, weft_unreduced(&s->meaning, call->args[1 + side]), 1);
    for (int k = 0; k < sum.addends.count && !d; k++) {
        if (sum.addends.items[k].factor == 1 && (d = weft_term_get(&s->descriptors, sum.addends.items[k].atom)))
            weft_sum_add(s->pool->arena, &sum, sum.addends.items[k].atom, -1);
    }
    if (!d) {
        weft_leave_out(s->theory, "what %s reads through its descriptors", call->callee);
        return;
    }
    int64_t bytes = weft_types[d->tile->type].bytes, points = side ? last_number_in(call->callee) : WGMMA_ROWS;
    int64_t reach_bytes = (points - 1) * d->row_bytes + WGMMA_K_BYTES;
    if (call->callee[strlen(call->callee) - 2 + side] == 't') {
        int64_t last_block = (points * bytes - 1) / d->row_bytes;
        reach_bytes = last_block * (d->leading_bytes - d->row_bytes) + (WGMMA_K_BYTES / bytes - 1) * d->row_bytes +
                      points * bytes;
    }
    const weft_term *ahead =
        weft_term_by(s->pool, weft_sum_term(s->pool, &sum), WEFT_TERM_MUL, DESCRIPTOR_UNIT_BYTES / bytes);
    weft_wide starts = weft_element_count(s->theory, d->tile) - reach_bytes / bytes;
    weft_state_here(s, weft_format(s->pool->arena, "load_%s", d->tile->name),
                    weft_term_between(s->pool, TERM(ADD, d->first, ahead), 0, starts), NULL);
}

void weft_state_call(weft_function_scope *s, const weft_expr *call)
{
    const weft_function_arg *map = map_among(s, call);
    const struct helper *helper = helper_for(call->callee);
    if (map && call->count > 1) {
        state_box(s, call, map);
        return;
    }
    for (int k = 0; k < call->count; k++) {
        const weft_expr *address = call->args[k];
        if (helper && *helper->extents == HALF_NAMED_COLUMNS && (k == 1 || k == 2) &&
            address->kind != WEFT_EXPR_ADDRESS)
            state_wgmma_operand(s, call, k - 1);
        if (address->kind != WEFT_EXPR_ADDRESS)
            continue;
        int extent = helper && k < WEFT_COUNT(helper->extents) ? helper->extents[k] : 0;
        weft_access access = {
            "use", address->buffer, address->args[0], NULL, 1, extent == NAMED_BYTES || extent == MATRIX_ROW};
        if (extent) {
            access.count = elements_of(extent, call->callee, k, address->buffer);
            access.guard = helper->guard && k == 1 ? call->args[helper->guard] : NULL;
        }
        if (!extent || weft_state_of(s, address->buffer)->holds)
            weft_leave_out(s->theory, "what is done with the address that %s is given, past the first element",
                           call->callee);
        weft_state_access(s, access);
    }
}
