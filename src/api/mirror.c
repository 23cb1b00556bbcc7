#include "api/mirror.h"

#include "base/number.h"

#include <stdlib.h>

static weft_status allocate(size_t bytes, const char *name, void **out, weft_diag *diag)
{
    *out = malloc(bytes);
    if (!*out)
        return weft_fail(diag, WEFT_ERR_MEMORY, "a copy of %s, %zu bytes, does not fit in the host's memory", name,
                         bytes);
    return WEFT_OK;
}

static weft_status download_view(const weft_kernel *kernel, const weft_site *site, int p, void *dense, weft_diag *diag)
{
    weft_view view = site->views[p];
    size_t span_bytes = (size_t)(view.high_bytes - view.low_bytes);
    if (view.is_dense)
        return weft_memory_download(kernel->context, dense, view.data, span_bytes, site->call.stream, diag);
    void *span;
    weft_status status = allocate(span_bytes, kernel->params[p].name, &span, diag);
    if (!status)
        status = weft_memory_download(kernel->context, span, view.data + view.low_bytes, span_bytes, site->call.stream,
                                      diag);
    if (!status) {
        view.data = (char *)span - view.low_bytes;
        weft_view_gather(&view, dense);
    }
    free(span);
    return status;
}

static weft_status fetch_param(weft_mirror *mirror, const weft_kernel *kernel, const weft_site *site, int p,
                               weft_diag *diag)
{
    const weft_view *view = &site->views[p];
    bool is_value = weft_site_passes_value(site, p), on_host = kernel->context->machine.dialect == WEFT_DIALECT_C;
    if (!is_value && (!view->data || !view->high_bytes))
        return WEFT_OK;
    if (!is_value && on_host && view->is_dense) {
        mirror->arrays[p] = view->data;
        return WEFT_OK;
    }

    size_t bytes = (size_t)weft_tensor_shape(kernel->tree->tensors[p], site->sizes, NULL) * (size_t)view->element_bytes;
    weft_status status = allocate(bytes, kernel->params[p].name, &mirror->arrays[p], diag);
    if (status)
        return status;
    mirror->is_copy[p] = true;
    if (is_value)
        weft_number_store(kernel->params[p].type, mirror->arrays[p], 0, site->values[p].number);
    else if (on_host)
        weft_view_gather(view, mirror->arrays[p]);
    else
        status = download_view(kernel, site, p, mirror->arrays[p], diag);
    return status;
}

weft_status weft_mirror_fetch(weft_mirror *mirror, const weft_kernel *kernel, const weft_site *site, unsigned which,
                              weft_diag *diag)
{
    weft_status status = WEFT_OK;
    for (int p = 0; p < kernel->tree->param_count && !status; p++) {
        const weft_param *param = &kernel->params[p];
        if ((param->is_input && (which & WEFT_MIRROR_INPUTS)) || (param->is_output && (which & WEFT_MIRROR_OUTPUTS)))
            status = fetch_param(mirror, kernel, site, p, diag);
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
