/* The command `weft probe`. */
#ifndef WEFT_CLI_PROBE_H
#define WEFT_CLI_PROBE_H

#include "cli/cli.h"

extern const command probe_command;

#endif
