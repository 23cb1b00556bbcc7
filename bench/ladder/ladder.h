/* Runs one kernel of linalg.weft under a series of schedules, each verified before it is timed. */
#ifndef WEFT_BENCH_LADDER_LADDER_H
#define WEFT_BENCH_LADDER_LADDER_H

#include "base/arena.h"

#include <weft/weft.h>

enum { MAX_ARGUMENTS = 5, MAX_SIZES = 8, EXIT_USAGE = 2 };

typedef struct result {
    int number;
    const char *name, *shape; /* shape is "blockDim(32,8)", or "". */
    double microseconds, gflops, gbytes_per_s;
} result;

typedef struct ladder {
    /* Set by the runner. */
    const char *command, *usage, *kernel, *folder;
    int least_sizes, most_sizes;
    const char *const *size_names; /* Up to a NULL. A lone one takes the product of all the sizes. */
    const double *scalars;
    bool shows_bandwidth, tunes;
    /* NULL, or runs the vendor's rung, on the arguments of the current kernel. */
    void (*run_peer)(struct ladder *l);

    /* From the command line. */
    int64_t iterations, sizes[MAX_SIZES];
    int size_count, only;
    const char *target, *type, *print, *csv, *json, *svg;
    unsigned math;
    double budget;

    weft_arena *arena;
    const char *size_text;
    weft_context *context;
    weft_kernel *current;
    weft_argument arguments[MAX_ARGUMENTS];
    void *inputs[MAX_ARGUMENTS]; /* On the host, as they were before any run. */
    weft_call call;
    weft_description plan;
    WEFT_LIST(result) results;
    int failures;
} ladder;

int climb(ladder *l, char **words); /* The whole program; returns its exit status. */

/* For the peer's rung. Each throws. */
void require(ladder *l, weft_status status, const weft_diag *diag);
void restore_inputs(ladder *l);
void time_rung(ladder *l, result rung, void (*launch)(ladder *, void *), void *data);
void skip_rung(const result *rung, const char *reason);

void parse_options(ladder *l, char **words); /* Throws WEFT_ERR_ARGUMENT. */
void print_result(const ladder *l, const result *rung);
void save_reports(ladder *l);

#endif
