/* The EndpointSlices of each Service that selects pods. */
#include "controllers/cluster/endpoints/backends.h"
#include "controllers/cluster/endpoints/slices.h"
#include "controllers/cluster/endpoints/zones.h"
#include "controllers/registry.h"
#include "kube/well_known.h"

enum {
    CAPACITY = 100
};

struct slicer {
    struct backend_source source;
    struct cache *slices, *nodes;
};

static void add_hints(json_t *endpoint, const json_t *service)
{
    const char *preference = js_str(service, "spec.trafficDistribution");

    if (!js_bool(endpoint, "conditions.ready") || zones_are_asked_for(service))
        return;
    if (js_get(endpoint, "zone") &&
        text_among(preference, "PreferClose PreferSameZone PreferSameNode"))
        js_append(endpoint, "hints.forZones", json_pack("{ss}", "name", js_str(endpoint, "zone")));
    if (js_get(endpoint, "nodeName") && text_eq(preference, "PreferSameNode"))
        js_append(endpoint, "hints.forNodes",
                  json_pack("{ss}", "name", js_str(endpoint, "nodeName")));
}

static bool is_listed(const struct slicer *self, const json_t *service, const char *family,
                      const struct backend *backend)
{
    return backend_address(backend, family) && (cache_has(self->nodes, backend->node) ||
                                                js_bool(service, "spec.publishNotReadyAddresses"));
}

static bool is_ready(const json_t *service, const struct backend *backend)
{
    return js_bool(service, "spec.publishNotReadyAddresses") ||
           (backend->ready && !backend->terminating);
}

/* A ready backend's key -> the zone that it is to serve. */
static json_t *automatic_hints(struct plan *plan, const struct slicer *self, const json_t *service,
                               const char *family, const struct backends *backends)
{
    json_t *keys = json_array(), *homes = json_array(), *hints = json_object();
    const char *why = NULL;

    for (const struct backend *at = backends->items; at < backends->items + backends->count; at++) {
        if (is_listed(self, service, family, at) && is_ready(service, at)) {
            js_add_str(keys, at->key);
            js_add_str(homes, zones_of_node(cache_peek(self->nodes, at->node)));
        }
    }
    JS_EACH (zone, zones_assign(self->nodes, homes, &why))
        json_object_set(hints, js_str(json_array_get(keys, zone_index), ""), zone);
    if (why)
        plan_warn(plan, service, "TopologyAwareHintsDisabled", "%s, addressType: %s", why, family);
    else
        plan_inform(
            plan, service, "TopologyAwareHintsEnabled",
            scratch_printf("Topology Aware Hints has been enabled, addressType: %s", family));
    return hints;
}

/* `serves` is the zone from `automatic_hints`, or NULL. */
static void add_backend(const struct slicer *self, struct slices *slices, const char *family,
                        const struct backend *backend, const json_t *serves)
{
    SCRATCH;
    const json_t *service = slices->owner;
    const char *address = backend_address(backend, family);
    struct span node = cache_peek(self->nodes, backend->node);

    if (!is_listed(self, service, family, backend))
        return;

    json_t *ports = json_array();
    json_t *endpoint = json_pack("{s[s] s{sb sb sb}}", "addresses", address, "conditions", "ready",
                                 is_ready(service, backend), "serving", backend->ready,
                                 "terminating", backend->terminating);
    backend_identify(backend, endpoint);
    js_set_str(endpoint, "zone", *zones_of_node(node) ? zones_of_node(node) : NULL);
    add_hints(endpoint, service);
    if (serves)
        js_append(endpoint, "hints.forZones", json_pack("{sO}", "name", serves));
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
                            SLICE_CONTROLLER,
                            CAPACITY,
                            service,
                            service_endpoint_labels(service),
                            .changed_at = backends.changed_at};
    slices_begin(&slices);
    JS_EACH (family, js_get(service, "spec.ipFamilies")) {
        const json_t *hints =
            zones_are_asked_for(service)
                ? automatic_hints(plan, self, service, js_str(family, ""), &backends)
                : NULL;

        for (size_t i = 0; i < backends.count; i++)
            add_backend(self, &slices, js_str(family, ""), &backends.items[i],
                        json_object_get(hints, backends.items[i].key));
        slices_add_placeholder(&slices, js_str(family, ""));
    }
    slices_plan(plan, &slices, key);
}

static void on_node(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct slicer *self = context;

    if (!event->before.len || !event->after.len || zones_are_changed_by(event) ||
        !text_eq(zones_of_node(event->before), zones_of_node(event->after)))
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
    reconciler_watch_with(reconciler, self->slices, slices_enqueue, SLICE_CONTROLLER);
    reconciler_watch(reconciler, self->nodes, on_node);
}
