#include "api/variant.h"

#include "api/support.h"
#include "tune/tune.h"

#include <stdlib.h>
#include <string.h>

struct weft_route {
    struct weft_route *next;
    weft_variant *variant;
    uint8_t ranges[WEFT_MAX_DYNAMIC_SIZES];
};

weft_request weft_site_request(const weft_site *site, const weft_kernel *kernel)
{
    return (weft_request){.tree = kernel->tree,
                          .machine = kernel->context->machine,
                          .math = kernel->settings.math,
                          .deterministic = kernel->settings.deterministic,
                          .layouts = site->layouts,
                          .typical_sizes = kernel->tree->size_count ? site->sizes : NULL};
}

static bool has_layouts(const weft_kernel *kernel, const weft_variant *variant, const weft_site *site)
{
    const void *ours = variant->layouts, *theirs = site->layouts;
    return memcmp(ours, theirs, (size_t)kernel->tree->param_count * sizeof site->layouts[0]) == 0;
}

static void set_ranges(const weft_kernel *kernel, const weft_site *site, uint8_t *ranges)
{
    for (int k = 0; k < kernel->tree->size_count; k++)
        ranges[k] = site->lacks_sizes ? UINT8_MAX : (uint8_t)weft_tune_range(site->sizes[k]);
}

static weft_variant *follow_route(weft_kernel *kernel, const weft_site *site)
{
    uint8_t ranges[WEFT_MAX_DYNAMIC_SIZES] = {0};
    set_ranges(kernel, site, ranges);
    for (const struct weft_route *route = atomic_load(&kernel->routes); route; route = route->next)
        if (memcmp(route->ranges, ranges, sizeof ranges) == 0 && has_layouts(kernel, route->variant, site))
            return route->variant;
    return NULL;
}

static weft_status add_route(weft_kernel *kernel, const weft_site *site, weft_variant *variant, weft_diag *diag)
{
    struct weft_route *route = calloc(1, sizeof *route);
    if (!route)
        return weft_out_of_memory(diag);
    route->next = atomic_load(&kernel->routes);
    route->variant = variant;
    set_ranges(kernel, site, route->ranges);
    atomic_store(&kernel->routes, route);
    return WEFT_OK;
}

typedef struct planning {
    weft_request request;
    weft_variant *variant;
} planning;

static void plan(weft_arena *arena, void *data)
{
    planning *job = data;
    weft_variant *variant = job->variant;
    size_t count = (size_t)job->request.tree->param_count;
    if (job->request.layouts)
        variant->layouts = job->request.layouts =
            weft_copy(arena, job->request.layouts, count, sizeof(weft_param_layout));
    if (variant->schedule)
        variant->schedule = weft_format(arena, "%s", variant->schedule);
    job->request.typical_sizes = NULL; /* One source, and so one compilation, for every value. */
    variant->plan = weft_compile(arena, &job->request, variant->schedule);
}

static weft_status find_or_plan(weft_kernel *kernel, const weft_site *site, const char *schedule,
                                weft_schedule_origin origin, weft_variant **out, weft_diag *diag)
{
    for (*out = atomic_load(&kernel->variants); *out; *out = (*out)->next)
        if ((*out)->origin == origin && has_layouts(kernel, *out, site) &&
            (!schedule || strcmp((*out)->schedule, schedule) == 0))
            return WEFT_OK;

    weft_variant *variant = calloc(1, sizeof *variant);
    if (!variant)
        return weft_out_of_memory(diag);
    variant->schedule = schedule;
    variant->origin = origin;
    weft_status status = weft_try(&variant->arena, diag, plan, &(planning){weft_site_request(site, kernel), variant});
    if (status) {
        weft_arena_free(&variant->arena);
        free(variant);
        return status;
    }
    variant->next = atomic_load(&kernel->variants);
    atomic_store(&kernel->variants, variant);
    *out = variant;
    return WEFT_OK;
}

static bool suits_dense_arrays(const weft_kernel *kernel, const weft_site *site, const char *schedule)
{
    weft_variant trial = {.schedule = schedule};
    planning job = {weft_site_request(site, kernel), &trial};
    job.request.layouts = NULL;
    weft_status status = weft_try(&trial.arena, NULL, plan, &job);
    weft_arena_free(&trial.arena);
    return status == WEFT_OK;
}

/* Padded rows, and scalars in memory, do not change what is fast. */
static bool behaves_as_dense(const weft_kernel *kernel, const weft_site *site)
{
    for (int p = 0; p < kernel->tree->param_count; p++) {
        const weft_param_layout *layout = &site->layouts[p];
        if (layout->misaligned || (layout->strided && layout->strides[kernel->params[p].rank - 1] != 1))
            return false;
    }
    return true;
}

