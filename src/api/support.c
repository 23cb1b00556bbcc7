#include "api/support.h"

#include "base/type.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

enum { MAX_STRUCT_BYTES = 4096 };

const char *weft_version(void)
{
    return WEFT_VERSION;
}

const char *weft_type_name(weft_type type)
{
    return (unsigned)type < WEFT_TYPE_COUNT ? weft_types[type].name : NULL;
}

int weft_type_bytes(weft_type type)
{
    return (unsigned)type < WEFT_TYPE_COUNT ? weft_types[type].bytes : 0;
}

weft_status weft_out_of_memory(weft_diag *diag)
{
    return weft_fail(diag, WEFT_ERR_MEMORY, "out of memory");
}

static weft_status read_all(FILE *file, const char *path, size_t limit_bytes, char *text, size_t *length,
                            weft_diag *diag)
{
    *length = file ? fread(text, 1, limit_bytes + 1, file) : 0;
    if (!file || ferror(file))
        return weft_fail(diag, WEFT_ERR_FILE, "cannot read %s: %s", path, strerror(errno));
    if (*length > limit_bytes)
        return weft_fail(diag, WEFT_ERR_FILE, "%s is larger than the limit of %zu bytes", path, limit_bytes);
    text[*length] = '\0';
    return WEFT_OK;
}

weft_status weft_read_file(const char *path, size_t limit_bytes, char **text, size_t *length, weft_diag *diag)
{
    *text = malloc(limit_bytes + 1); /* A pipe has no size to ask for, and pages that are not touched cost nothing. */
    if (!*text)
        return weft_out_of_memory(diag);
    FILE *file = fopen(path, "rbe");
    weft_status status = read_all(file, path, limit_bytes, *text, length, diag);
    if (file)
        (void)fclose(file);
    if (status) {
        free(*text);
        *text = NULL;
    }
    return status;
}

static weft_status struct_size(const void *theirs, size_t *bytes, weft_diag *diag)
{
    memcpy(bytes, theirs, sizeof *bytes);
    if (*bytes <= sizeof *bytes || *bytes > MAX_STRUCT_BYTES)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "a struct's struct_bytes is %zu: set it to the struct's size",
                         *bytes);
    return WEFT_OK;
}

weft_status weft_import_struct(void *ours, size_t our_bytes, const void *theirs, weft_diag *diag)
{
    memset(ours, 0, our_bytes);
    size_t bytes = 0;
    weft_status status = theirs ? struct_size(theirs, &bytes, diag) : WEFT_OK;
    if (status || !theirs)
        return status;
    for (size_t at = our_bytes; at < bytes; at++)
        if (((const char *)theirs)[at])
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "a struct sets fields that Weft %s does not have", WEFT_VERSION);
    memcpy(ours, theirs, WEFT_MIN(bytes, our_bytes));
    return WEFT_OK;
}

weft_status weft_export_struct(void *theirs, const void *ours, size_t our_bytes, weft_diag *diag)
{
    size_t bytes = 0;
    weft_status status = theirs ? struct_size(theirs, &bytes, diag) : WEFT_OK;
    if (!status && theirs)
        memcpy((char *)theirs + sizeof bytes, (const char *)ours + sizeof bytes,
               WEFT_MIN(bytes, our_bytes) - sizeof bytes);
    return status;
}
