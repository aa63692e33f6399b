#include "dns/clients.h"

#include "base/digest.h"
#include "base/file.h"
#include "contract/names.h"
#include "model/pod.h"
#include "net/address.h"
#include "net/cidr.h"

#define UNREPORTED "unreported"
#define REFUSAL_MEMORY (10 * MINUTE)
#define EVENTS_INTERVAL (SECOND / 4)

enum {
    MAX_ADOPTED = 256,
    REFUSAL_SLOTS = 256,
    MAX_ROUTES = 64 * 1024,
};

struct dns_clients {
    const char *tenant, *own_ips;
    struct cluster *host;
    struct cache *pods, *nodes;
    struct cache_index *pods_index, *nodes_index;
    const char *pod_range;  /* with private nodes, in place of `pods` */
    struct dns_judge judge; /* in a secondary, likewise */
    void (*notify)(void *arg);
    void *arg;

    struct map adopted; /* address -> the key of the pod */
    char *started;      /* the key of a pod that runs unreported, as of `started_at` */
    int64_t started_at;
    struct {
        uint64_t address;
        int64_t until;
    } refusals[REFUSAL_SLOTS];
};

/* Where a node has a range to itself, its bridge and its tunnel take the first two addresses, and
 * what it masquerades towards other pods comes from one of them. */
static void add_gateways(json_t *addresses, const char *range)
{
    for (uint64_t offset = 0; offset < 2; offset++)
        js_add_str(addresses, cidr_address(range, offset));
}

/* Addresses, "node NAME" and "unreported". A finished pod keeps showing an address that may be
 * another's by now. */
static json_t *names_of(const json_t *pod)
{
    const char *node = js_str(pod, "spec.nodeName");

    if (!*node || pod_is_finished(pod))
        return json_array();

    json_t *names = js_select(pod, "status.podIPs[].ip");
    JS_EACH (ip, js_bool(pod, "spec.hostNetwork") ? NULL : js_get(pod, "status.podIPs"))
        add_gateways(names, cidr_node_range(js_str(ip, "ip")));
    if (!json_array_size(names))
        js_add_str(names, UNREPORTED);
    json_array_extend(names, js_select(pod, "status.hostIP"));
    json_array_extend(names, js_select(pod, "status.hostIPs[].ip"));
    js_add_str(names, scratch_printf("node %s", node));
    return names;
}

static void index_pod(const json_t *pod, json_t *values)
{
    const char *tenant = obj_label(pod, LABEL_TENANT);

    JS_EACH (name, tenant ? names_of(pod) : NULL)
        js_add_str(values, key_join(tenant, js_str(name, "")));
}

static void index_node(const json_t *node, json_t *values)
{
    json_array_extend(values, js_select(node, "status.addresses[].address"));
    JS_EACH (range, js_get(node, "spec.podCIDRs"))
        add_gateways(values, js_str(range, ""));
}

static bool has_pod(const struct dns_clients *clients, const char *name)
{
    return cache_index_count(clients->pods_index, key_join(clients->tenant, name)) > 0;
}

static json_t *unreported_pods(const struct dns_clients *clients)
{
    return cache_index_keys(clients->pods_index, key_join(clients->tenant, UNREPORTED));
}

bool dns_clients_has(struct dns_clients *clients, const char *ip)
{
    if (text_among(ip, clients->own_ips))
        return true;
    if (clients->judge.has)
        return clients->judge.has(clients->judge.arg, ip);
    if (clients->pod_range)
        return cidr_contains(clients->pod_range, ip) || cache_index_count(clients->nodes_index, ip);
    if (has_pod(clients, ip) || map_get(&clients->adopted, ip))
        return true;
    JS_EACH (node, cache_index_keys(clients->nodes_index, ip))
        if (has_pod(clients, scratch_printf("node %s", js_str(node, ""))))
            return true;
    return false;
}

/* Unlike its status, a pod's Events are sent as things happen. */
static const char *find_started(const struct dns_clients *clients, const json_t *unreported)
{
    const struct cache *events = cluster_find_cache(clients->host, &RES_EVENTS);
    json_t *by_uid = json_object();

    JS_EACH (key, unreported)
        json_object_set(by_uid,
                        scan_str(cache_peek(clients->pods, js_str(key, "")), "metadata.uid"), key);
    JS_EACH (key, events ? cache_keys(events, NULL) : NULL) {
        struct span event = cache_peek(events, js_str(key, ""));
        const json_t *pod = json_object_get(by_uid, scan_str(event, "involvedObject.uid"));

        if (pod && text_among(scan_str(event, "reason"), "Created Started"))
            return js_str(pod, "");
    }
    return NULL;
}

