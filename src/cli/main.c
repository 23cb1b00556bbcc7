#include "base/arena.h"
#include "cli/job.h"
#include "cli/probe.h"
#include "cli/signals.h"

#include <errno.h>
#include <string.h>

static const command *const commands[] = {&run_command,   &tune_command,    &bench_command,
                                          &emit_command,  &explain_command, &grad_command,
                                          &check_command, &devices_command, &probe_command};

static void print_overview(FILE *to)
{
    fputs("Weft turns index notation into checked, tuned kernels for GPUs and CPUs.\n\n"
          "Usage: weft COMMAND [ARGUMENT]...\n\nCommands:\n",
          to);
    for (int k = 0; k < WEFT_COUNT(commands); k++)
        fprintf(to, "  %-9s%s\n", commands[k]->name, commands[k]->summary);
    fputs("\n`weft COMMAND --help` lists a command's options, and `weft --version` prints the version.\n"
          "The exit status is 1 if a run or its check failed, 2 for a fault in the call, the program or an input,\n"
          "and 3 if a check found nothing wrong but could not verify the result.\n",
          to);
}

static int exit_status(weft_status status, const failure *why)
{
    switch (status) {
    case WEFT_OK: return 0;
    case WEFT_ERR_DEVICE:
    case WEFT_ERR_BOUNDS:
    case WEFT_ERR_CHECK: return EXIT_RUN_FAILED;
    case WEFT_ERR_UNVERIFIED: return EXIT_NOT_VERIFIED;
    case WEFT_ERR_MEMORY:
    case WEFT_ERR_FILE: return why->was_running ? EXIT_RUN_FAILED : EXIT_BAD_CALL;
    default: return EXIT_BAD_CALL;
    }
}

static weft_status perform(const command *chosen, char **words, failure *why)
{
    invocation call;
    job work = {0};
    weft_status status = parse_invocation(chosen, words, &call, &why->diag);
    if (!status && call.help)
        print_help(chosen);
    else if (!status && call.pass && !call.form)
        status = job_dump(&work, &call, &why->diag);
    else if (!status)
        status = chosen->perform(&work, &call, why);
    job_close(&work);
    weft_options_destroy(call.options);
    return status;
}

static weft_status dispatch(char **words, failure *why)
{
    bool asks_help = !strcmp(words[0], "--help") || !strcmp(words[0], "-h") || !strcmp(words[0], "help");
    const char *name = asks_help && words[1] ? words[1] : words[0];
    for (int k = 0; k < WEFT_COUNT(commands); k++) {
        if (strcmp(name, commands[k]->name) != 0)
            continue;
        if (!asks_help)
            return perform(commands[k], words + 1, why);
        print_help(commands[k]);
        return WEFT_OK;
    }
    if (asks_help && !words[1])
        print_overview(stdout);
    else if (strcmp(name, "--version") == 0)
        printf("weft %s\n", weft_version());
    else
        return weft_fail(&why->diag, WEFT_ERR_ARGUMENT, "unknown command '%s'; `weft --help` lists the commands", name);
    return WEFT_OK;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_BAD_CALL;
    }
    failure why = {0};
    catch_signals();
    weft_status status = dispatch(argv + 1, &why);
    if (!why.has_answered_signal)
        die_if_signalled();
    if ((fflush(stdout) || ferror(stdout)) && (!status || status == WEFT_ERR_UNVERIFIED)) {
        why.was_running = true;
        status = weft_fail(&why.diag, WEFT_ERR_FILE, "cannot write to standard output: %s", strerror(errno));
    }
    if (status && status != WEFT_ERR_UNVERIFIED) /* That is part of the command's result. */
        fprintf(stderr, "%s%s\n", why.diag.line ? "" : "weft: error: ", why.diag.message);
    return exit_status(status, &why);
}
