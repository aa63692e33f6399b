/* The EndpointSlices of each Service that selects pods. */
#include "controllers/cluster/endpoints/backends.h"
#include "controllers/cluster/endpoints/slices.h"
#include "controllers/registry.h"

#define MANAGER "endpointslice-controller.k8s.io"

enum {
    CAPACITY = 100
};

struct slicer {
    struct backend_source source;
    struct cache *slices, *nodes;
};

static const char *zone_of(struct span node)
{
    return scan_str(scan_field(scan_get(node, "metadata.labels"), "topology.kubernetes.io/zone"),
                    "");
}

static bool asks_for_automatic_hints(const json_t *service)
{
    const char *mode = obj_annotation(service, "service.kubernetes.io/topology-aware-hints");

    if (!mode)
        mode = obj_annotation(service, "service.kubernetes.io/topology-mode");
    return mode && text_among(mode, "Auto auto");
}

static void add_hints(json_t *endpoint, const json_t *service)
{
    const char *preference = js_str(service, "spec.trafficDistribution");

    if (!js_bool(endpoint, "conditions.ready") || asks_for_automatic_hints(service))
        return;
    if (js_get(endpoint, "zone") &&
        text_among(preference, "PreferClose PreferSameZone PreferSameNode"))
        js_append(endpoint, "hints.forZones", json_pack("{ss}", "name", js_str(endpoint, "zone")));
    if (js_get(endpoint, "nodeName") && text_eq(preference, "PreferSameNode"))
        js_append(endpoint, "hints.forNodes",
                  json_pack("{ss}", "name", js_str(endpoint, "nodeName")));
}

static void add_backend(const struct slicer *self, struct slices *slices, const char *family,
                        const struct backend *backend)
{
    SCRATCH;
    const json_t *service = slices->owner;
    const char *address = backend_address(backend, family);
    struct span node = cache_peek(self->nodes, backend->node);
    bool publishes_all = js_bool(service, "spec.publishNotReadyAddresses");

    if (!address || (!node.len && !publishes_all))
        return;

    json_t *ports = json_array();
    json_t *endpoint = json_pack("{s[s] s{sb sb sb}}", "addresses", address, "conditions", "ready",
                                 publishes_all || (backend->ready && !backend->terminating),
                                 "serving", backend->ready, "terminating", backend->terminating);
    backend_identify(backend, endpoint);
    js_set_str(endpoint, "zone", *zone_of(node) ? zone_of(node) : NULL);
    add_hints(endpoint, service);
    JS_EACH (wanted, js_get(service, "spec.ports")) {
        json_t *port = backend_port(wanted, backend->ports[wanted_index]);

        js_set_str(port, "name", js_str(wanted, "name"));
        if (backend->ports[wanted_index])
            json_array_append(ports, port);
    }
    slices_add(slices, family, ports, endpoint);
}

static void plan_slices(struct plan *plan, void *context, const char *key)
{
    const struct slicer *self = context;
    const json_t *service = cache_get(self->source.services, key);

    if (!service_selects_pods(service))
        return;

    struct backends backends = backends_of(&self->source, service);
    struct slices slices = {self->slices,
                            MANAGER,
                            CAPACITY,
                            service,
                            service_endpoint_labels(service),
                            .changed_at = backends.changed_at};
    slices_begin(&slices);
    JS_EACH (family, js_get(service, "spec.ipFamilies")) {
        for (size_t i = 0; i < backends.count; i++)
            add_backend(self, &slices, js_str(family, ""), &backends.items[i]);
        slices_add_placeholder(&slices, js_str(family, ""));
    }
    slices_plan(plan, &slices, key);
}

static void on_node(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct slicer *self = context;

    if (!event->before.len || !event->after.len ||
        !text_eq(zone_of(event->before), zone_of(event->after)))
        reconciler_enqueue_all(reconciler, cache_keys(self->source.services, NULL));
}

void endpoint_slices_start(const struct controllers *controllers)
{
    struct slicer *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "endpoint-slice-controller", plan_slices, self);

    *self =
        (struct slicer){backend_source_of(controllers->tenant), slices_cache(controllers->tenant),
                        cluster_cache(controllers->tenant, &RES_NODES)};
    reconciler_watch(reconciler, self->source.services, NULL);
    reconciler_watch(reconciler, self->source.pods, backends_on_pod);
    reconciler_watch_with(reconciler, self->slices, slices_enqueue, MANAGER);
    reconciler_watch(reconciler, self->nodes, on_node);
}
