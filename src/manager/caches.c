#include "manager/caches.h"

#include "base/metrics.h"
#include "contract/pod_contract.h"
#include "manager/api.h"
#include "manager/status.h"
#include "spec/objects.h"
#include "sync/from_host/classes.h"

static void index_by_mark(const json_t *object, json_t *values)
{
    const char *key = obj_annotation(object, ANNOTATION_VIRTUAL_CLUSTER);

    if (key)
        json_array_append(values, js_string(key));
}

struct cache *caches_cache(const struct caches *caches, const struct resource *resource)
{
    return cluster_cache_with(caches->host, resource,
                              (struct cache_options){.label_selector = OBJECTS_SELECTOR});
}

json_t *caches_own(const struct caches *caches, const struct resource *resource,
                   const char *namespace)
{
    return cache_get(caches_cache(caches, resource), key_join(namespace, OWN_NAME));
}

json_t *caches_own_pod(const struct caches *caches, const char *namespace)
{
    return cache_get(caches->pods, key_join(namespace, OWN_POD));
}

json_t *caches_marked(struct cache *cache, const char *key)
{
    return cache_index_list(cache_index(cache, index_by_mark), key);
}

json_t *caches_objects(const struct caches *caches, const char *key)
{
    json_t *objects = json_array();

    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        json_array_extend(objects, caches_marked(caches_cache(caches, *kind), key));
    return objects;
}

bool caches_is_marked(const json_t *object, const char *key)
{
    return text_eq(obj_annotation(object, ANNOTATION_VIRTUAL_CLUSTER), key);
}

void caches_measure(const struct caches *caches)
{
    const char *phases = VC_STATUS_PHASES;
    json_t *counts = json_object();

    JS_EACH (key, caches ? cache_keys(caches->clusters, NULL) : NULL) {
        const char *phase = scan_str(cache_peek(caches->clusters, js_str(key, "")), "status.phase");

        phase = text_among(phase, VC_STATUS_PHASES) ? phase : "Pending";
        js_set_int(counts, phase, js_int(counts, phase) + 1);
    }
    for (const char *phase; (phase = text_next(&phases, ' '));)
        metrics_set("sublet_virtual_clusters", js_int(counts, phase), "phase", phase, NULL);
}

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
    };
    virtual_clusters_start(caches);
    expiry_start(caches);
    return caches;
}
