#include "sync/to_host/policy/host_ranges.h"

#include "base/log.h"
#include "net/cidr.h"
#include "sync/to_host/service/network.h"

#define BLOCKED "isolation.network.blocked"
#define ANY "any"

/* Whether the others are closed is for the administrator's list to say. */
static void add_if_public(json_t *ranges, const char *range)
{
    if (cidr_is_public(cidr_address(range, 0)))
        json_array_append(ranges, js_string(cidr_narrow(range, 0, NULL)));
}

/* A pod stands for its neighbours, since a tenant inside the host cannot read Nodes. */
static json_t *public_ranges(const json_t *pod_or_node)
{
    json_t *ranges = json_array();

    JS_EACH (address, js_get(pod_or_node, "status.addresses"))
        if (js_is(address, "type", "InternalIP"))
            add_if_public(ranges, js_str(address, "address"));
    JS_EACH (range, js_get(pod_or_node, "spec.podCIDRs"))
        add_if_public(ranges, js_str(range, ""));
    JS_EACH (ip, js_get(pod_or_node, "status.hostIPs"))
        add_if_public(ranges, js_str(ip, "ip"));
    if (!js_bool(pod_or_node, "spec.hostNetwork"))
        JS_EACH (ip, js_get(pod_or_node, "status.podIPs"))
            if (cidr_is_public(js_str(ip, "ip")))
                add_if_public(ranges, cidr_node_range(js_str(ip, "ip")));
    return ranges;
}

static json_t *ranges_in(struct span object)
{
    const char *paths = "spec.hostNetwork spec.podCIDRs status.addresses status.hostIPs "
                        "status.podIPs";
    json_t *fields = json_object();

    for (const char *path; (path = text_next(&paths, ' '));)
        js_set(fields, path, scan_tree(object, path));
    return public_ranges(fields);
}

/* On most hosts it stays empty. */
static void index_if_public(const json_t *object, json_t *values)
{
    if (json_array_size(public_ranges(object)))
        json_array_append(values, js_string(ANY));
}

static void collect(json_t *set, struct cache *cache)
{
    JS_EACH (key, cache_index_keys(cache_index(cache, index_if_public), ANY))
        JS_EACH (range, ranges_in(cache_peek(cache, js_str(key, ""))))
            json_object_set(set, js_str(range, ""), range);
}

static int widest_first(const json_t *a, const json_t *b, void *arg UNUSED)
{
    struct cidr first = {0}, second = {0};

    cidr_parse(js_str(a, ""), &first);
    cidr_parse(js_str(b, ""), &second);
    return (int)first.bits - (int)second.bits;
}

json_t *host_ranges_blocked(const struct syncer *syncer)
{
    json_t *wanted = json_array(), *blocked = json_array(), *seen = json_object();

    JS_EACH (range, js_get(syncer->config, BLOCKED))
        json_array_append(wanted, js_string(cidr_narrow(js_str(range, ""), 0, NULL)));
    JS_EACH (range, syncer->network ? syncer->network->ranges : NULL)
        add_if_public(wanted, js_str(range, ""));
    collect(seen, syncer->host_nodes);
    collect(seen, syncer->pods.host);

    json_t *found = js_keys(seen);
    js_sort(found, widest_first, NULL);
    json_array_extend(wanted, found);
    JS_EACH (range, wanted)
        if (!cidr_list_contains(blocked, js_str(range, "")))
            json_array_append(blocked, range);
    return blocked;
}

bool host_ranges_has_family(const struct syncer *syncer, const char *range)
{
    if (!cidr_is_v6(range) || !syncer->network)
        return true;
    JS_EACH (services, syncer->network->ranges)
        if (cidr_is_v6(js_str(services, "")))
            return true;
    return false;
}

void host_ranges_watch(struct reconciler *reconciler, const struct syncer *syncer,
                       trigger_fn *trigger)
{
    reconciler_watch(reconciler, syncer->pods.host, trigger);
    reconciler_watch_optional(reconciler, syncer->host_nodes, trigger);
}

bool host_ranges_changed(const json_t *config, struct cache_event *event)
{
    SCRATCH;

    if (!cache_event_changed(event, "status.podIPs") &&
        !cache_event_changed(event, "status.hostIPs") &&
        !cache_event_changed(event, "status.addresses") &&
        !cache_event_changed(event, "spec.podCIDRs"))
        return false;

    json_t *ranges = ranges_in(event->before);
    json_array_extend(ranges, ranges_in(event->after));
    JS_EACH (range, ranges)
        if (!cidr_list_contains(js_get(config, BLOCKED), js_str(range, "")))
            return true;
    return false;
}

void host_ranges_check_pod(const json_t *config, struct span pod)
{
    static bool has_warned;
    const char *ip = scan_str(pod, "status.podIP");

    if (has_warned || !cidr_is_public(ip) || cidr_list_contains(js_get(config, BLOCKED), ip))
        return;
    has_warned = true;
    log_warn("a pod has the public address %s, so the fence may let in other pods of the host; "
             "add the range of the host's pods to " BLOCKED,
             ip);
}
