#include "tenant/network/dns_pod.h"

#include "base/digest.h"
#include "base/int.h"
#include "contract/own_objects.h"
#include "contract/pod_contract.h"
#include "model/condition.h"
#include "model/pod.h"
#include "sync/to_host/service/front.h"

#define KEY "dns"
#define ANNOTATION_TEMPLATE NAMES_DOMAIN "/template"
/* How long a pod that is being deleted waits for its successor. It may hold the quota for that. */
#define HANDOVER_LIMIT (15 * SECOND)
/* A kubelet that rejects the pod may do so each time. */
#define REPLACE_FAILED_AFTER (10 * SECOND)

/* How well a pod can take the queries. */
enum fitness {
    UNFIT,
    TERMINATING,
    OUTDATED,
    FIT,
};

struct view {
    const struct dns_pod *self;
    struct cache *cache;
    const json_t *own, *pods, *slice;
    bool is_leaving;
};

static void index_pod(const json_t *pod, json_t *values)
{
    if (obj_label(pod, LABEL_DNS))
        js_add_str(values, LABEL_DNS);
    if (obj_label(pod, LABEL_CONTROL_PLANE))
        js_add_str(values, LABEL_CONTROL_PLANE);
}

static json_t *pods_with(const struct dns_pod *self, const char *label)
{
    struct cache_index *index = cache_index(cluster_cache(self->host, &RES_PODS), index_pod);
    json_t *pods = json_array();

    JS_EACH (pod, cache_index_list(index, label))
        if (text_eq(obj_label(pod, label), self->name))
            json_array_append(pods, pod);
    return pods;
}

/* Its image is that of this very process, whatever the settings say by now. */
static json_t *template_of(const struct view *view)
{
    const json_t *installer =
        js_find(js_get(view->own, "spec.initContainers"), "name", POD_INSTALLER);
    json_t *pod = js_copy(view->self->wanted);

    if (installer && pod)
        js_copy_fields(json_array_get(js_get(pod, "spec.containers"), 0), installer, "image");
    if (pod)
        obj_set_annotation(pod, ANNOTATION_TEMPLATE, digest_text(16, js_dump(pod), NULL));
    return pod;
}

static bool is_outdated(const json_t *pod, const json_t *template)
{
    return !template || !text_eq(obj_annotation(pod, ANNOTATION_TEMPLATE),
                                 obj_annotation(template, ANNOTATION_TEMPLATE));
}

static bool runs(const json_t *pod)
{
    return *js_str(pod, "status.podIP") && !pod_is_finished(pod);
}

static bool is_in_use(const struct view *view, const json_t *pod)
{
    return js_find(js_get(view->slice, "endpoints"), "targetRef.uid", obj_uid(pod)) != NULL;
}

static int64_t handover_deadline(const struct view *view, const json_t *pod)
{
    int64_t deleted_at = js_time(pod, "metadata.deletionTimestamp") -
                         js_int(pod, "metadata.deletionGracePeriodSeconds") * SECOND;

    return int_max(deleted_at, view->self->started_at) + HANDOVER_LIMIT;
}

/* One that an earlier process left in use stays so until it is known to be lost. */
static enum fitness judge(struct plan *plan, const struct view *view, const json_t *pod,
                          const json_t *template)
{
    enum dns_secondary_state state = view->self->state_of(view->self->target, obj_uid(pod));

    if (!template || !runs(pod) || state == DNS_SECONDARY_LOST ||
        (state == DNS_SECONDARY_UNKNOWN && !is_in_use(view, pod)))
        return UNFIT;
    if (!obj_deleting(pod))
        return is_outdated(pod, template) ? OUTDATED : FIT;
    return is_in_use(view, pod) &&
                   (view->is_leaving || !plan_is_due(plan, handover_deadline(view, pod)))
               ? TERMINATING
               : UNFIT;
}

static const json_t *choose(struct plan *plan, const struct view *view, const json_t *template)
{
    enum fitness best = UNFIT;
    const json_t *chosen = NULL;

    JS_EACH (pod, view->pods) {
        enum fitness fitness = judge(plan, view, pod, template);

        if (fitness > best || (fitness && fitness == best && is_in_use(view, pod))) {
            best = fitness;
            chosen = pod;
        }
    }
    return chosen;
}

static void plan_supply(struct plan *plan, const struct view *view)
{
    json_t *pods = json_object();

    JS_EACH (pod, view->pods)
        if (runs(pod) && (!obj_deleting(pod) || is_in_use(view, pod)))
            json_object_set(pods, obj_uid(pod), js_get(pod, "status.podIP"));
    plan_operate(plan, view->self->supply, view->self->target,
                 json_pack("{so sb}", "pods", pods, "evicted",
                           view->is_leaving && condition_is_true(view->own, "DisruptionTarget")));
}

