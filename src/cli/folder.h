/* The files that `emit` writes for one kernel. */
#ifndef WEFT_CLI_FOLDER_H
#define WEFT_CLI_FOLDER_H

#include "cli/job.h"

enum { FOLDER_FILES = 5 };

typedef struct named_text {
    const char *prefix, *suffix; /* Around the kernel's name. */
    const char *text;            /* NULL ends the list early. */
} named_text;

/* Writes all or none, and prints their paths. */
weft_status save_in_folder(const char *folder, const char *kernel, const named_text *files, weft_diag *diag);

#endif
