/* The fields of a stage's line in a schedule's text. */
#ifndef WEFT_SCHEDULE_FIELDS_H
#define WEFT_SCHEDULE_FIELDS_H

#include "schedule/schedule.h"

typedef struct weft_schedule_line {
    int number;
    weft_strings words;
} weft_schedule_line;

#define WEFT_REFUSE_LINE(arena, line, format, ...) \
    weft_throw(arena, WEFT_ERR_SCHEDULE, "schedule, line %d: " format, line, __VA_ARGS__)

void weft_put_fields(weft_text *text, const weft_stage *stage, const weft_choice *choice);
/* The line's words are all fields. Version 2 refuses one that does not apply to the stage, and version 1 drops it. */
weft_choice weft_parse_fields(const weft_pipeline *p, const weft_stage *stage, weft_schedule_line line, int version);

#endif
