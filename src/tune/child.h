/* The tuner's side of a child process. */
#ifndef WEFT_TUNE_CHILD_H
#define WEFT_TUNE_CHILD_H

#include "tune/scratch.h"

#include <sys/types.h>

typedef struct weft_child { /* Starts as {0}. */
    pid_t pid;              /* 0 unless it is alive. */
    int channel;
} weft_child;

/* With NULL scratch buffers it only compiles. Else it opens the device, and waits to be shown their filled images. */
weft_status weft_child_start(weft_child *child, const weft_device *device, const weft_scratch *scratch,
                             const char *folder, weft_diag *diag);
void weft_child_show_images(const weft_child *child, const weft_scratch *scratch);
/* Both end it at once, with whatever it has started, and accept one that is not alive. The second also waits. */
void weft_child_kill(const weft_child *child);
void weft_child_stop(weft_child *child);

bool weft_child_order(const weft_child *child, const weft_order *order, const void *payload,
                      const weft_named_step *steps, weft_watch *watch);
/* If it has died, the answer says so, and it is stopped. The caller frees the answer's binary. */
void weft_child_answer(weft_child *child, weft_answer *answer);

#endif
