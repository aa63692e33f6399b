#include "sync/to_host/pod/pods.h"

#include "model/condition.h"
#include "model/drains.h"
#include "model/pod.h"
#include "sync/copy.h"
#include "sync/marks.h"
#include "sync/owners.h"
#include "sync/to_host/devices/users.h"
#include "sync/to_host/pod/create.h"
#include "sync/to_host/pod/drain_owners.h"
#include "sync/to_host/pod/hibernate.h"
#include "sync/to_host/pod/rules.h"
#include "sync/to_host/pod/translate.h"
#include "sync/to_host/pod/unmarked.h"
#include "sync/to_host/pod/update.h"
#include "sync/to_host/scheduling/schedulers.h"
#include "sync/to_host/scheduling/steering.h"
#include "sync/to_host/storage/claim_users.h"

#define GRACE "metadata.deletionGracePeriodSeconds"

static void plan_grace(struct plan *plan, struct cache *cache, const json_t *target, int64_t grace,
                       const json_t *subject)
{
    plan_delete(plan, cache, target, .subject = subject, .optional = true,
                .delete_options = json_pack("{sI}", "gracePeriodSeconds", (json_int_t)grace));
}

/* Never with a grace of 0, which would drop the object while containers may still run. */
static void plan_termination(struct plan *plan, struct cache *cache, const json_t *target,
                             int64_t grace, const json_t *subject)
{
    grace = grace > 0 ? grace : 1;
    if (!obj_deleting(target) || js_int(target, GRACE) > grace)
        plan_grace(plan, cache, target, grace, subject);
}

static void plan_pod_status(struct plan *plan, const struct syncer *syncer,
                            const struct pod_facts *facts)
{
    struct cache *pods = syncer->pods.tenant;
    /* Once the pod is being deleted, nothing tells any more that the host began it. */
    bool comes_first =
        pod_is_disrupted(facts) && !plan_refusal(plan, pods, obj_key(facts->pod), "status");

    plan_status(plan, pods, facts->pod, pod_with_status(syncer, facts),
                .set_once = "status.startTime", .optional = !comes_first);
}

/* A pod that is bound disappears only when it is deleted by force, so its copy gets no more time.
 */
static void plan_orphan(struct plan *plan, const struct syncer *syncer, const char *key,
                        const json_t *copy)
{
    if (!copy_may_delete(syncer, copy) || (obj_deleting(copy) && js_int(copy, GRACE) <= 1))
        return;
    plan_confirm_gone(plan, syncer->pods.tenant, key, obj_annotation(copy, ANNOTATION_UID));
    plan_termination(plan, syncer->pods.host, copy, 0, NULL);
}

static bool has_started(const json_t *pod)
{
    return js_get(pod, "status.startTime") || !js_is(pod, "status.phase", "Pending");
}

/* The last state of the pod's copy, if that was deleted lately. */
static const json_t *late_copy(const struct syncer *syncer, const json_t *pod)
{
    const json_t *copy =
        cache_get_deleted(syncer->pods.host, syncer_host_key(syncer, obj_key(pod)));

    return copy_is_of(copy, pod) ? copy : NULL;
}

/* A copy can come and go before any of its status has reached the tenant. A binding tells of a copy
 * only if it was the host's. */
static bool has_run(const struct syncer *syncer, const json_t *pod)
{
    const json_t *copy = late_copy(syncer, pod);

    return has_started(pod) ||
           (condition_is_true(pod, "PodScheduled") &&
            !schedulers_is_tenants(syncer->config, pod)) ||
           (copy && (has_started(copy) || condition_is_true(copy, "PodScheduled")));
}

static bool is_over(const struct syncer *syncer, const json_t *pod)
{
    const json_t *copy = late_copy(syncer, pod);
    bool was_lost = copy && !hibernate_took(copy);

    return obj_deleting(pod) ||
           (has_run(syncer, pod) && (was_lost || !owners_paused_pod(syncer, pod)));
}

