/* Withdraws the DisruptionTarget condition of a pod that nobody went on to delete. */
#include "controllers/registry.h"
#include "kube/well_known.h"
#include "model/condition.h"
#include "model/pod.h"

#include <string.h>

#define TIMEOUT (2 * MINUTE)

static void plan_withdrawal(struct plan *plan, void *pods, const char *key)
{
    const json_t *pod = cache_get_fields(pods, key, "metadata status.phase status.conditions");
    const json_t *condition = condition_find(pod, DISRUPTION_TARGET);
    int64_t due = js_time(condition, "lastTransitionTime") + TIMEOUT;

    /* A kubelet ends the pod itself, however long that takes. */
    if (!condition_is_true(pod, DISRUPTION_TARGET) || obj_deleting(pod) || pod_is_finished(pod) ||
        js_is(condition, "reason", "TerminationByKubelet") || !plan_is_due(plan, due))
        return;

    json_t *desired = js_copy(pod);
    condition_set(desired, DISRUPTION_TARGET, "False", NULL, NULL);
    plan_update(plan, pods, pod, desired, .subresource = "status", .owned = "status.conditions");
}

static void on_pod(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    struct span conditions = scan_get(event->after, "status.conditions");

    if (conditions.len &&
        memmem(conditions.start, conditions.len, DISRUPTION_TARGET, strlen(DISRUPTION_TARGET)))
        reconciler_enqueue(reconciler, event->key);
}

void disruption_target_start(const struct controllers *controllers)
{
    struct cache *pods = cluster_cache(controllers->tenant, &RES_PODS);

    reconciler_watch(
        reconciler_new(controllers->executor, "disruption-controller", plan_withdrawal, pods), pods,
        on_pod);
}
