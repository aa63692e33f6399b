/* What the tenant's containers use: from the host's metrics API, or else from its kubelets.
 * It is read only on demand, once for everyone who asks, and forgotten when nobody does. */
#pragma once

#include "controllers/controllers.h"

struct usage;

/* It belongs to the executor. Without a `tenant`, only containers can be asked about. */
struct usage *usage_start(const struct controllers *controllers);

/* True if the last reading is younger than `max_age`. Otherwise `key` is queued after the next. */
bool usage_await(struct usage *usage, int64_t max_age, struct reconciler *reconciler,
                 const char *key);
/* Whether CPU figures are missing because reading has only just begun. */
bool usage_is_warming_up(const struct usage *usage);
/* Why the last reading failed, in words fit for the tenant; or NULL. */
const char *usage_error(const struct usage *usage);
/* The tenant's pod at `key` as a PodMetrics, or NULL. Kubelets give CPU from the second reading. */
json_t *usage_of_pod(const struct usage *usage, const char *key);
/* Names a container of the tenant's pod at `key`, in scratch memory. */
const char *usage_container_key(const struct usage *usage, const char *key, const char *container);
/* Its use of "cpu" or "memory" in thousandths, or -1. */
int64_t usage_of_container(const struct usage *usage, const char *container_key,
                           const char *resource);
