/* Random inputs that a kernel can run on. */
#include "base/random.h"
#include "base/number.h"
#include "lang/lang.h"
#include "tune/tune.h"

#include <string.h>

enum { RUN_LENGTH = 1 << 18, PALETTE_COUNT = 1 << 14, SMALL_INTEGER = 8, STEPS_WITHOUT_A_LIMIT = 16 };

typedef enum { PLAIN, POSITIVE, BOUND, SUBSCRIPT, USE_COUNT } use;

typedef struct {
    const weft_tree *tree;
    const int64_t *sizes;
    const weft_tensor *tensor;
    bool *seen;     /* By node and use. */
    int64_t *reach; /* By variable: the shortest axis of which it is the subscript, plus one; or 0. */
    use how;        /* The most demanding use of the tensor, */
    int64_t limit;  /* and the end of its values then. */
    uint64_t seed;
    char *values;
    int64_t count;
} study;

static void visit(study *s, const weft_node *node, use how, int64_t limit);

static void visit_subscripts(study *s, const weft_tensor *tensor, const weft_node *const *subscripts)
{
    for (int k = 0; k < tensor->rank; k++) {
        int64_t dim = weft_dim_value(tensor->dims[k], s->sizes);
        int64_t *reach = subscripts[k]->kind == WEFT_NODE_VARIABLE ? &s->reach[subscripts[k]->variable->id] : NULL;
        if (reach && (!*reach || dim < *reach))
            *reach = dim + 1;
        visit(s, subscripts[k], SUBSCRIPT, dim);
    }
}

static void visit_bounds(study *s, const weft_variable *const *indices, int count)
{
    for (int k = 0; k < count; k++) {
        int64_t reach = s->reach[indices[k]->id];
        visit(s, indices[k]->lo, BOUND, reach ? reach : STEPS_WITHOUT_A_LIMIT);
        visit(s, indices[k]->hi, BOUND, reach ? reach : STEPS_WITHOUT_A_LIMIT);
    }
}

/* How many ranks the range is known to have. */
static int64_t ranks_of(const study *s, const weft_variable *index)
{
    bool is_fixed = index->lo->kind <= WEFT_NODE_SIZE && index->hi->kind <= WEFT_NODE_SIZE;
    return is_fixed ? weft_dim_value(index->hi, s->sizes) - weft_dim_value(index->lo, s->sizes) : 1;
}

static void visit(study *s, const weft_node *node, use how, int64_t limit)
{
    if (node->kind == WEFT_NODE_READ && node->tensor->id == s->tensor->id && how >= s->how) {
        s->limit = how == s->how ? WEFT_MIN(s->limit, limit) : limit;
        s->how = how;
    }
    if (s->seen[node->id * USE_COUNT + how])
        return;
    s->seen[node->id * USE_COUNT + how] = true;
    if (node->kind == WEFT_NODE_READ)
        visit_subscripts(s, node->tensor, node->args);
    for (int k = 0; node->kind == WEFT_NODE_OP && k < node->arg_count; k++) {
        bool is_root = node->op == WEFT_OP_SQRT || node->op == WEFT_OP_RSQRT || (node->op == WEFT_OP_POW && k == 0);
        bool is_logarithm = node->op >= WEFT_OP_LOG && node->op <= WEFT_OP_LOG1P;
        visit(s, node->args[k], how == PLAIN && (is_root || is_logarithm) ? POSITIVE : how, limit);
    }
    if (node->kind != WEFT_NODE_RESULT)
        return;
    if (weft_is_ranking(node->loop))
        visit(s, node->args[0], SUBSCRIPT, ranks_of(s, node->loop->indices[0]));
    const weft_node *const *parts[] = {node->loop->first, node->loop->terms, node->loop->next};
    for (int k = 0; k < WEFT_COUNT(parts) * node->loop->width; k++)
        if (parts[k % WEFT_COUNT(parts)])
            visit(s, parts[k % WEFT_COUNT(parts)][k / WEFT_COUNT(parts)], how == POSITIVE ? how : PLAIN, 0);
    visit_bounds(s, node->loop->indices, node->loop->index_count);
}