static char *recall_tuned(const weft_kernel *kernel, const weft_site *site)
{
    const weft_device *device = kernel->context->device;
    if (!device || kernel->context->interprets || kernel->settings.ignore_tuned || site->lacks_sizes)
        return NULL;
    weft_request request = weft_site_request(site, kernel);
    char *schedule = weft_tune_recall(device, &request);
    if (schedule || !behaves_as_dense(kernel, site))
        return schedule;
    static const weft_param_layout dense[WEFT_MAX_PARAMS];
    request.layouts = dense;
    return weft_tune_recall(device, &request);
}

/* The default takes the place of a tuned schedule that has become illegal, and of a given one that only a view rules
 * out. A given schedule that is wrong in itself is the caller's fault. */
static weft_status choose(weft_kernel *kernel, const weft_site *site, weft_variant **out, weft_diag *diag)
{
    const char *given = kernel->context->interprets ? NULL : kernel->settings.schedule;
    char *tuned = given ? NULL : recall_tuned(kernel, site);
    weft_status status = WEFT_ERR_SCHEDULE;
    if (given || tuned)
        status = find_or_plan(kernel, site, given ? given : tuned, given ? WEFT_SCHEDULE_GIVEN : WEFT_SCHEDULE_TUNED,
                              out, diag);
    free(tuned);
    if (status != WEFT_ERR_SCHEDULE || (given && !suits_dense_arrays(kernel, site, given)))
        return status;
    return find_or_plan(kernel, site, NULL, WEFT_SCHEDULE_DEFAULT, out, diag);
}

weft_status weft_variant_for(weft_kernel *kernel, const weft_site *site, weft_variant **out, weft_diag *diag)
{
    *out = follow_route(kernel, site);
    if (*out)
        return WEFT_OK;
    weft_status status = WEFT_OK;
    weft_lock_acquire(&kernel->compile_lock);
    *out = follow_route(kernel, site);
    if (!*out && !(status = choose(kernel, site, out, diag)))
        status = add_route(kernel, site, *out, diag);
    weft_lock_release(&kernel->compile_lock);
    return status;
}

weft_status weft_variant_for_cuda(weft_kernel *kernel, const weft_call *outline, weft_site *site, weft_variant **out,
                                  weft_diag *diag)
{
    if (kernel->context->machine.dialect != WEFT_DIALECT_CUDA)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "only cuda has PTX and register counts, and the target is %s",
                         kernel->context->info.target);
    weft_status status = weft_site_for_plan(site, kernel, outline, diag);
    return status ? status : weft_variant_for(kernel, site, out, diag);
}

weft_status weft_variant_adopt(weft_kernel *kernel, const weft_site *site, const char *schedule, weft_variant **out,
                               weft_diag *diag)
{
    weft_lock_acquire(&kernel->compile_lock);
    weft_status status = find_or_plan(kernel, site, schedule, WEFT_SCHEDULE_TUNED, out, diag);
    if (!status)
        status = add_route(kernel, site, *out, diag);
    weft_lock_release(&kernel->compile_lock);
    return status;
}

static weft_status load(const weft_kernel *kernel, weft_variant *variant, void *stream, weft_diag *diag)
{
    weft_device *device = kernel->context->device;
    weft_status status = WEFT_OK;
    if (variant->plan->fault_count) {
        const int32_t clear = 0;
        if (!variant->fault)
            status = weft_device_allocate(device, sizeof clear, &variant->fault, diag);
        if (!status)
            status = weft_device_upload(device, variant->fault, &clear, sizeof clear, stream, diag);
    }
    weft_exec *exec = NULL;
    if (!status && !(status = weft_exec_load(device, kernel->tree, variant->plan, variant->edited, &exec, diag)))
        atomic_store(&variant->exec, exec);
    return status;
}

weft_status weft_variant_load(weft_kernel *kernel, weft_variant *variant, void *stream, weft_diag *diag)
{
    if (atomic_load(&variant->exec))
        return WEFT_OK;
    weft_lock_acquire(&kernel->compile_lock);
    weft_status status = atomic_load(&variant->exec) ? WEFT_OK : load(kernel, variant, stream, diag);
    weft_lock_release(&kernel->compile_lock);
    return status;
}

void weft_variants_destroy(weft_kernel *kernel)
{
    for (struct weft_route *route = atomic_load(&kernel->routes), *next; route; route = next) {
        next = route->next;
        free(route);
    }
    for (weft_variant *variant = atomic_load(&kernel->variants), *next; variant; variant = next) {
        next = variant->next;
        weft_exec_unload(atomic_load(&variant->exec));
        weft_memory_free(kernel->context, variant->fault);
        weft_binary_free(&variant->ptx);
        weft_binary_free(&variant->report);
        weft_arena_free(&variant->arena);
        free(variant);
    }
}
