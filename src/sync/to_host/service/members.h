/* The processes that serve a tenant. Each replica renews a Lease on the host that says where it
 * listens, and the leader deletes one that falls silent. */
#pragma once

#include "sync/syncer.h"
#include "sync/to_host/service/network.h"

/* For the replica's own Lease. */
const char *members_lease_name(const char *tenant, const struct host_network *network);
const char *members_identity(const struct host_network *network);

/* Those that pods can reach, this one included: [{address, apiPort, dnsPort, id}], sorted. */
json_t *members_list(const struct syncer *syncer);

/* These do nothing without replicas. `trigger` should ask `members_changed`. */
void members_start(struct syncer *syncer);
void members_watch(struct reconciler *reconciler, const struct syncer *syncer, trigger_fn *trigger);
bool members_changed(const struct cache_event *event);
