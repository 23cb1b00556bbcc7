#include "bwc/command/files.h"

#include "bwc/command/eas3.h"
#include "npy/header.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

weft_status weft_bwc_close_files(bwc_files *files, weft_status status, weft_diag *diag)
{
    WEFT_EACH (mapping, files->mappings)
        munmap((void *)mapping->data, mapping->count);
    files->mappings.count = 0;
    weft_npy_free(&files->loaded);
    return weft_outputs_finish(&files->outputs, status, diag);
}

const char *weft_bwc_extension(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : path + strlen(path);
}

bwc_file_kind weft_bwc_file_kind(const char *path)
{
    static const struct {
        const char *extension;
        bwc_file_kind kind;
    } known[] = {{".bwc", BWC_FILE_STREAM}, {".npy", BWC_FILE_NPY}, {".eas", BWC_FILE_EAS3},
                 {".eas3", BWC_FILE_EAS3},  {".raw", BWC_FILE_RAW}, {".bin", BWC_FILE_RAW},
                 {".dat", BWC_FILE_RAW},    {".f32", BWC_FILE_RAW}, {".f64", BWC_FILE_RAW}};
    for (int k = 0; k < WEFT_COUNT(known); k++)
        if (strcasecmp(weft_bwc_extension(path), known[k].extension) == 0)
            return known[k].kind;
    return BWC_FILE_UNKNOWN;
}

weft_type weft_bwc_named_type(const char *path)
{
    const char *extension = weft_bwc_extension(path);
    return strcasecmp(extension, ".f32") == 0 ? WEFT_F32 : strcasecmp(extension, ".f64") == 0 ? WEFT_F64 : 0;
}

weft_bytes weft_bwc_map_file(bwc_files *files, const char *path)
{
    struct stat facts = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        weft_throw(files->arena, WEFT_ERR_FILE, "cannot read %s: %s", path, strerror(errno));
    fstat(descriptor, &facts);
    weft_bytes file = {mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0), (size_t)facts.st_size};
    const char *fault = !S_ISREG(facts.st_mode) ? "it is not a regular file"
                        : !file.count           ? "it is empty"
                                                : strerror(errno);
    close(descriptor);
    if (file.data == MAP_FAILED)
        weft_throw(files->arena, WEFT_ERR_FILE, "cannot read %s: %s", path, fault);
    WEFT_PUSH(files->arena, files->mappings, file);
    return file;
}

void *weft_bwc_map_memory(bwc_files *files, size_t bytes)
{
    void *address = mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED)
        weft_throw(files->arena, WEFT_ERR_MEMORY, "%zu bytes do not fit in memory", bytes);
    WEFT_PUSH(files->arena, files->mappings, (weft_bytes){address, bytes + 1});
    return address;
}

size_t weft_bwc_field_bytes(const weft_bwc_field *field)
{
    const int64_t *size = field->size;
    weft_npy array = {field->type, WEFT_BWC_AXES + 1, {field->parameters, size[3], size[2], size[1], size[0]}, NULL};
    return weft_npy_count(&array) < 0 ? 0 : weft_npy_bytes(&array);
}

static void check(const bwc_files *files, weft_status status, const weft_diag *diag)
{
    if (status)
        weft_throw(files->arena, status, "%s", diag->message);
}

/* Returns the bytes of its values. */
static weft_bytes load_npy(bwc_files *files, const char *path, weft_bytes file, weft_bwc_field *field)
{
    weft_diag diag;
    weft_npy array = {0};
    weft_npy_order order = {0};
    size_t offset;
    check(files, weft_npy_locate(path, &array, &order, &offset, &diag), &diag);
    if (array.type != WEFT_F32 && array.type != WEFT_F64)
        weft_throw(files->arena, WEFT_ERR_FORMAT, "%s: has %s values; convert them to f32 or f64", path,
                   weft_type_name(array.type));
    int has_parameters = array.rank == WEFT_BWC_AXES + 1 || field->parameters > 1;
    if (array.rank - has_parameters < 1 || array.rank > WEFT_BWC_AXES + 1)
        weft_throw(files->arena, WEFT_ERR_FORMAT, "%s: has %d axes, but a field has 1 to 4 besides its parameters",
                   path, array.rank);
    if (field->parameters > 1 && field->parameters != array.dims[0])
        weft_throw(files->arena, WEFT_ERR_FORMAT, "%s: its first axis does not have %d parameters", path,
                   field->parameters);
    field->type = array.type;
    field->parameters = has_parameters ? (int)WEFT_MIN(array.dims[0], INT32_MAX) : 1;
    field->rank = array.rank - (field->parameters > 1);
    for (int axis = 0; axis < WEFT_BWC_AXES; axis++)
        field->size[axis] = axis < array.rank - has_parameters ? array.dims[array.rank - 1 - axis] : 1;
    if (order.first_axis_fastest && array.rank > 1) {
        weft_npy_free(&files->loaded);
        check(files, weft_npy_read(path, &files->loaded, &diag), &diag);
        return (weft_bytes){files->loaded.data, weft_npy_bytes(&files->loaded)};
    }
    field->is_big_endian = order.bytes_swapped != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    return (weft_bytes){(const char *)file.data + offset, file.count - WEFT_MIN(offset, file.count)};
}

