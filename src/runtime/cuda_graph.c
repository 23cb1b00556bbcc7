#include "runtime/cuda_graph.h"

#include "runtime/gpu.h"

#include <stdlib.h>

enum { MAX_DEPTH = 40, FIRST_VERSION = 1204 };
enum { KERNEL_NODE = 0, CONDITIONAL_NODE = 13, IF_NODE = 0, WHILE_NODE = 1, SET_DEPENDENCIES = 1, NOT_READY = 600 };

typedef struct node_params { /* CUgraphNodeParams */
    int type, reserved[3];
    union {
        long long room[29];
        struct {
            void *function;
            unsigned grid[3], block[3], shared_bytes;
            void *const *args;
        } kernel;
        struct {
            uint64_t handle;
            int type;
            unsigned body_count;
            void **bodies;
            void *context;
        } conditional;
    };
    long long more_reserved;
} node_params;

struct weft_cuda_graph {
    const weft_gpu *gpu;
    void *executable, *stream;
    bool is_captured;
    void *const *captured; /* The nodes that the first one follows, */
    const void *edges;     /* and the data of its edges to them. */
    size_t captured_count;
    int depth;
    struct body {
        void *graph, *last;
    } bodies[MAX_DEPTH];
};

bool weft_device_has_graphs(const weft_device *device)
{
    const weft_gpu *gpu = (const weft_gpu *)device;
    return device->info.machine.dialect == WEFT_DIALECT_CUDA && gpu->graphs.launch &&
           gpu->driver_version >= FIRST_VERSION && gpu->compiler.version >= FIRST_VERSION;
}

weft_status weft_cuda_graph_begin(weft_device *device, void *stream, weft_cuda_graph **out, weft_diag *diag)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    weft_cuda_graph *graph = *out = calloc(1, sizeof *graph);
    weft_gpu_scope scope;
    if (!graph)
        return weft_fail_no_memory(diag);
    graph->gpu = gpu;
    graph->stream = stream;
    graph->is_captured = weft_device_is_capturing(device, stream);
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    int result = graph->is_captured ? gpu->graphs.capture_info(stream, &(int){0}, NULL, &graph->bodies->graph,
                                                               &graph->captured, &graph->edges, &graph->captured_count)
                                    : gpu->graphs.create(&graph->bodies->graph, 0);
    return weft_gpu_leave(gpu, &scope, result, "make a graph", diag);
}

static weft_status add_node(weft_cuda_graph *graph, node_params *params, weft_diag *diag)
{
    const weft_gpu *gpu = graph->gpu;
    struct body *body = &graph->bodies[graph->depth];
    void *before = body->last;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    int result =
        before || graph->depth
            ? gpu->graphs.add(&body->last, body->graph, before ? &before : NULL, NULL, before != NULL, params)
            : gpu->graphs.add(&body->last, body->graph, graph->captured, graph->edges, graph->captured_count, params);
    return weft_gpu_leave(gpu, &scope, result, "add a node to a graph", diag);
}

weft_status weft_cuda_graph_add(weft_cuda_graph *graph, const weft_entry *entry, const weft_launch *launch,
                                weft_diag *diag)
{
    node_params params = {.type = KERNEL_NODE};
    params.kernel.function = entry->function;
    for (int axis = 0; axis < 3; axis++) {
        params.kernel.grid[axis] = axis ? 1 : (unsigned)launch->blocks;
        params.kernel.block[axis] = axis ? 1 : (unsigned)launch->threads;
    }
    params.kernel.shared_bytes = (unsigned)launch->shared_bytes;
    params.kernel.args = launch->args;
    return add_node(graph, &params, diag);
}

weft_status weft_cuda_graph_condition(weft_cuda_graph *graph, uint64_t *handle, weft_diag *diag)
{
    const weft_gpu *gpu = graph->gpu;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    int result = gpu->graphs.create_condition(handle, graph->bodies[graph->depth].graph, gpu->context, 0, 0);
    return weft_gpu_leave(gpu, &scope, result, "make a graph's condition", diag);
}

weft_status weft_cuda_graph_open(weft_cuda_graph *graph, uint64_t handle, bool repeats, weft_diag *diag)
{
    node_params params = {.type = CONDITIONAL_NODE};
    params.conditional.handle = handle;
    params.conditional.type = repeats ? WHILE_NODE : IF_NODE;
    params.conditional.body_count = 1;
    params.conditional.context = graph->gpu->context;
    weft_status status = add_node(graph, &params, diag);
    if (!status)
        graph->bodies[++graph->depth] = (struct body){params.conditional.bodies[0], NULL};
    return status;
}

void weft_cuda_graph_close(weft_cuda_graph *graph)
{
    graph->depth--;
}

weft_status weft_cuda_graph_end(weft_cuda_graph *graph, weft_diag *diag)
{
    const weft_gpu *gpu = graph->gpu;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    int result = graph->is_captured
                     ? gpu->graphs.continue_capture(graph->stream, &graph->bodies->last, NULL, 1, SET_DEPENDENCIES)
                     : gpu->graphs.instantiate(&graph->executable, graph->bodies->graph, 0);
    return weft_gpu_leave(gpu, &scope, result, "complete a graph", diag);
}

weft_status weft_cuda_graph_launch(weft_cuda_graph *graph, void *stream, weft_diag *diag)
{
    const weft_gpu *gpu = graph->gpu;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    return weft_gpu_leave(gpu, &scope, gpu->graphs.launch(graph->executable, stream), "launch a graph", diag);
}

void weft_cuda_graph_destroy(weft_cuda_graph *graph)
{
    weft_gpu_scope scope;
    if (graph && !graph->is_captured && weft_gpu_enter(graph->gpu, &scope, NULL) == WEFT_OK) {
        if (graph->executable)
            graph->gpu->graphs.destroy_executable(graph->executable);
        if (graph->bodies->graph)
            graph->gpu->graphs.destroy(graph->bodies->graph);
        weft_gpu_leave(graph->gpu, &scope, 0, "", NULL);
    }
    free(graph);
}

bool weft_cuda_stream_is_busy(weft_device *device, void *stream)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, NULL) != WEFT_OK)
        return false;
    bool is_busy = gpu->graphs.query(stream) == NOT_READY;
    weft_gpu_leave(gpu, &scope, 0, "", NULL);
    return is_busy;
}
