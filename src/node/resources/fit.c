#include "node/resources/fit.h"

#include "base/int.h"
#include "model/pod.h"
#include "model/resources.h"
#include "node/container/security_context.h"
#include "node/pod/spec.h"
#include "node/pod/support.h"
#include "node/volume/desired.h"

#include <inttypes.h>
#include <string.h>

#define COUNTED "pods cpu memory ephemeral-storage"

PRINTF_LIKE(2, 3) static json_t *objection(const char *reason, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    json_t *found =
        json_pack("{ss so}", "reason", reason, "message", js_string(scratch_vprintf(fmt, args)));
    va_end(args);
    return found;
}

static json_t *needs_of(const json_t *pod)
{
    json_t *needs = pod_amounts(json_pack("{sO?}", "spec", js_get(pod, "spec")), "requests");

    js_set_str(needs, "pods", "1");
    return needs;
}

static int64_t figure(const json_t *amounts, const char *name)
{
    return text_eq(name, "cpu") ? amounts_millis(amounts, name) : amounts_units(amounts, name);
}

static json_t *used_by_others(const json_t *active, const json_t *pod)
{
    json_t *used = json_object();

    JS_EACH (other, active)
        if (!text_eq(obj_uid(other), obj_uid(pod)))
            amounts_add(used, needs_of(other), 1);
    return used;
}

static json_t *shortage(const struct room *room, const json_t *pod, const json_t *used)
{
    const json_t *needs = needs_of(pod);
    json_t *names = json_pack("[ssss]", "pods", "cpu", "memory", "ephemeral-storage");

    json_array_extend(names, js_keys(needs));
    JS_EACH (item, names) {
        const char *name = js_str(item, "");
        int64_t wanted = figure(needs, name), capacity = figure(room->allocatable, name);

        if (wanted && wanted > capacity - figure(used, name))
            return objection(scratch_printf("OutOf%s", name),
                             "Node didn't have enough resource: %s, requested: %" PRId64
                             ", used: %" PRId64 ", capacity: %" PRId64,
                             name, wanted, figure(used, name), capacity);
    }
    return NULL;
}

static json_t *pressure(const struct room *room, const json_t *pod)
{
    const char *names = js_join(room->pressures, " ");
    const json_t *taint =
        json_pack("{ss ss}", "key", "node.kubernetes.io/memory-pressure", "effect", "NoSchedule");

    if (!*names || pod_is_critical(pod) ||
        (text_eq(names, "MemoryPressure") &&
         (!text_eq(pod_qos(pod), "BestEffort") ||
          pod_tolerates(js_get(pod, "spec.tolerations"), taint))))
        return NULL;
    return objection("Evicted", "The node had condition: [%s]. ", names);
}

static json_t *wrong_system(const struct room *room UNUSED, const json_t *pod)
{
    const char *label = obj_label(pod, "kubernetes.io/os");

    if (label && !text_eq(label, "linux"))
        return objection(
            "PodOSSelectorNodeLabelDoesNotMatch",
            "Failed to admit pod as the `kubernetes.io/os` label doesn't match node label");
    if (js_get(pod, "spec.os") && !js_is(pod, "spec.os.name", "linux"))
        return objection("PodOSNotSupported",
                         "Failed to admit pod as the OS field doesn't match node OS");
    return NULL;
}

static json_t *unenforceable(const struct room *room, const json_t *pod)
{
    JS_EACH_KEY (name, value, security_context_sysctls(pod))
        if (!security_context_allows_sysctl(pod, name))
            return objection("SysctlForbidden", "forbidden sysctl: \"%s\" not allowlisted", name);
    if (js_is(pod, "spec.securityContext.supplementalGroupsPolicy", "Strict") &&
        !js_bool(room->runtime, "features.supplemental_groups_policy"))
        return objection("SupplementalGroupsPolicyNotSupported",
                         "SupplementalGroupsPolicy=Strict is not supported in this node");
    JS_EACH (container, pod_containers(pod)) {
        const json_t *profile = security_context_apparmor(pod, container);

        if (profile && !js_is(profile, "type", "Unconfined") && !room->has_apparmor)
            return objection("AppArmor",
                             "Cannot enforce AppArmor: AppArmor is not enabled on the host");
    }
    return NULL;
}

static json_t *unsupported(const struct room *room, const json_t *pod)
{
    const char *volume = volumes_unsupported(pod);
    const char *lack =
        support_lacked_by_pod(pod, room->runtime, js_get(pod, "spec.runtimeClassName") ? NULL : "");

    if (volume)
        return objection("Unsupported", "%s", volume);
    if (lack)
        return objection("Unsupported", "%s", lack);
    JS_EACH_KEY (name, amount, needs_of(pod)) {
        if (text_starts(name, "hugepages-"))
            return objection("Unsupported", "sublet node has no huge pages (%s)" SUPPORT_ADVICE,
                             name);
        if (!text_among(name, COUNTED) && !json_object_get(room->allocatable, name))
            return objection("Unsupported", "none of this node's device plugins offers %s", name);
    }
    return NULL;
}

