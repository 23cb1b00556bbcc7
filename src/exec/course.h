/* One call's way through a list of steps. */
#ifndef WEFT_EXEC_COURSE_H
#define WEFT_EXEC_COURSE_H

#include "exec/step.h"

typedef struct weft_swap {
    void *places[2];
    int position; /* Of a step that copies between them. */
} weft_swap;

typedef struct weft_course {
    const weft_step_list *list;
    const weft_exec_call *call;
    weft_diag *diag;
    int64_t slab, turns[WEFT_MAX_NESTING];
    int64_t iterations; /* Of the `while` loops in the outermost region at hand. */
    int swap_count;
    weft_swap swaps[WEFT_MOST_SWAPS]; /* Those that are in force, the oldest first. */
    struct weft_recording *recording; /* NULL, or what takes the launches in place of the stream. */
    weft_step room;
} weft_course;

/* step.c */
void *weft_step_address(const weft_step_arg *arg, const weft_exec_call *call); /* Before any swap. */
weft_status weft_step_launch(weft_course *c, weft_loaded_step *loaded, const weft_step *step);

/* course.c. A depth is that of the regions that may start among the steps. */
weft_status weft_run_range(weft_course *c, int first, int end, int depth);
weft_status weft_undo_swaps(weft_course *c, int kept); /* All but the first so many, each with its copy. */

/* graphs.c. The first sets `is_done` unless the host has to steer the outermost region itself. */
weft_status weft_run_as_graph(weft_course *c, int first, const weft_step_region *region, bool *is_done);
weft_status weft_record_region(weft_course *c, int first, const weft_step_region *region, int depth);
weft_status weft_record_launch(weft_course *c, const weft_entry *entry, const weft_launch *launch);

#endif
