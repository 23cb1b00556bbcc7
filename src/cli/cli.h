/* The command line, parsed, and what the commands share. */
#ifndef WEFT_CLI_CLI_H
#define WEFT_CLI_CLI_H

#include "base/diag.h"

#include <stdbool.h>
#include <stdio.h>
#include <weft/weft.h>

enum { EXIT_RUN_FAILED = 1, EXIT_BAD_CALL = 2, EXIT_NOT_VERIFIED = 3 };

/* Each command's bit, for saying which of them take an option. */
enum { RUN = 1, TUNE = 2, BENCH = 4, EMIT = 8, EXPLAIN = 16, CHECK = 32, DEVICES = 64, PROBE = 128, GRAD = 256 };

#define EMIT_FORMS "cuda, hip, opencl, c, ptx, mdh, mlir, llvm, triton, lean or verilog"

typedef struct assignment { /* NAME=VALUE. The name of an -o without one is NULL. */
    const char *name, *value;
} assignment;

typedef struct assignments {
    assignment items[WEFT_MAX_PARAMS];
    int count;
} assignments;

typedef struct invocation {
    unsigned command; /* Its bit. */
    const char *file, *kernel;
    assignments inputs, outputs;
    weft_options *options; /* With all that the flags say. */
    const char *target, *arch, *form, *pass, *name, *output_path, *ptx_path, *plot_path, *wrt, *saved_type;
    unsigned math, flags;
    int threads, compilers, lanes, max_iterations;
    uint64_t seed;
    double seconds;
    bool help, random, check, json, verbose, no_roofline, mdh;
} invocation;

/* How a command ended. */
typedef struct failure {
    weft_diag diag;
    bool was_running;         /* The call and its inputs had been accepted. */
    bool has_answered_signal; /* It took any signal as the end of its search, and gave its result. */
} failure;

struct job;

typedef struct command {
    const char *name;
    unsigned bit;
    const char *synopsis, *summary, *details;
    weft_status (*perform)(struct job *work, const invocation *call,
                           failure *why); /* The job is empty, and is closed afterwards. */
} command;

extern const command run_command, tune_command, bench_command, emit_command, explain_command, grad_command,
    check_command, devices_command;

/* Takes the words after the command's name, up to a NULL, and cuts some in two. The caller destroys call->options, even
 * after a failure. */
weft_status parse_invocation(const command *chosen, char **words, invocation *call, weft_diag *diag);
void print_help(const command *chosen);

#endif
