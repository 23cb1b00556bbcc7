/* What kernels keep between calls and can make again: variants and workspaces.
 *
 * The residents of all the kernels on one device share its limits. Past those, the least recently used are evicted,
 * once the device has run what is queued. One that a call is using stays, and so does one that a graph has captured. */
#ifndef WEFT_API_RESIDENT_H
#define WEFT_API_RESIDENT_H

#include "api/handles.h"

enum { WEFT_MAX_RESIDENTS = 4096 }; /* A CPU kernel takes 5 memory mappings, and Linux allows a process 65,530. */

typedef struct weft_resident weft_resident;

typedef struct weft_eviction {
    void (*detach)(weft_resident *resident);  /* Hides it from calls. Its kernel's list_lock is held. */
    void (*dispose)(weft_resident *resident); /* Then frees it. No launch of it is running. */
} weft_eviction;

struct weft_resident { /* The first member of its owner. */
    _Atomic(weft_resident *) next;
    weft_kernel *kernel;
    const weft_eviction *eviction;
    int64_t bytes; /* Of a workspace. */
    atomic_int users;
    atomic_uint_fast64_t last_use;
    atomic_bool is_captured;
    atomic_bool is_listed;
};

void weft_resident_hold(weft_resident *resident); /* Under its kernel's list_lock, or before it is linked there. */
void weft_resident_release(weft_resident *resident);
/* Holds it, and its kernel, until the process ends: nothing tells when a graph is destroyed. */
void weft_resident_capture(weft_resident *resident);

/* Evicts until one more resident, of these bytes, fits. It does nothing while the stream is capturing, since to wait
 * for the device would invalidate the graph. */
void weft_residents_make_room(const weft_context *context, int64_t bytes, void *stream);
void weft_residents_add(weft_resident *resident);          /* Unless it is there. The caller holds it. */
void weft_residents_remove_all(const weft_kernel *kernel); /* Nothing of the kernel is evicted afterwards. */

/* Leaves a kernel for the next weft_residents_make_room on its device to destroy. */
void weft_residents_abandon(weft_kernel *kernel);

#endif
