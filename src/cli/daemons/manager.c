#include "manager/manager.h"

#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/output.h"
#include "manager/api.h"
#include "manager/templates.h"
#include "spec/settings.h"

#include <string.h>

static const struct flag flags[] = {
    {"kubeconfig", "FILE", "How to reach the host (default: as kubectl does)"},
    {"context", "NAME", "Context in that kubeconfig (default: its current one)"},
    {"namespace", "NS", "For its Lease and its pools (default: the context's, or the pod's)",
     .letter = 'n'},
    {"install-crds", NULL, "Install and update the CustomResourceDefinitions"},
    {"print-crds", NULL, "Only print them, for kubectl apply"},
    {"defaults", "FILE", "Settings that new tenants start from, as for create -f"},
    {"templates", "FILE", "Named sets of settings that VirtualClusters may choose, and pools"},
    {"allow", "KEYS", "Further settings that VirtualClusters may hold: [NAMESPACE/]KEY,..."},
    {"namespace-labels", "LABELS", "For the namespaces that it makes: KEY=VALUE,..."},
    MONITORING_FLAGS,
    {0},
};

static bool read_labels(const struct args *args, struct policy *policy, struct err *err)
{
    const char *rest = flags_get(args, "namespace-labels");
    json_t *labels = json_object();
    bool valid = true;

    for (const char *pair; valid && rest && (pair = text_next(&rest, ','));) {
        const char *equals = strchr(pair, '=');

        valid = equals &&
                !json_object_setn(labels, pair, (size_t)(equals - pair), js_string(equals + 1));
    }
    policy->namespace_labels = json_object_size(labels) ? labels : NULL;
    return (valid && settings_check(json_pack("{s{so}}", "pod", "labels", labels), err)) ||
           flags_reject(args, "namespace-labels", "labels, such as team=blue,tier=test", err);
}

static bool read_policy(const struct args *args, struct policy *policy, struct err *err)
{
    policy->allowed = flags_get(args, "allow") ? flags_get(args, "allow") : "";
    return policy_check_allowed(policy->allowed, err) && read_labels(args, policy, err) &&
           (policy->defaults = settings_read(flags_get(args, "defaults"), err)) &&
           (templates_check_defaults(policy->defaults, err) || err_wrap(err, "--defaults")) &&
           (policy->templates = templates_read(policy, flags_get(args, "templates"), err));
}

static bool run(const struct args *args, struct err *err)
{
    struct manager_options options = {
        .kubeconfig = flags_get(args, "kubeconfig"),
        .context = flags_get(args, "context"),
        .namespace = flags_get(args, "namespace"),
        .installs_definitions = flags_get(args, "install-crds"),
    };

    if (flags_get(args, "print-crds")) {
        output_print("json", json_pack("{ss ss so}", "apiVersion", "v1", "kind", "List", "items",
                                       api_definitions()));
        return true;
    }
    if (options.namespace && !settings_check_namespace(options.namespace, err))
        return flags_reject(args, "namespace", "a namespace's name", err);
    return monitoring_apply(args, &options.health_listen, err) &&
           read_policy(args, &options.policy, err) && manager_run(&options, err);
}

const struct command manager_command = {
    .name = "manager",
    .summary = "Make and keep a tenant for each VirtualCluster",
    .flags = flags,
    .example = "sublet manager --install-crds --allow pod.tolerations",
    .run = run,
};
