#include "sync/to_host/pod/unmarked.h"

#include "sync/copy.h"
#include "sync/marks.h"

bool pod_fits_unmarked(const json_t *copy, const json_t *pod)
{
    if (js_get(pod, "status.startTime") && !obj_annotation(copy, ANNOTATION_UID))
        return js_is(copy, "status.startTime", js_str(pod, "status.startTime"));
    return marks_fit(copy, pod);
}

/* Every copy takes its environment from a ConfigMap that sublet generates, and a pod's spec cannot
 * change. So that ConfigMap's marks say whose the pod is. */
static const json_t *links_of(const struct syncer *syncer, const json_t *copy)
{
    const struct cache *config_maps = cluster_cache(syncer->host, &RES_CONFIG_MAPS);

    JS_EACH (name, js_select(copy, "spec.containers[].envFrom[].configMapRef.name")) {
        const json_t *links = cache_get_fields(
            config_maps, key_join(obj_namespace(copy), js_str(name, "")), "metadata");

        if (names_origin(syncer->name, links) && obj_annotation(links, ANNOTATION_ROLE))
            return links;
    }
    return NULL;
}

static bool may_end(const struct syncer *syncer, const json_t *copy, const json_t *links)
{
    const char *tenant = obj_label(copy, LABEL_TENANT);

    return links && (!tenant || text_eq(tenant, syncer->name)) &&
           copy_may_delete(syncer, obj_annotation(copy, ANNOTATION_STORE) ? copy : links);
}

static const json_t *pod_named_by(const struct syncer *syncer, const char *namespace,
                                  const char *host_key)
{
    JS_EACH (key, cache_keys(syncer->pods.tenant, namespace))
        if (text_eq(syncer_host_key(syncer, js_str(key, "")), host_key))
            return cache_get(syncer->pods.tenant, js_str(key, ""));
    return NULL;
}

struct orphan {
    struct cache *cache;
    const json_t *copy;
};

static void on_maker(struct plan *plan, void *arg, bool by_sublet)
{
    const struct orphan *orphan = arg;

    if (by_sublet)
        plan_delete(plan, orphan->cache, orphan->copy,
                    .delete_options = json_pack("{si}", "gracePeriodSeconds", 1));
}

static bool is_unmarked(const struct syncer *syncer, const char *host_key)
{
    return names_looks_like_host(key_name(host_key)) &&
           marks_are_missing(&RES_PODS, cache_peek(syncer->pods.host, host_key));
}

static void plan_unmarked(struct plan *plan, void *context, const char *host_key)
{
    const struct syncer *syncer = context;
    const json_t *copy =
        is_unmarked(syncer, host_key) ? cache_get(syncer->pods.host, host_key) : NULL;
    const json_t *links = links_of(syncer, copy);

    if (!may_end(syncer, copy, links) ||
        js_int_or(copy, "metadata.deletionGracePeriodSeconds", INT64_MAX) <= 1)
        return;

    const json_t *pod = pod_named_by(syncer, obj_annotation(links, ANNOTATION_NAMESPACE), host_key);
    if (pod_fits_unmarked(copy, pod))
        return;

    struct orphan *orphan = scratch_alloc(sizeof *orphan);
    *orphan = (struct orphan){syncer->pods.host, copy};
    marks_ask_maker(plan, syncer->pods.host, copy, on_maker, orphan);
}

static void on_copy(struct reconciler *reconciler, void *syncer, struct cache_event *event)
{
    if (is_unmarked(syncer, event->key))
        reconciler_enqueue(reconciler, event->key);
}

static void on_pod(struct reconciler *reconciler, void *syncer, struct cache_event *event)
{
    if (event->before.len && cache_event_changed(event, "metadata.uid") &&
        is_unmarked(syncer, syncer_host_key(syncer, event->key)))
        reconciler_enqueue(reconciler, syncer_host_key(syncer, event->key));
}

void pod_unmarked_start(struct syncer *syncer)
{
    struct reconciler *reconciler =
        reconciler_new(syncer->executor, "unmarked-pods", plan_unmarked, syncer);

    reconciler_watch(reconciler, syncer->pods.host, on_copy);
    reconciler_watch(reconciler, syncer->pods.tenant, on_pod);
    reconciler_needs(reconciler, cluster_cache(syncer->host, &RES_CONFIG_MAPS));
}
