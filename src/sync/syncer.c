#include "sync/syncer.h"

const char *syncer_host_name(const struct syncer *syncer, const char *key)
{
    return names_host(syncer->name, key_namespace(key), key_name(key));
}

const char *syncer_host_key(const struct syncer *syncer, const char *key)
{
    return key_join(syncer->host->namespace, syncer_host_name(syncer, key));
}

bool syncer_is_leaving(const struct syncer *syncer)
{
    if (!syncer->own_pod)
        return false;

    struct span pod =
        cache_peek(syncer->pods.host, key_join(syncer->host->namespace, syncer->own_pod));
    return !text_eq(scan_str(pod, "metadata.uid"), syncer->own_pod_uid) ||
           *scan_str(pod, "metadata.deletionTimestamp") ||
           text_among(scan_str(pod, "status.phase"), "Failed Succeeded");
}

struct pair syncer_pair(struct syncer *syncer, const struct resource *resource)
{
    struct pair *pair = executor_alloc(syncer->executor, sizeof *pair);

    *pair = (struct pair){cluster_cache(syncer->tenant, resource),
                          cluster_cache(syncer->host, resource)};
    /* A custom kind may be called Service too. */
    if (resource_is_builtin(resource) || !map_get(&syncer->pairs, resource->kind))
        map_put(&syncer->pairs, resource->kind, pair);
    return *pair;
}
