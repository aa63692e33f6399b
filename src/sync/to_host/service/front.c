#include "sync/to_host/service/front.h"

#include "contract/pod_contract.h"
#include "model/endpoint_labels.h"
#include "model/own_services.h"
#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "sync/owners.h"
#include "sync/to_host/service/members.h"
#include "sync/to_host/service/ranges.h"

#define ROLE "front"
#define HOST_SERVICE "host service"
#define HOST_SLICE "host slice"
#define TENANT_SERVICE "tenant service"
#define TENANT_ENDPOINTS "tenant endpoints"

struct cache *front_slices_of(struct cluster *host)
{
    return cluster_cache_with(
        host, &RES_ENDPOINT_SLICES,
        (struct cache_options){.label_selector = LABEL_SLICE_MANAGER "=" NAMES_DOMAIN});
}

struct cache *front_host_slices(const struct syncer *syncer)
{
    return front_slices_of(syncer->host);
}

/* It belongs to no datastore: it is there before the tenant's first start, and after a restore. */
static json_t *host_object(const char *tenant, const char *host_namespace,
                           const struct resource *resource)
{
    const struct syncer owner = {.name = tenant,
                                 .host = &(struct cluster){.namespace = host_namespace}};

    return copy_new_generated(&owner, resource, API_SERVICE, ROLE);
}

static json_t *ports(int api, int dns)
{
    json_t *both = own_api_ports(api);

    json_array_extend(both, own_dns_ports(dns));
    return both;
}

json_t *front_host_service(const char *tenant, const char *host_namespace, const char *ip,
                           const struct host_network *network)
{
    json_t *service = host_object(tenant, host_namespace, &RES_SERVICES);

    js_set(service, "spec",
           json_pack("{ss ss* so}", "type", "ClusterIP", "clusterIP", ip, "ports",
                     ports(API_SERVICE_PORT, DNS_SERVICE_PORT)));
    const json_t *targets = js_get(service, "spec.ports");
    if (network && network->pod_labels) {
        targets = ports(network->api_port, network->dns_port);
        js_set(service, "spec.selector", js_copy(network->pod_labels));
        /* The gate holds those who come early, unless another replica can serve them. */
        if (!network->has_replicas)
            js_set(service, "spec.publishNotReadyAddresses", json_true());
    }
    JS_EACH (each, js_get(service, "spec.ports"))
        js_set(each, "targetPort", js_get(json_array_get(targets, each_index), "port"));
    /* No pod has a port of this name, so the host leaves DNS to `front_dns_slice`. */
    JS_EACH (each, network && network->dns_pod_labels ? js_get(service, "spec.ports") : NULL)
        if (js_int(each, "port") == DNS_SERVICE_PORT)
            js_set_str(each, "targetPort", "dns-pod");
    return service;
}

const char *front_dns_slice_key(const char *tenant, const char *host_namespace)
{
    return scratch_printf("%s-dns",
                          obj_key(host_object(tenant, host_namespace, &RES_ENDPOINT_SLICES)));
}

json_t *front_dns_slice(const char *tenant, const char *host_namespace, const json_t *pods)
{
    const char *service = obj_name(host_object(tenant, host_namespace, &RES_SERVICES));
    json_t *slice = own_slice(obj_new(&RES_ENDPOINT_SLICES, host_namespace, service),
                              js_select(pods, "[].status.podIP"), own_dns_ports(POD_DNS_PORT));

    js_set_str(slice, "metadata.name", key_name(front_dns_slice_key(tenant, host_namespace)));
    obj_set_label(slice, LABEL_SLICE_MANAGER, NAMES_DOMAIN);
    obj_set_label(slice, LABEL_PUBLISHED, "true");
    JS_EACH (pod, pods) {
        json_t *target =
            json_pack("{ss ss ss}", "kind", "Pod", "name", obj_name(pod), "uid", obj_uid(pod));

        js_append(slice, "metadata.ownerReferences",
                  js_union(target, json_pack("{ss}", "apiVersion", "v1")));
        js_set(json_array_get(js_get(slice, "endpoints"), pod_index), "targetRef",
               js_union(target, json_pack("{ss}", "namespace", host_namespace)));
    }
    return slice;
}

