/* What all devices have in common. */
#include "runtime/backend.h"
#include "runtime/cache.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct weft_module {
    weft_device *device;
    void *handle;
    _Atomic(weft_entry *) entries;
};

static const double bytes_per_gib = 1 << 30;

weft_status weft_fail_no_memory(weft_diag *diag)
{
    return weft_fail(diag, WEFT_ERR_MEMORY, "out of memory");
}

weft_status weft_fail_to_fit(const weft_device *device, size_t bytes, weft_diag *diag)
{
    return weft_fail(
        diag, WEFT_ERR_MEMORY, "%zu bytes (%.1f GiB) do not fit in the free memory of %s (%.1f GiB in all)", bytes,
        (double)bytes / bytes_per_gib, device->info.name, (double)device->info.memory_bytes / bytes_per_gib);
}

weft_status weft_fail_after_fork(weft_dialect_id dialect, weft_diag *diag)
{
    return weft_fail(diag, WEFT_ERR_DEVICE,
                     "the target %s cannot be used in a forked child, since its driver was started before the fork; "
                     "start the process with 'spawn' (or exec), or use the CPU",
                     weft_dialect_target(dialect));
}

weft_status weft_device_check_process(const weft_device *device, weft_diag *diag)
{
    if (device->generation && device->generation != weft_fork_generation())
        return weft_fail_after_fork(device->info.machine.dialect, diag);
    return WEFT_OK;
}

weft_status weft_fail_to_compile(const char *compiler, const char *log, weft_diag *diag)
{
    const char *start = strstr(log, "error");
    if (!start)
        start = log;
    while (start > log && start[-1] != '\n')
        start--;
    size_t length = strnlen(start, WEFT_MESSAGE_BYTES);
    while (length && start[length - 1] == '\n')
        length--;
    return weft_fail(diag, WEFT_ERR_DEVICE, "%s failed to compile the kernel:\n%.*s", compiler, (int)length, start);
}

const weft_device_info *weft_device_describe(const weft_device *device)
{
    return &device->info;
}

weft_status weft_device_allocate(weft_device *device, size_t bytes, void **address, weft_diag *diag)
{
    *address = NULL;
    if (device->info.index >= 0 && bytes > (uint64_t)device->info.memory_bytes)
        return weft_fail_to_fit(device, bytes, diag);
    return device->backend->allocate(device, bytes ? bytes : 1, address, diag);
}

void weft_device_free(weft_device *device, void *address)
{
    if (address)
        device->backend->release(device, address);
}

weft_status weft_device_upload(weft_device *device, void *to, const void *from_host, size_t bytes, void *stream,
                               weft_diag *diag)
{
    return bytes ? device->backend->copy(device, WEFT_TO_DEVICE, to, from_host, bytes, stream, diag) : WEFT_OK;
}

weft_status weft_device_download(weft_device *device, void *to_host, const void *from, size_t bytes, void *stream,
                                 weft_diag *diag)
{
    return bytes ? device->backend->copy(device, WEFT_TO_HOST, to_host, from, bytes, stream, diag) : WEFT_OK;
}

weft_status weft_device_copy(weft_device *device, void *to, const void *from, size_t bytes, void *stream,
                             weft_diag *diag)
{
    return bytes ? device->backend->copy(device, WEFT_WITHIN_DEVICE, to, from, bytes, stream, diag) : WEFT_OK;
}

weft_status weft_device_fill(weft_device *device, void *to, uint8_t byte, size_t bytes, void *stream, weft_diag *diag)
{
    return bytes ? device->backend->fill(device, to, byte, bytes, stream, diag) : WEFT_OK;
}

weft_status weft_device_synchronize(weft_device *device, void *stream, weft_diag *diag)
{
    return device->backend->synchronize(device, stream, diag);
}

bool weft_device_has_streams(const weft_device *device)
{
    return device->backend->finish != NULL;
}

weft_status weft_device_finish(weft_device *device, weft_diag *diag)
{
    return device->backend->finish ? device->backend->finish(device, diag)
                                   : weft_device_synchronize(device, NULL, diag);
}

bool weft_device_is_capturing(weft_device *device, void *stream)
{
    /* The default stream cannot be captured. */
    return stream && device->backend->is_capturing && device->backend->is_capturing(device, stream);
}

weft_status weft_device_allocate_mapped(weft_device *device, size_t bytes, void **address, weft_diag *diag)
{
    return device->backend->allocate_mapped(device, bytes, address, diag);
}

void weft_device_free_mapped(weft_device *device, void *address)
{
    device->backend->release_mapped(device, address);
}

static weft_key binary_key(const weft_device *device, const char *source, weft_binary_form form)
{
    const size_t layout[] = {form, sizeof(weft_binary)};
    weft_key key = {0};
    weft_key_add(&key, layout, sizeof layout);
    weft_key_add_text(&key, device->identity);
    weft_key_add_text(&key, source);
    return key;
}

/* An entry is the code, then its weft_binary. */
static void store_binary(weft_key key, const weft_binary *binary)
{
    weft_binary facts = *binary;
    facts.bytes = NULL;
    const weft_bytes parts[] = {{binary->bytes, binary->size_bytes}, {&facts, sizeof facts}};
    weft_cache_store(WEFT_SHELF_KERNELS, key, parts, 2);
}

