#include "node/pod/reconcilers.h"

#include "base/file.h"
#include "net/fetch.h"
#include "node/cri/runtime.h"
#include "node/pod/manifests.h"
#include "node/pod/operations.h"
#include "node/pod/planners.h"
#include "node/pod/pods.h"
#include "node/resources/cgroups.h"

static void on_pod_change(void *arg, struct cache_event *event)
{
    struct node *node = arg;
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

static void on_node_change(void *node, struct cache_event *event)
{
    if (cache_event_changed(event, "metadata.uid"))
        pods_enqueue_all(node);
}

static void on_cgroup_result(struct node *node, const char *uid)
{
    if (uid)
        pods_enqueue(node, uid);
    else
        reconciler_enqueue(node->pods->admission, "all");
}

bool pod_reconcilers_start(struct node *node, struct err *err UNUSED)
{
    node->pods = NEW(struct pods);
    *node->pods = (struct pods){
        .admission = reconciler_new(node->executor, "kubelet", admit_plan, node),
        .workers = reconciler_new(node->executor, "kubelet", worker_plan, node),
        .reports = reconciler_new(node->executor, "kubelet", report_plan, node),
        .mirrors = reconciler_new(node->executor, "kubelet", report_plan_mirror, node),
        .probe_pool = fetch_pool_new(),
        .has_apparmor = *file_text("/sys/module/apparmor/parameters/enabled", 8) == 'Y',
        .knows_static_pods = !node->options.static_pods,
    };
    runtime_subscribe(node, (struct runtime_listener){pods_enqueue, pods_enqueue_all});
    reconciler_needs(node->pods->reports, node->pod_cache);
    reconciler_needs(node->pods->mirrors, node->pod_cache);
    reconciler_needs(node->pods->mirrors, node->node_cache);
    cache_subscribe(node->pod_cache,
                    (struct cache_listener){on_pod_change, pods_on_cache_state, node});
    cache_subscribe(node->node_cache, (struct cache_listener){on_node_change, NULL, node});
    cgroups_start(node, on_cgroup_result);
    manifests_start(node);
    return true;
}

void pod_reconcilers_stop(struct node *node)
{
    SCRATCH;

    manifests_stop(node);
    cache_unsubscribe(node->pod_cache, node);
    cache_unsubscribe(node->node_cache, node);
    if (node->pods->runtime_classes)
        cache_unsubscribe(node->pods->runtime_classes, node);
    map_clear(&node->pods->records, operations_forget);
    cgroups_stop(node);
    fetch_pool_free(node->pods->probe_pool);
    free(node->pods);
}
