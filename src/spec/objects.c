#include "spec/objects.h"

#include "base/clock.h"
#include "base/digest.h"
#include "contract/gateway_api.h"
#include "contract/pod_contract.h"
#include "contract/rights.h"
#include "contract/router_name.h"
#include "kube/well_known.h"
#include "model/own_services.h"

#include <string.h>

#define HELM_POLICY "helm.sh/resource-policy"
#define SETTINGS_FORMAT "1"

enum {
    HTTPS_PORT = 443
};

const struct resource *const objects_kinds[] = {
    &RES_CONFIG_MAPS,   &RES_SERVICE_ACCOUNTS,
    &RES_ROLES,         &RES_ROLE_BINDINGS,
    &RES_CLUSTER_ROLES, &RES_CLUSTER_ROLE_BINDINGS,
    &RES_SECRETS,       &RES_RESOURCE_QUOTAS,
    &RES_LIMIT_RANGES,  &RES_CLAIMS,
    &RES_SERVICES,      &RES_INGRESSES,
    &RES_TLS_ROUTES,    &RES_NETWORK_POLICIES,
    &RES_STATEFUL_SETS, NULL,
};

static const char *cluster_wide_name(const char *namespace)
{
    return scratch_printf("sublet:%s", namespace);
}

struct maker {
    const char *name, *namespace;
    const json_t *settings;
    json_t *objects;
};

static json_t *add_in(const struct maker *maker, const struct resource *resource,
                      const char *namespace, const char *name)
{
    json_t *object = obj_new(resource, namespace, name);

    obj_set_label(object, "app.kubernetes.io/name", "sublet");
    obj_set_label(object, "app.kubernetes.io/instance", maker->name);
    obj_set_label(object, LABEL_TENANT, maker->name);
    json_array_append(maker->objects, object);
    return object;
}

static json_t *add(const struct maker *maker, const struct resource *resource)
{
    return add_in(maker, resource, maker->namespace, OWN_NAME);
}

/* A copy; NULL if it is empty or 0. */
static json_t *given(const struct maker *maker, const char *path)
{
    const json_t *value = js_get(maker->settings, path);

    return js_len(value, "") || *js_str(value, "") || js_int(value, "") ? js_copy(value) : NULL;
}

static json_t *own_pod_labels(const struct maker *maker)
{
    return json_pack("{ss}", LABEL_CONTROL_PLANE, maker->name);
}

static void add_config(const struct maker *maker)
{
    json_t *config_map = add(maker, &RES_CONFIG_MAPS);

    obj_set_annotation(config_map, ANNOTATION_FORMAT, SETTINGS_FORMAT);
    js_set(config_map, "data", objects_serve_inputs(maker->settings));
    js_set_entry(config_map, "data", OWN_SETTINGS_KEY, js_string(js_dump_like_go(maker->settings)));
    if (!js_bool(maker->settings, "paused"))
        add_in(maker, &RES_CONFIG_MAPS, maker->namespace, OWN_RUNNING);
}

/* For the whole host, if `namespace` is NULL. */
static void add_grant(const struct maker *maker, const char *namespace, const char *name,
                      json_t *rules)
{
    const struct resource *role = namespace ? &RES_ROLES : &RES_CLUSTER_ROLES;

    js_set(add_in(maker, role, namespace, name), "rules", rules);

    json_t *binding =
        add_in(maker, namespace ? &RES_ROLE_BINDINGS : &RES_CLUSTER_ROLE_BINDINGS, namespace, name);
    js_set(binding, "roleRef",
           json_pack("{ss ss ss}", "apiGroup", RBAC_GROUP, "kind", role->kind, "name", name));
    js_set(binding, "subjects",
           json_pack("[{ss ss ss}]", "kind", "ServiceAccount", "name", OWN_NAME, "namespace",
                     maker->namespace));
}

