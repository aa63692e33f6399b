/* Runs a pod's probes, and puts what they find in its notes. */
#pragma once

#include "node/pod/pods.h"

/* From now on these run, and no others. Each is a Probe as handler.h takes it, with its `kind`
 * (Startup, Liveness or Readiness) and its container's `name`, `id` and time of start, `since`. */
void probes_keep(struct pod_record *record, const json_t *wanted);
