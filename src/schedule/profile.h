/* What the proposals need to know of a stage, and the list that they go in. */
#ifndef WEFT_SCHEDULE_PROFILE_H
#define WEFT_SCHEDULE_PROFILE_H

#include "schedule/schedule.h"

typedef struct weft_proposal {
    weft_choice choice;
    double cost; /* Comparable only among the proposals for one stage. */
} weft_proposal;

typedef struct weft_profile {
    const weft_pipeline *pipeline;
    const weft_machine *machine;
    const weft_stage *stage;
    int64_t extents[WEFT_MAX_AXES]; /* 1 for the swept axis, and the serial one. */
    double points;
    const weft_expr *loop, *scan; /* The main loop, or NULL. */
    int64_t trips;                /* Of the main loop or the sweep, whichever is longer. */
    bool can_share, can_split;    /* Among a team; among blocks. */
    bool dense_in_loop;           /* Neighbouring steps read neighbouring elements of what is largest. */
    bool is_window;               /* So do neighbouring points: a filter slides over it. */
    bool is_heavy;                /* A point takes so many operations that memory is no limit. */
    bool adds, gathers, bends;    /* The last: a read is clamped, wrapped or mirrored. */
    int final_work;               /* Operations at each point outside the main loop. */
    int nodes;                    /* Operations and reads, in all. */
    int most_reads;               /* Of one array. */
    int dense_axis, other_axis;   /* Along which the stores are contiguous; and the reads, if that differs. Or -1. */
    int reused_axis;              /* Along which the main loop's points share the most, or -1. */
    int point_bytes;              /* The least that an access takes for a point. The parts of a pair come together. */
    int least_bytes, most_bytes;  /* Of an element in memory; of a value in arithmetic. */
    double traffic_bytes;         /* With each array moved once. */
    bool has_reuse;
    weft_side sides[WEFT_MAX_AXES]; /* If it has reuse. */
    weft_feeder *feed;
    WEFT_LIST(weft_proposal) proposals;
} weft_profile;

weft_profile weft_profile_stage(const weft_pipeline *p, const weft_stage *stage);
void weft_offer(weft_profile *s, const weft_choice *choice, double cost);
int weft_power_above(double n, int most); /* The least power of two from n on, but not past most. */
double weft_count_tiles(const weft_profile *s, const weft_choice *choice);
double weft_count_side(const weft_profile *s, weft_side side); /* Its points. */
/* Spreads points over one side's axes, so that the least is wasted at their ends. */
void weft_spread(const weft_profile *s, weft_side side, int points, int *tile);

enum { WEFT_KEPT_VARIANTS = 3 };
weft_choice weft_choice_for_kept(const weft_profile *s, int variant); /* kept.c */

void weft_propose_wavefronts(weft_profile *s); /* wavefront.c */
void weft_propose_products(weft_profile *s);   /* gpu_product.c */
void weft_propose_fusion(weft_profile *s);     /* gpu_wgmma.c */
void weft_propose_for_gpu(weft_profile *s);    /* gpu.c */
void weft_propose_for_cpu(weft_profile *s);    /* cpu.c */

#endif
