#include "manager/planners.h"

#include "contract/pod_contract.h"
#include "manager/api.h"
#include "spec/objects.h"
#include "sync/from_host/classes.h"

struct caches *planners_start(struct executor *executor, struct cluster *host,
                              const struct policy *policy)
{
    struct caches *caches = executor_alloc(executor, sizeof *caches);

    *caches = (struct caches){
        executor,
        host,
        policy,
        .clusters = cluster_cache(host, &RES_VIRTUAL_CLUSTERS),
        .versions = cluster_cache(host, &RES_CLUSTER_VERSIONS),
        .namespaces = cluster_cache(host, &RES_NAMESPACES),
        .storage_classes = cluster_cache(host, &RES_STORAGE_CLASSES),
        .snapshot_classes = cluster_cache(host, &RES_SNAPSHOT_CLASSES),
        .pods = cluster_cache_with(host, &RES_PODS,
                                   (struct cache_options){.label_selector = LABEL_CONTROL_PLANE}),
        .statuses =
            cluster_cache_with(host, &RES_CONFIG_MAPS, (struct cache_options){.name = POD_STATUS}),
    };
    virtual_clusters_start(caches);
    pools_start(caches);
    expiry_start(caches);
    return caches;
}
