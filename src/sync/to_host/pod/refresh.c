#include "sync/to_host/pod/refresh.h"

#include "base/digest.h"
#include "model/pod.h"
#include "sync/copy.h"
#include "sync/to_host/mounted.h"
#include "sync/to_host/pod/references.h"

enum {
    DIGEST_LENGTH = 8
};

static json_t *mounted_by(const json_t *pod)
{
    const json_t *references = pod_references(js_pick(pod, "spec.volumes"));
    json_t *mounted = js_filter(references, "kind", RES_CONFIG_MAPS.kind);

    json_array_extend(mounted, js_filter(references, "kind", RES_SECRETS.kind));
    return mounted;
}

static const char *key_of(const json_t *pod, const json_t *reference)
{
    return key_join(obj_namespace(pod), js_str(reference, "name"));
}

void pod_record_mounted(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const char *digest = NULL;

    JS_EACH (reference, mounted_by(pod)) {
        const struct pair *pair = map_get(&syncer->pairs, js_str(reference, "kind"));
        struct span object = cache_peek(pair->tenant, key_of(pod, reference));

        digest = digest_text(DIGEST_LENGTH, digest ? digest : "",
                             scan_str(object, "metadata.resourceVersion"), NULL);
    }
    obj_set_annotation(copy, ANNOTATION_MOUNTED, digest);
}

static void plan_refresh(struct plan *plan, void *context, const char *key)
{
    const struct syncer *syncer = context;
    const json_t *pod = cache_get(syncer->pods.tenant, key);
    const json_t *copy = cache_get(syncer->pods.host, syncer_host_key(syncer, key));

    if (!copy_is_of(copy, pod) || copy_is_foreign(plan, syncer, copy, NULL) || obj_deleting(copy) ||
        pod_is_finished(copy))
        return;

    json_t *desired = js_pick(copy, "metadata.annotations");
    pod_record_mounted(syncer, desired, pod);
    if (text_eq(obj_annotation(desired, ANNOTATION_MOUNTED),
                obj_annotation(copy, ANNOTATION_MOUNTED)))
        return;
    JS_EACH (reference, mounted_by(pod))
        mounted_await(plan,
                      js_is(reference, "kind", RES_SECRETS.kind) ? syncer->secrets
                                                                 : syncer->config_maps,
                      key_of(pod, reference), NULL);
    plan_update(plan, syncer->pods.host, copy, desired, .owned = "metadata.annotations",
                .silent = true);
}

/* Only a change counts, so neither a start nor an edit of a ConfigMap alone writes to a pod. */
static void on_pod(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    if (event->before.len && event->after.len &&
        cache_event_changed_any(event, "metadata.annotations metadata.labels"))
        reconciler_enqueue(reconciler, event->key);
}

void pod_refresh_start(struct syncer *syncer)
{
    struct reconciler *reconciler =
        reconciler_new(syncer->executor, "sublet/volume-refresh", plan_refresh, syncer);

    reconciler_watch(reconciler, syncer->pods.tenant, on_pod);
    reconciler_needs(reconciler, syncer->pods.host);
}
