#include "tune/scratch.h"

#include "base/number.h"
#include "lang/lang.h"
#include "runtime/host.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096 };

static const int64_t *strides_of(const weft_scratch *s, int param)
{
    return s->request->layouts && s->request->layouts[param].strided ? s->request->layouts[param].strides : NULL;
}

static size_t reserve(weft_scratch *s, size_t bytes)
{
    size_t at = s->file_bytes;
    s->file_bytes += (bytes + PAGE_BYTES) / PAGE_BYTES * PAGE_BYTES;
    return at;
}

static weft_image lay_out(weft_scratch *s, int param)
{
    const weft_tensor *tensor = s->tree->tensors[param];
    weft_param_layout layout = s->request->layouts ? s->request->layouts[param] : (weft_param_layout){0};
    int64_t dims[WEFT_MAX_RANK], count = weft_tensor_shape(tensor, s->request->typical_sizes, dims), below = 0,
                                 above = count;
    int bytes = weft_types[tensor->type].bytes, unit = WEFT_FULL_ALIGN_BYTES / bytes;
    if (layout.strided && count) {
        above = 1;
        for (int k = 0; k < tensor->rank; k++)
            *(layout.strides[k] < 0 ? &below : &above) += llabs(layout.strides[k]) * (dims[k] - 1);
    }
    bool may_shift = s->request->machine.dialect != WEFT_DIALECT_OPENCL;
    below = (below + unit - 1) / unit * unit + (layout.misaligned && may_shift);
    weft_image image = {.bytes = (size_t)(below + above) * (size_t)bytes,
                        .first_bytes = (size_t)below * (size_t)bytes,
                        .is_input = tensor->is_input,
                        .is_output = tensor->is_output,
                        .by_value = !tensor->rank && !tensor->is_output && !layout.in_memory};
    image.before_at = image.is_input ? reserve(s, image.bytes) : 0;
    image.after_at = image.is_output ? reserve(s, image.bytes) : 0;
    return image;
}

/* Between a strided image and the dense copy. */
static void move_elements(const weft_scratch *s, int param, size_t image_at, bool to_image)
{
    const weft_tensor *tensor = s->tree->tensors[param];
    int64_t dims[WEFT_MAX_RANK], count = weft_tensor_shape(tensor, s->request->typical_sizes, dims);
    int bytes = weft_types[tensor->type].bytes;
    for (int64_t k = 0; k < count; k++) {
        int64_t offset = 0, rest = k;
        for (int axis = tensor->rank - 1; axis >= 0; rest /= dims[axis--])
            offset += rest % dims[axis] * strides_of(s, param)[axis];
        char *in_image = s->file + image_at + s->images[param].first_bytes + offset * bytes,
             *in_copy = (char *)s->dense[param] + k * bytes;
        memcpy(to_image ? in_image : in_copy, to_image ? in_copy : in_image, (size_t)bytes);
    }
}

static weft_status fill(weft_scratch *s, int param, const weft_tune_job *job, weft_diag *diag)
{
    const weft_tensor *tensor = s->tree->tensors[param];
    weft_image *image = &s->images[param];
    size_t bytes =
        (size_t)weft_tensor_shape(tensor, s->request->typical_sizes, NULL) * (size_t)weft_types[tensor->type].bytes;
    s->dense[param] = strides_of(s, param) ? malloc(bytes + 1) : s->file + image->before_at + image->first_bytes;
    if (!s->dense[param])
        return weft_fail_no_memory(diag);
    if (!image->is_input)
        return WEFT_OK;
    weft_status status = WEFT_OK;
    if (job->inputs && job->inputs[param])
        memcpy(s->dense[param], job->inputs[param], bytes);
    else
        status = weft_random_input(s->tree, s->request->typical_sizes, param, job->seed, s->dense[param], diag);
    if (!status && strides_of(s, param)) { /* There and back, since elements may share a place. */
        move_elements(s, param, image->before_at, true);
        move_elements(s, param, image->before_at, false);
    }
    if (!status && image->by_value)
        image->value = weft_number_load(tensor->type, s->dense[param], 0);
    return status;
}

weft_status weft_scratch_create(weft_scratch *s, const weft_request *request, const weft_tune_job *job, weft_diag *diag)
{
    size_t count = (size_t)request->tree->param_count + 1;
    *s = (weft_scratch){request->tree,
                        request,
                        memfd_create("weft-scratch", MFD_CLOEXEC),
                        NULL,
                        PAGE_BYTES,
                        calloc(count, sizeof(weft_image)),
                        calloc(count, sizeof(void *)),
                        NULL};
    if (s->fd < 0 || !s->images || !s->dense)
        return weft_fail_no_memory(diag);
    double memory_bytes = (double)get_phys_pages() * (double)sysconf(_SC_PAGESIZE);
    for (int k = 0; k < s->tree->param_count; k++) {
        s->images[k] = lay_out(s, k);
        if ((double)s->images[k].bytes + (double)s->file_bytes > 2 * memory_bytes ||
            (double)s->file_bytes > memory_bytes)
            return weft_fail(diag, WEFT_ERR_MEMORY, "the tuner's copy of %s does not fit in this machine's memory",
                             s->tree->tensors[k]->name);
    }
    char *file = ftruncate(s->fd, (off_t)s->file_bytes) == 0
                     ? mmap(NULL, s->file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, s->fd, 0)
                     : MAP_FAILED;
    if (file == MAP_FAILED)
        return weft_fail_no_memory(diag);
    s->file = file;
    weft_status status = WEFT_OK;
    for (int k = 0; !status && k < s->tree->param_count; k++)
        status = fill(s, k, job, diag);
    return status;
}

weft_status weft_scratch_expect(weft_scratch *s, uint64_t seed, weft_diag *diag)
{
    weft_reference_options options = {.math = s->request->math, .seed = seed, .threads = weft_host_cores()};
    return weft_reference_create(s->tree, s->request->typical_sizes, (const void *const *)s->dense, &options,
                                 &s->reference, diag);
}

weft_status weft_scratch_check(weft_scratch *s, weft_diag *diag)
{
    for (int k = 0; k < s->tree->param_count; k++) {
        if (s->images[k].is_output && strides_of(s, k))
            move_elements(s, k, s->images[k].after_at, false);
        else if (s->images[k].is_output)
            s->dense[k] = s->file + s->images[k].after_at + s->images[k].first_bytes;
    }
    return weft_reference_compare(s->reference, (const void *const *)s->dense, NULL, diag);
}

void weft_scratch_destroy(weft_scratch *s)
{
    if (!s->tree)
        return;
    weft_reference_destroy(s->reference);
    for (int k = 0; s->dense && k < s->tree->param_count; k++)
        if (strides_of(s, k))
            free(s->dense[k]);
    if (s->file)
        munmap(s->file, s->file_bytes);
    if (s->fd >= 0)
        close(s->fd);
    free(s->dense);
    free(s->images);
}
