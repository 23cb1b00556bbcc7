/* The kernels for the CPU, as the table that the build names in BWC_TABLE. */
#include "bwc/engine.h"
#include "bwc/kernels/entries.h"

#define HOST_ENTRY(enumerator, function, job_type, member)                                                   \
    static void run_##function(const void *given, const bwc_tables *tables, i64 first, i64 end)              \
    {                                                                                                        \
        const job_type job = *(const job_type *)given; /* A copy, which no store can be feared to change. */ \
        for (i64 item = first; item < end; item++)                                                           \
            for (int lane = 0; lane < BWC_TEAM; lane++)                                                      \
                function(&job, item, (bwc_team){lane, &tables->member});                                     \
    }
BWC_OWN_KERNELS(HOST_ENTRY)

#if BWC_TEAM > 1
#define WIDE_ENTRY(enumerator, function, job_type, member)                                    \
    static void run_##function(const void *job, const bwc_tables *tables, i64 first, i64 end) \
    {                                                                                         \
        (void)tables;                                                                         \
        for (i64 item = first; item < end; item++)                                            \
            function(job, item);                                                              \
    }
BWC_WIDE_KERNELS(WIDE_ENTRY)
#define HOST_KERNELS(X) BWC_OWN_KERNELS(X) BWC_WIDE_KERNELS(X)
#else
#define HOST_KERNELS BWC_OWN_KERNELS
#endif

#define TABLE_ROW(enumerator, function, job_type, member) [enumerator] = run_##function,
const bwc_host_kernels BWC_TABLE = {BWC_TEAM, {HOST_KERNELS(TABLE_ROW)}};
