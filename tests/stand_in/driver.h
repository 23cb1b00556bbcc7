/* The parts of the stand-in for CUDA's driver API and HIP's module API. */
#ifndef WEFT_TESTS_STAND_IN_DRIVER_H
#define WEFT_TESTS_STAND_IN_DRIVER_H

#include "common.h"

enum { /* CUresult. HIP has the same numbers, but for the one of a busy device. */
       INVALID_VALUE = 1,
       OUT_OF_MEMORY = 2,
       NOT_INITIALIZED = 3,
       DEVICE_UNAVAILABLE = 46,
       NO_DEVICE = 100,
       INVALID_IMAGE = 200,
       INVALID_CONTEXT = 201,
       NO_BINARY_FOR_GPU = 209,
       UNSUPPORTED_PTX_VERSION = 222,
       NOT_FOUND = 500,
       NOT_READY = 600,
       LAUNCH_FAILED = 719,
       DRIVER_MISMATCH = 803
};

const char *device_arch(void);
int warp_lanes(void);
int driver_version(void); /* 1202 for 12.2. */

/* Opens each function that needs a context: records the call, and returns if it cannot be made. */
#define ENTER(detail)                                  \
    do {                                               \
        int refusal = check_context(__func__, detail); \
        if (refusal)                                   \
            return refusal;                            \
    } while (0)
int check_context(const char *function, const char *detail);

int finish_queue(void); /* Runs the launches that wait. */
void *keep_launch(void *kernel, unsigned blocks, unsigned threads,
                  void *const *args);  /* With copies of its arguments. */
int repeat_launch(const void *launch); /* At once. */
void drop_launch(void *launch);
/* In a thread of its own, after the queue. Whatever comes next waits for it. */
int start_work(void (*work)(void *), void *data);
void forbid_in_capture(const char *function);

#endif
