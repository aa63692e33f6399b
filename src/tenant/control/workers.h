/* Starts and stops the tenant's reconcilers. */
#pragma once

#include "tenant/control/workers_state.h"

/* Two steps. The first starts to watch the host; the second lasts while the tenant is awake. */
bool workers_prepare(struct tenant *tenant, struct err *err);
void workers_free(struct tenant *tenant);
bool workers_start(struct tenant *tenant, struct err *err);
void workers_stop(struct tenant *tenant);

/* In place of the second, for a tenant with private nodes. Such a tenant is its own host, and its
 * syncer only holds what the parts share. */
bool workers_start_private(struct tenant *tenant, struct err *err);
void workers_stop_private(struct tenant *tenant);

/* Calls `notify` once, when the host next changes in a way that concerns the tenant. */
void workers_watch_host(struct tenant *tenant, void (*notify)(struct tenant *tenant));
/* Once they have stopped: calls `notify` if usage would change an autoscaler's answer. */
void workers_watch_usage(struct tenant *tenant, void (*notify)(void *tenant));
/* The key of the tenant's pod that has this address, or NULL. */
const char *workers_pod_at(const struct tenant *tenant, const char *ip);
