/* The condition `Unused`, which tells since when no pod has needed a bound claim. */
#include "controllers/registry.h"
#include "model/condition.h"
#include "model/pod.h"

enum {
    UNUSED_SINCE = 37
};

struct unused_claims {
    struct cache *claims;
    struct cache_index *pods_by_claim;
};

static void index_claims(const json_t *pod, json_t *claims)
{
    JS_EACH (volume, pod_is_finished(pod) ? NULL : js_get(pod, "spec.volumes")) {
        const char *name = pod_volume_claim(pod, volume);

        if (*name)
            json_array_append(claims, js_string(key_join(obj_namespace(pod), name)));
    }
}

static void plan_claim(struct plan *plan, void *context, const char *key)
{
    const struct unused_claims *self = context;
    const json_t *claim = cache_get(self->claims, key);
    json_t *desired = json_object();

    if (discovery_minor(cache_cluster(self->claims)->discovery) < UNUSED_SINCE ||
        !js_is(claim, "status.phase", "Bound") || obj_deleting(claim))
        return;
    js_copy_fields(desired, claim, "status");
    if (cache_index_count(self->pods_by_claim, key))
        condition_set(desired, "Unused", "False", "PodUsingPVC", "A pod refers to this claim");
    else
        condition_set(desired, "Unused", "True", "NoPodsUsingPVC", "No pod refers to this claim");
    plan_status(plan, self->claims, claim, desired);
}

static void on_pod(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    json_t *claims = json_array();

    if (discovery_minor(cache_cluster(event->cache)->discovery) < UNUSED_SINCE ||
        !(cache_event_changed(event, "metadata.uid") || cache_event_changed(event, "status.phase")))
        return;
    index_claims(cache_event_before(event), claims);
    index_claims(cache_get(event->cache, event->key), claims);
    reconciler_enqueue_all(reconciler, claims);
}

void unused_claims_start(const struct controllers *controllers)
{
    struct cache *pods = cluster_cache(controllers->tenant, &RES_PODS);
    struct unused_claims *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "pvc-unused", plan_claim, self);

    *self = (struct unused_claims){cluster_cache(controllers->tenant, &RES_CLAIMS),
                                   cache_index(pods, index_claims)};
    reconciler_watch(reconciler, self->claims, NULL);
    reconciler_watch(reconciler, pods, on_pod);
}
