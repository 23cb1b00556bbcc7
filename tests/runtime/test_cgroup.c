/* Limits, from imitations of /proc/self and of the cgroup file systems. */
#include "base/arena.h"
#include "runtime/cgroup.h"
#include "support/scratch.h"

#include <sys/stat.h>

#define UNIFIED "35 24 0:30 / sys rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
#define LEGACY                                                         \
    "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"                            \
    "36 24 0:31 / sys/cpuset rw - cgroup cgroup rw,cpuset\n"           \
    "37 24 0:32 / sys/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" \
    "38 24 0:33 / sys/memory rw shared:3 - cgroup cgroup rw,memory\n"  \
    "39 24 0:34 / sys/unified rw - cgroup2 cgroup2 rw\n"

static const struct {
    const char *name, *groups, *mounts;
    const char *files[6][2];
    int64_t cpus, memory_bytes;
} cases[] = {
    {"a job's limits hold for its task",
     "0::/slurm/job_7/task_0\n",
     UNIFIED,
     {{"sys/slurm/cpu.max", "800000 100000\n"},
      {"sys/slurm/job_7/cpu.max", "250000 100000\n"},
      {"sys/slurm/job_7/memory.max", "4096\n"},
      {"sys/slurm/job_7/task_0/cpu.max", "max 100000\n"},
      {"sys/slurm/job_7/task_0/memory.max", "8192\n"},
      {"sys/slurm/job_8/cpu.max", "100000 100000\n"}},
     3,
     4096},
    {"a container with its own namespace",
     "0::/\n",
     UNIFIED,
     {{"sys/cpu.max", "50000 100000\n"}, {"sys/memory.max", "max\n"}},
     1,
     INT64_MAX},
    {"version 1, with another cgroup for each controller",
     "5:cpuset:/other\n4:cpu,cpuacct:/job:1/step\n3:memory:/user/job\n0::/\n",
     LEGACY,
     {{"sys/cpu,cpuacct/job:1/cpu.cfs_quota_us", "200000\n"},
      {"sys/cpu,cpuacct/job:1/cpu.cfs_period_us", "50000\n"},
      {"sys/cpu,cpuacct/job:1/step/cpu.cfs_quota_us", "-1\n"},
      {"sys/memory/user/memory.limit_in_bytes", "1024\n"},
      {"sys/memory/user/job/memory.limit_in_bytes", "9223372036854771712\n"}},
     4,
     1024},
    {"a container that has a part of the tree mounted",
     "4:memory:/a\\x2db/inner\n",
     "38 24 0:33 /a\\134x2db my\\040sys ro - cgroup cgroup rw,memory\n"
     "39 24 0:33 /a elsewhere ro - cgroup cgroup rw,memory\n",
     {{"my sys/memory.limit_in_bytes", "4096\n"},
      {"my sys/inner/memory.limit_in_bytes", "2048\n"},
      {"elsewhere/memory.limit_in_bytes", "1\n"}},
     INT64_MAX,
     2048},
    {"files that make no sense", "0:\n\n:", " - cgroup2 \n - cgroup", {{NULL}}, INT64_MAX, INT64_MAX},
};

static void put_below_folders(const char *path, const char *text)
{
    char *copy = strdup(path);
    for (char *slash = copy; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(copy, S_IRWXU);
    }
    free(copy);
    put_text(path, text);
}

static void the_least_limit_of_all_ancestors_holds(void **state)
{
    (void)state;
    for (int k = 0; k < WEFT_COUNT(cases); k++) {
        assert_true(mkdir(cases[k].name, S_IRWXU) == 0 && chdir(cases[k].name) == 0);
        put_text("cgroup", cases[k].groups);
        put_text("mountinfo", cases[k].mounts);
        for (int file = 0; file < WEFT_COUNT(cases[k].files) && cases[k].files[file][0]; file++)
            put_below_folders(cases[k].files[file][0], cases[k].files[file][1]);
        weft_cgroup_limits limits = weft_read_cgroups(".");
        if (limits.cpus != cases[k].cpus || limits.memory_bytes != cases[k].memory_bytes)
            fail_msg("%s: %lld CPUs and %lld bytes", cases[k].name, (long long)limits.cpus,
                     (long long)limits.memory_bytes);
        assert_int_equal(chdir(".."), 0);
    }
    assert_true(weft_read_cgroups("nowhere").cpus == INT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(the_least_limit_of_all_ancestors_holds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
