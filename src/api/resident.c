#include "api/resident.h"

/* Workspaces may take this share of a device's memory. The CPU's are cheap to allocate again; a GPU must wait. */
enum { CPU_MEMORY_SHARES = 16, GPU_MEMORY_SHARES = 4 };

static weft_lock lock; /* Guards the list, and is held throughout an eviction. A kernel's list_lock comes after it. */
static _Atomic(weft_resident *) residents;
static atomic_uint_fast64_t use_clock; /* It ticks with each new resident, so that a launch only reads it. */
static _Atomic(weft_kernel *) abandoned;

void weft_resident_hold(weft_resident *resident)
{
    atomic_fetch_add(&resident->users, 1);
    atomic_store_explicit(&resident->last_use, atomic_load(&use_clock), memory_order_relaxed);
}

void weft_resident_release(weft_resident *resident)
{
    atomic_fetch_sub(&resident->users, 1);
}

void weft_resident_capture(weft_resident *resident)
{
    if (atomic_exchange(&resident->is_captured, true))
        return;
    atomic_fetch_add(&resident->users, 1);
    atomic_fetch_add(&resident->kernel->references, 1);
}

static bool is_same_device(const weft_context *a, const weft_context *b)
{
    return a->machine.dialect == b->machine.dialect && a->info.index == b->info.index;
}

void weft_residents_abandon(weft_kernel *kernel)
{
    kernel->next_abandoned = atomic_load(&abandoned);
    while (!atomic_compare_exchange_weak(&abandoned, &kernel->next_abandoned, kernel)) {
    }
}

static void destroy_abandoned(const weft_context *context)
{
    for (weft_kernel *kernel = atomic_exchange(&abandoned, NULL), *next; kernel; kernel = next) {
        next = kernel->next_abandoned;
        if (is_same_device(kernel->context, context))
            weft_kernel_destroy(kernel);
        else
            weft_residents_abandon(kernel);
    }
}

typedef _Atomic(weft_resident *) *list_link;

static list_link older(list_link oldest, list_link link)
{
    return oldest && (*oldest)->last_use < (*link)->last_use ? oldest : link;
}

/* The link to what must go next; NULL if there is room, or if nothing can go. */
static list_link find_victim(const weft_context *context, int64_t new_bytes)
{
    list_link oldest = NULL, oldest_workspace = NULL;
    int64_t count = 0, bytes = new_bytes;
    for (list_link link = &residents; *link; link = &(*link)->next) {
        const weft_resident *resident = *link;
        if (!is_same_device(resident->kernel->context, context) || resident->is_captured)
            continue;
        count++;
        bytes += resident->bytes;
        if (resident->users)
            continue;
        oldest = older(oldest, link);
        if (resident->bytes)
            oldest_workspace = older(oldest_workspace, link);
    }
    if (count >= WEFT_MAX_RESIDENTS)
        return oldest;
    int64_t most_bytes = context->info.memory_bytes / (context->info.is_gpu ? GPU_MEMORY_SHARES : CPU_MEMORY_SHARES);
    return new_bytes && bytes > most_bytes ? oldest_workspace : NULL;
}

static void evict_if_idle(list_link link)
{
    weft_resident *resident = *link;
    weft_kernel *kernel = resident->kernel;
    weft_lock_acquire(&kernel->list_lock);
    bool is_idle = !resident->users;
    if (is_idle) {
        *link = resident->next;
        resident->is_listed = false;
        resident->eviction->detach(resident);
    }
    weft_lock_release(&kernel->list_lock);
    if (is_idle) {
        weft_kernel_await_launches(kernel);
        resident->eviction->dispose(resident);
    }
}

void weft_residents_make_room(const weft_context *context, int64_t bytes, void *stream)
{
    if (context->device && weft_device_is_capturing(context->device, stream))
        return;
    destroy_abandoned(context);
    weft_lock_acquire(&lock);
    for (list_link victim; (victim = find_victim(context, bytes));)
        evict_if_idle(victim);
    weft_lock_release(&lock);
}

void weft_residents_add(weft_resident *resident)
{
    weft_lock_acquire(&lock);
    if (!resident->is_listed) {
        resident->is_listed = true;
        resident->last_use = ++use_clock;
        resident->next = residents;
        residents = resident;
    }
    weft_lock_release(&lock);
}

void weft_residents_remove_all(const weft_kernel *kernel)
{
    weft_lock_acquire(&lock);
    for (list_link link = &residents; *link;) {
        if ((*link)->kernel == kernel)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
    weft_lock_release(&lock);
}
