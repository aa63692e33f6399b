/* The planner that runs a pod. It gathers the pod's view, and plans the steps that follow. */
#include "node/pod/planners.h"

#include "node/cri/runtime.h"
#include "node/pod/manifests.h"
#include "node/pod/operations.h"
#include "node/pod/pods.h"
#include "node/pod/static_pod.h"
#include "node/pod/status.h"
#include "node/pod/steps.h"
#include "node/resources/eviction.h"
#include "node/resources/machine.h"
#include "node/volume/volumes.h"

/* What the runtime holds and no source knows, as a pod that can be stopped. */
static json_t *orphan(const struct node *node, const char *uid)
{
    const json_t *sandbox = json_array_get(runtime_sandboxes(node, uid), 0);
    const json_t *containers = runtime_containers(node, uid);
    json_t *pod =
        obj_new(&RES_PODS, js_str(sandbox, "metadata.namespace"), js_str(sandbox, "metadata.name"));
    int64_t grace;

    if (!sandbox && !json_array_size(containers))
        return NULL;
    js_set_str(pod, "metadata.uid", uid);
    JS_EACH (instance, containers) {
        const char *name = js_str(instance, "metadata.name");

        if (manifests_is_broken(node, instance_annotation(instance, ANNOTATION_MANIFEST)))
            return NULL;
        if (!js_find(js_get(pod, "spec.containers"), "name", name))
            js_append(pod, "spec.containers", json_pack("{ss}", "name", name));
        if (text_to_int(instance_annotation(instance, ANNOTATION_GRACE), &grace))
            js_set_int(pod, "spec.terminationGracePeriodSeconds", grace);
    }
    return pod;
}

static bool take_in_orphan(void *node, const json_t *pod, struct err *err UNUSED)
{
    record_abandon(record_put(node, pod, true), NULL);
    return true;
}

static void plan_orphan(struct plan *plan, struct node *node, const char *uid)
{
    static const struct operation take_in = {"take in an orphan", take_in_orphan};
    /* An earlier version of a static pod must go even if the new one is the API server. */
    bool is_absent = static_pod_is_uid(uid) ? node->pods->knows_static_pods : pods_all_read(node);
    const json_t *pod = is_absent ? orphan(node, uid) : NULL;

    if (pod)
        plan_operate(plan, &take_in, node, pod);
}

static void gather_view(struct pod_view *view, const struct pod_record *record, int64_t now)
{
    const struct node *node = record->node;

    *view = (struct pod_view){
        .now = now,
        .pod = record_pod(record),
        .notes = record_notes(record),
        .stored = record_stored(record),
        .status = js_parse_text(record->status),
        .sandboxes = runtime_sandboxes(node, record->uid),
        .containers = runtime_containers(node, record->uid),
        .host_ips = machine_addresses(node),
        .runtime_name = js_str(runtime_traits(node), "runtime_name"),
        .is_gone = record->is_gone,
    };
    if (!view->status) {
        json_t *stored = js_copy(js_get(view->stored, "status"));

        /* A mirror may be left from an earlier life of the same manifest. */
        if (record->is_static)
            js_del(stored, "phase");
        view->status = stored;
    }
    view_complete(view);
}

/* A reason to end the pod that comes from elsewhere in the node. */
static json_t *outside_ending(const struct node *node, const char *uid)
{
    const char *evicted = eviction_message(node, uid), *rejected = volumes_rejection(node, uid);

    if (evicted)
        return json_pack("{ss s{ss ss ss si}}", "do", "end", "ending", "reason", "Evicted",
                         "message", evicted, "disruption", evicted, "grace", 1);
    return rejected ? json_pack("{ss ss ss}", "do", "reject", "reason", "Unsupported", "message",
                                rejected)
                    : NULL;
}

static void plan_clearing(struct plan *plan, struct pod_context *on)
{
    const struct pod_view *view = on->view;
    struct pod_record *record = on->record;

    if (!record->is_cleared) {
        if (volumes_are_released(record->node, record->uid))
            operations_plan(plan, on, json_pack("{ss}", "do", "clear"));
    } else if (record->is_gone && !json_array_size(view->sandboxes) &&
               !json_array_size(view->containers) && !js_get(view->notes, "busy." SLOT_REMOVAL)) {
        operations_plan(plan, on, json_pack("{ss}", "do", "forget"));
    }
}

void worker_plan(struct plan *plan, void *context, const char *uid)
{
    struct node *node = context;
    struct pod_record *record = record_get(node, uid);

    if (runtime_problem(node) || !runtime_knows(node, uid))
        return;
    if (!record) {
        plan_orphan(plan, node, uid);
        return;
    }

    struct pod_view *view = scratch_alloc(sizeof *view);
    struct pod_context *on = SCRATCH_NEW(struct pod_context, record, view);

    gather_view(view, record, plan->now);
    if (!js_bool(view->notes, "admitted") && !view->is_ending)
        return;

    const json_t *ending = view->is_ending ? NULL : outside_ending(node, uid);
    if (ending) {
        operations_plan(plan, on, ending);
        return;
    }

    struct next_steps next = steps_for(view, !view->is_ending && volumes_are_ready(node, uid));
    if (!view->is_ending)
        operations_plan(plan, on, json_pack("{ss}", "do", "mount"));
    else if (view->is_settled && !record->is_cleared)
        operations_plan(plan, on, json_pack("{ss}", "do", "unmount"));
    operations_plan(plan, on, json_pack("{ss so}", "do", "probe", "probes", steps_probes(view)));
    if (!record->is_finished)
        operations_plan(plan, on,
                        json_pack("{ss so}", "do", "report", "status", pod_status_of(view)));
    JS_EACH (step, next.list)
        operations_plan(plan, on, step);
    if (view->is_settled)
        plan_clearing(plan, on);
    if (next.again_at != INT64_MAX)
        plan_again_at(plan, next.again_at);
}
