/* Four reconcilers share the pods' records. Admission decides which pods may run; workers run them
 * and work out their status, and never wait for the API server; reports and mirrors write to it.
 */
#include "node/pod/pods.h"

#include "net/fetch.h"
#include "node/cri/runtime.h"
#include "node/pod/admit.h"
#include "node/pod/manifests.h"
#include "node/pod/record.h"
#include "node/pod/report.h"
#include "node/pod/worker.h"
#include "node/resources/cgroups.h"

#define SYSTEM_PRIORITY 2000000000

json_t *pods_get(const struct node *node, const char *uid)
{
    const struct pod_record *record = record_get(node, uid);

    return record ? record_pod(record) : NULL;
}

json_t *pods_find(const struct node *node, const char *namespace, const char *name)
{
    const char *key = key_join(namespace, name);
    const struct pod_record *found = NULL;

    MAP_EACH (slot, &node->pods->records) {
        const struct pod_record *record = slot->value;

        if (text_eq(record->key, key) && (!found || found->is_gone))
            found = record;
    }
    return found ? record_pod(found) : NULL;
}

json_t *pods_uids(const struct node *node)
{
    json_t *uids = json_array();

    MAP_EACH (slot, &node->pods->records)
        json_array_append(uids, js_string(slot->key));
    JS_EACH (uid, runtime_uids(node))
        if (!record_get(node, js_str(uid, "")))
            json_array_append(uids, uid);
    js_sort_by(uids, "");
    return uids;
}

json_t *pods_active(const struct node *node)
{
    json_t *active = json_array();

    MAP_EACH (slot, &node->pods->records) {
        const struct pod_record *record = slot->value;

        if (!record->is_finished && js_bool(record_notes(record), "admitted"))
            json_array_append(active, record_pod(record));
    }
    js_sort_by(active, "metadata.uid");
    return active;
}

bool pods_all_read(const struct node *node)
{
    return runtime_is_listed(node) && cache_state(node->pod_cache) == CACHE_SYNCED &&
           manifests_are_read(node);
}

bool pod_is_static(const json_t *pod)
{
    /* Any user can write annotations, but none can choose a UID. */
    return text_eq(obj_annotation(pod, ANNOTATION_HASH), obj_uid(pod)) &&
           !js_get(pod, "metadata.resourceVersion");
}

bool pod_is_critical(const json_t *pod)
{
    return pod_is_static(pod) || js_int(pod, "spec.priority") >= SYSTEM_PRIORITY;
}

void pods_enqueue(struct node *node, const char *uid)
{
    reconciler_enqueue(node->pods->workers, uid);
}

void pods_enqueue_all(struct node *node)
{
    reconciler_enqueue(node->pods->admission, "all");
    reconciler_enqueue_all(node->pods->workers, pods_uids(node));
    reconciler_enqueue_all(node->pods->mirrors, cache_keys(node->pod_cache, NULL));
    MAP_EACH (slot, &node->pods->records)
        reconciler_enqueue(node->pods->mirrors, ((struct pod_record *)slot->value)->key);
}

static void on_pod_change(void *arg, struct cache_event *event)
{
    struct node *node = ((struct pods *)arg)->node;
    const json_t *pod = cache_event_after(event);
    const char *mirrored = obj_annotation(cache_event_object(event), ANNOTATION_MIRROR);
    struct pod_record *old = record_get(node, scan_str(event->before, "metadata.uid"));

    if (old && !text_eq(old->uid, obj_uid(pod)))
        record_abandon(old, cache_event_before(event));
    if (mirrored || !pod)
        reconciler_enqueue(node->pods->mirrors, event->key);
    if (!pod)
        return;
    if (mirrored)
        pods_enqueue(node, mirrored);
    else
        record_put(node, pod, false);
    reconciler_enqueue(node->pods->reports, mirrored ? mirrored : obj_uid(pod));
    if (cache_event_changed(event, "spec"))
        reconciler_enqueue(node->pods->admission, "all");
}

static void on_node_change(void *arg, struct cache_event *event)
{
    if (cache_event_changed(event, "metadata.uid"))
        pods_enqueue_all(((struct pods *)arg)->node);
}

static void on_cache_state(void *arg)
{
    SCRATCH;

    pods_enqueue_all(((struct pods *)arg)->node);
}

bool pods_start(struct node *node, struct err *err)
{
    node->pods = NEW(struct pods);
    *node->pods = (struct pods){
        .node = node,
        .admission = reconciler_new(node->executor, "kubelet", admit_plan, node),
        .workers = reconciler_new(node->executor, "kubelet", worker_plan, node),
        .reports = reconciler_new(node->executor, "kubelet", report_plan, node),
        .mirrors = reconciler_new(node->executor, "kubelet", report_plan_mirror, node),
        .probe_pool = fetch_pool_new(),
    };
    reconciler_needs(node->pods->reports, node->pod_cache);
    reconciler_needs(node->pods->mirrors, node->pod_cache);
    reconciler_needs(node->pods->mirrors, node->node_cache);
    cache_subscribe(node->pod_cache,
                    (struct cache_listener){on_pod_change, on_cache_state, node->pods});
    cache_subscribe(node->node_cache, (struct cache_listener){on_node_change, NULL, node->pods});
    return cgroups_start(node, err) && manifests_start(node, err);
}

void pods_stop(struct node *node)
{
    SCRATCH;

    manifests_stop(node);
    cache_unsubscribe(node->pod_cache, node->pods);
    cache_unsubscribe(node->node_cache, node->pods);
    if (node->pods->runtime_classes)
        cache_unsubscribe(node->pods->runtime_classes, node->pods);
    map_clear(&node->pods->records, record_free);
    cgroups_stop(node);
    fetch_pool_free(node->pods->probe_pool);
    free(node->pods);
}
