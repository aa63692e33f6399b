/* The text of /metrics/resource, which metrics-server reads. */
#pragma once

#include "base/json.h"

/* From the machine's stats (machine_stats.h) and the reply to ListContainerStats, which may be
 * NULL. `started` has the start of each running container, by ID and in nanoseconds. */
const char *usage_report(const json_t *machine, const json_t *stats, const json_t *started);
