#include "controllers/cluster/endpoints/backends.h"

#include "controllers/lib/pods.h"
#include "controllers/lib/selected.h"
#include "kube/selector.h"

#include <string.h>

static void index_service(const json_t *service, json_t *places)
{
    selected_add_places(places, obj_namespace(service), js_get(service, "spec.selector"));
}

struct backend_source backend_source_of(struct cluster *tenant)
{
    struct cache *services = cluster_cache(tenant, &RES_SERVICES);
    struct cache *pods = cluster_cache(tenant, &RES_PODS);

    return (struct backend_source){services, pods, cache_index(services, index_service)};
}

static void enqueue_services(struct reconciler *reconciler, const struct backend_source *source,
                             const char *namespace, struct span pod)
{
    if (!scan_get(pod, "status.podIPs").len)
        return;

    const json_t *labels = scan_tree(pod, "metadata.labels");
    JS_EACH (name, selected_indexed(source->services_by_label, namespace, labels)) {
        struct span service = cache_peek(source->services, js_str(name, ""));

        if (selector_map_matches(scan_tree(service, "spec.selector"), labels))
            reconciler_enqueue(reconciler, js_str(name, ""));
    }
}

void backends_on_pod(struct reconciler *reconciler, void *source, struct cache_event *event)
{
    if (cache_event_changed_any(event, "metadata.uid metadata.labels metadata.deletionTimestamp "
                                       "status.phase status.conditions status.podIPs")) {
        enqueue_services(reconciler, source, key_namespace(event->key), event->before);
        enqueue_services(reconciler, source, key_namespace(event->key), event->after);
    }
}

bool service_selects_pods(const json_t *service)
{
    return js_len(service, "spec.selector") && !js_is(service, "spec.type", "ExternalName");
}

json_t *service_endpoint_labels(const json_t *service)
{
    json_t *labels = js_union(js_get(service, "metadata.labels"), NULL);

    json_object_del(labels, LABEL_HEADLESS);
    if (js_is(service, "spec.clusterIP", "None"))
        json_object_set(labels, LABEL_HEADLESS, js_string(""));
    return labels;
}

static int64_t find_named_port(struct span containers, const json_t *wanted, bool only_sidecars)
{
    SCRATCH;

    for (struct span container = {0}; scan_next_item(containers, &container);) {
        if (only_sidecars && !scan_is(container, "restartPolicy", "Always"))
            continue;
        JS_EACH (port, scan_tree(container, "ports"))
            if (js_is(port, "name", js_str(wanted, "targetPort")) &&
                js_is(port, "protocol", js_str(wanted, "protocol")))
                return js_int(port, "containerPort");
    }
    return 0;
}

static int64_t find_port(struct span spec, const json_t *wanted)
{
    if (!json_is_string(js_get(wanted, "targetPort")))
        return js_int(wanted, "targetPort");

    int64_t number = find_named_port(scan_get(spec, "containers"), wanted, false);
    return number ? number : find_named_port(scan_get(spec, "initContainers"), wanted, true);
}

static struct backend read_backend(const struct backend_source *source, const json_t *service,
                                   const struct pod_brief *pod)
{
    struct span spec = scan_get(cache_peek(source->pods, pod->key), "spec");
    struct span addresses = scan_get(pod->status, "podIPs");
    const char *hostname = scan_str(spec, "hostname");
    struct backend backend = {
        .key = pod->key,
        .uid = scan_str(pod->metadata, "uid"),
        .node = pod->node,
        .hostname = *hostname && scan_is(spec, "subdomain", obj_name(service)) ? hostname : NULL,
        .ready = pod->ready,
        .terminating = pod->deleting,
        .ports = scratch_alloc(js_len(service, "spec.ports") * sizeof(int64_t)),
    };

    for (struct span address = {0}; scan_next_item(addresses, &address);) {
        const char *ip = scan_str(address, "ip");

        *(strchr(ip, ':') ? &backend.ipv6 : &backend.ipv4) = ip;
    }
    JS_EACH (port, js_get(service, "spec.ports"))
        backend.ports[port_index] = find_port(spec, port);
    return backend;
}

struct backends backends_of(const struct backend_source *source, const json_t *service)
{
    const json_t *selector =
        js_len(service, "spec.selector")
            ? json_pack("{sO}", "matchLabels", js_get(service, "spec.selector"))
            : NULL;
    const json_t *keys = selected_keys(source->pods, obj_namespace(service), selector);
    const struct pod_brief *pods = pods_brief(source->pods, keys);
    struct backends found = {scratch_alloc(json_array_size(keys) * sizeof *found.items), 0,
                             obj_created(service)};

    for (const struct pod_brief *pod = pods; pod < pods + json_array_size(keys); pod++) {
        if (pod_brief_finished(pod) || !scan_get(pod->status, "podIPs").len)
            continue;
        found.items[found.count++] = read_backend(source, service, pod);
        found.changed_at = int_max(found.changed_at, pod->ready_since);
    }
    return found;
}

const char *backend_address(const struct backend *backend, const char *family)
{
    return text_eq(family, "IPv6") ? backend->ipv6 : backend->ipv4;
}

void backend_identify(const struct backend *backend, json_t *endpoint)
{
    js_set_str(endpoint, "hostname", backend->hostname);
    js_set_str(endpoint, "nodeName", *backend->node ? backend->node : NULL);
    js_set(endpoint, "targetRef",
           json_pack("{ss ss ss ss}", "kind", "Pod", "namespace", key_namespace(backend->key),
                     "name", key_name(backend->key), "uid", backend->uid));
}

json_t *backend_port(const json_t *service_port, int64_t number)
{
    json_t *port = js_pick(service_port, "name protocol appProtocol");

    js_set_int(port, "port", number);
    return port;
}
