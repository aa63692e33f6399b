/* The addresses that are the host's, and so closed to a tenant's pods. */
#pragma once

#include "sync/syncer.h"

/* isolation.network.blocked, and those of the host's Services, nodes and pods that are public, as
 * far as sublet sees them. Masked, and none is inside an earlier one. */
json_t *host_ranges_blocked(const struct syncer *syncer);
/* Some plugins fail a whole policy for an IPv6 range on a host without IPv6. IPv4 always counts,
 * since pods that have only IPv6 may still reach out by it. */
bool host_ranges_has_family(const struct syncer *syncer, const char *range);

/* Logs a warning, once, when a host's pod has a public address that isolation.network.blocked
 * lacks. */
void host_ranges_check_pod(const json_t *config, struct span pod);

/* `trigger` should ask `host_ranges_changed`. */
void host_ranges_watch(struct reconciler *reconciler, const struct syncer *syncer,
                       trigger_fn *trigger);
/* Of a change to one of the host's pods or Nodes. */
bool host_ranges_changed(const json_t *config, struct cache_event *event);
