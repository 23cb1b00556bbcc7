/* Ctrl-C, SIGTERM and SIGHUP. A command gets a moment to end its compiler and remove its files, and then dies of the
 * signal whatever it is doing. */
#ifndef WEFT_CLI_SIGNALS_H
#define WEFT_CLI_SIGNALS_H

#include <stdbool.h>

void catch_signals(void);
void expect_signals(void); /* From now on the command ends by itself on a signal, and has longer to save its result. */
bool was_signalled(void);
int asks_to_stop(void *unused); /* The same, as a callback. */
void die_if_signalled(void);

#endif
