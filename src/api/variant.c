#include "api/variant.h"

#include "api/sizes.h"
#include "api/support.h"
#include "tune/tune.h"

#include <stdlib.h>
#include <string.h>

struct weft_route {
    _Atomic(struct weft_route *) next;
    weft_variant *variant;
    weft_size_class classes[];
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

/* Holds what it finds. */
static weft_variant *follow_route(weft_kernel *kernel, const weft_site *site)
{
    weft_lock_acquire(&kernel->list_lock);
    const struct weft_route *route = kernel->routes;
    while (route && (!weft_sizes_are_in(kernel, site, route->classes) || !has_layouts(kernel, route->variant, site)))
        route = route->next;
    weft_variant *variant = route ? route->variant : NULL;
    if (variant)
        weft_resident_hold(&variant->resident);
    weft_lock_release(&kernel->list_lock);
    return variant;
}

/* A call for which no route has a variant. */
typedef struct new_call {
    weft_kernel *kernel;
    const weft_site *site;
    weft_size_class classes[WEFT_MAX_DYNAMIC_SIZES];
} new_call;

/* Releases the variant if it fails. */
static weft_status add_route(const new_call *call, weft_variant *variant, weft_diag *diag)
{
    weft_kernel *kernel = call->kernel;
    size_t class_bytes = (size_t)kernel->tree->size_count * sizeof call->classes[0];
    struct weft_route *route = calloc(1, sizeof *route + class_bytes);
    if (!route) {
        weft_resident_release(&variant->resident);
        return weft_out_of_memory(diag);
    }
    route->variant = variant;
    memcpy(route->classes, call->classes, class_bytes);
    weft_lock_acquire(&kernel->list_lock);
    _Atomic(struct weft_route *) *link = &kernel->routes;
    while (*link && variant->origin != WEFT_SCHEDULE_TUNED) /* Classes overlap, and a call keeps the route it has. */
        link = &(*link)->next;
    route->next = *link;
    *link = route;
    weft_lock_release(&kernel->list_lock);
    return WEFT_OK;
}

static void unlink_variant(weft_kernel *kernel, const weft_variant *variant)
{
    for (_Atomic(struct weft_route *) *link = &kernel->routes; *link;) {
        struct weft_route *route = *link;
        if (route->variant == variant) {
            *link = route->next;
            free(route);
        } else {
            link = &route->next;
        }
    }
    _Atomic(weft_variant *) *link = &kernel->variants;
    while (*link != variant)
        link = &(*link)->next;
    *link = variant->next;
}

static void free_variant(weft_variant *variant)
{
    weft_exec_unload(variant->exec);
    weft_flags_release(variant->resident.kernel->context, &variant->flags);
    weft_binary_free(&variant->ptx);
    weft_binary_free(&variant->report);
    weft_arena_free(&variant->arena);
    free(variant);
}

static void detach(weft_resident *resident)
{
    weft_variant *variant = (weft_variant *)resident;
    if (variant->is_kept)
        variant->evicted = atomic_exchange(&variant->exec, NULL);
    else
        unlink_variant(resident->kernel, variant);
}

static void dispose(weft_resident *resident)
{
    weft_variant *variant = (weft_variant *)resident;
    if (variant->is_kept)
        weft_exec_unload(variant->evicted);
    else
        free_variant(variant);
}

typedef struct planning {
    const new_call *call;
    weft_request request;
    weft_variant *variant;
} planning;

static void assume_classes(weft_arena *arena, planning *job)
{
    int count = job->request.tree->size_count;
    weft_size_facts *facts = WEFT_NEW_ARRAY(arena, weft_size_facts, count);
    int64_t *typical = WEFT_NEW_ARRAY(arena, int64_t, count);
    for (int k = 0; k < count; k++) {
        facts[k] = weft_facts_of_class(job->call->classes[k]);
        typical[k] = weft_typical_of_class(job->call->classes[k]);
    }
    job->variant->facts = job->request.size_facts = facts;
    job->request.typical_sizes = typical;
}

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
    if (job->call->kernel->is_adapted)
        assume_classes(arena, job);
    variant->plan = weft_compile(arena, &job->request, variant->schedule);
}

