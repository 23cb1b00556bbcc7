/* The operating system's side of the runtime: files, temporary folders, processes and shared libraries. */
#ifndef WEFT_RUNTIME_SYSTEM_H
#define WEFT_RUNTIME_SYSTEM_H

#include "base/bytes.h"
#include "base/diag.h"

#include <limits.h>
#include <stdbool.h>

const char *weft_environment(const char *name); /* NULL if it is unset or empty. */

/* These set errno when they fail. */
char *weft_slurp(const char *path, size_t *size_bytes); /* With a NUL after it, for free(); or NULL. */
bool weft_write_new(const char *path, const weft_bytes *parts, int part_count); /* The file must not exist. */
bool weft_join_path(char path[PATH_MAX], const char *folder, const char *name);

/* weft_write_new for a file in a folder, whose path it gives. */
weft_status weft_put_file(char path[PATH_MAX], const char *folder, const char *name, weft_bytes bytes, weft_diag *diag);

/* A private folder under $TMPDIR. Removal takes its contents too. */
weft_status weft_make_temporary(char folder[PATH_MAX], weft_diag *diag);
void weft_remove_temporary(const char *folder);

bool weft_find_program(const char *name, char path[PATH_MAX]); /* As a shell does. Else it leaves path empty. */

/* Runs a program without a shell, with its output and errors in a new file. Returns its wait status, or -errno.
 * The thread's watch may end it. */
int weft_run_program(const char *path, const char *const *arguments, const char *log_path);

/* Where a function's address goes in a record of function pointers. */
typedef struct weft_symbol {
    const char *name; /* NULL: the library has none, and the pointer stays NULL. */
    size_t offset;
} weft_symbol;

/* The path of a library that the process has loaded: the index-th whose file's name matches a shell pattern. */
bool weft_find_loaded(const char *pattern, int index, char path[PATH_MAX]);

const char *weft_library_path(void *library); /* Of what dlopen gave. */

/* Loads the first of the files that can be loaded, for good, and fills `functions`. `what` names it in messages.
 * *library is set even if a function is missing. */
weft_status weft_load_library(const char *what, const char *const *files, const weft_symbol *symbols, int symbol_count,
                              void *functions, void **library, weft_diag *diag);
weft_status weft_bind_symbols(const char *what, void *library, const weft_symbol *symbols, int symbol_count,
                              void *functions, weft_diag *diag);

#endif