/* `other` is what the host has under the name of the pod's copy, or NULL. */
static void plan_end(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                     const json_t *other)
{
    const char *host_key = syncer_host_key(syncer, obj_key(pod));
    bool only_finalizers_left =
        obj_deleting(pod) && !js_int(pod, GRACE) && js_len(pod, "metadata.finalizers");

    if (only_finalizers_left && pod_is_finished(pod))
        return;
    if (other)
        plan_confirm_current(plan, syncer->pods.host, other);
    else
        plan_confirm_gone(plan, syncer->pods.host, host_key, NULL);
    plan_pod_status(plan, syncer,
                    &(struct pod_facts){pod, late_copy(syncer, pod), .copy_is_gone = true});
    if (!only_finalizers_left)
        plan_grace(plan, syncer->pods.tenant, pod, 0, pod);
}

static void plan_start(struct plan *plan, const struct syncer *syncer, const json_t *pod)
{
    const char *forbidden =
        pod_violations_text(pod_violations(syncer->config, js_get(pod, "spec"), "spec"));
    const char *refusal = forbidden ? forbidden : plan_any_refusal(plan);

    /* Its labels go on the copy, and selectors rely on them from the first moment. */
    if (!cache_has(syncer->namespaces, obj_namespace(pod)))
        return;
    if (refusal)
        plan_pod_status(plan, syncer, &(struct pod_facts){pod, .refusal = refusal});
    if (forbidden)
        plan_warn(plan, pod, "Forbidden", "%s", forbidden);
    else if (!schedulers_plan_wait(plan, syncer, pod) && !syncer_is_leaving(syncer))
        pod_plan_create(plan, syncer, pod);
}

/* With the copy's topology, which a stand-in for an unreadable Node could not give. */
static json_t *binding_like(const json_t *pod, const json_t *copy)
{
    const char *labels = TOPOLOGY_LABELS;
    json_t *binding =
        json_pack("{ss ss s{ss ss ss} s{ss ss}}", "apiVersion", "v1", "kind", "Binding", "metadata",
                  "namespace", obj_namespace(pod), "name", obj_name(pod), "uid", obj_uid(pod),
                  "target", "kind", "Node", "name", js_str(copy, "spec.nodeName"));

    for (const char *label; (label = text_next(&labels, ' '));)
        if (obj_label(copy, label))
            obj_set_label(binding, label, obj_label(copy, label));
    return binding;
}

/* True if the pod must be bound before it can be given its status. */
static bool plan_binding(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                         const json_t *copy)
{
    const char *node = js_str(copy, "spec.nodeName");

    if (!*node || js_get(pod, "spec.nodeName") || obj_deleting(pod) ||
        js_len(pod, "spec.schedulingGates"))
        return false;
    plan_await(plan, syncer->nodes, node, pod);
    plan_post(plan, syncer->pods.tenant, pod, binding_like(pod, copy), .subresource = "binding",
              .reason = "FailedScheduling");
    return true;
}

static void plan_pair(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                      const json_t *copy)
{
    struct pod_facts facts = {pod, copy};

    if (claim_users_replace(plan, syncer, pod, copy) ||
        device_users_replace(plan, syncer, pod, copy) || steering_replace(plan, syncer, pod, copy))
        return;
    pod_plan_update(plan, syncer, &facts);
    if (js_len(pod, "spec.readinessGates"))
        plan_update(plan, syncer->pods.host, copy, pod_copy_with_gates(&facts),
                    .subresource = "status", .owned = "status.conditions", .verbatim = true,
                    .subject = pod, .optional = true);
    /* An eviction takes the grace period of the spec, which may be from before the limit. */
    if (obj_deleting(pod) || obj_deleting(copy))
        plan_termination(
            plan, syncer->pods.host, copy,
            drains_cap_grace(syncer->config, js_int(obj_deleting(pod) ? pod : copy, GRACE)), pod);
    if (plan_binding(plan, syncer, pod, copy))
        return;
    plan_pod_status(plan, syncer, &facts);
    if (obj_deleting(copy) && !obj_deleting(pod))
        plan_termination(plan, syncer->pods.tenant, pod, js_int(copy, GRACE), pod);
}

