#include "api/fault.h"

#include "api/support.h"
#include "exec/exec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_FLAGS = 1024 }; /* Their values fill a page. */

typedef struct caller { /* A thread that has launched a kernel with a flag. */
    atomic_int references;
    atomic_bool has_ended;
} caller;

struct weft_flag {
    _Atomic(caller *) owner; /* NULL if the flag is free. */
    weft_flag *next;
    const weft_kernel *kernel; /* NULL once it is destroyed. */
    const weft_plan *plan;     /* NULL once the flag is released. Then the report is ready. */
    weft_diag *report;
    volatile int32_t *value;
    void *buffer; /* OpenCL's kernels write here, and the value is fetched. */
};

typedef struct weft_flag_block {
    struct weft_flag_block *next;
    int32_t *values;
    atomic_int used; /* No flag past these has ever been taken. */
    weft_flag flags[BLOCK_FLAGS];
} flag_block;

/* ---- Threads ---- */

static _Thread_local caller *this_thread;
static pthread_key_t thread_end;

static void release_caller(caller *thread)
{
    if (thread && atomic_fetch_sub(&thread->references, 1) == 1)
        free(thread);
}

static void end_thread(void *thread)
{
    this_thread = NULL;
    ((caller *)thread)->has_ended = true;
    release_caller(thread);
}

__attribute__((constructor)) static void watch_threads(void)
{
    pthread_key_create(&thread_end, end_thread);
}

/* After dlclose, a thread that ends must not call into this library. */
__attribute__((destructor)) static void stop_watching_threads(void)
{
    pthread_key_delete(thread_end);
}

static bool meet_thread(void)
{
    if (!this_thread && (this_thread = calloc(1, sizeof *this_thread))) {
        this_thread->references = 1;
        pthread_setspecific(thread_end, this_thread);
    }
    return this_thread;
}

/* ---- Flags ---- */

static flag_block *blocks_of(const weft_context *context)
{
    return weft_context_is_lost(context) ? NULL : context->flag_blocks;
}

/* Loops over the flags that are not free. */
#define EACH_FLAG(flag, context)                                                               \
    for (flag_block *block = blocks_of(context); block; block = block->next)                   \
        for (weft_flag * (flag) = block->flags; (flag) < block->flags + block->used; (flag)++) \
            if ((flag)->owner)

static weft_status add_block(weft_context *context, weft_diag *diag)
{
    const size_t bytes = BLOCK_FLAGS * sizeof(int32_t);
    flag_block *block = calloc(1, sizeof *block);
    if (!block)
        return weft_out_of_memory(diag);
    void *values = NULL;
    weft_status status = WEFT_OK;
    if (weft_device_has_streams(context->device))
        status = weft_device_allocate_mapped(context->device, bytes, &values, diag);
    else if (!(values = malloc(bytes)))
        status = weft_out_of_memory(diag);
    if (status) {
        free(block);
        return status;
    }
    block->values = memset(values, 0, bytes);
    for (int k = 0; k < BLOCK_FLAGS; k++)
        block->flags[k].value = &block->values[k];
    block->next = context->flag_blocks;
    context->flag_blocks = block;
    return WEFT_OK;
}

static weft_flag *find_free_flag(const weft_context *context)
{
    for (flag_block *block = context->flag_blocks; block; block = block->next) {
        for (int k = 0; k < BLOCK_FLAGS; k++) {
            if (!block->flags[k].owner) {
                block->used = WEFT_MAX(block->used, k + 1);
                return &block->flags[k];
            }
        }
    }
    return NULL;
}

static weft_status clear_buffer(const weft_context *context, const weft_flag *flag, weft_diag *diag)
{
    return weft_device_upload(context->device, flag->buffer, &(int32_t){0}, sizeof(int32_t), NULL, diag);
}

static weft_status make_flag(weft_context *context, weft_flag **out, weft_diag *diag)
{
    weft_status status = find_free_flag(context) ? WEFT_OK : add_block(context, diag);
    weft_flag *flag = *out = find_free_flag(context);
    if (status || context->machine.dialect != WEFT_DIALECT_OPENCL)
        return status;
    if (!flag->buffer)
        status = weft_device_allocate(context->device, sizeof(int32_t), &flag->buffer, diag);
    return status ? status : clear_buffer(context, flag, diag);
}

static void own(weft_flag *flag)
{
    this_thread->references++;
    release_caller(atomic_exchange(&flag->owner, this_thread));
}

static weft_status add_flag(weft_flag_list *list, const weft_kernel *kernel, const weft_plan *plan, weft_flag **out,
                            weft_diag *diag)
{
    for (*out = *list; *out; *out = (*out)->next) {
        if ((*out)->owner->has_ended) { /* Threads that come and go must not use up flags. */
            own(*out);
            return WEFT_OK;
        }
    }
    weft_status status = make_flag(kernel->context, out, diag);
    if (status)
        return status;
    (*out)->next = *list;
    (*out)->kernel = kernel;
    (*out)->plan = plan;
    own(*out);
    *list = *out;
    return WEFT_OK;
}

weft_status weft_flag_for_thread(weft_flag_list *list, const weft_kernel *kernel, const weft_plan *plan,
                                 weft_flag **out, weft_diag *diag)
{
    if (!meet_thread())
        return weft_out_of_memory(diag);
    for (*out = *list; *out; *out = (*out)->next)
        if ((*out)->owner == this_thread)
            return WEFT_OK;
    weft_lock_acquire(&kernel->context->fault_lock);
    weft_status status = add_flag(list, kernel, plan, out, diag);
    weft_lock_release(&kernel->context->fault_lock);
    return status;
}