static bool fetch_binary(weft_key key, weft_binary *out)
{
    size_t size_bytes;
    char *bytes = weft_cache_fetch(WEFT_SHELF_KERNELS, key, &size_bytes);
    if (!bytes || size_bytes < sizeof *out) {
        free(bytes);
        return false;
    }
    memcpy(out, bytes + size_bytes - sizeof *out, sizeof *out);
    out->bytes = bytes;
    out->size_bytes = size_bytes - sizeof *out;
    out->was_cached = true;
    return true;
}

static weft_status compile(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                           weft_diag *diag)
{
    *out = (weft_binary){0};
    if (form != WEFT_BINARY_NATIVE && device->info.machine.dialect != WEFT_DIALECT_CUDA)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "only CUDA compiles to PTX");
    weft_delay_forks();
    weft_status status = device->backend->compile(device, source, form, out, diag);
    weft_allow_forks();
    if (status != WEFT_OK)
        weft_binary_free(out);
    return status;
}

weft_status weft_device_compile(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                                weft_diag *diag)
{
    weft_key key = binary_key(device, source, form);
    if (fetch_binary(key, out))
        return WEFT_OK;
    weft_status status = WEFT_OK;
    int lock = weft_cache_lock(WEFT_SHELF_KERNELS, key);
    if (!fetch_binary(key, out) && (status = compile(device, source, form, out, diag)) == WEFT_OK)
        store_binary(key, out);
    weft_cache_unlock(WEFT_SHELF_KERNELS, key, lock);
    return status;
}

weft_status weft_device_compile_uncached(weft_device *device, const char *source, weft_binary *out, weft_diag *diag)
{
    if (fetch_binary(binary_key(device, source, WEFT_BINARY_NATIVE), out))
        return WEFT_OK;
    return compile(device, source, WEFT_BINARY_NATIVE, out, diag);
}

void weft_device_cache_binary(const weft_device *device, const char *source, const weft_binary *binary)
{
    store_binary(binary_key(device, source, WEFT_BINARY_NATIVE), binary);
}

void weft_binary_free(weft_binary *binary)
{
    free(binary->bytes);
    binary->bytes = NULL;
}

weft_status weft_module_load(weft_device *device, const weft_binary *binary, weft_module **out, weft_diag *diag)
{
    *out = NULL;
    weft_module *module = calloc(1, sizeof *module);
    if (!module)
        return weft_fail_no_memory(diag);
    module->device = device;
    weft_delay_forks();
    weft_status status = device->backend->load(device, binary, &module->handle, diag);
    weft_allow_forks();
    if (status == WEFT_OK)
        *out = module;
    else
        free(module);
    return status;
}

weft_status weft_module_build(weft_device *device, const char *source, weft_module **out, weft_diag *diag)
{
    *out = NULL;
    weft_binary binary;
    weft_status status = weft_device_compile(device, source, WEFT_BINARY_NATIVE, &binary, diag);
    if (status == WEFT_OK)
        status = weft_module_load(device, &binary, out, diag);
    weft_binary_free(&binary);
    return status;
}

void weft_module_unload(weft_module *module)
{
    if (!module)
        return;
    const weft_backend *backend = module->device->backend;
    for (weft_entry *entry = module->entries, *next; entry; entry = next) {
        next = entry->next;
        if (backend->forget)
            backend->forget(module->device, entry->function);
        free(entry);
    }
    weft_delay_forks();
    backend->unload(module->device, module->handle);
    weft_allow_forks();
    free(module);
}

weft_status weft_module_entry(weft_module *module, const char *name, int64_t max_shared_bytes, weft_entry **out,
                              weft_diag *diag)
{
    *out = NULL;
    weft_device *device = module->device;
    if (max_shared_bytes > device->info.machine.shared_bytes)
        return weft_fail(diag, WEFT_ERR_DEVICE, "%s asks for %lld bytes of shared memory, and %s has %lld", name,
                         (long long)max_shared_bytes, device->info.name, (long long)device->info.machine.shared_bytes);
    weft_entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return weft_fail_no_memory(diag);
    entry->device = device;
    weft_status status = device->backend->find(device, module->handle, name, max_shared_bytes, &entry->function, diag);
    if (status != WEFT_OK) {
        free(entry);
        return weft_fail(diag, status, "cannot load the entry %s: %s", name, diag ? diag->message : "");
    }
    entry->next = atomic_exchange(&module->entries, entry);
    *out = entry;
    return WEFT_OK;
}

weft_status weft_entry_launch(const weft_entry *entry, const weft_launch *launch, void *stream, weft_diag *diag)
{
    if (launch->blocks <= 0)
        return WEFT_OK;
    return entry->device->backend->launch(entry->device, entry->function, launch, stream, diag);
}

weft_status weft_device_encode_map(weft_device *device, const weft_tile_view *view, weft_tile_map *map, weft_diag *diag)
{
    if (!device->backend->encode_map)
        return weft_fail(diag, WEFT_ERR_DEVICE, "%s has no tensor maps", device->info.name);
    for (int axis = 0; axis < view->rank; axis++)
        if (view->dims[axis] > INT32_MAX) /* Its coordinates have 32 bits. */
            return weft_fail(diag, WEFT_ERR_ARGUMENT,
                             "TMA takes no axis of 2^31 elements; do not make that size dynamic");
    return device->backend->encode_map(device, view, map, diag);
}
