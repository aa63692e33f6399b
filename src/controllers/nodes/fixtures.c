#include "base/log.h"
#include "controllers/nodes/nodes.h"
#include "model/joining.h"
#include "net/address.h"
#include "net/loop.h"

#include <string.h>

#define RBAC "rbac.authorization.k8s.io"
/* What stands in the way may be the tenant's own policy, which only its clients can remove. */
#define WAIT_LIMIT (30 * SECOND)

enum {
    MAX_FIXTURES = 24,
    DNS_PORT = 53,
    HTTPS_PORT = 443,
};

static const struct resource cluster_bindings = {RBAC "/v1", "ClusterRoleBinding",
                                                 "clusterrolebindings"},
                             roles = {RBAC "/v1", "Role", "roles", true},
                             bindings = {RBAC "/v1", "RoleBinding", "rolebindings", true};

struct fixture {
    struct cache *cache;
    const json_t *wanted;
    const char *owned;
    bool made_elsewhere;
};

struct fixtures {
    struct cluster *tenant;
    struct fixture all[MAX_FIXTURES];
    size_t count;
    void (*on_kept)(void *arg); /* NULL once it has been called */
    void *arg;
    struct timer announcement;
};

static json_t *keep(struct fixtures *self, const struct resource *resource, const char *key,
                    const char *owned)
{
    json_t *wanted = obj_new(resource, key_namespace(key), key_name(key));
    bool is_shared = resource != &cluster_bindings && resource != &roles && resource != &bindings &&
                     resource != &RES_CONFIG_MAPS;
    struct cache_options options = {.namespace = resource->namespaced ? JOIN_NAMESPACE : NULL};

    if (self->count == MAX_FIXTURES)
        abort();
    self->all[self->count++] =
        (struct fixture){is_shared ? cluster_cache(self->tenant, resource)
                                   : cluster_cache_with(self->tenant, resource, options),
                         wanted, owned};
    return wanted;
}

static void bind_role(json_t *binding, const char *role_kind, const char *role, const char *group)
{
    js_set(binding, "roleRef",
           json_pack("{ss ss ss}", "apiGroup", RBAC, "kind", role_kind, "name", role));
    js_append(binding, "subjects",
              json_pack("{ss ss ss}", "apiGroup", RBAC, "kind", "Group", "name", group));
}

static void grant(struct fixtures *self, const char *name, const char *role, const char *group)
{
    bind_role(keep(self, &cluster_bindings, name, "subjects"), "ClusterRole", role, group);
}

static void let_read(struct fixtures *self, const char *config_map, const char *groups)
{
    const char *name = scratch_printf("sublet:read-%s", config_map);
    json_t *role = keep(self, &roles, key_join(JOIN_NAMESPACE, name), "rules");
    json_t *binding = keep(self, &bindings, key_join(JOIN_NAMESPACE, name), "subjects");

    js_append(role, "rules",
              json_pack("{s[s] s[s] s[s] s[sss]}", "apiGroups", "", "resources", "configmaps",
                        "resourceNames", config_map, "verbs", "get", "list", "watch"));
    for (const char *group; (group = text_next(&groups, ' '));)
        bind_role(binding, "Role", name, group);
}

static void keep_rights(struct fixtures *self)
{
    grant(self, "sublet:join", "system:node-bootstrapper", JOIN_GROUP);
    grant(self, "sublet:renew",
          "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient", "system:nodes");
    /* kube-proxy and the pod network run with their node's certificate. */
    grant(self, "sublet:network", "system:node-proxier", "system:nodes");
    let_read(self, JOIN_CLUSTER_INFO, "system:unauthenticated system:authenticated");
    let_read(self, JOIN_SETTINGS, "system:authenticated");
}

static json_t *port(const char *name, const char *protocol, int number)
{
    return json_pack("{ss ss si}", "name", name, "protocol", protocol, "port", number);
}

/* In both forms, since programs read either. */
static void keep_endpoints(struct fixtures *self, const char *key, const char *address,
                           json_t *ports)
{
    json_t *endpoints = keep(self, &RES_ENDPOINTS, key, "subsets");
    json_t *slice = keep(self, &RES_ENDPOINT_SLICES, key, "endpoints ports");

    obj_set_label(endpoints, "endpointslice.kubernetes.io/skip-mirror", "true");
    js_append(endpoints, "subsets",
              json_pack("{s[{ss}] so}", "addresses", "ip", address, "ports", ports));
    obj_set_label(slice, "kubernetes.io/service-name", key_name(key));
    js_set_str(slice, "addressType", "IPv4");
    js_append(slice, "endpoints",
              json_pack("{s[s] s{sb}}", "addresses", address, "conditions", "ready", true));
    js_set(slice, "ports", ports);
}

static json_t *dns_ports(int number)
{
    return json_pack("[oo]", port("dns", "UDP", number), port("dns-tcp", "TCP", number));
}

/* The API server makes this Service, but aims it at its own port behind the gate. */
static void keep_api_service(struct fixtures *self, const struct front *front)
{
    json_t *service = keep(self, &RES_SERVICES, "default/kubernetes", "spec.ports");
    json_t *https = port("https", "TCP", HTTPS_PORT);

    self->all[self->count - 1].made_elsewhere = true;
    js_set_int(https, "targetPort", front->api_port);
    js_append(service, "spec.ports", https);
    keep_endpoints(self, "default/kubernetes", front->address,
                   json_pack("[o]", port("https", "TCP", front->api_port)));
}

