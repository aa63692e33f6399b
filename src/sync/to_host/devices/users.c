#include "sync/to_host/devices/users.h"

#include "model/devices.h"
#include "sync/copy.h"
#include "sync/to_host/devices/claims.h"

#define ENTRIES "spec.resourceClaims"
#define RETRY (2 * SECOND)

static bool uses_synced_claims(const struct syncer *syncer, const json_t *pod)
{
    return js_len(pod, ENTRIES) && devices_are_synced(syncer->config);
}

static void drop_uses(json_t *copy, const char *entry)
{
    JS_EACH (resources,
             js_select_all(copy, "spec.initContainers[].resources spec.containers[].resources")) {
        const json_t *uses = js_get(resources, "claims");

        js_del(resources, "claims");
        JS_EACH (use, uses)
            if (!js_is(use, "name", entry))
                js_append(resources, "claims", use);
    }
}

void device_users_translate(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    if (!uses_synced_claims(syncer, pod))
        return;
    js_del(copy, ENTRIES);
    JS_EACH (entry, js_get(pod, ENTRIES)) {
        const char *key = devices_claim_key(pod, entry), *name = js_str(entry, "name");

        if (key && *key)
            js_append(copy, ENTRIES,
                      json_pack("{ss ss}", "name", name, "resourceClaimName", key_name(key)));
        else
            drop_uses(copy, name);
    }
}

static bool await_claim(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                        const char *key)
{
    struct cache *claims = cluster_cache(syncer->tenant, &RES_RESOURCE_CLAIMS);
    const struct cache *copies = cluster_cache(syncer->host, &RES_RESOURCE_CLAIMS);
    const json_t *claim = cache_get(claims, key);
    const char *refusal = device_claims_refusal(syncer, claim);

    if (cache_state(claims) == CACHE_LOADING || cache_state(copies) == CACHE_LOADING) {
        plan_again_at(plan, plan->now + RETRY);
        return false;
    }
    if (cache_state(copies) == CACHE_UNAVAILABLE)
        refusal = "the host has no resourceclaims in " DEVICES_GROUP "/v1, or sublet has no right "
                  "to them there";
    if (!claim) {
        plan_confirm_gone(plan, claims, key, NULL);
        refusal = "not found";
    }
    if (refusal)
        plan_warn(plan, pod, "FailedScheduling", "resourceclaim \"%s\": %s", key_name(key),
                  refusal);
    return !refusal && copy_is_of(cache_get(copies, syncer_host_key(syncer, key)), claim);
}

bool device_users_await(struct plan *plan, const struct syncer *syncer, const json_t *pod)
{
    JS_EACH (entry, uses_synced_claims(syncer, pod) ? js_get(pod, ENTRIES) : NULL) {
        const char *key = devices_claim_key(pod, entry);

        if (!key || (*key && !await_claim(plan, syncer, pod, key)))
            return false;
    }
    return true;
}

bool device_users_replace(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                          const json_t *copy)
{
    if (!uses_synced_claims(syncer, pod) || js_get(copy, "spec.nodeName") || obj_deleting(pod))
        return false;
    JS_EACH (entry, js_get(pod, ENTRIES)) {
        const char *key = devices_claim_key(pod, entry);
        const char *sent = js_str(js_find(js_get(copy, ENTRIES), "name", js_str(entry, "name")),
                                  "resourceClaimName");

        /* A host's webhook may have put a claim of its own there. */
        if (!key || !names_looks_like_host(sent) || text_eq(sent, syncer_host_name(syncer, key)))
            continue;
        if (!obj_deleting(copy))
            plan_delete(plan, syncer->pods.host, copy, .subject = pod, .if_unchanged = true);
        return true;
    }
    return false;
}

static void on_claim(struct reconciler *pods, void *context, struct cache_event *event)
{
    const struct syncer *syncer = context;
    const char *key = cache_cluster(event->cache) == syncer->host
                          ? copy_origin(syncer, cache_event_object(event))
                          : event->key;

    if (key && cache_event_changed_any(event, "metadata.uid metadata.annotations"))
        reconciler_enqueue_all(
            pods, cache_index_keys(cache_index(syncer->pods.tenant, devices_index_claims), key));
}

void device_users_start(struct syncer *syncer)
{
    if (!devices_are_synced(syncer->config))
        return;
    reconciler_follow(syncer->pod_reconciler, cluster_cache(syncer->tenant, &RES_RESOURCE_CLAIMS),
                      on_claim);
    reconciler_follow(syncer->pod_reconciler, cluster_cache(syncer->host, &RES_RESOURCE_CLAIMS),
                      on_claim);
}
