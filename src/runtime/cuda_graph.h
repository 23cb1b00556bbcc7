/* CUDA graphs with conditional nodes, which let the device run a loop by itself. Nodes run in the order of adding. */
#ifndef WEFT_RUNTIME_CUDA_GRAPH_H
#define WEFT_RUNTIME_CUDA_GRAPH_H

#include "runtime/device.h"

typedef struct weft_cuda_graph weft_cuda_graph;

bool weft_device_has_graphs(const weft_device *device); /* CUDA, with a driver and a compiler of 12.4 or later. */

/* If the stream is capturing, the nodes follow its work in the captured graph, and the result is not to be launched. */
weft_status weft_cuda_graph_begin(weft_device *device, void *stream, weft_cuda_graph **out, weft_diag *diag);
weft_status weft_cuda_graph_add(weft_cuda_graph *graph, const weft_entry *entry, const weft_launch *launch,
                                weft_diag *diag);
/* A handle for cudaGraphSetConditional. A node that has it must be opened in the same body. */
weft_status weft_cuda_graph_condition(weft_cuda_graph *graph, uint64_t *handle, weft_diag *diag);
/* Adds a node whose body runs if, or while, the condition is set. Until it is closed, nodes go into that body. */
weft_status weft_cuda_graph_open(weft_cuda_graph *graph, uint64_t handle, bool repeats, weft_diag *diag);
void weft_cuda_graph_close(weft_cuda_graph *graph);
weft_status weft_cuda_graph_end(weft_cuda_graph *graph, weft_diag *diag);

weft_status weft_cuda_graph_launch(weft_cuda_graph *graph, void *stream, weft_diag *diag); /* One thread at a time. */
void weft_cuda_graph_destroy(weft_cuda_graph *graph); /* A launch that is under way is completed. Accepts NULL. */
bool weft_cuda_stream_is_busy(weft_device *device, void *stream);

#endif
