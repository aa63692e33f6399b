#include "sync/to_host/links.h"

#include "model/pod.h"
#include "model/service_links.h"
#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "sync/marks.h"
#include "sync/to_host/pod/references.h"
#include "sync/to_host/service/front.h"
#include "sync/to_host/service/services.h"

#define ROLE "links"

static const char *links_key(const json_t *pod)
{
    bool wants_links = !json_is_false(js_get(pod, "spec.enableServiceLinks"));

    return key_join(obj_namespace(pod), wants_links ? "services" : "api");
}

static void index_by_links(const json_t *pod, json_t *values)
{
    json_array_append(values, js_string(links_key(pod)));
}

const char *links_name(const struct syncer *syncer, const json_t *pod)
{
    const char *key = links_key(pod);

    return names_generated(syncer->name, key_namespace(key), key_name(key), ROLE);
}

bool links_are_injected(const struct syncer *syncer, const json_t *container, const json_t *pod)
{
    return js_find(js_get(container, "envFrom"), "configMapRef.name", links_name(syncer, pod));
}

void links_inject(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const char *name = links_name(syncer, pod);

    JS_EACH (container, pod_containers(copy)) {
        json_t *sources = json_pack("[{s{ss}}]", "configMapRef", "name", name);

        json_array_extend(sources, js_get(container, "envFrom"));
        js_set(container, "envFrom", sources);
    }
    js_set(copy, "spec.enableServiceLinks", json_false());
}

void links_await(struct plan *plan, const struct syncer *syncer, const json_t *pod)
{
    plan_await(plan, syncer->links, links_key(pod), pod);
}

static void plan_links(struct plan *plan, void *context, const char *key)
{
    const struct syncer *syncer = context;
    struct cache *services = cluster_cache(syncer->tenant, &RES_SERVICES);
    struct cache *copies = cluster_cache(syncer->host, &RES_CONFIG_MAPS);
    json_t *wanted = copy_new_generated(syncer, &RES_CONFIG_MAPS, key, ROLE);
    const json_t *copy = cache_get(copies, obj_key(wanted));

    if (!cache_index_count(cache_index(syncer->pods.tenant, index_by_links), key) &&
        !cache_index_count(cache_index(syncer->pods.host, pod_index_references),
                           references_key("ConfigMap", obj_key(wanted)))) {
        copy_plan(plan, syncer, copies, copy, NULL, "data", NULL);
        return;
    }
    /* Not the stored one, which for a moment may be missing or have the host's API address. */
    service_links_add(js_ensure(wanted, "data"), front_api_service(syncer));
    if (text_eq(key_name(key), "services"))
        JS_EACH (service, cache_list(services, key_namespace(key)))
            if (!text_eq(obj_key(service), API_SERVICE))
                service_links_add(js_get(wanted, "data"), service);
    copy_plan(plan, syncer, copies, copy, wanted, "data", NULL);
}

static void on_service(struct reconciler *reconciler, void *context UNUSED,
                       struct cache_event *event)
{
    if (cache_event_changed(event, "spec"))
        reconciler_enqueue(reconciler, key_join(key_namespace(event->key), "services"));
}

static void enqueue_if_few(struct reconciler *reconciler, const struct syncer *syncer,
                           const char *key)
{
    /* Only the first and the last pod make a difference. */
    if (cache_index_count(cache_index(syncer->pods.tenant, index_by_links), key) <= 1)
        reconciler_enqueue(reconciler, key);
}

static void on_pod(struct reconciler *reconciler, void *syncer, struct cache_event *event)
{
    if (!cache_event_changed(event, "metadata.uid"))
        return;

    const char *key = cache_cluster(event->cache) == ((struct syncer *)syncer)->tenant
                          ? event->key
                          : copy_origin(syncer, cache_event_before(event));
    if (key) {
        enqueue_if_few(reconciler, syncer, key_join(key_namespace(key), "services"));
        enqueue_if_few(reconciler, syncer, key_join(key_namespace(key), "api"));
    }
}

static void on_config_map(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const json_t *copy = marks_last_seen(event);
    const char *key = names_origin(((struct syncer *)context)->name, copy);

    if (key && text_eq(obj_annotation(copy, ANNOTATION_ROLE), ROLE))
        reconciler_enqueue(reconciler, key);
}

void links_start(struct syncer *syncer)
{
    cache_index(syncer->pods.tenant, index_by_links);
    syncer->links = reconciler_new(syncer->executor, "sublet/service-links", plan_links, syncer);
    reconciler_watch(syncer->links, cluster_cache(syncer->tenant, &RES_SERVICES), on_service);
    reconciler_watch(syncer->links, syncer->pods.tenant, on_pod);
    reconciler_watch(syncer->links, syncer->pods.host, on_pod);
    reconciler_watch(syncer->links, cluster_cache(syncer->host, &RES_CONFIG_MAPS), on_config_map);
}