/* The tenant's Service has one target port, so among replicas the first one's stands for all. */
static int api_port(const struct syncer *syncer)
{
    return (int)js_int_or(json_array_get(members_list(syncer), 0), "apiPort",
                          syncer->network->api_port);
}

json_t *front_api_service(const struct syncer *syncer)
{
    return own_api_service(syncer->api_ip, syncer->network ? api_port(syncer) : 0);
}

static void plan_host_service(struct plan *plan, const struct syncer *syncer)
{
    struct cache *cache = cluster_cache(syncer->host, &RES_SERVICES);
    json_t *wanted =
        front_host_service(syncer->name, syncer->host->namespace, syncer->api_ip, syncer->network);
    const json_t *stored = cache_get(cache, obj_key(wanted));

    /* Running pods hold the address, and so does the serving certificate. */
    if (names_origin(syncer->name, stored) && !obj_deleting(stored) &&
        !js_is(stored, "spec.clusterIP", syncer->api_ip))
        plan_delete(plan, cache, stored);
    else if (!owners_plan(plan, syncer, cache, stored))
        copy_plan(plan, syncer, cache, stored, wanted,
                  "spec.ports spec.selector spec.publishNotReadyAddresses", NULL);
}

/* Makes, updates or, unless `is_wanted`, removes an object of which only `owned` is sublet's. */
static void plan_endpoints(struct plan *plan, struct cache *cache, const json_t *wanted,
                           bool is_wanted, const char *owned)
{
    const json_t *stored = cache_get(cache, obj_key(wanted));

    if (obj_deleting(stored))
        return;
    if (stored &&
        (!is_wanted || !text_eq(js_str(stored, "addressType"), js_str(wanted, "addressType"))))
        plan_delete(plan, cache, stored);
    else if (stored)
        plan_update(plan, cache, stored, wanted, .owned = owned);
    else if (is_wanted)
        plan_create(plan, cache, wanted, .owned = owned);
}

/* The host keeps the endpoints of a Service that selects sublet's pod. */
static bool needs_host_slice(const struct syncer *syncer)
{
    return syncer->network->address && !syncer->network->pod_labels;
}

static json_t *bare_host_slice(const struct syncer *syncer)
{
    return host_object(syncer->name, syncer->host->namespace, &RES_ENDPOINT_SLICES);
}

/* One for each process, since their ports may differ. */
static json_t *host_slice(const struct syncer *syncer, const json_t *member)
{
    json_t *slice =
        own_slice(bare_host_slice(syncer), json_pack("[s]", js_str(member, "address")),
                  ports((int)js_int(member, "apiPort"), (int)js_int(member, "dnsPort")));

    obj_set_label(slice, LABEL_SLICE_MANAGER, NAMES_DOMAIN);
    if (syncer->network->has_replicas)
        js_set_str(slice, "metadata.name",
                   scratch_printf("%s-%s", obj_name(slice), js_str(member, "id")));
    return slice;
}

static void plan_host_slices(struct plan *plan, const struct syncer *syncer)
{
    struct cache *cache = front_host_slices(syncer);
    const char *stem = obj_key(bare_host_slice(syncer));
    json_t *wanted = json_object();

    json_object_set(wanted, front_dns_slice_key(syncer->name, syncer->host->namespace),
                    syncer->network->dns_pod_labels ? json_true() : NULL);
    JS_EACH (member, needs_host_slice(syncer) ? members_list(syncer) : NULL) {
        json_t *slice = host_slice(syncer, member);

        json_object_set(wanted, obj_key(slice), slice);
        plan_endpoints(plan, cache, slice, true, "endpoints ports");
    }
    JS_EACH (key, cache_keys(cache, NULL))
        if (text_starts(js_str(key, ""), stem) && !json_object_get(wanted, js_str(key, "")))
            plan_endpoints(plan, cache, cache_get(cache, js_str(key, "")), false, NULL);
}