static bool is_same(const weft_kernel *kernel, const weft_variant *known, const weft_variant *wanted)
{
    if (!kernel->is_adapted)
        return !wanted->schedule || strcmp(known->schedule, wanted->schedule) == 0;
    return wanted->plan && strcmp(known->plan->schedule, wanted->plan->schedule) == 0 &&
           memcmp(known->facts, wanted->facts, (size_t)kernel->tree->size_count * sizeof *known->facts) == 0;
}

/* Holds what it finds. An adapted kernel's default differs from class to class, so it finds nothing without a plan. */
static weft_variant *find_variant(const new_call *call, const weft_variant *wanted)
{
    weft_kernel *kernel = call->kernel;
    weft_lock_acquire(&kernel->list_lock);
    weft_variant *variant = kernel->variants;
    while (variant && (variant->origin != wanted->origin || !has_layouts(kernel, variant, call->site) ||
                       !is_same(kernel, variant, wanted)))
        variant = variant->next;
    if (variant)
        weft_resident_hold(&variant->resident);
    weft_lock_release(&kernel->list_lock);
    return variant;
}

static weft_status find_or_plan(const new_call *call, const char *schedule, weft_schedule_origin origin,
                                weft_variant **out, weft_diag *diag)
{
    static const weft_eviction eviction = {detach, dispose};
    weft_kernel *kernel = call->kernel;
    weft_variant *variant = malloc(sizeof *variant);
    if (!variant)
        return weft_out_of_memory(diag);
    *variant =
        (weft_variant){.resident = {.kernel = kernel, .eviction = &eviction}, .schedule = schedule, .origin = origin};
    planning job = {call, weft_site_request(call->site, kernel), variant};
    weft_status status = WEFT_OK;
    if ((*out = find_variant(call, variant)) || (status = weft_try(&variant->arena, diag, plan, &job)) ||
        (kernel->is_adapted && (*out = find_variant(call, variant)))) {
        free_variant(variant);
        return status;
    }
    weft_resident_hold(&variant->resident);
    weft_lock_acquire(&kernel->list_lock);
    variant->next = kernel->variants;
    kernel->variants = *out = variant;
    weft_lock_release(&kernel->list_lock);
    return WEFT_OK;
}

static bool suits_dense_arrays(const new_call *call, const char *schedule)
{
    weft_variant trial = {.schedule = schedule};
    planning job = {call, weft_site_request(call->site, call->kernel), &trial};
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
    if (!device || kernel->context->interprets || kernel->settings.ignore_tuned || kernel->is_adapted ||
        site->lacks_sizes)
        return NULL;
    weft_request request = weft_site_request(site, kernel);
    char *schedule = weft_tune_recall(device, &request);
    if (schedule || !behaves_as_dense(kernel, site))
        return schedule;
    static const weft_param_layout dense[WEFT_MAX_PARAMS];
    request.layouts = dense;
    return weft_tune_recall(device, &request);
}

bool weft_variant_is_tuned(const weft_kernel *kernel, const weft_site *site)
{
    char *schedule = recall_tuned(kernel, site);
    bool is_tuned = schedule != NULL;
    free(schedule);
    return is_tuned;
}

/* The default takes the place of a tuned schedule that has become illegal, and of a given one that only a view or a
 * family's dynamic sizes rule out. A given schedule that is wrong in itself is the caller's fault. */
static weft_status choose(const new_call *call, weft_variant **out, weft_diag *diag)
{
    const weft_kernel *kernel = call->kernel;
    const char *given = kernel->context->interprets ? NULL : kernel->settings.schedule;
    char *tuned = given ? NULL : recall_tuned(kernel, call->site);
    weft_status status = WEFT_ERR_SCHEDULE;
    if (given || tuned)
        status =
            find_or_plan(call, given ? given : tuned, given ? WEFT_SCHEDULE_GIVEN : WEFT_SCHEDULE_TUNED, out, diag);
    free(tuned);
    if (status != WEFT_ERR_SCHEDULE || (given && !kernel->is_adapted && !suits_dense_arrays(call, given)))
        return status;
    return find_or_plan(call, NULL, WEFT_SCHEDULE_DEFAULT, out, diag);
}

