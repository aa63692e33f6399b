#include "admission/rules.h"

#include "admission/webhooks.h"

enum {
    MUTATING_POLICIES_SINCE = 36
};

static const struct resource mutating_policies = {
    "admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy", "mutatingadmissionpolicies"};

struct admission_rules admission_rules_follow(struct cluster *cluster, int minor)
{
    return (struct admission_rules){{
        cluster_cache(cluster, &RES_MUTATING_WEBHOOKS),
        cluster_cache(cluster, &RES_VALIDATING_WEBHOOKS),
        cluster_cache(cluster, &RES_VALIDATING_POLICIES),
        minor >= MUTATING_POLICIES_SINCE ? cluster_cache(cluster, &mutating_policies) : NULL,
    }};
}

static bool lists(const json_t *rule, const char *field, const char *value)
{
    return js_contains(rule, field, value) || js_contains(rule, field, "*");
}

static bool lists_resource(const json_t *rule, struct admission_target target)
{
    const char *const resources[] = {target.resource, "*"};

    for (size_t i = 0; i < COUNT(resources); i++) {
        const char *exact = target.subresource
                                ? scratch_printf("%s/%s", resources[i], target.subresource)
                                : resources[i];

        if (js_contains(rule, "resources", exact) ||
            js_contains(rule, "resources", scratch_printf("%s/*", resources[i])))
            return true;
    }
    return false;
}

bool admission_rules_match(const json_t *list, struct admission_target target)
{
    JS_EACH (rule, list)
        if (lists(rule, "operations", target.operation) && lists(rule, "apiGroups", target.group) &&
            lists_resource(rule, target))
            return true;
    return false;
}

bool admission_rules_apply(const struct admission_rules *rules, struct admission_target target)
{
    for (size_t i = 0; i < COUNT(rules->caches); i++)
        JS_EACH (object, rules->caches[i] ? cache_list(rules->caches[i], NULL) : NULL)
            if (admission_rules_match(
                    js_select_all(object,
                                  "webhooks[].rules[] spec.matchConstraints.resourceRules[]"),
                    target))
                return true;
    return false;
}
