#include "sync/to_host/pod/helper.h"

#include "contract/host_addons.h"
#include "contract/pod_contract.h"
#include "kube/client.h"
#include "kube/well_known.h"
#include "model/condition.h"
#include "model/pod.h"
#include "model/resources.h"
#include "model/users.h"

#define HELPER "sublet-hosts"

enum {
    NOBODY = 65534
};

/* For an image other than sublet's: src/model/etc_hosts.h, in the shell.
 * $1 is the host name and $2 the full name. The pod's own lines follow the kubelet's fixed ones. A
 * host that could not give the pod its name has put another there, which must still resolve. */
static const char script[] =
    "own=; while IFS= read -r line; do case $own$line in"
    " +[0-9a-f]*) name=${line#*\t}; case $name in \"$1\"|\"$2\") name=;; esac;"
    " printf '%s\\t%s\\t%s%s\\n' \"${line%%\t*}\" \"$2\" \"$1\" \"${name:+\t$name}\"; continue;;"
    " *ip6-allrouters) own=+;; *) own=;; esac;"
    " printf '%s\\n' \"$line\"; done <" HOSTS_FILE " >/" HELPER "/hosts";

/* A pod counts as at least as large as its helper, and an init container cannot follow a resize on
 * most hosts. Lower limits than these would slow or kill the container runtime's own start. */
static const struct {
    const char *name, *request, *limit;
} sizes[] = {{"cpu", "1m", "100m"}, {"memory", "1Mi", "32Mi"}};

struct fitting {
    const struct syncer *syncer;
    const json_t *pod;
    json_t *copy, *better;
    void (*then)(struct plan *plan, void *arg);
    void *arg;
};

static const json_t *own_pod(const struct syncer *syncer)
{
    return syncer->own_pod
               ? cache_get_fields(syncer->pods.host,
                                  key_join(syncer->host->namespace, syncer->own_pod),
                                  "spec.initContainers spec.imagePullSecrets spec.nodeSelector")
               : NULL;
}

/* That of this very program, or NULL. */
static const char *own_image(const json_t *own)
{
    const json_t *installer = js_find(js_get(own, "spec.initContainers"), "name", POD_INSTALLER);

    return json_string_value(js_get(installer, "image"));
}

/* A pod whose helper cannot run never starts. So sublet's image is the default only if any node can
 * pull and run it: the credentials of the tenant's own pod are not for its workloads. */
static const char *choose_image(const struct syncer *syncer)
{
    if (syncer->helper_image)
        return text_eq(syncer->helper_image, POD_NO_HELPER) ? NULL : syncer->helper_image;

    const json_t *own = own_pod(syncer);
    return js_len(own, "spec.imagePullSecrets") ||
                   js_entry(own, "spec.nodeSelector", "kubernetes.io/arch")
               ? NULL
               : own_image(own);
}

static bool is_for_windows(const json_t *pod)
{
    return js_is(pod, "spec.os.name", "windows") ||
           js_is(js_entry(pod, "spec.nodeSelector", "kubernetes.io/os"), "", "windows");
}

json_t *helper_new(const struct syncer *syncer, const json_t *copy, const char *name,
                   json_t *own_command, json_t *shell_command)
{
    const char *image = choose_image(syncer);

    if (!image || is_for_windows(copy))
        return NULL;
    return json_pack("{ss ss ss so s{sb sb si sb s{s[s]} s{ss}}}", "name", name, "image", image,
                     "imagePullPolicy", "IfNotPresent", "command",
                     text_eq(image, own_image(own_pod(syncer))) ? own_command : shell_command,
                     "securityContext", "allowPrivilegeEscalation", 0, "runAsNonRoot", 1,
                     "runAsUser", NOBODY, "readOnlyRootFilesystem", 1, "capabilities", "drop",
                     "ALL", "seccompProfile", "type", "RuntimeDefault");
}

json_t *helper_least_limits(void)
{
    json_t *limits = json_object();

    for (size_t i = 0; i < COUNT(sizes); i++)
        js_set_str(limits, sizes[i].name, sizes[i].limit);
    return limits;
}

