/* Experiments that measure a device, each with a line on what its figures mean. */
#ifndef WEFT_PROBE_PROBE_H
#define WEFT_PROBE_PROBE_H

#include "base/diag.h"

#include <weft/weft.h>

enum { WEFT_MAX_FIGURES = 8, WEFT_FIGURE_NAME_BYTES = 64, WEFT_MEANING_BYTES = 256 };

typedef struct weft_figure {
    char name[WEFT_FIGURE_NAME_BYTES];
    double value;
    const char *unit;
} weft_figure;

typedef struct weft_finding {
    const char *name, *title;
    weft_figure figures[WEFT_MAX_FIGURES];
    int figure_count;
    char meaning[WEFT_MEANING_BYTES];
    const char *fault; /* NULL, or why the experiment failed; it then has neither figures nor a meaning. */
} weft_finding;

typedef void weft_finding_callback(void *data, const weft_finding *finding); /* The finding lasts for the call. */

/* Runs the experiments that suit the context's device, which must not be the interpreter. One that fails does not stop
 * the others; the result is then the first failure. */
weft_status weft_probe(weft_context *context, weft_finding_callback *report, void *data, weft_diag *diag);

/* For the experiments. weft_add_figure returns the value. */
double weft_add_figure(weft_finding *finding, double value, const char *unit, const char *format, ...)
    WEFT_PRINTF(4, 5);
void weft_set_meaning(weft_finding *finding, const char *format, ...) WEFT_PRINTF(2, 3);

#endif
