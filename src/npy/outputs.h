/* A command's output files, written all or none.
 *
 * Each is written in the folder of its place as a file without a name, which the system removes however the process
 * ends, and the commit links them. On a file system without O_TMPFILE, such as NFS, they have temporary names. A path
 * that names a device or a pipe has nothing to lose, and is written directly. */
#ifndef WEFT_NPY_OUTPUTS_H
#define WEFT_NPY_OUTPUTS_H

#include "base/bytes.h"

#include <weft/types.h>

typedef struct weft_outputs { /* Starts as {0}. */
    struct weft_output *first;
} weft_outputs;

/* Says whether a file could be written at `path`, so that a command can refuse before its work. Changes nothing. */
weft_status weft_outputs_probe(const char *path, weft_diag *diag);

/* Adds a file made of the pieces, in order. Two files with one path are refused. */
weft_status weft_outputs_add(weft_outputs *outputs, const char *path, const weft_bytes *pieces, int piece_count,
                             weft_diag *diag);

/* Adds a file of so many bytes, which have their room on the disk. The caller fills them, and unmaps them. */
weft_status weft_outputs_map(weft_outputs *outputs, const char *path, size_t bytes, void **address, weft_diag *diag);

/* Ends the set. If `status`, that of the work so far, is WEFT_OK, puts every file in place; otherwise, or if that
 * fails, leaves every path as it was. Returns the first failure. */
weft_status weft_outputs_finish(weft_outputs *outputs, weft_status status, weft_diag *diag);

#endif
