/* Graphs that are built node by node, as chains of kernels and conditional nodes. */
#include "driver.h"

#include <stdlib.h>

enum { CONDITIONAL_NODE = 13, WHILE_NODE = 1, NOT_SUPPORTED = 801 };

typedef struct condition {
    unsigned value;
    struct graph *owner;
} condition;

typedef struct node {
    struct node *next;
    void *launch;
    condition *condition;
    bool repeats;
    struct graph *body;
} node;

typedef struct graph {
    node *first, *last;
} graph;

typedef struct node_params { /* CUgraphNodeParams */
    int type, reserved[3];
    union {
        struct {
            void *func;
            unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
            void **kernelParams;
        };
        struct {
            condition *handle;
            int conditional_type;
            unsigned size;
            graph **phGraph_out;
            void *ctx;
        };
    };
} node_params;

int cuGraphCreate(graph **out, unsigned flags)
{
    ENTER("");
    *out = calloc(1, sizeof **out);
    return 0;
}

int cuGraphDestroy(graph *g)
{
    finish_queue();
    for (node *n; (n = g->first); free(n)) {
        g->first = n->next;
        drop_launch(n->launch);
        free(n->condition);
        if (n->body)
            cuGraphDestroy(n->body);
    }
    free(g);
    return 0;
}

int cuGraphConditionalHandleCreate(condition **out, graph *g, void *context, unsigned value, unsigned flags)
{
    ENTER("");
    *out = malloc(sizeof **out);
    **out = (condition){value, g};
    return 0;
}

int cuGraphAddNode_v2(node **out, graph *g, node *const *after, const void *edges, size_t count, node_params *params)
{
    ENTER("");
    if (count != (g->last != NULL) || (count && *after != g->last))
        misuse(__func__, "was given a node that does not follow the last one");
    node *n = *out = calloc(1, sizeof *n);
    *(g->last ? &g->last->next : &g->first) = n;
    g->last = n;
    if (params->type != CONDITIONAL_NODE) {
        n->launch = keep_launch(params->func, params->gridDimX, params->blockDimX, params->kernelParams);
        return params->gridDimX && params->blockDimX ? 0 : INVALID_VALUE;
    }
    *n = (node){NULL, NULL, params->handle, params->conditional_type == WHILE_NODE, calloc(1, sizeof(graph))};
    params->phGraph_out = &n->body;
    return params->size == 1 && params->ctx && params->handle->owner == g ? 0 : INVALID_VALUE;
}

/* The graph stands for its executable too, so it must be kept as long. */
int cuGraphInstantiateWithFlags(graph **out, graph *g, unsigned long long flags)
{
    ENTER("");
    *out = g;
    return 0;
}

int cuGraphExecDestroy(graph *g)
{
    return 0;
}

static void run_graph(void *g)
{
    for (const node *n = ((graph *)g)->first; n; n = n->next) {
        if (n->launch && repeat_launch(n->launch))
            n = ((graph *)g)->last;
        else
            for (bool may = n->body; may && n->condition->value; may = n->repeats)
                run_graph(n->body);
    }
}

int cuGraphLaunch(graph *g, void *stream)
{
    ENTER("");
    forbid_in_capture(__func__);
    return start_work(run_graph, g);
}

int cuStreamGetCaptureInfo_v3(void)
{
    return NOT_SUPPORTED;
}

int cuStreamUpdateCaptureDependencies_v2(void)
{
    return NOT_SUPPORTED;
}
