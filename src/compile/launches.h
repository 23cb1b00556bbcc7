/* From stages and their choices to functions. */
#ifndef WEFT_COMPILE_LAUNCHES_H
#define WEFT_COMPILE_LAUNCHES_H

#include "compile/choose.h"
#include "lower/lower.h"

typedef struct weft_built_launch {
    int stage_number;
    const weft_stage *stage; /* After any repacking and splitting. */
    weft_choice choice;
    weft_lowered lowered;
} weft_built_launch;

typedef struct weft_build {
    const weft_pipeline *pipeline;
    const weft_choice *choices; /* By stage. */
    weft_stagings tried;        /* Empty if a schedule was given. */
    weft_unit unit;
    WEFT_LIST(weft_built_launch) launches;
} weft_build;

/* Each appends the launches of one stage. The first throws if the choice is illegal, and the second says so. */
void weft_build_stage(weft_build *build, int number, const weft_stage *stage, weft_choice *choice);
bool weft_try_stage(weft_build *build, int number, const weft_stage *stage, weft_choice *choice);
weft_choice weft_build_default(weft_build *build, int number, const weft_stage *stage);
bool weft_is_legal(const weft_pipeline *p, int stage, weft_choice *choice); /* Settles the choice. */
weft_feeder weft_feed_wgmma;                                                /* feed.c */

/* As the pipeline has it. */
static inline const weft_stage *weft_stage_of(const weft_build *build, const weft_built_launch *launch)
{
    return build->pipeline->stages.items[launch->stage_number];
}

/* regions.c. The first comes before the launches have their arguments, and the second after. */
void weft_pass_turns(const weft_build *build);
void weft_list_regions(const weft_build *build, weft_plan_launch *launches, weft_plan *plan);
const char *weft_explain_regions(const weft_build *build, const weft_plan *plan);

/* workspace.c: gives the launches their arguments, and returns the workspace's bytes. */
const weft_expr *weft_place_temporaries(const weft_build *build, weft_plan_launch *launches);

const char *weft_explain_build(const weft_build *build, const weft_plan *plan);
const char *weft_remark_on_build(const weft_build *build);

#endif