/* The host has something under the copy's name that does not count as the pod's copy. */
static void plan_name_taken(struct plan *plan, const struct marks_repair *taken)
{
    if (obj_deleting(taken->subject))
        plan_end(plan, taken->syncer, taken->subject, taken->copy);
    else
        copy_is_foreign(plan, taken->syncer, taken->copy, taken->subject);
}

static void plan_doubtful_copy(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                               const json_t *copy)
{
    struct marks_repair repair = {syncer, syncer->pods.host, copy, copy_new(syncer, &RES_PODS, pod),
                                  pod,    plan_name_taken};

    if (!pod_fits_unmarked(copy, pod) || !marks_plan_repair(plan, repair))
        plan_name_taken(plan, &repair);
}

static void plan_pod(struct plan *plan, void *context, const char *key)
{
    const struct syncer *syncer = context;
    const json_t *pod = cache_get(syncer->pods.tenant, key);
    const json_t *copy = cache_get(syncer->pods.host, syncer_host_key(syncer, key));
    bool is_doubtful = copy && (copy_is_foreign(plan, syncer, copy, NULL) ||
                                !obj_annotation(copy, ANNOTATION_UID));

    if (owners_are_pausing(syncer) || (is_doubtful && !pod) ||
        (!is_doubtful && hibernate_plan(plan, syncer, pod, copy)))
        return;
    if (is_doubtful)
        plan_doubtful_copy(plan, syncer, pod, copy);
    else if (copy && copy_is_of(copy, pod))
        plan_pair(plan, syncer, pod, copy);
    else if (copy)
        plan_orphan(plan, syncer, key, copy);
    else if (pod && is_over(syncer, pod))
        plan_end(plan, syncer, pod, NULL);
    else if (pod)
        plan_start(plan, syncer, pod);
}

static void on_copy(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct syncer *syncer = context;
    /* A list from a server that lags may have lacked sublet's own pod. */
    bool is_own = syncer->own_pod && text_eq(key_name(event->key), syncer->own_pod) &&
                  cache_event_changed(event, "metadata.uid");
    /* Without its marks, it does not say which pod waits for the name. */
    bool frees_name = !event->after.len && names_looks_like_host(key_name(event->key)) &&
                      marks_are_missing(&RES_PODS, event->before);

    if (is_own || frees_name)
        reconciler_enqueue_all(reconciler, cache_keys(syncer->pods.tenant, NULL));
    copy_enqueue_origin(reconciler, syncer, event);
}

static void on_namespace(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (event->after.len && (!event->before.len || cache_event_changed(event, "metadata.labels")))
        reconciler_enqueue_all(reconciler,
                               cache_keys(((struct syncer *)context)->pods.tenant, event->key));
}

static void on_host_offers(void *context)
{
    const struct syncer *syncer = context;

    reconciler_enqueue_all(syncer->pod_reconciler, cache_keys(syncer->pods.tenant, NULL));
}

static void stop_listening(void *syncer)
{
    discovery_unsubscribe(((struct syncer *)syncer)->host->discovery, syncer);
}

void pod_sync_start(struct syncer *syncer)
{
    struct reconciler *pods = reconciler_new(syncer->executor, "sublet/pods", plan_pod, syncer);

    syncer->pod_reconciler = pods;
    /* A kubelet reports the last status just before it removes the pod. */
    cache_remember_deleted(syncer->pods.host);
    reconciler_watch(pods, syncer->pods.tenant, NULL);
    reconciler_watch(pods, syncer->pods.host, on_copy);
    reconciler_watch(pods, syncer->namespaces, on_namespace);
    steering_start(syncer);
    owners_start(syncer);
    drain_owners_start(syncer);
    pod_unmarked_start(syncer);
    discovery_subscribe(syncer->host->discovery, on_host_offers, syncer);
    executor_on_free(syncer->executor, stop_listening, syncer);
}