void *weft_flag_address(const weft_flag *flag)
{
    return flag->buffer ? flag->buffer : (void *)flag->value;
}

static void free_flag(weft_flag *flag)
{
    weft_diag *report = flag->report;
    *flag->value = 0;
    flag->report = NULL;
    release_caller(atomic_exchange(&flag->owner, NULL));
    free(report);
}

/* ---- Reports ---- */

static weft_status fetch(const weft_context *context, weft_flag *flag, weft_diag *diag)
{
    if (!flag->buffer)
        return WEFT_OK;
    int32_t value = 0;
    weft_status status = weft_device_download(context->device, &value, flag->buffer, sizeof value, NULL, diag);
    if (status || !value)
        return status;
    *flag->value = value;
    return clear_buffer(context, flag, diag);
}

static void explain(const weft_flag *flag, bool is_late, weft_diag *diag)
{
    if (!diag)
        return;
    if (flag->plan) {
        weft_exec_explain_fault(flag->plan, *flag->value, diag);
        size_t length = strlen(diag->message);
        if (is_late)
            snprintf(diag->message + length, sizeof diag->message - length, "\nThat was in an earlier call of %s.",
                     flag->kernel->tree->name);
    } else if (flag->report) {
        *diag = *flag->report;
    } else {
        weft_fail(diag, WEFT_ERR_BOUNDS, "in an earlier call, a subscript was outside its array");
    }
}

static weft_status report(const weft_context *context, weft_flag *flag, bool is_late, weft_diag *diag)
{
    weft_status status = fetch(context, flag, diag);
    if (status || !*flag->value)
        return status;
    explain(flag, is_late, diag);
    if (flag->plan)
        *flag->value = 0;
    else
        free_flag(flag);
    return WEFT_ERR_BOUNDS;
}

/* False only if no flag is set. It takes no lock. */
static bool may_have_fault(const weft_context *context)
{
    static const int32_t clear[BLOCK_FLAGS];
    for (const flag_block *block = blocks_of(context); block; block = block->next)
        if (block->flags[0].buffer || memcmp(block->values, clear, (size_t)block->used * sizeof *clear) != 0)
            return true;
    return false;
}

static bool is_for_this_thread(const weft_flag *flag)
{
    return flag->owner == this_thread || flag->owner->has_ended;
}

weft_status weft_flag_report(weft_context *context, weft_flag *flag, weft_diag *diag)
{
    if (!flag->buffer && !*flag->value)
        return WEFT_OK;
    weft_lock_acquire(&context->fault_lock);
    weft_status status = report(context, flag, false, diag);
    weft_lock_release(&context->fault_lock);
    return status;
}

weft_status weft_faults_report_kernel(const weft_kernel *kernel, weft_diag *diag)
{
    weft_context *context = kernel->context;
    if (!may_have_fault(context))
        return WEFT_OK;
    weft_lock_acquire(&context->fault_lock);
    bool has_launched = false;
    EACH_FLAG (flag, context)
        has_launched |= flag->kernel == kernel && flag->owner == this_thread;
    weft_status status = WEFT_OK;
    EACH_FLAG (flag, context) { /* Every flag is cleared, and the first fault is reported. */
        if (flag->kernel == kernel && (!has_launched || is_for_this_thread(flag))) {
            weft_status found = report(context, flag, false, status ? NULL : diag);
            status = status ? status : found;
        }
    }
    weft_lock_release(&context->fault_lock);
    return status;
}

weft_status weft_faults_report_context(weft_context *context, bool of_all_threads, weft_diag *diag)
{
    weft_status status = WEFT_OK;
    weft_lock_acquire(&context->fault_lock);
    EACH_FLAG (flag, context) {
        if (!status && (of_all_threads || is_for_this_thread(flag)))
            status = report(context, flag, true, diag);
    }
    weft_lock_release(&context->fault_lock);
    return status;
}

bool weft_faults_are_seen(weft_context *context)
{
    if (!may_have_fault(context))
        return false;
    bool are_seen = false;
    weft_lock_acquire(&context->fault_lock);
    EACH_FLAG (flag, context)
        are_seen |= *flag->value && is_for_this_thread(flag);
    weft_lock_release(&context->fault_lock);
    return are_seen;
}

/* ---- The end of a variant, a kernel and a context ---- */

void weft_flags_release(weft_context *context, weft_flag_list *list)
{
    if (!*list || weft_context_is_lost(context))
        return;
    weft_lock_acquire(&context->fault_lock);
    for (weft_flag *flag = atomic_exchange(list, NULL); flag; flag = flag->next) {
        if (fetch(context, flag, NULL) == WEFT_OK && *flag->value) {
            explain(flag, true, flag->report = malloc(sizeof *flag->report));
            flag->plan = NULL;
        } else {
            free_flag(flag);
        }
    }
    weft_lock_release(&context->fault_lock);
}

void weft_faults_forget_kernel(const weft_kernel *kernel)
{
    if (!may_have_fault(kernel->context))
        return;
    weft_lock_acquire(&kernel->context->fault_lock);
    EACH_FLAG (flag, kernel->context) {
        if (flag->kernel == kernel)
            flag->kernel = NULL;
    }
    weft_lock_release(&kernel->context->fault_lock);
}

void weft_faults_destroy(weft_context *context)
{
    for (flag_block *block = blocks_of(context), *next; block; block = next) {
        next = block->next;
        for (int k = 0; k < block->used; k++) {
            free_flag(&block->flags[k]);
            weft_device_free(context->device, block->flags[k].buffer);
        }
        if (weft_device_has_streams(context->device))
            weft_device_free_mapped(context->device, block->values);
        else
            free(block->values);
        free(block);
    }
}
