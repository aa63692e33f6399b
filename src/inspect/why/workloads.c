/* From what makes or selects pods, down to those pods. */
#include "base/buf.h"
#include "inspect/why/inquiry.h"
#include "kube/selector.h"
#include "model/condition.h"
#include "model/pod.h"

#include <inttypes.h>

enum {
    MAX_EXAMINED = 6
};

struct pod_filter {
    const json_t *owners;   /* or NULL */
    const json_t *selector; /* a LabelSelector */
    bool ready;
};

static bool is_controlled_by(const json_t *object, const void *owner)
{
    return js_is(obj_controller(object), "uid", obj_uid(owner));
}

json_t *inquiry_children(const struct inquiry *inquiry, const json_t *owner,
                         const struct resource *resource)
{
    return inquiry_list(inquiry, (struct why_query){resource, .namespace = obj_namespace(owner),
                                                    .keep = is_controlled_by, .arg = owner});
}

static bool passes(const json_t *pod, const void *arg)
{
    const struct pod_filter *filter = arg;

    return selector_matches(filter->selector, js_get(pod, "metadata.labels")) &&
           (!filter->owners ||
            js_find(filter->owners, "metadata.uid", js_str(obj_controller(pod), "uid"))) &&
           (pod_is_ready(pod) && !obj_deleting(pod)) == filter->ready &&
           !js_is(pod, "status.phase", "Succeeded");
}

/* Of ready pods, one stands for all. */
static json_t *pods_of(const struct inquiry *inquiry, const json_t *object, bool ready)
{
    const json_t *selector = js_get(object, "spec.selector");
    struct pod_filter filter = {json_pack("[O]", object), selector, ready};

    if (text_among(js_str(object, "kind"), "Service ReplicationController"))
        filter.selector = json_pack("{sO*}", "matchLabels", selector);
    if (js_is(object, "kind", "Service"))
        filter.owners = NULL;
    if (js_is(object, "kind", "Deployment"))
        filter.owners = inquiry_children(inquiry, object, &RES_REPLICA_SETS);
    return inquiry_list(inquiry, (struct why_query){&RES_PODS, .namespace = obj_namespace(object),
                                                    .keep = passes, .arg = &filter, .limit = ready,
                                                    .labels = selector_format(filter.selector)});
}

/* Pods that agree in this are likely stuck for one reason. */
static const char *symptoms(const json_t *pod)
{
    AUTO_BUF struct buf out = {0};

    buf_printf(&out, "%s %d %s %s", js_str(obj_controller(pod), "uid"), obj_deleting(pod),
               js_str(pod, "status.phase"), js_str(pod, "status.reason"));
    JS_EACH (condition, js_get(pod, "status.conditions"))
        buf_printf(&out, " %s", js_str(condition, "reason"));
    JS_EACH (status, js_get(pod, "status.containerStatuses"))
        buf_printf(&out, " %s", js_str(status, "state.waiting.reason"));
    return buf_scratch(&out);
}

static void examine_pods(struct inquiry *inquiry, const json_t *pods, bool ended)
{
    json_t *groups = json_object();

    JS_EACH (pod, pods) {
        if ((pod_is_finished(pod) || obj_deleting(pod)) != ended)
            continue;
        if (!json_object_get(groups, symptoms(pod)) && json_object_size(groups) < MAX_EXAMINED)
            json_object_set(groups, symptoms(pod), json_array());
        json_array_append(json_object_get(groups, symptoms(pod)), pod);
    }
    JS_EACH_KEY (key, group, groups) {
        struct inquiry inner = *inquiry;

        inner.count = (int64_t)js_len(group, "");
        inquire(&inner, json_array_get(group, 0));
    }
}

/* Whether anything was found. Pods that have ended are replaced, so they come last. */
static bool examine(struct inquiry *inquiry, const json_t *object)
{
    const json_t *pods = pods_of(inquiry, object, false);
    size_t before = js_len(inquiry->causes, "");

    examine_pods(inquiry, pods, false);
    if (js_len(inquiry->causes, "") == before)
        examine_pods(inquiry, pods, true);
    return js_len(pods, "");
}

