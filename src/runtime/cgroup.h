/* The limits that a container or a batch system sets on the process: the least of its cgroup's and all its ancestors',
 * in version 1 and in version 2. */
#ifndef WEFT_RUNTIME_CGROUP_H
#define WEFT_RUNTIME_CGROUP_H

#include <stdint.h>

typedef struct weft_cgroup_limits { /* INT64_MAX where there is none. */
    int64_t cpus, memory_bytes;
} weft_cgroup_limits;

weft_cgroup_limits weft_read_cgroups(const char *process_folder); /* "/proc/self". */

#endif
