#include "controllers/cluster/nodes/bootstrap_objects.h"

#include "base/log.h"
#include "contract/joining.h"
#include "kube/well_known.h"
#include "model/own_services.h"
#include "net/address.h"
#include "net/loop.h"

#include <string.h>

/* What stands in the way may be the tenant's own policy, which only its clients can remove. */
#define WAIT_LIMIT (30 * SECOND)

enum {
    MAX_OBJECTS = 24
};

struct bootstrap_object {
    struct cache *cache;
    const json_t *wanted;
    const char *owned;
    bool made_elsewhere;
};

struct bootstrap_objects {
    struct cluster *tenant;
    struct bootstrap_object all[MAX_OBJECTS];
    size_t count;
    void (*on_kept)(void *arg); /* NULL once it has been called */
    void *arg;
    struct timer announcement;
};

static json_t *keep_object(struct bootstrap_objects *self, const struct resource *resource,
                           json_t *wanted, const char *owned)
{
    bool is_shared = resource != &RES_CLUSTER_ROLE_BINDINGS && resource != &RES_ROLES &&
                     resource != &RES_ROLE_BINDINGS && resource != &RES_CONFIG_MAPS;
    struct cache_options options = {.namespace = resource->namespaced ? JOIN_NAMESPACE : NULL};

    if (self->count == MAX_OBJECTS)
        abort();
    self->all[self->count++] =
        (struct bootstrap_object){is_shared ? cluster_cache(self->tenant, resource)
                                            : cluster_cache_with(self->tenant, resource, options),
                                  wanted, owned};
    return wanted;
}

/* An empty one, for the caller to fill. */
static json_t *keep(struct bootstrap_objects *self, const struct resource *resource,
                    const char *key, const char *owned)
{
    return keep_object(self, resource, obj_new(resource, key_namespace(key), key_name(key)), owned);
}

static void bind_role(json_t *binding, const char *role_kind, const char *role, const char *group)
{
    js_set(binding, "roleRef",
           json_pack("{ss ss ss}", "apiGroup", RBAC_GROUP, "kind", role_kind, "name", role));
    js_append(binding, "subjects",
              json_pack("{ss ss ss}", "apiGroup", RBAC_GROUP, "kind", "Group", "name", group));
}

static void grant(struct bootstrap_objects *self, const char *name, const char *role,
                  const char *group)
{
    bind_role(keep(self, &RES_CLUSTER_ROLE_BINDINGS, name, "subjects"), "ClusterRole", role, group);
}

static void let_read(struct bootstrap_objects *self, const char *config_map, const char *groups)
{
    const char *name = scratch_printf("sublet:read-%s", config_map);
    json_t *role = keep(self, &RES_ROLES, key_join(JOIN_NAMESPACE, name), "rules");
    json_t *binding = keep(self, &RES_ROLE_BINDINGS, key_join(JOIN_NAMESPACE, name), "subjects");

    js_append(role, "rules",
              json_pack("{s[s] s[s] s[s] s[sss]}", "apiGroups", "", "resources", "configmaps",
                        "resourceNames", config_map, "verbs", "get", "list", "watch"));
    for (const char *group; (group = text_next(&groups, ' '));)
        bind_role(binding, "Role", name, group);
}

/* A policy's peers may run anywhere, and RBAC_GROUP cannot show a node only their labels and
 * addresses.
 */
static void let_enforce_policies(struct bootstrap_objects *self)
{
    const char *name = "sublet:network-policies";

    js_set(keep(self, &RES_CLUSTER_ROLES, name, "rules"), "rules",
           json_pack("[{s[s] s[ss] s[ss]} {s[s] s[s] s[ss]}]", "apiGroups", "", "resources",
                     "namespaces", "pods", "verbs", "list", "watch", "apiGroups",
                     "networking.k8s.io", "resources", "networkpolicies", "verbs", "list",
                     "watch"));
    grant(self, name, name, "system:nodes");
}

