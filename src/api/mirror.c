#include "api/mirror.h"

#include "base/number.h"

#include <stdlib.h>

enum { PIECE_BYTES = 64 << 20 }; /* Of a download, between which the watch is asked. */

static weft_status allocate(size_t bytes, const char *name, void **out, weft_diag *diag)
{
    *out = malloc(bytes);
    if (!*out)
        return weft_fail(diag, WEFT_ERR_MEMORY, "a copy of %s, %zu bytes, does not fit in the host's memory", name,
                         bytes);
    return WEFT_OK;
}

static weft_status download(const weft_kernel *kernel, char *to, const char *from, size_t bytes, void *stream,
                            weft_watch *watch, weft_diag *diag)
{
    weft_status status = WEFT_OK;
    for (size_t done = 0; !status && done < bytes; done += PIECE_BYTES)
        if (!(status = weft_check_watch(watch, diag)))
            status = weft_memory_download(kernel->context, to + done, from + done, WEFT_MIN(bytes - done, PIECE_BYTES),
                                          stream, diag);
    return status;
}

bool weft_site_has_values(const weft_site *site, int param)
{
    return weft_site_passes_value(site, param) || (site->views[param].data && site->views[param].high_bytes);
}

weft_status weft_read_values(const weft_kernel *kernel, const weft_site *site, int param, void *dense,
                             weft_watch *watch, weft_diag *diag)
{
    if (weft_site_passes_value(site, param)) {
        const weft_tensor *scalar = kernel->tree->tensors[param];
        for (int part = 0; part <= scalar->is_complex; part++)
            weft_number_store(scalar->type, dense, part, site->values[param].parts[part]);
        return WEFT_OK;
    }
    weft_view view = site->views[param];
    size_t span_bytes = (size_t)(view.high_bytes - view.low_bytes);
    if (kernel->context->machine.dialect == WEFT_DIALECT_C)
        return weft_view_copy(&view, dense, false, watch, diag);
    if (view.is_dense)
        return download(kernel, dense, view.data, span_bytes, site->call.stream, watch, diag);
    void *span;
    weft_status status = allocate(span_bytes, kernel->params[param].name, &span, diag);
    if (!status)
        status = download(kernel, span, view.data + view.low_bytes, span_bytes, site->call.stream, watch, diag);
    if (!status) {
        view.data = (char *)span - view.low_bytes;
        status = weft_view_copy(&view, dense, false, watch, diag);
    }
    free(span);
    return status;
}

static weft_status fetch_param(weft_mirror *mirror, const weft_kernel *kernel, const weft_site *site, int p,
                               bool must_copy, weft_diag *diag)
{
    const weft_view *view = &site->views[p];
    bool on_host = kernel->context->machine.dialect == WEFT_DIALECT_C;
    if (!weft_site_has_values(site, p))
        return WEFT_OK;
    if (!weft_site_passes_value(site, p) && on_host && view->is_dense && !must_copy) {
        mirror->arrays[p] = view->data;
        return WEFT_OK;
    }

    const weft_tensor *tensor = kernel->tree->tensors[p];
    size_t bytes = (size_t)weft_tensor_shape(tensor, site->sizes, NULL) * (size_t)weft_types[tensor->type].bytes;
    weft_status status = allocate(bytes, kernel->params[p].name, &mirror->arrays[p], diag);
    mirror->is_copy[p] = !status;
    return status ? status : weft_read_values(kernel, site, p, mirror->arrays[p], mirror->watch, diag);
}

weft_status weft_mirror_fetch(weft_mirror *mirror, const weft_kernel *kernel, const weft_site *site, unsigned which,
                              weft_diag *diag)
{
    weft_status status = WEFT_OK;
    for (int p = 0; p < kernel->tree->param_count && !status; p++) {
        const weft_param *param = &kernel->params[p];
        if ((param->is_input && (which & WEFT_MIRROR_INPUTS)) || (param->is_output && (which & WEFT_MIRROR_OUTPUTS)))
            status =
                fetch_param(mirror, kernel, site, p, param->is_output && (which & WEFT_MIRROR_COPIES_OUTPUTS), diag);
    }
    return status;
}

void weft_mirror_free(weft_mirror *mirror)
{
    for (int p = 0; p < WEFT_MAX_PARAMS; p++)
        if (mirror->is_copy[p])
            free(mirror->arrays[p]);
    *mirror = (weft_mirror){0};
}
