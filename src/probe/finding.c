#include "probe/probe.h"

#include <assert.h>
#include <stdio.h>

double weft_add_figure(weft_finding *finding, double value, const char *unit, const char *format, ...)
{
    assert(finding->figure_count < WEFT_MAX_FIGURES);
    weft_figure *figure = &finding->figures[finding->figure_count++];
    *figure = (weft_figure){.value = value, .unit = unit};
    va_list args;
    va_start(args, format);
    vsnprintf(figure->name, sizeof figure->name, format, args);
    va_end(args);
    return value;
}

void weft_set_meaning(weft_finding *finding, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(finding->meaning, sizeof finding->meaning, format, args);
    va_end(args);
}
