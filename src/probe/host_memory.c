/* The kinds of memory that both the host and the device can reach: pageable, pinned, zero-copy and unified. */
#include "base/arena.h"
#include "probe/experiments.h"

#include <stdlib.h>
#include <string.h>

enum { /* From cuda.h. */
       ATTACH_GLOBAL = 1,
       ADVISE_PREFERRED_LOCATION = 3,
       ADVISE_ACCESSED_BY = 5,
       DEVICE_CPU = -1,
       ATTRIBUTE_CONCURRENT_MANAGED_ACCESS = 89
};
enum { PAGE_WORDS = 1024 };

static uint32_t *allocate_pageable(weft_lab *lab)
{
    uint32_t *words = malloc(WEFT_LAB_HOST_BYTES);
    if (!words && !lab->status)
        lab->status = weft_fail_no_memory(lab->diag);
    return words;
}

static void upload(weft_lab *lab, void *on_host)
{
    weft_lab_upload(lab, lab->out, on_host, WEFT_LAB_HOST_WORDS, NULL);
}

static void download(weft_lab *lab, void *on_host)
{
    weft_lab_download(lab, on_host, lab->out, WEFT_LAB_HOST_WORDS, NULL);
}

/* Returns the rate to the device. */
static double copy_both_ways(weft_lab *lab, weft_finding *finding, const char *kind, uint32_t *on_host)
{
    weft_lab_count_up(on_host);
    double up = weft_giga_per_second(WEFT_LAB_HOST_BYTES, weft_lab_time_host(lab, NULL, upload, on_host));
    memset(on_host, 0, WEFT_LAB_HOST_BYTES);
    double down = weft_giga_per_second(WEFT_LAB_HOST_BYTES, weft_lab_time_host(lab, NULL, download, on_host));
    weft_lab_verify(lab, NULL, weft_lab_copied, on_host, WEFT_LAB_HOST_WORDS);
    weft_add_figure(finding, up, "GB/s", "%s, to the device", kind);
    weft_add_figure(finding, down, "GB/s", "%s, to the host", kind);
    return up;
}

void weft_probe_copies(weft_lab *lab, weft_finding *finding)
{
    uint32_t *pageable = allocate_pageable(lab);
    if (!pageable)
        return;
    double staged = copy_both_ways(lab, finding, "pageable", pageable);
    double direct = copy_both_ways(lab, finding, "pinned", lab->pinned);
    weft_set_meaning(finding, "Pinned memory uploads %.1f times as fast: pageable memory goes through a buffer first.",
                     direct / staged);
    free(pageable);
}

typedef struct trip {
    uint32_t *on_host, *on_device; /* The array's two addresses. */
    bool is_copied, is_prefetched;
    weft_lab_kernel update;
} trip;

static void write_on_host(weft_lab *lab, void *data)
{
    (void)lab;
    weft_lab_count_up(((trip *)data)->on_host);
}

static void prefetch(weft_lab *lab, const trip *way, int device)
{
    if (way->is_prefetched)
        weft_lab_check(lab, lab->driver.prefetch(way->on_device, WEFT_LAB_HOST_BYTES, device, NULL), "prefetch");
}

static void travel(weft_lab *lab, void *data)
{
    const trip *way = data;
    if (way->is_copied)
        upload(lab, way->on_host);
    prefetch(lab, way, lab->gpu->handle);
    weft_lab_launch(lab, &way->update, NULL);
    prefetch(lab, way, DEVICE_CPU);
    if (way->is_copied)
        download(lab, way->on_host);
    weft_lab_wait(lab);
    const volatile uint32_t *result = way->on_host;
    for (int i = 0; !lab->status && i < WEFT_LAB_HOST_WORDS; i += PAGE_WORDS)
        (void)result[i]; /* Brings back any page that is still on the device. */
}

static double time_trip(weft_lab *lab, weft_finding *finding, const char *name, trip way)
{
    way.update = weft_lab_kernel_named(lab, "update", WEFT_LAB_HOST_WORDS, WEFT_LAB_HOST_WORDS, 1);
    way.update.in = way.update.out = way.on_device;
    double microseconds = weft_lab_time_host(lab, write_on_host, travel, &way);
    weft_lab_verify(lab, &way.update, weft_lab_updated, way.on_host, WEFT_LAB_HOST_WORDS);
    return weft_add_figure(finding, microseconds / 1e3, "ms", "%s", name);
}

static double time_unified(weft_lab *lab, weft_finding *finding, const char *name, bool is_prefetched, bool is_advised)
{
    const weft_lab_driver *driver = &lab->driver;
    const size_t bytes = WEFT_LAB_HOST_BYTES;
    void *array = NULL;
    if (lab->status || !weft_lab_check(lab, driver->allocate_managed(&array, bytes, ATTACH_GLOBAL), "unify memory"))
        return 1;
    if (is_advised) {
        weft_lab_check(lab, driver->advise(array, bytes, ADVISE_PREFERRED_LOCATION, DEVICE_CPU), "take advice");
        weft_lab_check(lab, driver->advise(array, bytes, ADVISE_ACCESSED_BY, lab->gpu->handle), "take advice");
    }
    trip way = {.on_host = array, .on_device = array, .is_prefetched = is_prefetched};
    double milliseconds = time_trip(lab, finding, name, way);
    weft_device_free(&lab->gpu->base, array);
    return milliseconds;
}

void weft_probe_placement(weft_lab *lab, weft_finding *finding)
{
    void *mapped = NULL;
    uint32_t *pageable = allocate_pageable(lab);
    weft_lab_check(lab, lab->driver.map_pinned(&mapped, lab->pinned, 0), "map pinned memory");
    time_trip(lab, finding, "pageable, copied", (trip){.on_host = pageable, .on_device = lab->out, .is_copied = true});
    free(pageable);
    double copied = time_trip(lab, finding, "pinned, copied",
                              (trip){.on_host = lab->pinned, .on_device = lab->out, .is_copied = true});
    double in_place = time_trip(lab, finding, "zero-copy", (trip){.on_host = lab->pinned, .on_device = mapped});
    double on_demand = time_unified(lab, finding, "unified", false, false);
    if (!weft_lab_attribute(lab, ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)) {
        weft_set_meaning(finding, "Zero-copy takes %.1f times as long as pinned copies; this device cannot prefetch.",
                         in_place / copied);
        return;
    }
    double prefetched = time_unified(lab, finding, "unified, prefetched", true, false);
    double advised = time_unified(lab, finding, "unified, advised to stay on the host", false, true);
    weft_set_meaning(finding,
                     "Unified pages move by faults: %.1f times the time of pinned copies, %.1f with prefetch, %.1f "
                     "with advice.",
                     on_demand / copied, prefetched / copied, advised / copied);
}
