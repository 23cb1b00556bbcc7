#include "tune/scratch.h"

#include "base/number.h"
#include "lang/lang.h"
#include "runtime/affinity.h"
#include "runtime/strided.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, MOST_INTERPRETER_SECONDS = 3, AWAIT_MS = 2 };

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
                        .by_value = weft_is_scalar_input(tensor) && !layout.in_memory,
                        .poison = {weft_poison_byte(tensor->type, false), weft_poison_byte(tensor->type, true)}};
    image.before_at = image.is_input ? reserve(s, image.bytes) : 0;
    for (int slot = 0; image.is_output && slot < 2; slot++)
        image.after_at[slot] = reserve(s, image.bytes);
    return image;
}

static char *first_element(const weft_scratch *s, int param, int slot)
{
    const weft_image *image = &s->images[param];
    return s->file + (slot == WEFT_BEFORE ? image->before_at : image->after_at[slot]) + image->first_bytes;
}

/* Between a strided image and its dense copy. */
static weft_status move_elements(const weft_scratch *s, int param, int slot, bool to_image, weft_watch *watch,
                                 weft_diag *diag)
{
    const weft_tensor *tensor = s->tree->tensors[param];
    int64_t dims[WEFT_MAX_RANK];
    weft_tensor_shape(tensor, s->request->typical_sizes, dims);
    weft_strided image = {first_element(s, param, slot), weft_types[tensor->type].bytes, tensor->rank, dims,
                          strides_of(s, param)};
    return image.strides ? weft_copy_strided(&image, s->dense[slot][param], to_image, watch, diag) : WEFT_OK;
}

static weft_status fill(weft_scratch *s, int param, const weft_tune_job *job, weft_watch *watch, weft_diag *diag)
{
    const weft_tensor *tensor = s->tree->tensors[param];
    size_t bytes =
        (size_t)weft_tensor_shape(tensor, s->request->typical_sizes, NULL) * (size_t)weft_types[tensor->type].bytes;
    for (int slot = 0; slot <= WEFT_BEFORE; slot++)
        if ((slot == WEFT_BEFORE ? tensor->is_input : tensor->is_output) &&
            !(s->dense[slot][param] = strides_of(s, param) ? malloc(bytes + 1) : first_element(s, param, slot)))
            return weft_fail_no_memory(diag);
    if (!tensor->is_input)
        return WEFT_OK;
    void *values = s->dense[WEFT_BEFORE][param];
    bool was_read = false;
    weft_status status =
        job->read_input ? job->read_input(job->source, param, values, &was_read, watch, diag) : WEFT_OK;
    if (!status && !was_read)
        status = weft_random_input(s->tree, s->request->typical_sizes, param, job->seed, values, watch, diag);
    if (!status) /* There and back, since elements may share a place. */
        status = move_elements(s, param, WEFT_BEFORE, true, watch, diag);
    if (!status)
        status = move_elements(s, param, WEFT_BEFORE, false, watch, diag);
    if (!status && s->images[param].by_value)
        s->images[param].value = weft_number_load(tensor->type, values, 0);
    if (!status && s->images[param].by_value && tensor->is_complex)
        s->images[param].imaginary = weft_number_load(tensor->type, values, 1);
    return status;
}

weft_status weft_scratch_create(weft_scratch *s, const weft_request *request, weft_diag *diag)
{
    *s = (weft_scratch){.tree = request->tree,
                        .request = request,
                        .fd = memfd_create("weft-scratch", MFD_CLOEXEC),
                        .file_bytes = PAGE_BYTES,
                        .images = calloc((size_t)request->tree->param_count + 1, sizeof(weft_image))};
    if (s->fd < 0 || !s->images)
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
    return WEFT_OK;
}

weft_status weft_scratch_fill(weft_scratch *s, const weft_tune_job *job, weft_watch *watch, weft_diag *diag)
{
    weft_status status = WEFT_OK;
    for (int k = 0; !status && k < s->tree->param_count; k++)
        status = fill(s, k, job, watch, diag);
    return status;
}

static int is_abandoned(void *scratch)
{
    return ((weft_scratch *)scratch)->is_abandoned;
}

static void *make_reference(void *scratch)
{
    weft_scratch *s = scratch;
    weft_effort effort = s->effort;
    effort.watch = &(weft_watch){.asks_to_stop = is_abandoned, .data = s};
    s->diag.status =
        weft_reference_create(s->tree, s->request->typical_sizes, (const void *const *)s->dense[WEFT_BEFORE],
                              s->request->math, s->seed, &effort, &s->reference, &s->diag);
    s->is_done = true;
    return NULL;
}

weft_status weft_scratch_expect(weft_scratch *s, uint64_t seed, double seconds, weft_diag *diag)
{
    s->seed = seed;
    s->effort = (weft_effort){.work = (int64_t)(fmin(seconds, MOST_INTERPRETER_SECONDS) * WEFT_WORK_PER_SECOND),
                              .deadline = weft_clock_seconds() + seconds,
                              .max_iterations = WEFT_TRIAL_ITERATIONS};
    s->has_interpreter = weft_start_thread(&s->interpreter, make_reference, s);
    return s->has_interpreter ? WEFT_OK : weft_fail(diag, WEFT_ERR_MEMORY, "cannot start the interpreter's thread");
}

bool weft_scratch_is_complete(const weft_scratch *s)
{
    return s->is_done && s->reference && weft_reference_is_complete(s->reference);
}

bool weft_scratch_await(weft_scratch *s, weft_arena *arena, weft_watch *watch)
{
    while (!s->is_done && !weft_should_stop(watch))
        poll(NULL, 0, AWAIT_MS);
    if (s->is_done && s->diag.status)
        weft_throw(arena, s->diag.status, "%s", s->diag.message);
    return s->is_done;
}

weft_status weft_scratch_compare(weft_scratch *s, int slot, bool has_baseline, double deadline, weft_watch *watch,
                                 weft_comparison *found, weft_diag *diag)
{
    weft_status status = WEFT_OK;
    for (int k = 0; k < s->tree->param_count; k++)
        for (int each = 0; !status && s->images[k].is_output && each <= has_baseline; each++)
            status = move_elements(s, k, slot ^ each, false, watch, diag);
    const void *const *baseline = has_baseline ? (const void *const *)s->dense[!slot] : NULL;
    return status ? status
                  : weft_reference_compare(s->reference, (const void *const *)s->dense[slot], baseline,
                                           &(weft_effort){s->effort.work, deadline, watch, WEFT_TRIAL_ITERATIONS},
                                           found, diag);
}

void weft_scratch_destroy(weft_scratch *s)
{
    if (!s->tree)
        return;
    s->is_abandoned = true;
    if (s->has_interpreter)
        pthread_join(s->interpreter, NULL);
    weft_reference_destroy(s->reference);
    for (int k = 0; k < s->tree->param_count; k++)
        for (int slot = 0; strides_of(s, k) && slot <= WEFT_BEFORE; slot++)
            free(s->dense[slot][k]);
    if (s->file)
        munmap(s->file, s->file_bytes);
    if (s->fd >= 0)
        close(s->fd);
    free(s->images);
}
