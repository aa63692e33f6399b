/* The planners that tell the API server about pods. */
#include "node/pod/planners.h"

#include "model/pod.h"
#include "node/pod/manifests.h"
#include "node/pod/pods.h"
#include "node/pod/status.h"

static void plan_removal(struct plan *plan, const struct node *node, const json_t *pod)
{
    /* With no time left, only finalizers keep it. */
    if (!obj_deleting(pod) || js_int(pod, "metadata.deletionGracePeriodSeconds"))
        plan_delete(plan, node->pod_cache, pod,
                    .delete_options = json_pack("{si}", "gracePeriodSeconds", 0));
}

void report_plan(struct plan *plan, void *context, const char *uid)
{
    const struct node *node = context;
    const struct pod_record *record = record_get(node, uid);
    const json_t *stored = record ? record_stored(record) : NULL;

    if (!stored)
        return;
    if (!pod_is_finished(stored) && record->status)
        /* Node lifecycle rightly writes Ready too, and so does a probe that keeps changing. */
        plan_status(plan, node->pod_cache, stored,
                    pod_status_merge(stored, js_parse_text(record->status)),
                    .set_once = "status.startTime", .shared = true);
    else if (pod_is_finished(stored) && obj_deleting(stored) && record->is_cleared)
        plan_removal(plan, node, stored);
}

static json_t *mirror_of(const json_t *pod, const json_t *own_node)
{
    json_t *mirror = js_copy(pod);

    js_del(mirror, "metadata.uid");
    obj_set_annotation(mirror, ANNOTATION_MIRROR, obj_uid(pod));
    js_set(mirror, "metadata.ownerReferences",
           json_pack("[{ss ss ss ss sb}]", "apiVersion", "v1", "kind", "Node", "name",
                     obj_name(own_node), "uid", obj_uid(own_node), "controller", true));
    return mirror;
}

/* Admission may have edited a mirror, so only the hash tells whose it is. */
static bool is_outdated(const struct node *node, const json_t *mirror)
{
    const char *uid = obj_annotation(mirror, ANNOTATION_MIRROR);
    const struct pod_record *record = record_get(node, uid);

    if (obj_deleting(mirror))
        return true;
    if (record)
        return record->is_gone ? record->is_finished
                               : pod_is_finished(mirror) && record->status && !record->is_finished;
    return pods_all_read(node) &&
           !manifests_is_broken(node, obj_annotation(mirror, ANNOTATION_MANIFEST));
}

void report_plan_mirror(struct plan *plan, void *context, const char *key)
{
    const struct node *node = context;
    const json_t *stored = cache_get(node->pod_cache, key);
    const json_t *own_node = cache_get(node->node_cache, node->options.name);

    if (stored) {
        if (obj_annotation(stored, ANNOTATION_MIRROR) && is_outdated(node, stored))
            plan_removal(plan, node, stored);
        return;
    }

    const json_t *pod = pods_find(node, key_namespace(key), key_name(key));
    if (own_node && pod_is_static(pod) && !obj_deleting(pod))
        plan_create(plan, node->pod_cache, mirror_of(pod, own_node), .subject = own_node,
                    .reason = "FailedMirrorPod",
                    .preface = scratch_printf("Static pod %s runs without a mirror: ", key));
}
