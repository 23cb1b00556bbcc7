/* Rate control over all the cuts of all blocks. The bytes of each slope tell about where a budget ends. Only the cuts
 * near that slope are listed, with each block's last that is surely steep enough. */
#ifndef WEFT_BWC_KERNELS_CUTS_H
#define WEFT_BWC_KERNELS_CUTS_H

#include "bwc/kernels/block_jobs.h"

/* The bytes must be 0. */
BWC_INLINE void tally_cuts(const bwc_cut_job *job, i64 item, bwc_team team)
{
    i64 end = BWC_MIN((item + 1) * BWC_CUT_ITEM_BLOCKS, job->count);
    for (i64 index = item * BWC_CUT_ITEM_BLOCKS + team.lane; index < end; index += BWC_TEAM) {
        const bwc_block *block = &job->blocks[index];
        bwc_cut last = {0, 0, 0};
        for (int pass = 0; pass < block->passes; pass++) {
            bwc_cut cut = job->cuts[block->cut_at + pass];
            if (!cut.slope)
                continue;
            BWC_ATOMIC_ADD(&job->bytes[cut.slope / BWC_SLOPES_IN_A_BIN], (u64)bwc_cost_of_cut(last, cut));
            last = cut;
        }
    }
}

/* The count of listed cuts must be 0. Blocks come in any order. */
BWC_INLINE void list_cuts(const bwc_cut_job *job, i64 item, bwc_team team)
{
    i64 end = BWC_MIN((item + 1) * BWC_CUT_ITEM_BLOCKS, job->count);
    for (i64 index = item * BWC_CUT_ITEM_BLOCKS + team.lane; index < end; index += BWC_TEAM) {
        const bwc_cut *cuts = job->cuts + job->blocks[index].cut_at;
        int first = 0, passes = job->blocks[index].passes;
        bwc_cut_run run = {0, 0};
        for (int pass = 0; pass < passes; pass++) {
            bool is_sure = cuts[pass].slope >= job->sure_slope;
            first = is_sure ? pass : first;
            run.count = is_sure ? 1 : run.count + (cuts[pass].slope >= job->least_slope);
        }
        run.at = BWC_ATOMIC_ADD(job->listed_count, run.count);
        job->runs[index] = run;
        for (int pass = first; pass < passes; pass++)
            if (cuts[pass].slope >= job->least_slope)
                job->listed[run.at++] = cuts[pass];
    }
}

#endif
