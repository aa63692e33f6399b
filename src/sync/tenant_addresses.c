#include "sync/tenant_addresses.h"

#include "base/digest.h"
#include "model/endpoint_labels.h"
#include "model/pod.h"
#include "net/cidr.h"
#include "sync/copy.h"
#include "sync/from_host/nodes.h"
#include "sync/to_host/service/network.h"

struct tenant_addresses {
    const struct syncer *syncer;
    struct cache_index *pods, *services, *slices;
    struct cache_index *kubelets;     /* only with private nodes */
    struct cache_index *surroundings; /* only without */
};

/* A finished pod keeps showing an address that may be another's by now. */
static void index_pod_by_ip(const json_t *pod, json_t *values)
{
    if (!pod_is_finished(pod) && !js_bool(pod, "spec.hostNetwork"))
        json_array_extend(values, js_select(pod, "status.podIPs[].ip"));
}

/* Of the pods on a node's own network, any leads to the node's ports. */
static void index_any_pod_by_ip(const json_t *pod, json_t *values)
{
    if (js_is(pod, "status.phase", "Running"))
        json_array_extend(values, js_select(pod, "status.podIPs[].ip"));
}

/* For the few hosts whose addresses are public: the pod's node, and its neighbours' range. */
static void index_pod_by_surroundings(const json_t *pod, json_t *values)
{
    json_t *nodes = js_select(pod, "status.hostIPs[].ip");

    if (!json_array_size(nodes))
        nodes = js_select(pod, "status.hostIP");
    JS_EACH (ip, nodes)
        if (cidr_is_public(js_str(ip, "")))
            json_array_append(values, ip);
    JS_EACH (ip, js_select(pod, "status.podIPs[].ip"))
        if (cidr_is_public(js_str(ip, "")))
            json_array_append(values, js_string(cidr_node_range(js_str(ip, ""))));
}

static void index_node_by_kubelet(const json_t *node, json_t *values)
{
    int64_t port = js_int(node, "status.daemonEndpoints.kubeletEndpoint.Port");
    struct address address;

    JS_EACH (ip, js_select(node, "status.addresses[].address"))
        if (address_from_ip(&address, js_str(ip, ""), port ? (uint16_t)port : NODES_KUBELET_PORT))
            json_array_append(values, js_string(address_text(&address)));
}

static void index_service_by_ip(const json_t *service, json_t *values)
{
    json_array_extend(values, js_select(service, "spec.clusterIPs[]"));
}

static void index_slice_by_service(const json_t *slice, json_t *values)
{
    const char *name = obj_label(slice, LABEL_SERVICE_NAME);

    if (name)
        json_array_append(values, js_string(key_join(obj_namespace(slice), name)));
}

static const char *tenant_key(const struct tenant_addresses *addresses, const json_t *on_host)
{
    return addresses->kubelets ? obj_key(on_host) : copy_origin(addresses->syncer, on_host);
}

/* NULL too if anybody else claims the address. */
static const json_t *own_copy(const struct tenant_addresses *addresses,
                              const struct cache_index *index, const char *ip)
{
    const json_t *found = cache_index_list(index, ip);

    JS_EACH (object, found)
        if (!tenant_key(addresses, object))
            return NULL;
    JS_EACH (object, found)
        if (!obj_deleting(object))
            return object;
    return json_array_get(found, 0);
}

static const json_t *tcp_port(const json_t *service, uint16_t number)
{
    JS_EACH (port, js_get(service, "spec.ports"))
        if (js_int(port, "port") == number && js_is(port, "protocol", "TCP"))
            return port;
    return NULL;
}

bool tenant_addresses_is_own(const struct tenant_addresses *addresses,
                             const struct address *address)
{
    const char *ip = address_ip(address);

    return own_copy(addresses, addresses->pods, ip) ||
           tcp_port(own_copy(addresses, addresses->services, ip), address_port(address));
}