static void plan_tenant_service(struct plan *plan, const struct syncer *syncer)
{
    struct cache *cache = cluster_cache(syncer->tenant, &RES_SERVICES);
    const json_t *stored = cache_get(cache, API_SERVICE), *wanted = front_api_service(syncer);

    if (!stored) {
        if (syncer->ranges)
            plan_await(plan, syncer->ranges, RANGES_KEY, NULL);
        plan_create(plan, cache, wanted, .silent = true);
    } else if (js_is(stored, "spec.clusterIP", syncer->api_ip)) {
        plan_update(plan, cache, stored, wanted, .owned = "spec.ports");
    } else if (!obj_deleting(stored)) {
        plan_delete(plan, cache, stored);
    }
}

static void plan_tenant_endpoints(struct plan *plan, const struct syncer *syncer)
{
    int number = api_port(syncer);
    json_t *addresses = json_array(), *https = own_api_ports(number);
    json_t *slice =
        obj_new(&RES_ENDPOINT_SLICES, key_namespace(API_SERVICE), key_name(API_SERVICE));

    JS_EACH (member, members_list(syncer))
        if (js_int(member, "apiPort") == number)
            js_add_str(addresses, js_str(member, "address"));
    plan_endpoints(plan, cluster_cache(syncer->tenant, &RES_ENDPOINTS),
                   own_endpoints(API_SERVICE, addresses, https), json_array_size(addresses),
                   "subsets");
    plan_endpoints(plan, cluster_cache(syncer->tenant, &RES_ENDPOINT_SLICES),
                   own_slice(slice, addresses, https), json_array_size(addresses),
                   "endpoints ports");
}

/* Each part has a key, so that a refusal of one holds up no other. */
static void plan_front(struct plan *plan, void *context, const char *key)
{
    const struct syncer *syncer = context;

    if (text_eq(key, HOST_SERVICE))
        plan_host_service(plan, syncer);
    else if (text_eq(key, HOST_SLICE))
        plan_host_slices(plan, syncer);
    else if (text_eq(key, TENANT_SERVICE))
        plan_tenant_service(plan, syncer);
    else if (cache_has(cluster_cache(syncer->tenant, &RES_SERVICES), API_SERVICE))
        plan_tenant_endpoints(plan, syncer);
}

static void enqueue_parts(struct reconciler *reconciler)
{
    static const char *const keys[] = {HOST_SERVICE, HOST_SLICE, TENANT_SERVICE, TENANT_ENDPOINTS};

    for (size_t i = 0; i < COUNT(keys); i++)
        reconciler_enqueue(reconciler, keys[i]);
}

static void on_change(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct syncer *syncer = context;

    if (cache_cluster(event->cache) == syncer->tenant ? text_eq(event->key, API_SERVICE)
                                                      : text_starts(key_name(event->key), ROLE "-"))
        enqueue_parts(reconciler);
}

static void on_member(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event)
{
    if (members_changed(event))
        enqueue_parts(reconciler);
}

bool front_is_in_place(const struct syncer *syncer)
{
    const json_t *service = cache_get(cluster_cache(syncer->tenant, &RES_SERVICES), API_SERVICE);

    return js_is(service, "spec.clusterIP", syncer->api_ip) && ranges_are_in_place(syncer) &&
           (!needs_host_slice(syncer) || syncer->network->has_replicas ||
            cache_has(front_host_slices(syncer), obj_key(bare_host_slice(syncer)))) &&
           (!syncer->network->address ||
            cache_has(cluster_cache(syncer->tenant, &RES_ENDPOINT_SLICES), API_SERVICE));
}

void front_start(struct syncer *syncer)
{
    struct reconciler *reconciler =
        reconciler_new(syncer->executor, "sublet/front-service", plan_front, syncer);

    reconciler_watch(reconciler, cluster_cache(syncer->host, &RES_SERVICES), on_change);
    reconciler_watch(reconciler, front_host_slices(syncer), on_change);
    reconciler_watch(reconciler, cluster_cache(syncer->tenant, &RES_SERVICES), on_change);
    reconciler_watch(reconciler, cluster_cache(syncer->tenant, &RES_ENDPOINTS), on_change);
    reconciler_watch(reconciler, cluster_cache(syncer->tenant, &RES_ENDPOINT_SLICES), on_change);
    members_watch(reconciler, syncer, on_member);
    members_start(syncer);
    enqueue_parts(reconciler);
}
