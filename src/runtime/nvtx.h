/* Named ranges for a profiler, by NVTX's injection protocol. Without a profiler they do nothing. */
#ifndef WEFT_RUNTIME_NVTX_H
#define WEFT_RUNTIME_NVTX_H

/* Ranges nest, and belong to the calling thread. */
void weft_nvtx_push(const char *name);
void weft_nvtx_pop(void);

#endif