/* For its notes. */
static void examine_a_ready_pod(struct inquiry *inquiry, const json_t *object)
{
    examine_pods(inquiry, pods_of(inquiry, object, true), false);
}

static const json_t *true_condition(const json_t *object, const char *type)
{
    return condition_is_true(object, type) ? condition_find(object, type) : NULL;
}

struct counts {
    int64_t wanted, present, available, updated;
};

static struct counts counts_of(const json_t *workload)
{
    const json_t *status = js_get(workload, "status");
    struct counts counts = {js_int_or(workload, "spec.replicas", 1), js_int(status, "replicas"),
                            js_int(status, "availableReplicas"), js_int(status, "updatedReplicas")};

    if (js_is(workload, "kind", "DaemonSet"))
        counts = (struct counts){
            js_int(status, "desiredNumberScheduled"), js_int(status, "currentNumberScheduled"),
            js_int(status, "numberAvailable"), js_int(status, "updatedNumberScheduled")};
    /* These are not meant to bring every pod up to date by themselves. */
    if (!js_get(workload, "spec.strategy") &&
        (!js_is(workload, "spec.updateStrategy.type", "RollingUpdate") ||
         js_int(workload, "spec.updateStrategy.rollingUpdate.partition")))
        counts.updated = counts.present;
    return counts;
}

static bool explain_missing_pods(struct inquiry *inquiry, const json_t *workload, bool lacks_pods)
{
    return inquiry_blame(inquiry, workload, true_condition(workload, "ReplicaFailure")) ||
           (lacks_pods &&
            inquiry_blame(inquiry, workload,
                          inquiry_warning(inquiry_warnings(inquiry, workload), "FailedCreate")));
}

static void explain_replicas(struct inquiry *inquiry, const json_t *workload, struct counts counts)
{
    bool paused = js_bool(workload, "spec.paused");

    if (paused)
        inquiry_cause(inquiry, workload, "Paused", "its rollout is paused",
                      scratch_printf("kubectl -n %s rollout resume %s", obj_namespace(workload),
                                     inquiry_name(workload)));

    bool refused = explain_missing_pods(inquiry, workload, counts.present < counts.wanted);
    if (examine(inquiry, workload) || refused || paused)
        return;
    if (js_int(workload, "spec.minReadySeconds") && counts.present >= counts.wanted)
        inquiry_cause(inquiry, workload, "MinReadySeconds",
                      "its pods are ready, but not yet for spec.minReadySeconds", "wait");
    else
        inquiry_cause(inquiry, workload, "Pending", "its controller has not caught up yet",
                      "wait a moment; if it stays so, read sublet's log");
}

static bool is_current(const json_t *workload)
{
    return js_int(workload, "status.observedGeneration") >= js_int(workload, "metadata.generation");
}

bool inquiry_has_its_replicas(const json_t *workload)
{
    struct counts counts = counts_of(workload);

    return is_current(workload) && counts.updated >= counts.present &&
           counts.available >= counts.wanted;
}

struct verdict inquire_replicas(struct inquiry *inquiry, const json_t *workload)
{
    struct counts counts = counts_of(workload);
    const char *tally = scratch_printf("%" PRId64 " of %" PRId64 " pods are available",
                                       counts.available, counts.wanted);
    bool rolling = counts.updated < counts.present;

    if (is_current(workload) && !counts.wanted && js_is(workload, "kind", "DaemonSet")) {
        inquiry_cause(inquiry, workload, "NoNodes", "no node of the tenant matches it",
                      "check its nodeSelector; a tenant has only the nodes that run its other "
                      "pods, unless sublet may list the host's nodes and nodes.all is on");
        return (struct verdict){false, "not ready: it has no pods"};
    }
    if (inquiry_has_its_replicas(workload)) {
        examine_a_ready_pod(inquiry, workload);
        return (struct verdict){true, scratch_printf("ready: %s", tally)};
    }
    explain_replicas(inquiry, workload, counts);
    return (struct verdict){
        false,
        scratch_printf("not ready: %s%s", rolling ? "its rollout is unfinished, and " : "", tally)};
}

static bool explain_suspension(struct inquiry *inquiry, const json_t *object)
{
    if (js_bool(object, "spec.suspend"))
        inquiry_cause(inquiry, object, "Suspended", "it is suspended", "set spec.suspend to false");
    return js_bool(object, "spec.suspend");
}