static void keep_rights(struct bootstrap_objects *self)
{
    grant(self, "sublet:join", "system:node-bootstrapper", JOIN_GROUP);
    grant(self, "sublet:renew",
          "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient", "system:nodes");
    /* kube-proxy and the pod network run with their node's certificate. */
    grant(self, "sublet:network", "system:node-proxier", "system:nodes");
    let_enforce_policies(self);
    let_read(self, JOIN_CLUSTER_INFO, "system:unauthenticated system:authenticated");
    let_read(self, JOIN_SETTINGS, "system:authenticated");
}

static void keep_endpoints(struct bootstrap_objects *self, const char *key, const char *address,
                           json_t *ports)
{
    const json_t *addresses = json_pack("[s]", address);

    keep_object(self, &RES_ENDPOINTS, own_endpoints(key, addresses, ports), "subsets");
    own_slice(keep(self, &RES_ENDPOINT_SLICES, key, "endpoints ports"), addresses, ports);
}

static void keep_services(struct bootstrap_objects *self, const struct front *front)
{
    json_t *dns = own_dns_service(front->dns_ip, front->dns_port);

    /* The API server makes this Service, but aims it at its own port behind the gate. */
    keep_object(self, &RES_SERVICES, own_api_service(NULL, front->api_port), "spec.ports");
    self->all[self->count - 1].made_elsewhere = true;
    keep_endpoints(self, API_SERVICE, front->address, own_api_ports(front->api_port));
    keep_object(self, &RES_SERVICES, dns, "spec.ports");
    keep_endpoints(self, obj_key(dns), front->address, own_dns_ports(front->dns_port));
}

static const char *server_url(const struct controllers *controllers, const struct front *front)
{
    struct address address;

    if (js_get(controllers->config, "expose.url"))
        return js_str(controllers->config, "expose.url");
    address_from_ip(&address, front->address, front->api_port);
    return scratch_printf("https://%s", address_text(&address));
}

static void keep_settings(struct bootstrap_objects *self, const struct controllers *controllers,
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

static bool all_exist(const struct bootstrap_objects *self)
{
    for (size_t i = 0; i < self->count; i++)
        if (!cache_has(self->all[i].cache, obj_key(self->all[i].wanted)))
            return false;
    return true;
}

static void announce(void *arg)
{
    struct bootstrap_objects *self = arg;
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

static void plan_object(struct plan *plan, void *context, const char *task)
{
    struct bootstrap_objects *self = context;

    for (const struct bootstrap_object *each = self->all; each < self->all + self->count; each++) {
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

static void on_change(struct reconciler *reconciler, void *object, struct cache_event *event)
{
    if (text_eq(event->key, obj_key(((struct bootstrap_object *)object)->wanted)))
        reconciler_enqueue(reconciler, task_of(event->cache, event->key));
}

static void describe(struct bootstrap_objects *self, const struct controllers *controllers,
                     const struct front *front)
{
    SCRATCH_IN(executor_arena(controllers->executor));

    keep_rights(self);
    if (front->address) {
        keep_services(self, front);
        keep_settings(self, controllers, front);
    }
}

static void stop(void *bootstrap_objects)
{
    timer_stop(&((struct bootstrap_objects *)bootstrap_objects)->announcement);
}

void bootstrap_objects_start(const struct controllers *controllers, const struct front *front)
{
    struct bootstrap_objects *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "sublet/bootstrap-objects", plan_object, self);

    *self = (struct bootstrap_objects){controllers->tenant, .on_kept = front->on_kept,
                                       .arg = front->arg, .announcement = {announce, self}};
    describe(self, controllers, front);
    for (struct bootstrap_object *each = self->all; each < self->all + self->count; each++) {
        reconciler_watch_with(reconciler, each->cache, on_change, each);
        reconciler_enqueue(reconciler, task_of(each->cache, obj_key(each->wanted)));
    }
    timer_start(&self->announcement, WAIT_LIMIT);
    executor_on_free(controllers->executor, stop, self);
}