static json_t *short_of_resources(const struct room *room, const json_t *pod)
{
    return shortage(room, pod, used_by_others(room->active, pod));
}

static bool ports_clash(const json_t *a, const json_t *b)
{
    const char *ip = js_str(a, "hostIP"), *other_ip = js_str(b, "hostIP");

    return js_int(a, "hostPort") && js_int(a, "hostPort") == js_int(b, "hostPort") &&
           js_is(a, "protocol", js_str(b, "protocol")) &&
           (text_eq(ip, other_ip) || !*ip || !*other_ip || text_eq(ip, "0.0.0.0") ||
            text_eq(other_ip, "0.0.0.0"));
}

static json_t *misplaced(const struct room *room, const json_t *pod)
{
    const json_t *spec = js_get(pod, "spec");

    if (room->node &&
        !pod_selects_node(spec, obj_name(room->node), js_get(room->node, "metadata.labels")))
        return objection("NodeAffinity",
                         "Predicate NodeAffinity failed: node(s) didn't match Pod's "
                         "node affinity/selector");
    JS_EACH (port, pod_ports(pod))
        JS_EACH (other, js_int(port, "hostPort") ? room->active : NULL)
            JS_EACH (taken, pod_ports(other))
                if (ports_clash(port, taken))
                    return objection("NodePorts", "Predicate NodePorts failed: node(s) didn't have "
                                                  "free ports for the requested pod ports");
    JS_EACH (taint, pod_is_static(pod) ? NULL : js_get(room->node, "spec.taints"))
        if (js_is(taint, "effect", "NoExecute") &&
            !pod_tolerates(js_get(spec, "tolerations"), taint))
            return objection("TaintToleration",
                             "Predicate TaintToleration failed: node(s) had taints "
                             "that the pod didn't tolerate");
    return NULL;
}

static json_t *too_late(const struct room *room, const json_t *pod UNUSED)
{
    return room->is_shutting_down
               ? objection("NodeShutdown", "Pod was rejected as the node is shutting down.")
               : NULL;
}

json_t *fit_objection(const struct room *room, const json_t *pod)
{
    static json_t *(*const checks[])(const struct room *, const json_t *) = {
        too_late, pressure, wrong_system, unenforceable, unsupported, short_of_resources, misplaced,
    };
    json_t *found = NULL;

    for (size_t i = 0; !found && i < COUNT(checks); i++)
        found = checks[i](room, pod);
    return found;
}

json_t *fit_resize_objection(const struct room *room, const json_t *pod)
{
    const json_t *never = shortage(room, pod, NULL);
    json_t *for_now = short_of_resources(room, pod);

    if (never) {
        const char *name = js_str(never, "reason") + strlen("OutOf");

        return objection("Infeasible",
                         "Node didn't have enough capacity: %s, requested: %" PRId64
                         ", capacity: %" PRId64,
                         name, figure(needs_of(pod), name), figure(room->allocatable, name));
    }
    if (for_now)
        js_set_str(for_now, "reason", "Deferred");
    return for_now;
}

static int qos_rank(const json_t *pod)
{
    return text_eq(pod_qos(pod), "Guaranteed") * 2 + text_eq(pod_qos(pod), "Burstable");
}

static int highest_class_first(const json_t *a, const json_t *b, void *arg UNUSED)
{
    int by_class = qos_rank(b) - qos_rank(a);

    return by_class ? by_class
                    : int_compare(js_int(b, "spec.priority"), js_int(a, "spec.priority"));
}

/* Begins with all that could go, and spares each one that leaves enough room. */
json_t *fit_victims(const struct room *room, const json_t *pod)
{
    json_t *staying = json_array(), *candidates = json_array(), *victims = json_array();
    struct room after = *room;

    after.active = staying;
    JS_EACH (other, room->active)
        json_array_append(pod_is_critical(other) ? staying : candidates, other);
    if (fit_objection(&after, pod))
        return victims;

    json_t *used = used_by_others(staying, pod);
    js_sort(candidates, highest_class_first, NULL);
    JS_EACH (other, candidates) {
        amounts_add(used, needs_of(other), 1);
        if (shortage(room, pod, used)) {
            amounts_add(used, needs_of(other), -1);
            json_array_append(victims, other);
        }
    }
    return victims;
}
