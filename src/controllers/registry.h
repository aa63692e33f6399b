/* The controllers that replace kube-controller-manager, and the few that it lacks. */
#pragma once

#include "controllers/controllers.h"

enum {
    MODE_ALWAYS = 0,
    MODE_BUILT_IN = 1 << 0,      /* kube-controller-manager does not run */
    MODE_PRIVATE_NODES = 1 << 1, /* the tenant has nodes of its own */
    MODE_HOST_NODES = 1 << 2     /* it has not */
};

/* A row has a controller's start function, which it also declares, and the modes that must all hold
 * for it to run. They start in this order. */
#define CONTROLLERS(ROW)                                                                           \
    ROW(access_bindings_start, MODE_ALWAYS)                                                        \
    ROW(revocation_start, MODE_ALWAYS)                                                             \
    ROW(approval_start, MODE_PRIVATE_NODES)                                                        \
    ROW(local_storage_install, MODE_PRIVATE_NODES)                                                 \
    ROW(local_storage_start, MODE_PRIVATE_NODES)                                                   \
    ROW(replicaset_start, MODE_BUILT_IN)                                                           \
    ROW(deployment_start, MODE_BUILT_IN)                                                           \
    ROW(statefulset_start, MODE_BUILT_IN)                                                          \
    ROW(daemonset_start, MODE_BUILT_IN)                                                            \
    ROW(service_account_start, MODE_BUILT_IN)                                                      \
    ROW(root_ca_start, MODE_BUILT_IN)                                                              \
    ROW(endpoints_start, MODE_BUILT_IN)                                                            \
    ROW(endpoint_slices_start, MODE_BUILT_IN)                                                      \
    ROW(endpoint_mirror_start, MODE_BUILT_IN)                                                      \
    ROW(ephemeral_volume_start, MODE_BUILT_IN)                                                     \
    ROW(resource_claim_start, MODE_BUILT_IN)                                                       \
    ROW(pod_gc_start, MODE_BUILT_IN)                                                               \
    ROW(role_aggregation_start, MODE_BUILT_IN)                                                     \
    ROW(signing_request_start, MODE_BUILT_IN)                                                      \
    ROW(request_cleaner_start, MODE_BUILT_IN)                                                      \
    ROW(token_secret_start, MODE_BUILT_IN)                                                         \
    ROW(legacy_token_cleaner_start, MODE_BUILT_IN)                                                 \
    ROW(policy_status_start, MODE_BUILT_IN)                                                        \
    ROW(job_start, MODE_BUILT_IN)                                                                  \
    ROW(job_orphans_start, MODE_BUILT_IN)                                                          \
    ROW(job_ttl_start, MODE_BUILT_IN)                                                              \
    ROW(cronjob_start, MODE_BUILT_IN)                                                              \
    ROW(disruption_start, MODE_BUILT_IN)                                                           \
    ROW(disruption_target_start, MODE_BUILT_IN)                                                    \
    ROW(hpa_start, MODE_BUILT_IN)                                                                  \
    ROW(vpa_start, MODE_ALWAYS)                                                                    \
    ROW(garbage_start, MODE_BUILT_IN)                                                              \
    ROW(namespace_start, MODE_BUILT_IN)                                                            \
    ROW(quota_start, MODE_BUILT_IN)                                                                \
    ROW(service_cidr_start, MODE_BUILT_IN)                                                         \
    ROW(storage_migration_start, MODE_BUILT_IN)                                                    \
    ROW(trust_bundle_start, MODE_BUILT_IN)                                                         \
    ROW(storage_protection_start, MODE_BUILT_IN)                                                   \
    ROW(stand_in_eviction_start, MODE_HOST_NODES)                                                  \
    ROW(node_health_start, MODE_BUILT_IN | MODE_PRIVATE_NODES)                                     \
    ROW(taint_eviction_start, MODE_BUILT_IN | MODE_PRIVATE_NODES)                                  \
    ROW(pod_ranges_start, MODE_BUILT_IN | MODE_PRIVATE_NODES)                                      \
    ROW(join_tokens_start, MODE_BUILT_IN | MODE_PRIVATE_NODES)                                     \
    ROW(unused_claims_start, MODE_BUILT_IN | MODE_PRIVATE_NODES)                                   \
    ROW(attach_detach_start, MODE_BUILT_IN | MODE_PRIVATE_NODES)                                   \
    ROW(volume_binder_start, MODE_BUILT_IN | MODE_PRIVATE_NODES)

#define CONTROLLER_DECLARATION(start, modes) void start(const struct controllers *controllers);
CONTROLLERS(CONTROLLER_DECLARATION)

/* The reconcilers belong to the executor. */
void controllers_start(struct controllers *controllers, unsigned modes);
