/* A claim, owned by its pod, for each generic ephemeral volume. */
#include "controllers/registry.h"
#include "model/pod.h"

struct ephemeral {
    struct cache *pods, *claims;
};

static const char *claim_key(const json_t *pod, const json_t *volume)
{
    return key_join(obj_namespace(pod), pod_volume_claim(pod, volume));
}

static void index_claims(const json_t *pod, json_t *keys)
{
    JS_EACH (volume, js_get(pod, "spec.volumes"))
        if (js_get(volume, "ephemeral") && !obj_deleting(pod))
            js_add_str(keys, claim_key(pod, volume));
}

static void plan_volume(struct plan *plan, const struct ephemeral *self, const json_t *pod,
                        const json_t *volume)
{
    const char *key = claim_key(pod, volume);
    json_t *claim = cache_get(self->claims, key);

    if (!claim) {
        claim = obj_new(&RES_CLAIMS, obj_namespace(pod), key_name(key));
        js_copy_fields(claim, js_get(volume, "ephemeral.volumeClaimTemplate"),
                       "metadata.labels metadata.annotations spec");
        obj_set_controller(claim, pod);
        plan_create(plan, self->claims, claim, .subject = pod, .reason = "FailedBinding");
    } else if (!js_is(obj_controller(claim), "uid", obj_uid(pod))) {
        plan_warn(plan, pod, "FailedBinding",
                  "ephemeral volume %s: PVC %s was not created for pod %s (pod is not owner)",
                  js_str(volume, "name"), key, obj_key(pod));
    }
}

static void plan_pod(struct plan *plan, void *context, const char *key)
{
    const struct ephemeral *self = context;
    const json_t *pod = cache_get(self->pods, key);

    JS_EACH (volume, js_get(pod, "spec.volumes"))
        if (js_get(volume, "ephemeral") && !obj_deleting(pod))
            plan_volume(plan, self, pod, volume);
}

static void on_pod(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    if (cache_event_changed(event, "metadata.uid") &&
        json_array_size(js_select(cache_event_after(event), "spec.volumes[].ephemeral")))
        reconciler_enqueue(reconciler, event->key);
}

void ephemeral_volume_start(const struct controllers *controllers)
{
    struct ephemeral *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "ephemeral_volume", plan_pod, self);

    self->pods = cluster_cache(controllers->tenant, &RES_PODS);
    self->claims = cluster_cache(controllers->tenant, &RES_CLAIMS);
    reconciler_watch(reconciler, self->pods, on_pod);
    reconciler_watch_with(reconciler, self->claims, trigger_indexed,
                          cache_index(self->pods, index_claims));
}
