/* Fields in files: .npy, EAS3 and raw. Files are mapped, not read, so that they may be larger than memory. */
#ifndef WEFT_BWC_COMMAND_FILES_H
#define WEFT_BWC_COMMAND_FILES_H

#include "base/arena.h"
#include "npy/npy.h"

#include <weft/bwc.h>

typedef enum { BWC_FILE_UNKNOWN, BWC_FILE_STREAM, BWC_FILE_NPY, BWC_FILE_EAS3, BWC_FILE_RAW } bwc_file_kind;

/* All that a command holds. Starts with only the arena set, in which every function here throws. */
typedef struct bwc_files {
    weft_arena *arena;
    WEFT_LIST(weft_bytes) mappings;
    weft_npy loaded;
    weft_outputs outputs;
} bwc_files;

/* Puts the outputs in place if `status` is WEFT_OK, and frees the rest. */
weft_status weft_bwc_close_files(bwc_files *files, weft_status status, weft_diag *diag);

const char *weft_bwc_extension(const char *path); /* From its dot, or the path's end. */
bwc_file_kind weft_bwc_file_kind(const char *path);
weft_type weft_bwc_named_type(const char *path); /* That of .f32 and .f64; else 0. */

weft_bytes weft_bwc_map_file(bwc_files *files, const char *path);
void *weft_bwc_map_memory(bwc_files *files, size_t bytes); /* Pages cost nothing until they are written. */

size_t weft_bwc_field_bytes(const weft_bwc_field *field); /* 0 if it is empty, or overflows. */

/* The field comes with what the user has said of it: sizes, which make the file raw, a type and parameters. Returns
 * the file's EAS3 header, if it has one. */
weft_bytes weft_bwc_load_field(bwc_files *files, const char *path, weft_bwc_field *field);

/* Adds a file for the field to the outputs, and points the field at its values. It takes the type that the name has. */
void weft_bwc_create_field(bwc_files *files, const char *path, weft_bwc_field *field, weft_bytes aux);

/* Between f32 and f64, in the machine's byte order. Throws if a value overflows. */
void weft_bwc_convert_field(bwc_files *files, const char *path, const weft_bwc_field *from, const weft_bwc_field *to);

#endif
