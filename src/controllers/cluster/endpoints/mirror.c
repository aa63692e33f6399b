/* EndpointSlices that mirror the hand-written Endpoints of a Service without a selector. */
#include "controllers/cluster/endpoints/backends.h"
#include "controllers/cluster/endpoints/slices.h"
#include "controllers/registry.h"
#include "net/address.h"

#include "model/endpoint_labels.h"

#define MANAGER "endpointslicemirroring-controller.k8s.io"

enum {
    CAPACITY = 1000
};

struct mirror {
    struct cache *services, *endpoints, *slices;
};

static bool is_mirrored(const json_t *service, const json_t *endpoints)
{
    return service && endpoints && !js_len(service, "spec.selector") &&
           !js_is(service, "spec.type", "ExternalName") &&
           !text_eq(obj_label(endpoints, LABEL_SKIP_MIRROR), "true") &&
           !obj_annotation(endpoints, "control-plane.alpha.kubernetes.io/leader");
}

static void add_address(struct slices *slices, const json_t *ports, const json_t *written,
                        bool ready)
{
    SCRATCH;
    struct address address;

    if (!address_from_ip(&address, js_str(written, "ip"), 0))
        return;

    json_t *endpoint =
        json_pack("{s[s] s{sb}}", "addresses", address_ip(&address), "conditions", "ready", ready);
    js_copy_fields(endpoint, written, "hostname nodeName targetRef");
    slices_add(slices, address.any.sa_family == AF_INET6 ? "IPv6" : "IPv4", ports, endpoint);
}

static void add_subset(struct plan *plan, struct slices *slices, const json_t *subset)
{
    json_t *ports = js_copy(js_get(subset, "ports"));
    size_t count = 0;

    JS_EACH (port, ports)
        js_set_str(port, "name", js_str(port, "name"));
    JS_EACH (address, js_get(subset, "addresses"))
        if (count++ < CAPACITY)
            add_address(slices, ports, address, true);
    JS_EACH (address, js_get(subset, "notReadyAddresses"))
        if (count++ < CAPACITY)
            add_address(slices, ports, address, false);
    if (count > CAPACITY)
        plan_warn(plan, slices->owner, "TooManyAddressesToMirror",
                  "only %d addresses of a subset are mirrored to EndpointSlices", CAPACITY);
}

static void plan_mirror(struct plan *plan, void *context, const char *key)
{
    const struct mirror *self = context;
    const json_t *service = cache_get(self->services, key);
    const json_t *endpoints =
        js_len(service, "spec.selector") ? NULL : cache_get(self->endpoints, key);
    json_t *annotations = js_union(js_get(endpoints, "metadata.annotations"), NULL);
    struct slices slices = {
        self->slices, MANAGER, CAPACITY, endpoints, js_get(endpoints, "metadata.labels"),
        annotations};

    json_object_del(annotations, TRIGGER_TIME);
    json_object_del(annotations, "kubectl.kubernetes.io/last-applied-configuration");
    slices_begin(&slices);
    if (is_mirrored(service, endpoints))
        JS_EACH (subset, js_get(endpoints, "subsets"))
            add_subset(plan, &slices, subset);
    slices_plan(plan, &slices, key);
}

void endpoint_mirror_start(const struct controllers *controllers)
{
    struct mirror *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler = reconciler_new(
        controllers->executor, "endpoint-slice-mirroring-controller", plan_mirror, self);

    *self = (struct mirror){cluster_cache(controllers->tenant, &RES_SERVICES),
                            cluster_cache(controllers->tenant, &RES_ENDPOINTS),
                            slices_cache(controllers->tenant)};
    reconciler_watch(reconciler, self->services, NULL);
    reconciler_watch(reconciler, self->endpoints, NULL);
    reconciler_watch_with(reconciler, self->slices, slices_enqueue, MANAGER);
}
