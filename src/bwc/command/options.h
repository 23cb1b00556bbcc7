/* The command line of bwc. */
#ifndef WEFT_BWC_COMMAND_OPTIONS_H
#define WEFT_BWC_COMMAND_OPTIONS_H

#include "base/arena.h"

#include <weft/bwc.h>

typedef struct bwc_options {
    int mode; /* The letter of its option; also 'h' and 'V', for help and the version. */
    const char *input, *reference, *target;
    const char *output;
    bool may_replace, is_verbose;
    int threads;
    weft_bwc_field field; /* What is said of the input, or of the reference. */
    weft_bwc_settings settings;
    weft_bwc_selection selection;
    double rates[WEFT_BWC_MAX_LAYERS];
} bwc_options;

extern const char bwc_usage[];

void bwc_parse_options(weft_arena *arena, int argc, char **argv, bwc_options *options); /* Throws on any misuse. */

#endif
