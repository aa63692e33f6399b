#include "sync/to_host/pod/grants.h"

#include "model/drains.h"
#include "sync/to_host/pod/rules.h"
#include "sync/to_host/scheduling/schedulers.h"
#include "sync/to_host/scheduling/steering.h"

/* Admission gives every pod these two, to say how long it stays on a failing node. */
#define NODE_FAILURES "node.kubernetes.io/not-ready node.kubernetes.io/unreachable"

static const char *granted(const json_t *config, const char *path, const char *key)
{
    return json_string_value(json_object_get(js_get(config, path), key));
}

static void grant_account(const json_t *config, json_t *copy, const json_t *pod)
{
    const char *account =
        granted(config, "pods.serviceAccounts",
                key_join(obj_namespace(pod), js_str(pod, "spec.serviceAccountName")));

    js_set_str(copy, "spec.serviceAccountName",
               account ? account : js_str(config, "pods.defaultServiceAccount"));
    js_del(copy, "spec.serviceAccount");
    js_set(copy, "spec.automountServiceAccountToken", json_false());
}

static const char *host_priority_class(const json_t *config, const json_t *pod)
{
    return granted(config, "pods.priorityClasses", js_str(pod, "spec.priorityClassName"));
}

static bool may_tolerate(const json_t *config, const json_t *toleration)
{
    const char *key = js_str(toleration, "key");

    return pod_rule_allows(config, TOLERATIONS, key) ||
           (text_among(key, NODE_FAILURES) && js_is(toleration, "effect", "NoExecute"));
}

static void grant_tolerations(const json_t *config, json_t *copy, const json_t *pod)
{
    js_del(copy, "spec.tolerations");
    JS_EACH (toleration, js_get(pod, "spec.tolerations")) {
        if (may_tolerate(config, toleration)) {
            js_append(copy, "spec.tolerations", js_copy(toleration));
        } else if (!*js_str(toleration, "key")) {
            /* It tolerates everything, and so everything that it may. */
            JS_EACH (key, js_get(config, TOLERATIONS))
                js_append(copy, "spec.tolerations",
                          js_merge_patch(toleration, json_pack("{sO}", "key", key)));
        }
    }
}

/* A pod that asks for another value keeps that wish too, and so fits no node. */
static void confine_to_nodes(const json_t *config, json_t *copy)
{
    JS_EACH_KEY (key, value, js_get(config, "pods.nodeSelector")) {
        json_t *selector = js_ensure(copy, "spec.nodeSelector");
        json_t *asked = json_object_get(selector, key);

        if (asked && !json_equal(asked, value))
            json_object_set(selector, names_label(key), asked);
        json_object_set(selector, key, value);
    }
}

void pod_apply_grants(const json_t *config, json_t *copy, const json_t *pod)
{
    grant_account(config, copy, pod);
    grant_tolerations(config, copy, pod);
    confine_to_nodes(config, copy);
    drains_cap_pod(config, copy);
    /* The host's admission computes these, and refuses values that differ from its own. */
    js_del_fields(copy, "spec.priority spec.preemptionPolicy spec.overhead");
    js_set_str(copy, "spec.priorityClassName", host_priority_class(config, pod));
    JS_EACH (item, js_get(config, "pods.labels")) {
        const char *key = js_str(item, "");

        if (!names_is_reserved(key))
            obj_set_label(copy, key, obj_label(pod, key));
    }
}

void pod_warn_of_omissions(struct plan *plan, const struct syncer *syncer, const json_t *pod)
{
    const json_t *config = syncer->config;

    if (drains_cap_pod(config, js_copy(pod)))
        plan_warn(plan, pod, "GracePeriodLimited",
                  "On the host it has at most isolation.drains.maxGracePeriod (%s) to terminate",
                  js_str(config, "isolation.drains.maxGracePeriod"));
    if (*js_str(pod, "spec.priorityClassName") && !host_priority_class(config, pod) &&
        !schedulers_is_tenants(config, pod))
        plan_warn(
            plan, pod, "FieldIgnored",
            "spec.priorityClassName has no effect on the host, unless its administrator lists "
            "the class in pods.priorityClasses");
    JS_EACH (toleration, js_get(pod, "spec.tolerations")) {
        /* Controllers add Kubernetes' own, and their users need not hear of it. */
        if (may_tolerate(config, toleration) ||
            text_starts(js_str(toleration, "key"), "node.kubernetes.io/") ||
            (*js_str(toleration, "key") && steering_uses_toleration(syncer, toleration)))
            continue;
        plan_warn(plan, pod, "FieldIgnored",
                  "spec.tolerations[%zu] has no effect on the host, unless its administrator lists "
                  "the key in " TOLERATIONS,
                  toleration_index);
        break;
    }
}