/* serve may fill that one Secret of the other namespace, and nothing else there. */
static void add_published_elsewhere(const struct maker *maker, const json_t *secret)
{
    const char *namespace = js_str(secret, "namespace"), *name = js_str(secret, "name");

    if (!*namespace || text_eq(namespace, maker->namespace))
        return;
    add_in(maker, &RES_SECRETS, namespace, name);
    add_grant(maker, namespace, scratch_printf("sublet-publish-%s", name),
              json_pack("[{s[s] s[s] s[s] s[ssss]}]", "apiGroups", "", "resources", "secrets",
                        "resourceNames", name, "verbs", "get", "list", "watch", "patch"));
}

/* So that serve can show that one Gateway in the tenant. */
static void add_gateway_reader(const struct maker *maker, const char *key)
{
    add_grant(maker, key_namespace(key),
              scratch_printf("sublet:%s:gateway:%s", maker->namespace, key_name(key)),
              json_pack("[{s[s] s[s] s[s] s[sss]}]", "apiGroups", GATEWAY_GROUP, "resources",
                        RES_GATEWAYS.plural, "resourceNames", key_name(key), "verbs", "get", "list",
                        "watch"));
}

/* One Secret can serve many tenants, and outlast their namespaces. */
static void add_backup_reader(const struct maker *maker, const char *key)
{
    if (strchr(key, '/'))
        add_grant(maker, key_namespace(key), scratch_printf("sublet:%s:backup", maker->namespace),
                  json_pack("[{s[s] s[s] s[s] s[s]}]", "apiGroups", "", "resources", "secrets",
                            "resourceNames", key_name(key), "verbs", "get"));
}

static void add_bounds(const struct maker *maker)
{
    if (js_bool(maker->settings, "quota.enabled"))
        js_set(add(maker, &RES_RESOURCE_QUOTAS), "spec.hard", settings_quota(maker->settings));
    if (js_bool(maker->settings, "limitRange.enabled"))
        js_append(add(maker, &RES_LIMIT_RANGES), "spec.limits",
                  json_pack("{ss so* so* so*}", "type", "Container", "defaultRequest",
                            given(maker, "limitRange.defaultRequest"), "default",
                            given(maker, "limitRange.default"), "max",
                            given(maker, "limitRange.max")));
}

/* In the words of each tool that might prune it. */
static json_t *retain_if_asked(const struct maker *maker, json_t *object)
{
    if (settings_retain(maker->settings)) {
        obj_set_annotation(object, HELM_POLICY, "keep");
        obj_set_annotation(object, "argocd.argoproj.io/sync-options", "Prune=false,Delete=false");
        obj_set_annotation(object, "kustomize.toolkit.fluxcd.io/prune", "disabled");
    }
    return object;
}

static void add_storage(const struct maker *maker)
{
    retain_if_asked(maker, add_in(maker, &RES_CONFIG_MAPS, maker->namespace, OWN_VOLUMES));
    if (!settings_have_claim(maker->settings))
        return;

    json_t *claim = retain_if_asked(maker, add(maker, &RES_CLAIMS));
    obj_set_annotation(claim, ANNOTATION_KUBE_VERSION,
                       kube_version_text(settings_version(maker->settings)));
    js_append(claim, "spec.accessModes", js_string("ReadWriteOnce"));
    js_set(claim, "spec.storageClassName", given(maker, "storage.className"));
    js_set(claim, "spec.resources.requests.storage", given(maker, "storage.size"));
}

static void add_service(const struct maker *maker)
{
    json_t *service = add(maker, &RES_SERVICES);
    json_t *port =
        json_pack("{ss ss si ss so*}", "name", "https", "protocol", "TCP", "port", HTTPS_PORT,
                  "targetPort", "https", "nodePort", given(maker, "expose.service.nodePort"));

    js_set(service, "metadata.annotations", given(maker, "expose.service.annotations"));
    obj_set_annotation(service, ANNOTATION_ROUTER_DOMAIN,
                       json_string_value(given(maker, "expose.router.domain")));
    js_set(service, "spec",
           json_pack("{so so s[o]}", "type", given(maker, "expose.service.type"), "selector",
                     own_pod_labels(maker), "ports", port));
    /* The gate holds clients until the tenant is ready, unless another replica can serve them. */
    if (js_int(maker->settings, "replicas") == 1)
        js_set(service, "spec.publishNotReadyAddresses", json_true());
}

