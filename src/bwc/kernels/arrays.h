/* The steps of a prefix sum and of a merge sort. */
#ifndef WEFT_BWC_KERNELS_ARRAYS_H
#define WEFT_BWC_KERNELS_ARRAYS_H

#include "bwc/kernels/jobs.h"

/* A lane has BWC_SCAN_RUN numbers, and one of `sums`. */
BWC_INLINE void sum_runs(const bwc_scan_job *job, i64 item, bwc_team team)
{
    i64 run = item * BWC_TEAM + team.lane, end = BWC_MIN((run + 1) * BWC_SCAN_RUN, job->count);
    u64 sum = 0;
    BWC_INDEPENDENT
    for (i64 k = run * BWC_SCAN_RUN; k < end; k++)
        sum += job->numbers[k];
    if (run * BWC_SCAN_RUN < end)
        job->sums[run] = sum;
}

/* By now `sums` has that of all earlier runs. */
BWC_INLINE void scan_runs(const bwc_scan_job *job, i64 item, bwc_team team)
{
    i64 run = item * BWC_TEAM + team.lane, end = BWC_MIN((run + 1) * BWC_SCAN_RUN, job->count);
    u64 sum = run && run * BWC_SCAN_RUN < end ? job->sums[run] : 0;
    for (i64 k = run * BWC_SCAN_RUN; k < end; k++) {
        u64 number = job->numbers[k];
        job->numbers[k] = sum;
        sum += number;
    }
}

/* Of ascending numbers, how many are below the limit. */
BWC_INLINE i64 count_below(const u64 *numbers, i64 count, u64 limit)
{
    i64 low = 0;
    while (count > 0) {
        i64 half = count / 2;
        low += numbers[low + half] < limit ? count - half : 0;
        count = half;
    }
    return low;
}

/* A key moves up by as many places as the other run of its pair has smaller keys. */
BWC_INLINE void merge_runs(const bwc_merge_job *job, i64 item, bwc_team team)
{
    i64 end = BWC_MIN((item + 1) * BWC_MERGE_ITEM, job->count), run = job->run;
    for (i64 k = item * BWC_MERGE_ITEM + team.lane; k < end; k += BWC_TEAM) {
        i64 other = BWC_MIN((k ^ run) & -run, job->count);
        job->to[(k & ~run) + count_below(job->from + other, BWC_MIN(run, job->count - other), job->from[k])] =
            job->from[k];
    }
}

#endif