static bool choose_for_wide_classes(new_call *call, weft_variant **out)
{
    new_call wide = *call;
    weft_widen_classes(call->kernel, wide.classes);
    if (choose(&wide, out, NULL))
        return false;
    if (!weft_plan_suits_classes(call->kernel, (*out)->plan, wide.classes)) {
        weft_resident_release(&(*out)->resident);
        return false;
    }
    *call = wide;
    return true;
}

static weft_status find_or_choose(weft_kernel *kernel, const weft_site *site, weft_variant **out, weft_diag *diag)
{
    weft_status status = WEFT_OK;
    new_call call = {.kernel = kernel, .site = site};
    weft_lock_acquire(&kernel->compile_lock);
    weft_classify_sizes(kernel, site, call.classes);
    *out = follow_route(kernel, site);
    bool may_widen = kernel->is_adapted && !kernel->context->info.is_gpu;
    if (!*out && ((may_widen && choose_for_wide_classes(&call, out)) || !(status = choose(&call, out, diag))))
        status = add_route(&call, *out, diag);
    weft_lock_release(&kernel->compile_lock);
    return status;
}

weft_status weft_variant_outline(weft_kernel *kernel, const weft_site *site, weft_plan_outline *out)
{
    new_call call = {.kernel = kernel, .site = site};
    weft_classify_sizes(kernel, site, call.classes);
    for (int k = 0; k < kernel->tree->size_count; k++)
        call.classes[k].least = call.classes[k].most = site->sizes[k];
    weft_variant trial = {.schedule = kernel->settings.schedule};
    weft_status status =
        weft_try(&trial.arena, NULL, plan, &(planning){&call, weft_site_request(site, kernel), &trial});
    if (!status)
        *out = (weft_plan_outline){trial.plan->stage_count, trial.plan->launch_count, trial.plan->uses_matrix_units};
    weft_arena_free(&trial.arena);
    return status;
}

weft_status weft_variant_hold(weft_kernel *kernel, const weft_site *site, weft_variant **out, weft_diag *diag)
{
    if ((*out = follow_route(kernel, site)))
        return WEFT_OK;
    weft_residents_make_room(kernel->context, 0, site->call.stream);
    weft_status status = find_or_choose(kernel, site, out, diag);
    if (status)
        *out = NULL;
    else
        weft_residents_add(&(*out)->resident);
    return status;
}

weft_status weft_variant_load(weft_kernel *kernel, weft_variant *variant, void *stream, weft_diag *diag)
{
    if (variant->exec)
        return WEFT_OK;
    if (!variant->resident.is_listed) /* It was evicted, or has only been planned. */
        weft_residents_make_room(kernel->context, 0, stream);
    weft_residents_add(&variant->resident);
    weft_status status = WEFT_OK;
    weft_exec *exec;
    weft_lock_acquire(&kernel->compile_lock);
    if (!variant->exec && !(status = weft_exec_load(kernel->context->device, kernel->tree, variant->plan,
                                                    variant->edited, &exec, diag))) {
        kernel->was_loaded = true;
        variant->exec = exec;
    }
    weft_lock_release(&kernel->compile_lock);
    return status;
}

static void keep(weft_variant *variant)
{
    variant->is_kept = true;
    weft_resident_release(&variant->resident);
}

weft_status weft_variant_for(weft_kernel *kernel, const weft_site *site, weft_variant **out, weft_diag *diag)
{
    weft_status status = (*out = follow_route(kernel, site)) ? WEFT_OK : find_or_choose(kernel, site, out, diag);
    if (!status)
        keep(*out);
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
    new_call call = {.kernel = kernel, .site = site};
    weft_lock_acquire(&kernel->compile_lock);
    weft_classify_sizes(kernel, site, call.classes);
    weft_status status = find_or_plan(&call, schedule, WEFT_SCHEDULE_TUNED, out, diag);
    if (!status && !(status = add_route(&call, *out, diag)))
        keep(*out);
    weft_lock_release(&kernel->compile_lock);
    return status;
}

void weft_variants_destroy(weft_kernel *kernel)
{
    for (struct weft_route *route = kernel->routes, *next; route; route = next) {
        next = route->next;
        free(route);
    }
    for (weft_variant *variant = kernel->variants, *next; variant; variant = next) {
        next = variant->next;
        free_variant(variant);
    }
}