static void add_ingress(const struct maker *maker)
{
    const char *host = js_str(maker->settings, "expose.ingress.host");

    if (!*host)
        return;

    json_t *ingress = add(maker, &RES_INGRESSES);
    obj_set_annotation(ingress, "nginx.ingress.kubernetes.io/ssl-passthrough", "true");
    obj_set_annotation(ingress, "nginx.ingress.kubernetes.io/backend-protocol", "HTTPS");
    JS_EACH_KEY (key, value, given(maker, "expose.ingress.annotations"))
        obj_set_annotation(ingress, key, js_str(value, ""));
    js_set(ingress, "spec.ingressClassName", given(maker, "expose.ingress.className"));
    js_append(ingress, "spec.rules",
              json_pack("{ss s{s[{ss ss s{s{ss s{ss}}}}]}}", "host", host, "http", "paths", "path",
                        "/", "pathType", "Prefix", "backend", "service", "name", OWN_NAME, "port",
                        "name", "https"));
}

/* With the defaults spelled out, so that the stored one compares equal. */
static void add_tls_route(const struct maker *maker)
{
    const char *host = js_str(maker->settings, "expose.tlsRoute.host");
    const char *gateway = js_str(maker->settings, "expose.tlsRoute.gateway");

    if (!*host)
        return;

    json_t *route = add(maker, &RES_TLS_ROUTES);
    js_append(route, "spec.hostnames", js_string(host));
    js_append(route, "spec.parentRefs",
              json_pack("{ss ss ss ss so*}", "group", GATEWAY_GROUP, "kind", RES_GATEWAYS.kind,
                        "namespace", key_namespace(gateway), "name", key_name(gateway),
                        "sectionName", given(maker, "expose.tlsRoute.sectionName")));
    js_append(route, "spec.rules",
              json_pack("{s[{ss ss ss si si}]}", "backendRefs", "group", "", "kind",
                        RES_SERVICES.kind, "name", OWN_NAME, "port", HTTPS_PORT, "weight", 1));
}

/* For the tenant's own pod. serve fences the workloads, since only it knows their policies. */
static void add_network_policy(const struct maker *maker)
{
    if (!js_bool(maker->settings, "networkPolicy.enabled"))
        return;

    json_t *policy = add(maker, &RES_NETWORK_POLICIES);
    js_set(policy, "spec.podSelector.matchLabels", own_pod_labels(maker));
    js_append(policy, "spec.policyTypes", js_string("Ingress"));
    js_append(policy, "spec.ingress",
              json_pack("{s[o]}", "ports", own_policy_port("TCP", POD_API_PORT)));
    js_append(policy, "spec.ingress",
              json_pack("{s[{s{s{ss}}}] s[oo]}", "from", "podSelector", "matchLabels", LABEL_TENANT,
                        maker->name, "ports", own_policy_port("UDP", POD_DNS_PORT),
                        own_policy_port("TCP", POD_DNS_PORT)));

    const char *monitors = js_str(maker->settings, "networkPolicy.monitoringNamespace");
    if (*monitors)
        js_append(policy, "spec.ingress",
                  json_pack("{s[{s{s{ss}}}] s[o]}", "from", "namespaceSelector", "matchLabels",
                            "kubernetes.io/metadata.name", monitors, "ports",
                            own_policy_port("TCP", POD_HEALTH_PORT)));
}

static void add_stateful_set(const struct maker *maker)
{
    json_t *set = add(maker, &RES_STATEFUL_SETS);

    if (config_duration(maker->settings, "ttl"))
        obj_set_annotation(set, ANNOTATION_TTL, js_str(maker->settings, "ttl"));
    /* Under the ordered policy, a pod that never becomes ready is never replaced. */
    js_set(set, "spec",
           json_pack("{si ss ss s{so} so}", "replicas", (int)settings_pod_count(maker->settings),
                     "serviceName", OWN_NAME, "podManagementPolicy", "Parallel", "selector",
                     "matchLabels", own_pod_labels(maker), "template",
                     objects_pod(maker->name, maker->settings)));
}