static void keep_dns_service(struct fixtures *self, const struct front *front)
{
    json_t *dns = keep(self, &RES_SERVICES, "kube-system/kube-dns", "spec.ports");

    obj_set_label(dns, "k8s-app", "kube-dns");
    js_set(dns, "spec",
           json_pack("{ss so}", "clusterIP", front->dns_ip, "ports", dns_ports(DNS_PORT)));
    JS_EACH (each, js_get(dns, "spec.ports"))
        js_set_int(each, "targetPort", front->dns_port);
    keep_endpoints(self, "kube-system/kube-dns", front->address, dns_ports(front->dns_port));
}

static const char *server_url(const struct controllers *controllers, const struct front *front)
{
    struct address address;

    if (js_get(controllers->config, "expose.url"))
        return js_str(controllers->config, "expose.url");
    address_from_ip(&address, front->address, front->api_port);
    return scratch_printf("https://%s", address_text(&address));
}

static void keep_settings(struct fixtures *self, const struct controllers *controllers,
                          const struct front *front)
{
    json_t *info =
        keep(self, &RES_CONFIG_MAPS, JOIN_NAMESPACE "/" JOIN_CLUSTER_INFO, "data.kubeconfig");
    json_t *settings = keep(self, &RES_CONFIG_MAPS, JOIN_NAMESPACE "/" JOIN_SETTINGS, "data");

    js_set(info, "data.kubeconfig",
           json_sprintf("apiVersion: v1\nkind: Config\nclusters:\n- name: \"\"\n  cluster:\n"
                        "    server: %s\n    certificate-authority-data: %s\n",
                        js_dump(js_string(server_url(controllers, front))),
                        text_base64(controllers->ca_pem, strlen(controllers->ca_pem))));
    js_set(settings, "data",
           json_pack("{ss ss ss ss}", "podRange",
                     js_str(controllers->config, "privateNodes.podRange"), "dnsAddress",
                     front->dns_ip, "dnsZone", js_str(controllers->config, "dns.zone"), "nodeCA",
                     controllers->node_ca_pem));
}

static bool all_exist(const struct fixtures *self)
{
    for (size_t i = 0; i < self->count; i++)
        if (!cache_has(self->all[i].cache, obj_key(self->all[i].wanted)))
            return false;
    return true;
}

static void announce(void *arg)
{
    struct fixtures *self = arg;
    void (*on_kept)(void *) = self->on_kept;

    if (!all_exist(self))
        log_warn("some objects that nodes need are not in place yet; look for a refusal above");
    self->on_kept = NULL;
    on_kept(self->arg);
}

static const char *task_of(const struct cache *cache, const char *key)
{
    return scratch_printf("%s %s", cache_resource(cache)->kind, key);
}

static void plan_fixture(struct plan *plan, void *context, const char *task)
{
    struct fixtures *self = context;

    for (const struct fixture *each = self->all; each < self->all + self->count; each++) {
        if (!text_eq(task, task_of(each->cache, obj_key(each->wanted))))
            continue;

        const json_t *current = cache_get(each->cache, obj_key(each->wanted));
        if (!current && !each->made_elsewhere)
            plan_create(plan, each->cache, js_copy(each->wanted), .owned = each->owned);
        else if (current && !obj_deleting(current))
            plan_update(plan, each->cache, current, js_copy(each->wanted), .owned = each->owned);
    }
    if (self->on_kept && all_exist(self))
        timer_start(&self->announcement, 0);
}

static void on_change(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct fixtures *self = context;

    for (const struct fixture *each = self->all; each < self->all + self->count; each++)
        if (each->cache == event->cache && text_eq(event->key, obj_key(each->wanted)))
            reconciler_enqueue(reconciler, task_of(each->cache, event->key));
}

static void describe(struct fixtures *self, const struct controllers *controllers,
                     const struct front *front)
{
    SCRATCH_IN(executor_arena(controllers->executor));

    keep_rights(self);
    if (front->address) {
        keep_api_service(self, front);
        keep_dns_service(self, front);
        keep_settings(self, controllers, front);
    }
}

static bool is_first_of_its_cache(const struct fixtures *self, const struct fixture *fixture)
{
    const struct fixture *first = self->all;

    while (first->cache != fixture->cache)
        first++;
    return first == fixture;
}

static void stop(void *fixtures)
{
    timer_stop(&((struct fixtures *)fixtures)->announcement);
}

void fixtures_start(const struct controllers *controllers, const struct front *front)
{
    struct fixtures *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "sublet", plan_fixture, self);

    *self = (struct fixtures){controllers->tenant, .on_kept = front->on_kept, .arg = front->arg,
                              .announcement = {announce, self}};
    describe(self, controllers, front);
    for (const struct fixture *each = self->all; each < self->all + self->count; each++) {
        if (is_first_of_its_cache(self, each))
            reconciler_watch(reconciler, each->cache, on_change);
        reconciler_enqueue(reconciler, task_of(each->cache, obj_key(each->wanted)));
    }
    timer_start(&self->announcement, WAIT_LIMIT);
    executor_on_free(controllers->executor, stop, self);
}