static const char *started_pod(struct dns_clients *clients, int64_t now)
{
    const json_t *unreported = unreported_pods(clients);

    if (json_array_size(unreported) && now >= clients->started_at + EVENTS_INTERVAL) {
        xreplace(&clients->started, find_started(clients, unreported));
        clients->started_at = now;
    }
    return clients->started && js_find(unreported, "", clients->started) ? clients->started : NULL;
}

bool dns_clients_adopt(struct dns_clients *clients, const char *ip)
{
    if (clients->judge.adopt)
        return clients->judge.adopt(clients->judge.arg, ip);
    if (clients->pod_range)
        return dns_clients_has(clients, ip);

    uint64_t address = digest_number(ip, NULL);
    size_t slot = address % REFUSAL_SLOTS;
    int64_t now = clock_monotonic();
    bool was_refused =
        clients->refusals[slot].address == address && now < clients->refusals[slot].until;
    const char *pod =
        was_refused || clients->adopted.count == MAX_ADOPTED ? NULL : started_pod(clients, now);

    if (pod) {
        free(map_put(&clients->adopted, ip, xstrdup(pod)));
        return true;
    }
    clients->refusals[slot].address = address;
    clients->refusals[slot].until = now + REFUSAL_MEMORY;
    return false;
}

static void on_pod(void *arg, struct cache_event *event)
{
    struct dns_clients *clients = arg;

    if (!cache_event_changed(event, "status.podIPs") &&
        !cache_event_changed(event, "status.hostIP") && !cache_event_changed(event, "status.phase"))
        return;
    MAP_EACH (slot, &clients->adopted)
        if (text_eq(slot->value, event->key))
            free(map_remove(&clients->adopted, slot->key));
    dns_clients_notify(clients);
}

struct dns_clients *dns_clients_new(const char *tenant, const char *own_ips, struct cluster *host,
                                    struct cache *nodes)
{
    struct dns_clients *clients = NEW(struct dns_clients);
    struct cache *pods = cluster_cache(host, &RES_PODS);

    *clients = (struct dns_clients){tenant,
                                    own_ips,
                                    host,
                                    pods,
                                    nodes,
                                    cache_index(pods, index_pod),
                                    cache_index(nodes, index_node)};
    cache_subscribe(pods, (struct cache_listener){on_pod, NULL, clients});
    return clients;
}

struct dns_clients *dns_clients_new_private(const char *own_ips, const char *pod_range,
                                            struct cache *nodes)
{
    return NEW_WITH(struct dns_clients, .own_ips = own_ips,
                    .nodes_index = cache_index(nodes, index_node), .pod_range = pod_range);
}

struct dns_clients *dns_clients_new_told(const char *own_ips, struct dns_judge judge)
{
    return NEW_WITH(struct dns_clients, .own_ips = own_ips, .judge = judge);
}

/* What a node masquerades towards one of its own pods comes from that pod's gateway, whatever the
 * size of the node's range. */
const char *dns_clients_own_ips_of_pod(const char *ip)
{
    AUTO_BUF struct buf routes = {0};

    file_read("/proc/net/route", MAX_ROUTES, &routes, &(struct err){0});
    return scratch_printf("%s %s", ip, address_default_gateway(buf_str(&routes)));
}

void dns_clients_free(struct dns_clients *clients)
{
    if (!clients)
        return;
    if (clients->pods)
        cache_unsubscribe(clients->pods, clients);
    map_clear(&clients->adopted, free);
    free(clients->started);
    free(clients);
}

void dns_clients_watch(struct dns_clients *clients, void (*notify)(void *arg), void *arg)
{
    clients->notify = notify;
    clients->arg = arg;
}

void dns_clients_notify(const struct dns_clients *clients)
{
    if (clients->notify)
        clients->notify(clients->arg);
}

struct cache *dns_clients_pods(const struct dns_clients *clients)
{
    return clients->pods;
}

json_t *dns_clients_addresses(const struct dns_clients *clients, const json_t *pod)
{
    json_t *names = json_array(), *addresses = json_array();

    if (text_eq(obj_label(pod, LABEL_TENANT), clients->tenant))
        names = names_of(pod);
    if (json_array_size(names))
        index_node(cache_get_fields(clients->nodes, js_str(pod, "spec.nodeName"),
                                    "spec.podCIDRs status.addresses"),
                   names);
    JS_EACH (name, names)
        if (address_from_ip(&(struct address){0}, js_str(name, ""), 0))
            json_array_append(addresses, name);
    return addresses;
}

bool dns_clients_expects_more(const struct dns_clients *clients)
{
    return has_pod(clients, UNREPORTED);
}