static void add_backends(const json_t *slice, const char *port_name, json_t *backends)
{
    int64_t port = js_int(js_find(js_get(slice, "ports"), "name", port_name), "port");

    JS_EACH (endpoint, js_get(slice, "endpoints")) {
        const char *ip = js_str(json_array_get(js_get(endpoint, "addresses"), 0), "");

        if (port && !json_is_false(js_get(endpoint, "conditions.ready")))
            json_array_append(backends, json_pack("{ss sI}", "ip", ip, "port", (json_int_t)port));
    }
}

const char *tenant_addresses_pod_behind(const struct tenant_addresses *addresses,
                                        const struct address *address, uint16_t *port)
{
    const json_t *pod = own_copy(addresses, addresses->pods, address_ip(address));
    const json_t *service = own_copy(addresses, addresses->services, address_ip(address));
    const json_t *service_port = tcp_port(service, address_port(address));
    json_t *backends = json_array();

    *port = address_port(address);
    if (!pod && service_port)
        JS_EACH (slice, cache_index_list(addresses->slices, tenant_key(addresses, service)))
            add_backends(slice, js_str(service_port, "name"), backends);

    /* The slices are the tenant's word, so each address is judged again. */
    size_t count = json_array_size(backends), first = count ? random_below(count) : 0;
    for (size_t i = 0; !pod && i < count; i++) {
        const json_t *backend = json_array_get(backends, (first + i) % count);

        pod = own_copy(addresses, addresses->pods, js_str(backend, "ip"));
        *port = (uint16_t)js_int(backend, "port");
    }
    return pod ? obj_key(pod) : NULL;
}

static bool is_on_node(struct span node, const char *ip)
{
    SCRATCH;

    return js_find(scan_tree(node, "status.addresses"), "address", ip) ||
           cidr_list_contains(scan_tree(node, "spec.podCIDRs"), ip);
}

bool tenant_addresses_is_hosts(const struct tenant_addresses *addresses,
                               const struct address *address)
{
    const struct syncer *syncer = addresses->syncer;
    const char *ip = address_ip(address);

    if (!addresses->surroundings)
        return false;
    JS_EACH (key, cache_keys(syncer->host_nodes, NULL))
        if (is_on_node(cache_peek(syncer->host_nodes, js_str(key, "")), ip))
            return true;
    return cache_index_count(addresses->surroundings, ip) ||
           cache_index_count(addresses->surroundings, cidr_node_range(ip)) ||
           cidr_list_contains(js_get(syncer->config, "isolation.network.blocked"), ip) ||
           (syncer->network && cidr_list_contains(syncer->network->ranges, ip));
}

bool tenant_addresses_is_kubelet(const struct tenant_addresses *addresses,
                                 const struct address *address)
{
    return addresses->kubelets && cache_index_count(addresses->kubelets, address_text(address));
}

struct tenant_addresses *tenant_addresses_start(const struct syncer *syncer, bool finds_backends)
{
    struct tenant_addresses *addresses = executor_alloc(syncer->executor, sizeof *addresses);
    bool is_private = syncer->host == syncer->tenant;

    *addresses = (struct tenant_addresses){
        syncer,
        cache_index(cluster_cache(syncer->host, &RES_PODS),
                    is_private ? index_any_pod_by_ip : index_pod_by_ip),
        cache_index(cluster_cache(syncer->host, &RES_SERVICES), index_service_by_ip)};
    if (is_private)
        addresses->kubelets =
            cache_index(cluster_cache(syncer->tenant, &RES_NODES), index_node_by_kubelet);
    else
        addresses->surroundings =
            cache_index(cluster_cache(syncer->host, &RES_PODS), index_pod_by_surroundings);
    if (finds_backends)
        addresses->slices = cache_index(cluster_cache(syncer->tenant, &RES_ENDPOINT_SLICES),
                                        index_slice_by_service);
    return addresses;
}