weft_bytes weft_bwc_load_field(bwc_files *files, const char *path, weft_bwc_field *field)
{
    weft_bytes values = weft_bwc_map_file(files, path), header = {0};
    if (weft_bwc_file_kind(path) == BWC_FILE_NPY) {
        values = load_npy(files, path, values, field);
    } else if (!field->size[0]) {
        if (values.count < BWC_EAS3_SIGNATURE_BYTES ||
            memcmp(values.data, BWC_EAS3_SIGNATURE, strlen("EAS3_I8R8")) != 0)
            weft_throw(files->arena, WEFT_ERR_FORMAT, "%s: is not an EAS3 file; a raw one needs --shape and --type",
                       path);
        values = header =
            (weft_bytes){(const char *)values.data + BWC_EAS3_SIGNATURE_BYTES, values.count - BWC_EAS3_SIGNATURE_BYTES};
        if (!(header.count = weft_bwc_parse_eas3(values, field)))
            weft_throw(files->arena, WEFT_ERR_FORMAT, "%s: its EAS3 header is truncated, damaged, or not of floats",
                       path);
        values = (weft_bytes){(const char *)values.data + header.count, values.count - header.count};
        field->is_big_endian = true;
    }
    size_t bytes = weft_bwc_field_bytes(field);
    if (!bytes)
        weft_throw(files->arena, WEFT_ERR_FORMAT, "%s: its shape is empty, or overflows", path);
    if (values.count != bytes)
        weft_throw(files->arena, WEFT_ERR_FORMAT, "%s: has %zu bytes of values, but its shape and type take %zu", path,
                   values.count, bytes);
    field->values = (void *)values.data;
    return header;
}

static void put_npy_header(bwc_writer *writer, const weft_bwc_field *field)
{
    weft_npy array = {.type = field->type};
    if (field->parameters > 1 || field->rank > WEFT_BWC_AXES)
        array.dims[array.rank++] = field->parameters;
    for (int axis = WEFT_MIN(field->rank, WEFT_BWC_AXES) - 1; axis >= 0; axis--)
        array.dims[array.rank++] = field->size[axis];
    char text[WEFT_NPY_WRITTEN_HEADER_BYTES];
    weft_bwc_put_bytes(writer, text, (i64)weft_npy_format_header(&array, text));
}

void weft_bwc_create_field(bwc_files *files, const char *path, weft_bwc_field *field, weft_bytes aux)
{
    bwc_writer header = {.arena = files->arena};
    bwc_file_kind kind = weft_bwc_file_kind(path);
    if (weft_bwc_named_type(path))
        field->type = weft_bwc_named_type(path);
    if (kind == BWC_FILE_NPY) {
        put_npy_header(&header, field);
    } else if (kind != BWC_FILE_RAW) {
        weft_bytes eas3 = weft_bwc_eas3_header(files->arena, field, aux);
        weft_bwc_put_bytes(&header, BWC_EAS3_SIGNATURE, BWC_EAS3_SIGNATURE_BYTES);
        weft_bwc_put_bytes(&header, eas3.data, (i64)eas3.count);
        field->is_big_endian = true;
    }
    weft_diag diag;
    void *address;
    size_t bytes = (size_t)header.count + weft_bwc_field_bytes(field);
    check(files, weft_outputs_map(&files->outputs, path, bytes, &address, &diag), &diag);
    WEFT_PUSH(files->arena, files->mappings, (weft_bytes){address, bytes});
    field->values = (char *)address + header.count;
    if (header.count)
        memcpy(address, header.bytes, (size_t)header.count);
}

void weft_bwc_convert_field(bwc_files *files, const char *path, const weft_bwc_field *from, const weft_bwc_field *to)
{
    bool widens = to->type == WEFT_F64;
    float *narrow = (widens ? from : to)->values;
    double *wide = (widens ? to : from)->values;
    size_t count = weft_bwc_field_bytes(widens ? to : from) / sizeof *wide;
    for (size_t k = 0; k < count; k++) {
        if (widens)
            wide[k] = narrow[k];
        else
            narrow[k] = (float)wide[k];
        if (isinf(narrow[k]) && !isinf(wide[k]))
            weft_throw(files->arena, WEFT_ERR_FORMAT, "%s: f32 cannot hold the value %g", path, wide[k]);
    }
}