void helper_add(const struct syncer *syncer, json_t *copy, const char *hostname, const char *fqdn)
{
    json_t *helper = helper_new(
        syncer, copy, HELPER,
        json_pack("[sssss]", POD_PROGRAM, "etc-hosts", hostname, fqdn, "/" HELPER "/hosts"),
        json_pack("[ssssss]", "sh", "-c", script, "sh", hostname, fqdn));

    if (!helper)
        return;
    js_append(helper, "volumeMounts",
              json_pack("{ss ss}", "name", HELPER, "mountPath", "/" HELPER));
    js_copy_fields(helper, json_array_get(js_get(copy, "spec.containers"), 0),
                   "resources.requests.cpu resources.requests.memory resources.limits.cpu "
                   "resources.limits.memory");

    json_t *init_containers = json_pack("[o]", helper);
    JS_EACH (container, pod_sized_containers(copy))
        if (!js_find(js_get(container, "volumeMounts"), "mountPath", HOSTS_FILE))
            js_append(container, "volumeMounts",
                      json_pack("{ss ss ss}", "name", HELPER, "mountPath", HOSTS_FILE, "subPath",
                                "hosts"));
    json_array_extend(init_containers, js_get(copy, "spec.initContainers"));
    js_set(copy, "spec.initContainers", init_containers);
    /* One on disk would keep Cluster Autoscaler from removing the node. */
    js_append(copy, "spec.volumes",
              json_pack("{ss s{ss}}", "name", HELPER, "emptyDir", "medium", "Memory"));
}

/* The pod's own containers may have these names too, and the host may inject others. */
static json_t *added_to(const json_t *copy, const json_t *pod)
{
    json_t *added = json_array();

    JS_EACH (container, js_get(copy, "spec.initContainers"))
        if (text_among(js_str(container, "name"), HELPER " " HELPER_FOR_OVERHEAD) &&
            !js_find(pod_sized_containers(pod), "name", js_str(container, "name")))
            json_array_append(added, container);
    return added;
}

static json_t *find_helper(const json_t *copy, const json_t *pod)
{
    return js_find(added_to(copy, pod), "name", HELPER);
}

static void lower(json_t *amounts, const char *name, const char *most)
{
    struct quantity bound;

    if (quantity_parse(most, &bound) && amounts_get(amounts, name).nanos > bound.nanos)
        amounts_set(amounts, name, bound);
}

/* It keeps the fields of the first container, and so the pod's QoS class. */
static void shrink(json_t *helper, const json_t *pod)
{
    bool is_guaranteed = text_eq(pod_qos(pod), "Guaranteed");

    for (size_t i = 0; i < COUNT(sizes); i++) {
        lower(js_get(helper, "resources.limits"), sizes[i].name, sizes[i].limit);
        lower(js_get(helper, "resources.requests"), sizes[i].name,
              is_guaranteed ? sizes[i].limit : sizes[i].request);
    }
}

/* Whether it may be root, and yet cannot write to the files of other users. */
static bool is_weak_root(const json_t *pod, const json_t *container)
{
    const json_t *context =
        js_union(js_get(pod, "spec.securityContext"), js_get(container, "securityContext"));

    return !js_int(context, "runAsUser") && !js_bool(context, "runAsNonRoot") &&
           !js_contains(context, "capabilities.add", "DAC_OVERRIDE") &&
           (js_contains(context, "capabilities.drop", "ALL") ||
            js_contains(context, "capabilities.drop", "all") ||
            js_contains(context, "capabilities.drop", "DAC_OVERRIDE"));
}

static void choose_user(json_t *helper, const json_t *pod)
{
    /* The kubelet gives these files to the pod's user only if every container has that user. */
    const json_t *private_files =
        js_select_all(pod, "spec.volumes[].projected.sources[].clusterTrustBundle "
                           "spec.volumes[].projected.sources[].podCertificate");
    int64_t user = json_array_size(private_files) ? pod_common_user(pod) : -1;

    JS_EACH (container, pod_sized_containers(pod))
        if (is_weak_root(pod, container))
            user = 0;
    if (user < 0)
        return;
    js_set_int(helper, "securityContext.runAsUser", user);
    js_set(helper, "securityContext.runAsNonRoot", json_boolean(user));
}

