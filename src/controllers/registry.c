#include "controllers/controllers.h"

#include "controllers/autoscale/usage.h"
#include "controllers/batch.h"
#include "controllers/cluster/nodes/nodes.h"
#include "controllers/housekeeping.h"
#include "controllers/volumes/volumes.h"
#include "controllers/workloads.h"

void controllers_start_beside_upstream(const struct controllers *controllers)
{
    vpa_start(controllers, usage_start(controllers));
}

void controllers_start(const struct controllers *controllers)
{
    replicaset_start(controllers);
    deployment_start(controllers);
    statefulset_start(controllers);
    daemonset_start(controllers);
    service_account_start(controllers);
    root_ca_start(controllers);
    endpoints_start(controllers);
    endpoint_slices_start(controllers);
    endpoint_mirror_start(controllers);
    ephemeral_volume_start(controllers);
    pod_gc_start(controllers);
    role_aggregation_start(controllers);
    signing_request_start(controllers);
    token_secret_start(controllers);
    job_start(controllers);
    job_orphans_start(controllers);
    job_ttl_start(controllers);
    cronjob_start(controllers);
    disruption_start(controllers);
    disruption_target_start(controllers);
    struct usage *usage = usage_start(controllers);
    hpa_start(controllers, usage);
    vpa_start(controllers, usage);
    struct all_caches *caches = all_caches_start(controllers);
    garbage_start(controllers, caches);
    namespace_start(controllers, caches);
    quota_start(controllers, caches);
    service_cidr_start(controllers, caches);
    storage_protection_start(controllers, caches);
}

void controllers_start_private_beside_upstream(const struct controllers *controllers)
{
    approval_start(controllers);
    local_storage_install(controllers);
    local_storage_start(controllers);
}

void controllers_start_private(const struct controllers *controllers)
{
    controllers_start(controllers);
    node_health_start(controllers);
    taint_eviction_start(controllers);
    pod_ranges_start(controllers);
    join_tokens_start(controllers);
    request_cleaner_start(controllers);
    volume_binder_start(controllers);
}
