/* Chores of the public functions. */
#ifndef WEFT_API_SUPPORT_H
#define WEFT_API_SUPPORT_H

#include "base/arena.h"

weft_status weft_out_of_memory(weft_diag *diag);

/* Returns from a public function if the caller passed NULL for a pointer that it needs. */
#define WEFT_NEED(pointer, diag)                                                             \
    do {                                                                                     \
        if (!(pointer))                                                                      \
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s: %s is NULL", __func__, #pointer); \
    } while (0)

/* Sets *text to a whole file, followed by a NUL; the caller frees it. */
weft_status weft_read_file(const char *path, size_t limit_bytes, char **text, size_t *length, weft_diag *diag);

/* Structs that begin with struct_bytes: the caller's may be of an earlier or a later release than ours.
 * Importing takes a NULL struct as zeros, and refuses a later one that uses fields that we lack. Exporting ignores a
 * NULL struct, and writes only the fields that both have. */
weft_status weft_import_struct(void *ours, size_t our_bytes, const void *theirs, weft_diag *diag);
weft_status weft_export_struct(void *theirs, const void *ours, size_t our_bytes, weft_diag *diag);

#endif