static void on_trial(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct fitting *fitting = arg;
    bool is_refused = reply->status == 400 || reply->status == 403 || reply->status == 422;

    if (!is_refused)
        js_copy_fields(fitting->copy, fitting->better, "spec.initContainers");
    fitting->then(plan, fitting->arg);
}

static void on_openshift_answer(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct fitting *fitting = arg;
    struct cluster *host = fitting->syncer->host;
    json_t *helper = find_helper(fitting->copy, fitting->pod);

    /* OpenShift chooses the user itself, and refuses any other. */
    JS_EACH (added, kube_ok(reply) ? added_to(fitting->copy, fitting->pod) : NULL)
        js_del(added, "securityContext.runAsUser");
    if (!helper) {
        fitting->then(plan, fitting->arg);
        return;
    }
    fitting->better = js_copy(fitting->copy);

    json_t *better = find_helper(fitting->better, fitting->pod);
    shrink(better, fitting->pod);
    choose_user(better, fitting->pod);
    /* The host's LimitRanges and policies may have minimums, or forbid root. */
    if (json_equal(better, helper))
        fitting->then(plan, fitting->arg);
    else
        plan_request(
            plan, host, "POST",
            scratch_printf("%s?dryRun=All", resource_path(&RES_PODS, host->namespace, NULL, NULL)),
            fitting->better, .answered = on_trial, .arg = fitting);
}

void helper_plan_fit(struct plan *plan, const struct syncer *syncer, json_t *copy,
                     const json_t *pod, void (*then)(struct plan *plan, void *arg), void *arg)
{
    if (json_array_size(added_to(copy, pod)))
        plan_request(plan, syncer->host, "GET", OPENSHIFT_SECURITY_PATH, NULL,
                     .answered = on_openshift_answer,
                     .arg = SCRATCH_NEW(struct fitting, syncer, pod, copy, NULL, then, arg));
    else
        then(plan, arg);
}

/* The reason and message for a pod that the container `name` keeps from starting, or NULL. A
 * sidecar that ends is started again, and then waits. */
static json_t *trouble_of(const json_t *copy, const char *name)
{
    const json_t *state = js_get(pod_container_status(js_get(copy, "status"), name), "state");
    bool writes_hosts = text_eq(name, HELPER);

    if (writes_hosts && js_int(state, "terminated.exitCode") && !obj_deleting(copy))
        state = js_get(state, "terminated");
    else if (*js_str(state, "waiting.message"))
        state = js_get(state, "waiting");
    else
        return NULL;

    json_t *trouble = js_pick(state, "reason");
    js_set_str(trouble, "message",
               scratch_printf("sublet's helper, which %s, failed: %s",
                              writes_hosts ? "writes " HOSTS_FILE : "reserves the overhead",
                              js_str(state, *js_str(state, "message") ? "message" : "reason")));
    return trouble;
}

void helper_hide(json_t *result, const json_t *copy, const json_t *pod)
{
    if (condition_is_true(result, "Initialized"))
        return;

    json_t *initialized = condition_find(result, "Initialized");
    const json_t *added = added_to(copy, pod), *trouble = NULL;
    bool is_alone = json_array_size(added) == js_len(copy, "spec.initContainers");

    if (!json_array_size(added))
        return;
    JS_EACH (container, added) {
        const char *name = js_str(container, "name");

        trouble = trouble ? trouble : trouble_of(copy, name);
        if (*js_str(initialized, "message"))
            js_set_str(
                initialized, "message",
                text_replace(js_str(initialized, "message"), scratch_printf("[%s ", name), "["));
    }
    JS_EACH (waiting, js_select_all(result, "status.initContainerStatuses[].state.waiting "
                                            "status.containerStatuses[].state.waiting")) {
        if (trouble)
            js_copy_fields(waiting, trouble, "reason message");
        else if (is_alone && js_is(waiting, "reason", "PodInitializing"))
            js_set_str(waiting, "reason", "ContainerCreating");
    }
    if (initialized && is_alone) {
        js_set_str(initialized, "status", "True");
        js_del_fields(initialized, "reason message");
    }
}