/* The kubelet may not have reported this process's own address yet. */
static json_t *own_pods(const struct dns_pod *self)
{
    json_t *ready = json_array();
    json_t *own = obj_new(&RES_PODS, self->host->namespace, self->own_pod);

    JS_EACH (pod, pods_with(self, LABEL_CONTROL_PLANE))
        if (runs(pod) && pod_is_ready(pod) && !obj_deleting(pod))
            json_array_append(ready, pod);
    js_set_str(own, "metadata.uid", self->own_pod_uid);
    js_set_str(own, "status.podIP", self->own_ip);
    return json_array_size(ready) ? ready : json_pack("[o]", own);
}

static void plan_slice(struct plan *plan, const struct view *view, const json_t *chosen)
{
    const struct dns_pod *self = view->self;
    struct cache *cache = front_slices_of(self->host);
    const char *owned = "metadata.ownerReferences endpoints ports";
    json_t *wanted = front_dns_slice(self->name, self->host->namespace,
                                     chosen ? json_pack("[o]", js_copy(chosen)) : own_pods(self));

    if (!view->slice)
        plan_create(plan, cache, wanted, .owned = owned);
    else if (!obj_deleting(view->slice))
        plan_update(plan, cache, view->slice, wanted, .owned = owned);
}

/* It goes with a pause, as the workloads do. A drain takes only a pod that has a controller. */
static void plan_creation(struct plan *plan, const struct view *view, json_t *pod)
{
    const json_t *owner = cache_get(cluster_cache(view->self->host, &RES_CONFIG_MAPS),
                                    key_join(obj_namespace(pod), OWN_RUNNING));
    const char *name = NULL;

    if (!owner || obj_deleting(owner))
        return;
    for (int number = 0; !name || cache_has(view->cache, key_join(obj_namespace(pod), name));)
        name = scratch_printf(OWN_DNS "-%d", number++);
    js_set_str(pod, "metadata.name", name);
    js_append(pod, "metadata.ownerReferences",
              json_pack("{ss ss ss ss sb}", "apiVersion", "v1", "kind", "ConfigMap", "name",
                        OWN_RUNNING, "uid", obj_uid(owner), "controller", true));
    plan_create(plan, view->cache, pod);
}

static void plan_pods(struct plan *plan, const struct view *view, const json_t *chosen,
                      json_t *template)
{
    bool has_current = false;

    JS_EACH (pod, view->pods) {
        if (obj_deleting(pod))
            continue;
        if (pod_is_finished(pod) ? plan_is_due(plan, obj_created(pod) + REPLACE_FAILED_AFTER)
                                 : pod != chosen && is_outdated(pod, template))
            plan_delete(plan, view->cache, pod);
        else
            has_current |= !is_outdated(pod, template);
    }
    if (template && !has_current)
        plan_creation(plan, view, template);
}

static void plan_dns(struct plan *plan, void *context, const char *key UNUSED)
{
    const struct dns_pod *self = context;
    const char *namespace = self->host->namespace;
    struct cache *cache = cluster_cache(self->host, &RES_PODS);
    const json_t *own = cache_get(cache, key_join(namespace, self->own_pod));
    const struct view view = {
        self,
        cache,
        own,
        pods_with(self, LABEL_DNS),
        cache_get(front_slices_of(self->host), front_dns_slice_key(self->name, namespace)),
        !text_eq(obj_uid(own), self->own_pod_uid) || obj_deleting(own) || pod_is_finished(own),
    };
    json_t *template = template_of(&view);
    const json_t *chosen = choose(plan, &view, template);

    plan_supply(plan, &view);
    if (template && (chosen || !view.is_leaving))
        plan_slice(plan, &view, chosen);
    /* A new pod could take the quota that the successor of this one needs. */
    if (!view.is_leaving)
        plan_pods(plan, &view, chosen, template);
}

static void on_change(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct dns_pod *self = context;

    if (text_starts(key_name(event->key), OWN_NAME "-") ||
        (event->cache == front_slices_of(self->host) &&
         text_eq(event->key, front_dns_slice_key(self->name, self->host->namespace))))
        reconciler_enqueue(reconciler, KEY);
}

void dns_pod_changed(struct dns_pod *self)
{
    reconciler_enqueue(self->reconciler, KEY);
}

void dns_pod_start(struct dns_pod *self, struct executor *executor)
{
    self->started_at = clock_now();
    self->reconciler = reconciler_new(executor, "sublet/dns-pod", plan_dns, self);
    reconciler_watch(self->reconciler, cluster_cache(self->host, &RES_PODS), on_change);
    reconciler_watch(self->reconciler, cluster_cache(self->host, &RES_CONFIG_MAPS), on_change);
    reconciler_watch(self->reconciler, front_slices_of(self->host), on_change);
    dns_pod_changed(self);
}
