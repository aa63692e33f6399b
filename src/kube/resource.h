/* Kinds of object, and their URLs. */
#pragma once

#include <stdbool.h>

struct resource {
    const char *api_version, *kind, *plural;
    bool namespaced;
};

extern const struct resource RES_CONFIG_MAPS, RES_ENDPOINTS, RES_EVENTS, RES_NAMESPACES, RES_NODES,
    RES_CLAIMS, RES_VOLUMES, RES_PODS, RES_REPLICATION_CONTROLLERS, RES_RESOURCE_QUOTAS,
    RES_SECRETS, RES_SERVICES, RES_SERVICE_ACCOUNTS, RES_CONTROLLER_REVISIONS, RES_DAEMON_SETS,
    RES_DEPLOYMENTS, RES_REPLICA_SETS, RES_STATEFUL_SETS, RES_CRON_JOBS, RES_JOBS,
    RES_ENDPOINT_SLICES, RES_DISRUPTION_BUDGETS, RES_CRDS, RES_API_SERVICES, RES_CLUSTER_ROLES,
    RES_SIGNING_REQUESTS, RES_LEASES, RES_INGRESSES, RES_NETWORK_POLICIES;
extern const struct resource RES_LIMIT_RANGES, RES_ROLES, RES_ROLE_BINDINGS,
    RES_CLUSTER_ROLE_BINDINGS, RES_PRIORITY_CLASSES, RES_RUNTIME_CLASSES, RES_VALIDATING_POLICIES;
extern const struct resource RES_STORAGE_CLASSES, RES_SNAPSHOTS, RES_SNAPSHOT_CONTENTS,
    RES_SNAPSHOT_CLASSES;

/* "/api/v1" or "/apis/apps/v1". Like the next, in scratch memory. */
const char *resource_group_path(const char *api_version);
/* Each of the last three may be NULL or "". They are escaped. */
const char *resource_path(const struct resource *resource, const char *namespace, const char *name,
                          const char *subresource);

/* The plural that a custom kind most likely has. */
const char *resource_guess_plural(const char *kind);

bool resource_equal(const struct resource *a, const struct resource *b);
/* Whether its schema is compiled into the API server, and so moves only with the version. */
bool resource_is_builtin(const struct resource *resource);