/* Each place has its own number of the seed's sequence, so that threads may take the places in any order. */
static uint64_t word_at(const study *s, int64_t place)
{
    return weft_next_random(&(uint64_t){weft_skip_random(s->seed, place)});
}

static weft_number draw(const study *s, int64_t place)
{
    const weft_type_info *type = &weft_types[s->tensor->type];
    double unit = (double)(word_at(s, place) >> 11) * 0x1p-53, limit = (double)s->limit;
    double value = s->how == POSITIVE ? 0.25 + 0.75 * unit : 2 * unit - 1;
    if (s->how == SUBSCRIPT)
        value = unit * limit;
    else if (s->how == BOUND)
        value = ((double)place + unit) / (double)s->count * limit;
    else if (!type->is_float && type->bytes > 1)
        value = (type->is_signed ? value : unit) * SMALL_INTEGER + (s->how == POSITIVE);
    else if (!type->is_float)
        value = s->tensor->type == WEFT_BOOL ? unit < 0.5 : type->is_signed ? value * 128 : unit * 256;
    return weft_number_cast(WEFT_F64, s->tensor->type, (weft_number){.f = value});
}

static void study_uses(weft_arena *arena, void *data)
{
    study *s = data;
    const weft_tree *tree = s->tree;
    s->seen = WEFT_NEW_ARRAY(arena, bool, (size_t)tree->node_count *USE_COUNT);
    s->reach = WEFT_NEW_ARRAY(arena, int64_t, tree->variable_count);
    for (const weft_statement *at = tree->statements; at < tree->statements + tree->statement_count; at++) {
        for (int k = 0; k < at->write_count; k++) {
            visit_subscripts(s, at->writes[k].tensor, at->writes[k].subscripts);
            visit(s, at->writes[k].value, PLAIN, 0);
        }
        visit_bounds(s, at->indices, at->index_count);
    }
    for (const weft_statement *at = tree->statements; at < tree->statements + tree->statement_count; at++)
        for (const weft_tree_block *block = at->block; block; block = block->outer)
            visit_bounds(s, &block->index, block->index != NULL);
}

static void draw_values(void *data, int64_t first, int64_t end)
{
    const study *s = data;
    for (int64_t k = first; k < end; k++)
        weft_number_store(s->tensor->type, s->values, k, draw(s, k));
}

static inline void copy_elements(const study *s, int64_t first, int64_t end, size_t bytes)
{
    const study own = *s; /* No store can change it. */
    for (int64_t k = WEFT_MAX(first, PALETTE_COUNT); k < end; k++)
        memcpy(own.values + (size_t)k * bytes, own.values + word_at(&own, k) % PALETTE_COUNT * bytes, bytes);
}

static void copy_from_palette(void *data, int64_t first, int64_t end)
{
    const study *s = data;
    switch (weft_types[s->tensor->type].bytes) {
    case 1: copy_elements(s, first, end, 1); break;
    case 2: copy_elements(s, first, end, 2); break;
    case 4: copy_elements(s, first, end, 4); break;
    default: copy_elements(s, first, end, 8);
    }
}

weft_status weft_random_input(const weft_tree *tree, const int64_t *sizes, int param, uint64_t seed, void *values,
                              weft_watch *watch, weft_diag *diag)
{
    weft_arena arena = {0};
    seed = weft_next_random(&seed) + (uint64_t)param;
    study s = {.tree = tree,
               .sizes = sizes,
               .tensor = tree->tensors[param],
               .seed = weft_next_random(&seed),
               .values = values,
               .count = weft_tensor_shape(tree->tensors[param], sizes, NULL)};
    weft_status status = weft_try(&arena, diag, study_uses, &s);
    weft_arena_free(&arena);
    if (status || s.how >= BOUND)
        return status ? status : weft_parallel_for(s.count, RUN_LENGTH, draw_values, &s, watch, diag);
    /* Conversion is slow, so a large array of plain values is drawn from its own first elements. */
    draw_values(&s, 0, WEFT_MIN(s.count, PALETTE_COUNT));
    return weft_parallel_for(s.count, RUN_LENGTH, copy_from_palette, &s, watch, diag);
}
