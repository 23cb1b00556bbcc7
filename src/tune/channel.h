/* What the tuner and its child processes say to each other. Both ends are of one build, so structures travel as bytes.
 *
 * A child first gets a weft_briefing, and then orders; it answers each with a weft_answer. */
#ifndef WEFT_TUNE_CHANNEL_H
#define WEFT_TUNE_CHANNEL_H

#include "exec/step.h"
#include "runtime/watch.h"

#include <limits.h>

enum { WEFT_CHANNEL_FD = 100, WEFT_IMAGES_FD = 101, WEFT_ENTRY_BYTES = 96, WEFT_TICK_MS = 50 };

/* The `while` loops of a candidate and of the reference end after so many, whatever the data. */
enum { WEFT_TRIAL_ITERATIONS = 16 };

/* A parameter's memory, gaps and all. The file WEFT_IMAGES_FD holds it before the run, and has two slots for results.
 */
typedef struct weft_image {
    size_t bytes, before_at, after_at[2];
    size_t first_bytes; /* From its start to element [0, ..., 0]. */
    bool is_input, is_output, by_value;
    uint8_t poison[2]; /* By an order's is_baseline. */
    weft_number value, imaginary;
} weft_image;

typedef struct weft_briefing { /* If it runs, followed by the images once the inputs are in the file. */
    weft_device_spec device;
    int image_count;
    bool runs; /* Else it only compiles. */
    size_t file_bytes;
    char folder[PATH_MAX]; /* If not empty: for its temporary files, and those of what it runs. */
} weft_briefing;

typedef enum { WEFT_ORDER_COMPILE, WEFT_ORDER_TIME, WEFT_ORDER_RUN } weft_order_kind;

typedef struct weft_named_step {
    char entry[WEFT_ENTRY_BYTES];
    weft_step step;
} weft_named_step;

typedef struct weft_order { /* Followed by the source or the binary, and then the steps. */
    weft_order_kind kind;
    size_t payload_bytes, workspace_bytes;
    int step_count;
    bool has_faults;
    weft_timing_options timing; /* TIME */
    int slot;                   /* RUN */
    bool is_baseline;           /* RUN */
} weft_order;

typedef struct weft_answer { /* Followed by the binary, after a compilation. */
    weft_diag diag;
    weft_binary binary;
    weft_timing timing; /* After a run, the median is its time by the host's clock. */
    int32_t fault;
    bool lacks_device; /* The child could not open it. */
} weft_answer;

/* Each moves all the bytes, or returns false. */
bool weft_send(int channel, const void *bytes, size_t count, weft_watch *watch);
bool weft_receive(int channel, void *bytes, size_t count);

#endif