json_t *objects_make(const char *name, const char *namespace, const json_t *settings)
{
    const struct maker maker = {name, namespace, settings, json_array()};
    const json_t *config = settings_config(settings);
    json_t *rules = rights_role_rules(config);

    if (settings_use_etcd(settings))
        rights_add_for_replicas(rules);
    add_config(&maker);
    add(&maker, &RES_SERVICE_ACCOUNTS);
    add_grant(&maker, namespace, OWN_NAME, rules);
    if (js_bool(settings, "clusterRole.enabled"))
        add_grant(&maker, NULL, cluster_wide_name(namespace), rights_cluster_role_rules());
    JS_EACH (secret, js_get(settings, "publish.secrets"))
        add_published_elsewhere(&maker, secret);
    JS_EACH (key, js_get(config, "isolation.gateways"))
        add_gateway_reader(&maker, js_str(key, ""));
    add_backup_reader(&maker, js_str(config, "backup.secret"));
    add_bounds(&maker);
    add_storage(&maker);
    add_service(&maker);
    add_ingress(&maker);
    add_tls_route(&maker);
    add_network_policy(&maker);
    add_stateful_set(&maker);
    return maker.objects;
}

json_t *objects_cluster_wide(const char *namespace)
{
    json_t *named = json_array();

    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        if (!(*kind)->namespaced)
            json_array_append(named, obj_new(*kind, NULL, cluster_wide_name(namespace)));
    return named;
}

bool objects_has_kind(const struct resource *resource)
{
    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        if (resource_equal(*kind, resource))
            return true;
    return false;
}

const struct resource *objects_resource(const json_t *object)
{
    const struct resource *const *kind = objects_kinds;

    while (*kind && !js_is(object, "kind", (*kind)->kind))
        kind++;
    return *kind;
}

bool objects_is_retained(const json_t *object)
{
    return text_eq(obj_annotation(object, HELM_POLICY), "keep");
}

bool objects_is_made_for(const json_t *namespace, const char *name)
{
    return text_eq(obj_annotation(namespace, ANNOTATION_MADE_FOR), name);
}

static bool is_among(const json_t *object, const json_t *objects)
{
    JS_EACH (other, objects)
        if (js_is(other, "kind", js_str(object, "kind")) &&
            text_eq(obj_key(other), obj_key(object)))
            return true;
    return false;
}

json_t *objects_dropped(const json_t *before, const json_t *after)
{
    json_t *dropped = json_array();

    JS_EACH (object, before)
        if (!is_among(object, after) && objects_resource(object) != &RES_CLAIMS)
            json_array_append(dropped, object);
    return dropped;
}

json_t *objects_stored_settings(const json_t *config_map)
{
    const char *text = js_str(json_object_get(js_get(config_map, "data"), OWN_SETTINGS_KEY), "");
    json_t *stored = js_parse(text, strlen(text), NULL);

    return json_is_object(stored) &&
                   text_eq(obj_annotation(config_map, ANNOTATION_FORMAT), SETTINGS_FORMAT)
               ? stored
               : NULL;
}

json_t *objects_settings(const json_t *config_map)
{
    const json_t *stored = objects_stored_settings(config_map);

    return stored ? settings_complete(stored) : NULL;
}

const char *objects_settings_digest(const json_t *config_map)
{
    return digest_sha256(js_str(js_entry(config_map, "data", OWN_SETTINGS_KEY), ""));
}

int64_t objects_expiry(const json_t *stateful_set)
{
    const char *text = obj_annotation(stateful_set, ANNOTATION_TTL);
    int64_t ttl, created = js_time(stateful_set, "metadata.creationTimestamp");

    return text && clock_parse_duration(text, &ttl) && ttl && created ? created + ttl : 0;
}
