#include "npy/npy.h"

#include "base/diag.h"
#include "base/type.h"
#include "npy/header.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_HEADER_BYTES = 1 << 20 }; /* That of an array of numbers takes a few hundred. */

int64_t weft_npy_count(const weft_npy *array)
{
    /* As in NumPy, the dims that are not 0 must fit even if the array is empty: its strides are made of them. */
    int64_t element_bytes = weft_types[array->type].bytes, bytes = element_bytes;
    bool empty = false;
    for (int axis = 0; axis < array->rank; axis++) {
        empty |= array->dims[axis] == 0;
        if (array->dims[axis] && __builtin_mul_overflow(bytes, array->dims[axis], &bytes))
            return -1;
    }
    return empty ? 0 : bytes / element_bytes;
}

size_t weft_npy_bytes(const weft_npy *array)
{
    return (size_t)weft_npy_count(array) * (size_t)weft_types[array->type].bytes;
}

static weft_status check_size(const weft_npy *array, const char *name, weft_diag *diag)
{
    if (weft_npy_count(array) < 0)
        return weft_fail(diag, WEFT_ERR_MEMORY, "%s: its size overflows 64 bits", name);
    return WEFT_OK;
}

weft_status weft_npy_allocate(weft_npy *array, const char *name, weft_diag *diag)
{
    weft_status status = check_size(array, name, diag);
    if (status)
        return status;
    size_t bytes = weft_npy_bytes(array);
    array->data = calloc(bytes ? bytes : 1, 1);
    return array->data ? WEFT_OK
                       : weft_fail(diag, WEFT_ERR_MEMORY, "%s: its %zu bytes do not fit in memory", name, bytes);
}

void weft_npy_free(weft_npy *array)
{
    free(array->data);
    array->data = NULL;
}

typedef struct reader {
    FILE *file;
    const char *path;
    weft_diag *diag;
} reader;

static weft_status cannot_read(const reader *r)
{
    return weft_fail(r->diag, WEFT_ERR_FILE, "cannot read %s: %s", r->path, strerror(errno));
}

static weft_status truncated(const reader *r, const char *part, size_t found, size_t wanted)
{
    return weft_fail(r->diag, WEFT_ERR_FORMAT, "%s: the file is truncated: its %s has %zu of %zu bytes", r->path, part,
                     found, wanted);
}

static weft_status read_part(const reader *r, const char *part, void *into, size_t bytes)
{
    size_t found = fread(into, 1, bytes, r->file);
    if (found == bytes)
        return WEFT_OK;
    return ferror(r->file) ? cannot_read(r) : truncated(r, part, found, bytes);
}

static weft_status read_magic(const reader *r)
{
    char magic[WEFT_NPY_MAGIC_BYTES] = {0};
    size_t found = fread(magic, 1, sizeof magic, r->file);
    if (ferror(r->file))
        return cannot_read(r);
    if (found == 0)
        return weft_fail(r->diag, WEFT_ERR_FORMAT, "%s: the file is empty", r->path);
    if (memcmp(magic, WEFT_NPY_MAGIC, found) == 0)
        return found == sizeof magic ? WEFT_OK : truncated(r, "signature", found, sizeof magic);
    if (memcmp(magic, "PK", 2) == 0)
        return weft_fail(r->diag, WEFT_ERR_FORMAT, "%s: is a .npz or zip archive; unzip it to get its .npy files",
                         r->path);
    return weft_fail(r->diag, WEFT_ERR_FORMAT, "%s: is not a .npy file: it lacks NumPy's signature", r->path);
}

static weft_status read_header_length(const reader *r, size_t *bytes)
{
    unsigned char version[2], length[4] = {0};
    weft_status status = read_part(r, "version", version, sizeof version);
    if (status)
        return status;
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        return weft_fail(r->diag, WEFT_ERR_FORMAT, "%s: version %d.%d of the .npy format is unknown", r->path,
                         version[0], version[1]);
    status = read_part(r, "header's length", length, version[0] == 1 ? 2 : 4);
    *bytes = length[0] | (size_t)length[1] << 8 | (size_t)length[2] << 16 | (size_t)length[3] << 24;
    if (!status && *bytes > MAX_HEADER_BYTES)
        return weft_fail(r->diag, WEFT_ERR_FORMAT, "%s: the header is damaged: it claims %zu bytes", r->path, *bytes);
    return status;
}

