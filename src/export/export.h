/* Kernels as files for other compilers. Every function allocates in the arena and throws. The tree's name must be a C
 * identifier. */
#ifndef WEFT_EXPORT_EXPORT_H
#define WEFT_EXPORT_EXPORT_H

#include "compile/compile.h"

typedef struct weft_file {
    const char *extension, *text;
} weft_file;

typedef WEFT_LIST(weft_file) weft_files;

/* The plan's source with a launcher, and a header. */
weft_files weft_export_native(weft_arena *arena, const weft_request *request, const char *schedule);

const char *weft_export_mlir(weft_arena *arena, const weft_tree *tree);
const char *weft_export_llvm(weft_arena *arena, const weft_tree *tree);
const char *weft_export_triton(weft_arena *arena, const weft_tree *tree);

/* in_X or out_X, which no language reserves. */
static inline const char *weft_export_param(weft_arena *arena, const weft_tensor *param)
{
    return weft_format(arena, "%s_%s", param->is_output ? "out" : "in", param->name);
}

#endif
