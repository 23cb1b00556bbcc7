/* The tuner's child process: it compiles candidates, or runs them. The tuner kills it, and it leaves the freeing of its
 * memory to that end. If the tuner dies first, the child cleans up in its place. */
#include "runtime/system.h"
#include "tune/runner.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { COMPILER_EXIT_MS = 100 };

/* Whatever the main thread is doing, the process group ends with the channel, and the folder goes too. */
static void *outlive_the_tuner(void *folder)
{
    while (poll(&(struct pollfd){WEFT_CHANNEL_FD, POLLRDHUP, 0}, 1, -1) <= 0)
        continue;
    signal(SIGTERM, SIG_IGN);
    kill(0, SIGTERM);
    poll(NULL, 0, COMPILER_EXIT_MS);
    weft_remove_temporary(folder);
    kill(0, SIGKILL);
    return NULL;
}

static void *receive_new(size_t bytes)
{
    char *memory = calloc(bytes + 1, 1);
    if (!memory)
        _exit(1);
    while (!weft_receive(WEFT_CHANNEL_FD, memory, bytes))
        pause();
    return memory;
}

static weft_status open_device(const weft_briefing *b, weft_device **device, weft_diag *diag)
{
    weft_status status = weft_device_open_like(&b->device, b->runs, device, diag);
    return status || !b->runs ? status : weft_device_synchronize(*device, NULL, diag); /* That makes a GPU's context. */
}

static weft_status prepare(const weft_briefing *b, weft_runner *runner, weft_diag *diag)
{
    weft_status status = open_device(b, &runner->device, diag);
    runner->images = receive_new((size_t)b->image_count * sizeof(weft_image));
    runner->image_count = b->image_count;
    if (status || !b->runs)
        return status;
    runner->file = mmap(NULL, b->file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, WEFT_IMAGES_FD, 0);
    return runner->file == MAP_FAILED ? weft_fail_no_memory(diag) : weft_runner_prepare(runner, diag);
}

int main(void)
{
    weft_briefing briefing;
    weft_diag trouble = {0};
    if (!weft_receive(WEFT_CHANNEL_FD, &briefing, sizeof briefing) ||
        (briefing.folder[0] && setenv("TMPDIR", briefing.folder, 1) != 0) ||
        pthread_create(&(pthread_t){0}, NULL, outlive_the_tuner, briefing.folder) != 0)
        return 1;
    weft_runner runner = {0};
    trouble.status = prepare(&briefing, &runner, &trouble);
    for (;;) {
        weft_answer answer = {.diag = trouble, .lacks_device = !runner.device};
        weft_order *order = receive_new(sizeof *order);
        char *payload = receive_new(order->payload_bytes);
        weft_named_step *steps = receive_new((size_t)order->step_count * sizeof *steps);
        if (!trouble.status && order->kind == WEFT_ORDER_COMPILE)
            answer.diag.status = weft_device_compile_uncached(runner.device, payload, &answer.binary, &answer.diag);
        else if (!trouble.status)
            weft_runner_obey(&runner, order, payload, steps, &answer);
        if (weft_send(WEFT_CHANNEL_FD, &answer, sizeof answer, NULL))
            weft_send(WEFT_CHANNEL_FD, answer.binary.bytes, answer.binary.size_bytes, NULL);
        weft_binary_free(&answer.binary);
        free(order);
        free(payload);
        free(steps);
    }
}