static weft_status read_header(const reader *r, weft_npy *array, weft_npy_order *order)
{
    size_t bytes = 0;
    weft_status status = read_magic(r);
    if (status || (status = read_header_length(r, &bytes)))
        return status;
    char *text = calloc(bytes + 1, 1);
    if (!text)
        return weft_fail(r->diag, WEFT_ERR_MEMORY, "%s: its header does not fit in memory", r->path);
    status = read_part(r, "header", text, bytes);
    if (!status)
        status = weft_npy_parse_header(text, r->path, array, order, r->diag);
    free(text);
    return status ? status : check_size(array, r->path, r->diag);
}

static weft_status read_data(const reader *r, weft_npy *array)
{
    /* A damaged shape should be reported as such, not as a lack of memory. */
    size_t bytes = weft_npy_bytes(array);
    struct stat facts;
    off_t start = ftello(r->file);
    if (fstat(fileno(r->file), &facts) == 0 && S_ISREG(facts.st_mode) && (size_t)(facts.st_size - start) < bytes)
        return truncated(r, "data", (size_t)(facts.st_size - start), bytes);

    weft_status status = weft_npy_allocate(array, r->path, r->diag);
    if (status || (status = read_part(r, "data", array->data, bytes)))
        return status;
    if (fgetc(r->file) != EOF)
        return weft_fail(r->diag, WEFT_ERR_FORMAT,
                         "%s: has more data than its shape says: it is damaged, or holds several arrays", r->path);
    return WEFT_OK;
}

static void swap_bytes(const weft_npy *array)
{
    int width = weft_types[weft_part_type(array->type)].bytes;
    unsigned char *element = array->data;
    for (size_t left = weft_npy_bytes(array) / (size_t)width; left > 0; left--, element += width) {
        for (int low = 0, high = width - 1; low < high; low++, high--) {
            unsigned char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
    }
}

static weft_status make_last_axis_fastest(weft_npy *array, const char *path, weft_diag *diag)
{
    weft_npy ordered = *array;
    weft_status status = weft_npy_allocate(&ordered, path, diag);
    if (status)
        return status;
    int64_t width = weft_types[array->type].bytes, steps[WEFT_MAX_RANK], index[WEFT_MAX_RANK] = {0}, from = 0;
    for (int axis = 0; axis < array->rank; axis++)
        steps[axis] = axis ? steps[axis - 1] * array->dims[axis - 1] : width;
    for (int64_t to = 0, end = (int64_t)weft_npy_bytes(array); to < end; to += width) {
        memcpy((char *)ordered.data + to, (const char *)array->data + from, (size_t)width);
        for (int axis = array->rank - 1; axis >= 0; axis--) {
            from += steps[axis];
            if (++index[axis] < array->dims[axis])
                break;
            from -= steps[axis] * index[axis];
            index[axis] = 0;
        }
    }
    weft_npy_free(array);
    *array = ordered;
    return WEFT_OK;
}

weft_status weft_npy_locate(const char *path, weft_npy *array, weft_npy_order *order, size_t *offset_bytes,
                            weft_diag *diag)
{
    reader r = {fopen(path, "rbe"), path, diag};
    if (!r.file)
        return cannot_read(&r);
    weft_status status = read_header(&r, array, order);
    *offset_bytes = (size_t)ftello(r.file);
    (void)fclose(r.file);
    return status;
}

weft_status weft_npy_read(const char *path, weft_npy *array, weft_diag *diag)
{
    *array = (weft_npy){0};
    reader r = {fopen(path, "rbe"), path, diag};
    if (!r.file)
        return cannot_read(&r);
    weft_npy_order order = {0};
    weft_status status = read_header(&r, array, &order);
    if (!status)
        status = read_data(&r, array);
    (void)fclose(r.file);
    if (!status && order.bytes_swapped)
        swap_bytes(array);
    if (!status && order.first_axis_fastest && array->rank > 1)
        status = make_last_axis_fastest(array, path, diag);
    if (status)
        weft_npy_free(array);
    return status;
}

weft_status weft_npy_write(weft_outputs *outputs, const char *path, const weft_npy *array, weft_diag *diag)
{
    char header[WEFT_NPY_WRITTEN_HEADER_BYTES];
    const weft_bytes pieces[] = {{header, weft_npy_format_header(array, header)}, {array->data, weft_npy_bytes(array)}};
    if (pieces[0].count == 0)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s: a .npy file cannot hold %s", path, weft_types[array->type].name);
    return weft_outputs_add(outputs, path, pieces, 2, diag);
}
