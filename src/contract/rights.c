#include "contract/rights.h"

#include "contract/synced_kinds.h"
#include "kube/object.h"
#include "kube/well_known.h"

#define READ "get list watch"
#define OWN READ " create patch delete"
/* Servers differ on which of the two a WebSocket needs. */
#define STREAM "get create"

const struct right host_rights[] = {
    {"", "v1", "configmaps", OWN},
    {"", "v1", "events", READ},
    {"", "v1", "pods", OWN},
    {"", "v1", "pods/status", "patch"},
    {"", "v1", "pods/ephemeralcontainers", "patch"},
    {"", "v1", "secrets", OWN},
    {"", "v1", "services", OWN},
    {"discovery.k8s.io", "v1", "endpointslices", OWN},
    {"", "v1", "pods/resize", "patch", .optional = true},
    {"", "v1", "pods/log", "get", .optional = true},
    {"", "v1", "pods/exec", STREAM, .optional = true},
    {"", "v1", "pods/attach", STREAM, .optional = true},
    {"", "v1", "pods/portforward", STREAM, .optional = true},
    {"", "v1", "resourcequotas", READ, .optional = true},
    {"metrics.k8s.io", "v1beta1", "pods", "get list", .optional = true},
};

/* Never nodes/proxy, which allows exec in every pod of the host. */
static const struct right cluster_rights[] = {
    {"", "v1", "nodes", READ},
    {"", "v1", "nodes/metrics", "get"},
    {"", "v1", "nodes/stats", "get"},
    {"metrics.k8s.io", "v1beta1", "nodes", "get list"},
    {"networking.k8s.io", "v1", "ingressclasses", READ},
    {"networking.k8s.io", "v1", "servicecidrs", READ},
    {"node.k8s.io", "v1", "runtimeclasses", READ},
    {"resource.k8s.io", "v1", "deviceclasses", READ},
    {"scheduling.k8s.io", "v1", "priorityclasses", READ},
    {"snapshot.storage.k8s.io", "v1", "volumesnapshotclasses", READ},
    {"storage.k8s.io", "v1", "storageclasses", READ},
};

const size_t host_rights_count = COUNT(host_rights);

const struct right replica_right = {"coordination.k8s.io", "v1", "leases",
                                    READ " create update delete"};

static void add_rule(json_t *rules, const char *group, const char *resource, const char *verbs)
{
    json_t *rule = json_pack("{s[s] s[s]}", "apiGroups", group, "resources", resource);

    for (const char *verb; (verb = text_next(&verbs, ' '));)
        js_append(rule, "verbs", js_string(verb));
    json_array_append(rules, rule);
}

static void add_custom_rule(json_t *rules, const json_t *kind, const char *verbs)
{
    const char *api_version = js_str(kind, "apiVersion"), *group = text_next(&api_version, '/');

    add_rule(rules, group,
             js_get(kind, "plural") ? js_str(kind, "plural")
                                    : resource_guess_plural(js_str(kind, "kind")),
             verbs);
}

json_t *rights_role_rules(const json_t *config)
{
    json_t *rules = json_array();

    for (size_t i = 0; i < host_rights_count; i++)
        add_rule(rules, host_rights[i].group, host_rights[i].resource, host_rights[i].verbs);
    /* To show each of the host's users their own certificate (tenant/pki/logins.h). */
    add_rule(rules, RBAC_GROUP, "roles", "create");
    add_rule(rules, RBAC_GROUP, "rolebindings", "create");
    SYNCED_KINDS_EACH (kind)
        if (kind->config_key)
            add_rule(rules, key_namespace(kind->resource->api_version), kind->resource->plural,
                     OWN);
    JS_EACH (kind, js_get(config, "toHost.customResources"))
        add_custom_rule(rules, kind, OWN);
    JS_EACH (kind, js_get(config, "fromHost.customResources"))
        add_custom_rule(rules, kind, READ);
    return rules;
}

void rights_add_for_replicas(json_t *rules)
{
    add_rule(rules, replica_right.group, replica_right.resource, replica_right.verbs);
}

json_t *rights_cluster_role_rules(void)
{
    json_t *rules = json_array();

    for (size_t i = 0; i < COUNT(cluster_rights); i++)
        add_rule(rules, cluster_rights[i].group, cluster_rights[i].resource,
                 cluster_rights[i].verbs);
    return rules;
}
