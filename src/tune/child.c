#include "tune/child.h"

#include "runtime/affinity.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

__asm__(".pushsection .rodata\n"
        "weft_worker_start: .incbin \"" WEFT_WORKER_FILE "\"\n"
        "weft_worker_end:\n"
        ".popsection");
extern const char weft_worker_start[] __attribute__((visibility("hidden")));
extern const char weft_worker_end[] __attribute__((visibility("hidden")));

/* In a process group of its own, so that Ctrl-C reaches only the tuner, and a kill reaches the child's compiler too. */
static int spawn(pid_t *pid, int channel, int images)
{
    int program = memfd_create("weft-worker", MFD_CLOEXEC);
    ssize_t bytes = (ssize_t)((uintptr_t)weft_worker_end - (uintptr_t)weft_worker_start);
    int error = program < 0 || write(program, weft_worker_start, (size_t)bytes) != bytes ? errno : 0;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), program);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    bool crosses = images == WEFT_CHANNEL_FD;
    posix_spawn_file_actions_adddup2(&actions, images, crosses ? WEFT_IMAGES_FD + 1 : images);
    posix_spawn_file_actions_adddup2(&actions, channel, WEFT_CHANNEL_FD);
    posix_spawn_file_actions_adddup2(&actions, crosses ? WEFT_IMAGES_FD + 1 : images, WEFT_IMAGES_FD);
    weft_affinity affinity;
    weft_widen_affinity(&affinity);
    if (!error)
        error = posix_spawn(pid, path, &actions, &attributes, (char *[]){"weft-worker", NULL}, environ);
    weft_restore_affinity(&affinity);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (program >= 0)
        close(program);
    return error;
}

weft_status weft_child_start(weft_child *child, const weft_device *device, const weft_scratch *scratch,
                             const char *folder, weft_diag *diag)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return weft_fail(diag, WEFT_ERR_DEVICE, "cannot start the tuner's process: %s", strerror(errno));
    int error = spawn(&child->pid, ends[1], scratch ? scratch->fd : ends[1]);
    close(ends[1]);
    child->channel = ends[0];
    if (error) {
        close(ends[0]);
        child->pid = 0;
        return weft_fail(diag, WEFT_ERR_DEVICE, "cannot start the tuner's process: %s", strerror(error));
    }
    weft_briefing briefing = {.image_count = scratch ? scratch->tree->param_count : 0,
                              .runs = scratch != NULL,
                              .file_bytes = scratch ? scratch->file_bytes : 0};
    weft_device_specify(device, &briefing.device);
    snprintf(briefing.folder, sizeof briefing.folder, "%s", folder);
    weft_send(child->channel, &briefing, sizeof briefing, NULL); /* A failure shows in the first answer. */
    return WEFT_OK;
}

void weft_child_show_images(const weft_child *child, const weft_scratch *scratch)
{
    weft_send(child->channel, scratch->images, (size_t)scratch->tree->param_count * sizeof(weft_image), NULL);
}

void weft_child_kill(const weft_child *child)
{
    if (child->pid)
        kill(-child->pid, SIGKILL);
}

void weft_child_stop(weft_child *child)
{
    if (!child->pid)
        return;
    weft_child_kill(child);
    close(child->channel);
    while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    child->pid = 0;
}

bool weft_child_order(const weft_child *child, const weft_order *order, const void *payload,
                      const weft_named_step *steps, weft_watch *watch)
{
    return weft_send(child->channel, order, sizeof *order, watch) &&
           weft_send(child->channel, payload, order->payload_bytes, watch) &&
           weft_send(child->channel, steps, (size_t)order->step_count * sizeof *steps, watch);
}

void weft_child_answer(weft_child *child, weft_answer *answer)
{
    if (weft_receive(child->channel, answer, sizeof *answer)) {
        answer->binary.bytes = calloc(answer->binary.size_bytes + 1, 1);
        if (answer->binary.bytes && weft_receive(child->channel, answer->binary.bytes, answer->binary.size_bytes))
            return;
        free(answer->binary.bytes);
    }
    *answer = (weft_answer){0};
    weft_fail(&answer->diag, WEFT_ERR_DEVICE, "its process crashed");
    weft_child_stop(child);
}
