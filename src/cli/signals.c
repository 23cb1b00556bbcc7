#include "cli/signals.h"

#include "runtime/watch.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

enum { GRACE_MS = 400, GRACE_TO_SAVE_MS = 10000 };

/* A signal handler has nowhere else to look. */
static atomic_int caught, grace_ms = GRACE_MS;

int asks_to_stop(void *unused)
{
    (void)unused;
    return was_signalled();
}

bool was_signalled(void)
{
    return caught != 0;
}

void die_if_signalled(void)
{
    if (caught) {
        signal(caught, SIG_DFL);
        raise(caught);
    }
}

static void end_grace(int number)
{
    (void)number;
    die_if_signalled();
}

static void begin_grace(int number)
{
    if (!atomic_compare_exchange_strong(&caught, &(int){0}, number))
        return;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = end_grace}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {grace_ms / 1000, grace_ms % 1000 * 1000}}, NULL);
}

static void handle(int number, bool even_if_ignored)
{
    struct sigaction before;
    if (even_if_ignored || (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN))
        sigaction(number, &(struct sigaction){.sa_handler = begin_grace, .sa_flags = SA_RESTART}, NULL);
}

void catch_signals(void)
{
    static weft_watch watch = {.asks_to_stop = asks_to_stop};
    weft_set_thread_watch(&watch);
    handle(SIGINT, false);
    handle(SIGTERM, false);
    handle(SIGHUP, false);
}

void expect_signals(void)
{
    grace_ms = GRACE_TO_SAVE_MS;
    handle(SIGINT, true); /* A script's background job starts with it ignored. */
}
