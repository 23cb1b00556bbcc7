#include "tune/memory.h"

#include "runtime/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The key is of the tree, so comments, spacing and the other kernels of a file do not count. */
typedef struct {
    weft_key key;
    bool with_sizes;
    int *numbers; /* By node: the order in which the walk met it, or 0. */
    int count;
} keying;

static void add(keying *k, int64_t word)
{
    weft_key_add(&k->key, &word, sizeof word);
}

static void add_node(keying *k, const weft_node *node);

static void add_nodes(keying *k, const weft_node *const *nodes, int count)
{
    for (int at = 0; nodes && at < count; at++)
        add_node(k, nodes[at]);
}

static void add_indices(keying *k, const weft_variable *const *indices, int count)
{
    add(k, count);
    for (int at = 0; at < count; at++)
        add_nodes(k, (const weft_node *[]){indices[at]->lo, indices[at]->hi}, 2);
}

static void add_node(keying *k, const weft_node *node)
{
    bool is_size = node && node->type == WEFT_I64 && (node->kind == WEFT_NODE_CONST || node->kind == WEFT_NODE_SIZE);
    if (!node || (is_size && !k->with_sizes))
        return;
    add(k, k->numbers[node->id]);
    if (k->numbers[node->id])
        return;
    k->numbers[node->id] = ++k->count;
    const int64_t words[] = {node->kind,
                             node->type,
                             node->op,
                             k->with_sizes ? node->value.i : 0,
                             node->position,
                             node->variable ? node->variable->id : -1,
                             node->tensor ? node->tensor->id : -1,
                             node->loop ? (int)node->loop->kind : -1};
    weft_key_add(&k->key, words, sizeof words);
    add_nodes(k, node->args, node->arg_count);
    if (node->kind == WEFT_NODE_RESULT) {
        add_indices(k, node->loop->indices, node->loop->index_count);
        add_nodes(k, node->loop->first, node->loop->width);
        add_nodes(k, node->loop->terms, node->loop->width);
        add_nodes(k, node->loop->next, node->loop->width);
    }
}

static void add_tensor(keying *k, const weft_tensor *tensor, weft_param_layout layout)
{
    const int64_t words[] = {tensor->kind, tensor->type, tensor->rank, tensor->is_inline, layout.misaligned};
    weft_key_add(&k->key, words, sizeof words);
    add_nodes(k, tensor->dims, tensor->rank);
    for (int axis = 0; axis < tensor->rank; axis++) {
        add(k, tensor->edges[axis]);
        add(k, layout.strided && k->with_sizes ? layout.strides[axis] : INT64_MIN);
    }
}

static weft_key key_of(const weft_device *device, const weft_request *request, bool with_sizes)
{
    const weft_tree *tree = request->tree;
    keying k = {.with_sizes = with_sizes, .numbers = calloc((size_t)tree->node_count + 1, sizeof(int))};
    const int64_t words[] = {with_sizes, request->math, request->deterministic, request->machine.units};
    weft_key_add(&k.key, words, sizeof words);
    weft_key_add_text(&k.key, weft_device_describe(device)->identity);
    weft_key_add_text(&k.key, weft_device_describe(device)->name);
    for (int at = 0; with_sizes && at < tree->size_count; at++)
        add(&k, request->typical_sizes ? weft_tune_range(request->typical_sizes[at]) : -1);
    for (int at = 0; k.numbers && at < tree->tensor_count; at++)
        add_tensor(&k, tree->tensors[at],
                   request->layouts && at < tree->param_count ? request->layouts[at] : (weft_param_layout){0});
    for (const weft_statement *s = tree->statements; k.numbers && s < tree->statements + tree->statement_count; s++) {
        for (const weft_tree_block *block = s->block; block; block = block->outer) {
            add(&k, 4 * (int64_t)block->first + block->kind);
            add_indices(&k, &block->index, block->index != NULL);
        }
        add_indices(&k, s->indices, s->index_count);
        for (const weft_write *write = s->writes; write < s->writes + s->write_count; write++) {
            add(&k, write->kind);
            add(&k, write->tensor->id);
            add_nodes(&k, write->subscripts, write->tensor->rank);
            add_node(&k, write->value);
        }
    }
    free(k.numbers);
    return k.key;
}

int weft_tune_range(int64_t size)
{
    return size <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)size - 1);
}

/* A key has no names, so the text that is kept has `$` and an array's number for its name. The caller frees the result,
 * which is NULL if `text` is or memory runs out. */
static char *respell(const weft_tree *tree, const char *text, bool to_numbers)
{
    char *result = NULL;
    size_t length;
    FILE *out = text ? open_memstream(&result, &length) : NULL;
    for (; out && *text; text += strcspn(text, "\n"), text += *text != 0) {
        int start = (int)strcspn(text, " \n") + 1,
            end = text[start - 1] == ' ' ? start + (int)strcspn(text + start, " .\n") : 0;
        int found = end && !to_numbers && text[start] == '$' ? (int)strtol(text + start + 1, NULL, 10) : -1;
        for (int k = 0; end && to_numbers && k < tree->tensor_count; k++)
            if (strncmp(tree->tensors[k]->name, text + start, (size_t)(end - start)) == 0 &&
                !tree->tensors[k]->name[end - start])
                found = k;
        if (found < 0 || found >= tree->tensor_count)
            end = 0;
        else if (to_numbers)
            fprintf(out, "%.*s$%d", start, text, found);
        else
            fprintf(out, "%.*s%s", start, text, tree->tensors[found]->name);
        fprintf(out, "%.*s\n", (int)strcspn(text + end, "\n"), text + end);
    }
    return out && fclose(out) == 0 ? result : NULL;
}

static char *recall(const weft_device *device, const weft_request *request, bool with_sizes)
{
    char *kept = weft_cache_fetch(WEFT_SHELF_SCHEDULES, key_of(device, request, with_sizes), &(size_t){0});
    char *schedule = respell(request->tree, kept, false);
    free(kept);
    return schedule;
}

char *weft_tune_recall(const weft_device *device, const weft_request *request)
{
    return recall(device, request, true);
}

char *weft_tune_recall_similar(const weft_device *device, const weft_request *request)
{
    return recall(device, request, false);
}

bool weft_tune_remember(const weft_device *device, const weft_request *request, const char *schedule)
{
    char *kept = respell(request->tree, schedule, true);
    if (!kept)
        return false;
    const weft_bytes text = {kept, strlen(kept)};
    weft_cache_store(WEFT_SHELF_SCHEDULES, key_of(device, request, false), &text, 1);
    bool is_stored = weft_cache_store(WEFT_SHELF_SCHEDULES, key_of(device, request, true), &text, 1);
    free(kept);
    return is_stored;
}
