/* Keeps a Kubernetes program inside the limits of the cgroup that it shares with sublet. */
#pragma once

#include "base/cgroup_limits.h"
#include "base/json.h"

/* "NAME=VALUE" for each of Go's settings that a Kubernetes program should have, unless the
 * environment has it already. `cpus` is how many the process may run on. */
json_t *go_settings(struct cgroup_limits limits, int64_t cpus);
/* Likewise for this process. */
json_t *go_settings_own(void);
