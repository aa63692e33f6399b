#include "sync/owners.h"

#include "base/int.h"
#include "contract/own_objects.h"
#include "contract/synced_kinds.h"
#include "kube/well_known.h"
#include "model/pod.h"
#include "sync/volume_owners.h"

static const json_t *own_metadata(struct cluster *host, const char *name)
{
    return scan_tree(
        cache_peek(cluster_cache(host, &RES_CONFIG_MAPS), key_join(host->namespace, name)),
        "metadata");
}

static const char *owner_name(const json_t *copy)
{
    if (js_is(copy, "kind", "Pod"))
        return OWN_RUNNING;
    return synced_kind_named(js_str(copy, "kind"))->holds_data ? OWN_VOLUMES : OWN_NAME;
}

void owners_set(struct cluster *host, json_t *copy)
{
    const json_t *owner = own_metadata(host, owner_name(copy));

    /* What is made while the tenant is being removed must go too. */
    if (!owner)
        owner = js_get(cache_get_deleted(cluster_cache(host, &RES_CONFIG_MAPS),
                                         key_join(host->namespace, owner_name(copy))),
                       "metadata");
    if (owner && !js_find(js_get(copy, OWNER_REFERENCES), "uid", js_str(owner, "uid")))
        js_append(copy, OWNER_REFERENCES,
                  json_pack("{ss ss ss ss}", "apiVersion", "v1", "kind", "ConfigMap", "name",
                            js_str(owner, "name"), "uid", js_str(owner, "uid")));
    if (text_eq(owner_name(copy), OWN_VOLUMES))
        volume_owners_add(host, copy);
}

bool owners_plan(struct plan *plan, const struct syncer *syncer, struct cache *cache,
                 const json_t *stored)
{
    json_t *desired = js_copy(stored);

    if (!stored || !syncer->has_owners || !names_origin(syncer->name, stored) ||
        obj_deleting(stored))
        return false;
    owners_set(syncer->host, desired);
    return plan_update(plan, cache, stored, desired, .owned = OWNER_REFERENCES);
}

bool owners_are_pausing(const struct syncer *syncer)
{
    if (!syncer->has_owners)
        return false;

    const json_t *owner = own_metadata(syncer->host, OWN_RUNNING);
    return !owner || js_get(owner, "deletionTimestamp");
}

static int64_t last_start(const json_t *pod)
{
    const char *patterns = "status.containerStatuses[].state.running.startedAt "
                           "status.containerStatuses[].lastState.terminated.startedAt";
    int64_t latest = js_time(pod, "status.startTime");

    for (const char *pattern; (pattern = text_next(&patterns, ' '));)
        JS_EACH (time, js_select(pod, pattern))
            latest = int_max(latest, js_time(time, ""));
    return latest;
}

/* Only a pod that asks for restarts may run twice. */
bool owners_paused_pod(const struct syncer *syncer, const json_t *pod)
{
    const json_t *running = syncer->has_owners ? own_metadata(syncer->host, OWN_RUNNING) : NULL;
    int64_t resumed_at = int_max(js_time(running, "creationTimestamp"), syncer->hibernated_until);

    return resumed_at && !obj_controller(pod) && !pod_is_finished(pod) &&
           js_is(pod, "spec.restartPolicy", "Always") && last_start(pod) <= resumed_at;
}

static void on_config_map(struct reconciler *pods, void *context, struct cache_event *event)
{
    const struct syncer *syncer = context;

    if (text_eq(key_name(event->key), OWN_RUNNING))
        reconciler_enqueue_all(pods, cache_keys(syncer->pods.tenant, NULL));
}

void owners_start(struct syncer *syncer)
{
    if (!syncer->has_owners)
        return;

    struct cache *config_maps = cluster_cache(syncer->host, &RES_CONFIG_MAPS);
    cache_remember_deleted(config_maps);
    reconciler_watch(syncer->pod_reconciler, config_maps, on_config_map);
    volume_owners_start(syncer);
}
