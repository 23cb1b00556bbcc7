/* What the proposals for a GPU's stages share, where memory bounds those. Their costs only rank them, after those of
 * products. */
#ifndef WEFT_SCHEDULE_GPU_BLOCK_H
#define WEFT_SCHEDULE_GPU_BLOCK_H

#include "schedule/profile.h"
#include "stage/keyed.h"

enum {
    RUN_BYTES = 16,
    WARP_THREADS = 32,
    THREADS_TO_FILL_A_UNIT = 1024,
    WALKING_THREADS = 256, /* Of a multiprocessor. With registers for no more, a step's loads all go ahead together. */
    MOST_UNROLLED_STEPS = 32,
    MOST_LOOP_POINTS = 16,
    WIDE_STENCIL_READS = 16,
    MOST_UNROLLED_NODES = 2000,
    LONG_LOOP_STEPS = 1024
};

#define AFTER_PRODUCTS 1e30

/* ---- gpu_block.c ---- */

double weft_count_unrolled_nodes(const weft_profile *s, const weft_choice *c);
/* A long body has work enough in flight without copies, which would only cost registers and time to compile. */
void weft_offer_within_size(weft_profile *s, const weft_choice *choice);
/* The widest run that the extent keeps aligned. A lone axis may have a ragged end, which peeling takes care of. */
int weft_run_along(const weft_profile *s, int64_t extent, bool is_lone);
void weft_set_axis(weft_choice *c, int axis, int threads, int vector, int repeats);
int weft_threads_across(double runs, int most);
/* Gives the threads that are left to the axes that have none yet, the last one first. */
void weft_fill_block(const weft_profile *s, weft_choice *c, int threads);
void weft_split_to_fill(const weft_profile *s, weft_choice *c, double waves);

/* ---- gpu_team.c ---- */

/* Each thread takes all of a few points, such as the moments of a set of particles, and a team shares their steps. */
void weft_propose_all_points(weft_profile *s, int threads);
/* A thread takes all of a short last axis, such as the components of a force, whose points share most of each step. */
void weft_propose_bundle(weft_profile *s, int threads);
/* A team shares each reduction, each of its threads with this many runs in flight. */
void weft_propose_team(weft_profile *s, int threads, int runs, int rows);
/* A row that is too long for a block's registers stays in those of a cluster. Few rows also reach more multiprocessors
 * so. */
void weft_propose_cluster(weft_profile *s, int threads, int runs);
/* The members of a team share out the states of a scan, until there are threads enough. */
void weft_propose_states(weft_profile *s, int threads, double fill);
void weft_propose_keyed(weft_profile *s, weft_keyed keyed, int threads);

/* ---- gpu_stencil.c ---- */

/* For a stage with points enough to fill the device. `is_nested` says that one of its loops holds another. */
void weft_propose_stencils(weft_profile *s, int threads, bool wants_team, bool is_nested);

#endif
