#include "sync/to_host/storage/claim_users.h"

#include "model/binding.h"
#include "model/pod.h"
#include "sync/copy.h"
#include "sync/to_host/storage/rebind.h"
#include "sync/to_host/storage/static_volumes.h"

#define CLAIM_NAME "persistentVolumeClaim.claimName"
#define RETRY (2 * SECOND)

/* NULL for a volume of another sort. */
static const char *claim_key(const json_t *pod, const json_t *volume)
{
    const char *name = pod_volume_claim(pod, volume);

    return *name ? key_join(obj_namespace(pod), name) : NULL;
}

const char *claim_users_host_name(const struct syncer *syncer, const char *key)
{
    const char *name = rebind_host_name(syncer, &RES_CLAIMS, key);

    return name ? name : syncer_host_name(syncer, key);
}

static bool is_loading(const struct syncer *syncer, const struct pair *claims)
{
    return claims && (cache_state(claims->tenant) == CACHE_LOADING ||
                      cache_state(claims->host) == CACHE_LOADING ||
                      cache_state(cluster_cache(syncer->tenant, &RES_VOLUMES)) == CACHE_LOADING);
}

bool claim_users_await(struct plan *plan, const struct syncer *syncer, const json_t *pod)
{
    const struct pair *claims = map_get(&syncer->pairs, RES_CLAIMS.kind);

    JS_EACH (volume, js_get(pod, "spec.volumes")) {
        const char *key = claim_key(pod, volume);
        const json_t *own = key ? static_volumes_of_claim(syncer, key) : NULL;
        const char *obstacle = own ? static_volumes_obstacle(syncer->config, own) : NULL;

        if (obstacle) {
            plan_warn(plan, pod, "NotOnHost", "Cannot mount the volume %s of claim %s: %s",
                      obj_name(own), key_name(key), obstacle);
            return false;
        }
        if (!key || own ||
            (!is_loading(syncer, claims) && rebind_host_name(syncer, &RES_CLAIMS, key)))
            continue;
        if (!is_loading(syncer, claims) && !cache_has(claims->tenant, key))
            plan_warn(plan, pod, "FailedScheduling", "persistentvolumeclaim \"%s\" not found",
                      key_name(key));
        plan_again_at(plan, plan->now + RETRY);
        return false;
    }
    return true;
}

bool claim_users_replace(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                         const json_t *copy)
{
    const struct pair *claims = map_get(&syncer->pairs, RES_CLAIMS.kind);

    if (!claims || js_get(copy, "spec.nodeName") || obj_deleting(pod))
        return false;
    JS_EACH (volume, js_get(pod, "spec.volumes")) {
        const char *key = claim_key(pod, volume);
        const char *sent = js_str(
            js_find(js_get(copy, "spec.volumes"), "name", js_str(volume, "name")), CLAIM_NAME);

        /* A host's webhook may have put a claim of its own there. */
        if (!key || !names_looks_like_host(sent))
            continue;
        if (is_loading(syncer, claims)) {
            plan_again_at(plan, plan->now + RETRY);
        } else if (static_volumes_of_claim(syncer, key) ||
                   !text_eq(sent, rebind_host_name(syncer, &RES_CLAIMS, key))) {
            if (!obj_deleting(copy))
                plan_delete(plan, syncer->pods.host, copy, .subject = pod, .if_unchanged = true);
            return true;
        }
    }
    return false;
}

static void index_by_claim(const json_t *pod, json_t *values)
{
    JS_EACH (volume, js_get(pod, "status.startTime") ? NULL : js_get(pod, "spec.volumes"))
        if (claim_key(pod, volume))
            json_array_append(values, js_string(claim_key(pod, volume)));
}

static void on_claim(struct reconciler *pods, void *context, struct cache_event *event)
{
    const struct syncer *syncer = context;
    const char *key = cache_cluster(event->cache) == syncer->host
                          ? copy_origin(syncer, cache_event_object(event))
                          : event->key;

    if (key)
        reconciler_enqueue_all(
            pods, cache_index_keys(cache_index(syncer->pods.tenant, index_by_claim), key));
}

static void on_volume(struct reconciler *pods, void *context, struct cache_event *event)
{
    const struct syncer *syncer = context;
    const char *key = binding_claim_key(cache_event_object(event));

    if (key)
        reconciler_enqueue_all(
            pods, cache_index_keys(cache_index(syncer->pods.tenant, index_by_claim), key));
}

void claim_users_start(struct syncer *syncer, struct pair claims)
{
    reconciler_follow(syncer->pod_reconciler, claims.tenant, on_claim);
    reconciler_follow(syncer->pod_reconciler, claims.host, on_claim);
    reconciler_follow(syncer->pod_reconciler, cluster_cache(syncer->tenant, &RES_VOLUMES),
                      on_volume);
}
