#include "sync/to_host/pod/drain_owners.h"

#include "contract/own_objects.h"
#include "kube/well_known.h"
#include "sync/owners.h"
#include "sync/to_host/links.h"
#include "sync/to_host/service/front.h"

static const char *front_name(const struct syncer *syncer)
{
    return obj_name(front_host_service(syncer->name, syncer->host->namespace, NULL, NULL));
}

static bool exists(const struct syncer *syncer, const struct resource *resource, const char *name)
{
    return cache_has(cluster_cache(syncer->host, resource),
                     key_join(syncer->host->namespace, name));
}

/* NULL if the owner is absent or going. */
static json_t *reference_to(const struct syncer *syncer, const struct resource *resource,
                            const char *name)
{
    struct span metadata = scan_get(
        cache_peek(cluster_cache(syncer->host, resource), key_join(syncer->host->namespace, name)),
        "metadata");

    if (!metadata.len || *scan_str(metadata, "deletionTimestamp"))
        return NULL;
    return json_pack("{ss ss ss ss}", "apiVersion", "v1", "kind", resource->kind, "name", name,
                     "uid", scan_str(metadata, "uid"));
}

static bool is_listed(const struct syncer *syncer, const struct resource *resource)
{
    return cache_state(cluster_cache(syncer->host, resource)) == CACHE_SYNCED;
}

static void drop_pair(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    JS_EACH (reference, js_select(copy, OWNER_REFERENCES "[]")) {
        const char *name = js_str(reference, "name");

        if (!reference_index)
            js_del(copy, OWNER_REFERENCES);
        if (!text_eq(name, front_name(syncer)) && !text_eq(name, links_name(syncer, pod)))
            js_append(copy, OWNER_REFERENCES, reference);
    }
}

/* Both or neither. */
static void add_pair(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    json_t *front = reference_to(syncer, &RES_SERVICES, front_name(syncer));
    json_t *links = reference_to(syncer, &RES_CONFIG_MAPS, links_name(syncer, pod));

    if (!front || !links)
        return;
    js_set(front, "controller", json_true());
    js_append(copy, OWNER_REFERENCES, front);
    js_append(copy, OWNER_REFERENCES, links);
}

static void mark_running(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    if (obj_controller(pod) && !js_find(js_get(copy, OWNER_REFERENCES), "name", OWN_RUNNING))
        owners_set(syncer->host, copy);

    json_t *running = js_find(js_get(copy, OWNER_REFERENCES), "name", OWN_RUNNING);
    if (running) {
        js_del(running, "controller");
        if (obj_controller(pod) && !obj_controller(copy))
            js_set(running, "controller", json_true());
    }
}

void drain_owners_set(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    if (syncer->has_owners) {
        drop_pair(syncer, copy, pod);
        mark_running(syncer, copy, pod);
    } else if (is_listed(syncer, &RES_SERVICES) && is_listed(syncer, &RES_CONFIG_MAPS)) {
        drop_pair(syncer, copy, pod);
        if (obj_controller(pod) && !obj_controller(copy))
            add_pair(syncer, copy, pod);
    }
}

bool drain_owners_are_ready(const struct syncer *syncer, const json_t *pod)
{
    return syncer->has_owners || !obj_controller(pod) ||
           exists(syncer, &RES_CONFIG_MAPS, links_name(syncer, pod)) ||
           !exists(syncer, &RES_SERVICES, front_name(syncer));
}

static void on_owner(struct reconciler *pods, void *context, struct cache_event *event)
{
    const struct syncer *syncer = context;
    const char *name = key_name(event->key);

    if (!cache_event_changed(event, "metadata.uid"))
        return;
    if (text_starts(name, "links-"))
        reconciler_enqueue_all(
            pods, cache_keys(syncer->pods.tenant,
                             obj_annotation(cache_event_object(event), ANNOTATION_NAMESPACE)));
    else if (text_eq(name, front_name(syncer)))
        reconciler_enqueue_all(pods, cache_keys(syncer->pods.tenant, NULL));
}

void drain_owners_start(struct syncer *syncer)
{
    if (syncer->has_owners)
        return;
    reconciler_follow(syncer->pod_reconciler, cluster_cache(syncer->host, &RES_SERVICES), on_owner);
    reconciler_follow(syncer->pod_reconciler, cluster_cache(syncer->host, &RES_CONFIG_MAPS),
                      on_owner);
}
