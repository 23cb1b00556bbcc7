/* The experiments. Each fills in a finding's figures and meaning. */
#ifndef WEFT_PROBE_EXPERIMENTS_H
#define WEFT_PROBE_EXPERIMENTS_H

#include "probe/lab.h"
#include "probe/probe.h"

/* rates.c, for every target. */
typedef weft_status weft_rate_experiment(weft_context *context, weft_finding *finding, weft_diag *diag);
weft_rate_experiment weft_probe_bandwidth, weft_probe_arithmetic;

/* The rest are for CUDA, and leave a failure in the lab. */
typedef void weft_lab_experiment(weft_lab *lab, weft_finding *finding);
weft_lab_experiment weft_probe_copies, weft_probe_placement;                   /* host_memory.c */
weft_lab_experiment weft_probe_overlap, weft_probe_launches;                   /* streams.c */
weft_lab_experiment weft_probe_strides, weft_probe_banks, weft_probe_constant; /* access.c */
weft_lab_experiment weft_probe_divergence, weft_probe_occupancy;               /* warps.c */

#endif