struct verdict inquire_job(struct inquiry *inquiry, const json_t *job)
{
    const json_t *failure = true_condition(job, "Failed");

    if (condition_is_true(job, "Complete"))
        return (struct verdict){true, "complete"};
    if (inquiry_blame(inquiry, job, failure ? failure : true_condition(job, "FailureTarget"))) {
        examine(inquiry, job);
        return (struct verdict){false, "not complete: it has failed"};
    }
    if (explain_suspension(inquiry, job))
        return (struct verdict){false, "not running"};
    if (js_int(job, "status.active") &&
        js_int(job, "status.ready") >= js_int(job, "status.active")) {
        examine_a_ready_pod(inquiry, job);
        return (struct verdict){true, "running"};
    }

    bool refused = explain_missing_pods(inquiry, job, !js_int(job, "status.active"));
    if (!examine(inquiry, job) && !refused)
        inquiry_cause(inquiry, job, "Pending", "no controller has made a pod for it yet",
                      "wait a moment; if it stays so, check spec.parallelism and spec.managedBy");
    return (struct verdict){false, "not running"};
}

struct verdict inquire_cron_job(struct inquiry *inquiry, const json_t *cron_job)
{
    json_t *jobs = inquiry_children(inquiry, cron_job, &RES_JOBS);

    if (explain_suspension(inquiry, cron_job))
        return (struct verdict){false, "not running"};
    if (!js_len(jobs, ""))
        return inquiry_blame(inquiry, cron_job,
                             inquiry_warning(inquiry_warnings(inquiry, cron_job), NULL))
                   ? (struct verdict){false, "not running"}
                   : (struct verdict){true, "waiting for its next time"};
    js_sort_by(jobs, "metadata.creationTimestamp");

    const json_t *latest = json_array_get(jobs, js_len(jobs, "") - 1);
    struct verdict verdict = inquire(inquiry, latest);
    return (struct verdict){verdict.ready, scratch_printf("%s: its latest run, %s, is %s",
                                                          verdict.ready ? "working" : "not working",
                                                          inquiry_name(latest), verdict.summary)};
}

static void explain_ports(struct inquiry *inquiry, const json_t *service, const json_t *pod)
{
    const json_t *ports = js_select(pod_containers(pod), "[].ports[]");

    JS_EACH (port, js_get(service, "spec.ports"))
        if (*js_str(port, "targetPort") && !js_find(ports, "name", js_str(port, "targetPort")))
            inquiry_cause(
                inquiry, service, "NoSuchPort",
                scratch_printf("its pods have no port named %s", js_str(port, "targetPort")),
                "name the containerPort so, or give targetPort as a number");
}

struct verdict inquire_service(struct inquiry *inquiry, const json_t *service)
{
    const json_t *selector = js_get(service, "spec.selector");
    size_t before = js_len(inquiry->causes, "");

    inquiry_blame(inquiry, service,
                  inquiry_warning(inquiry_warnings(inquiry, service), "Forbidden HostNameTaken"));
    if (js_len(selector, "")) {
        const json_t *ready = json_array_get(pods_of(inquiry, service, true), 0);

        if (ready)
            explain_ports(inquiry, service, ready);
        else if (examine(inquiry, service))
            return (struct verdict){false, "not ready: none of its pods is"};
        else
            inquiry_cause(
                inquiry, service, "NoPods",
                scratch_printf("no pod has the labels %s",
                               selector_format(json_pack("{sO}", "matchLabels", selector))),
                "correct spec.selector; see `kubectl get pods --show-labels`");
    }
    if (js_is(service, "spec.type", "LoadBalancer") &&
        !js_len(service, "status.loadBalancer.ingress") &&
        !inquiry_blame(inquiry, service, inquiry_warning(inquiry_warnings(inquiry, service), NULL)))
        inquiry_cause(inquiry, service, "NoAddress", "it has been given no external address",
                      "wait, or ask the host's administrator whether it has load balancers");
    return js_len(inquiry->causes, "") == before ? (struct verdict){true, "ready"}
                                                 : (struct verdict){false, "not ready"};
}
