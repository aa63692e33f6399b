/* The Endpoints object of each Service that selects pods. */
#include "controllers/cluster/endpoints/backends.h"
#include "controllers/registry.h"
#include "reconcile/diff.h"

#include <string.h>

#define LABEL_MANAGED_BY "endpoints.kubernetes.io/managed-by"
#define OVER_CAPACITY "endpoints.kubernetes.io/over-capacity"
#define MANAGER "endpoint-controller"

enum {
    CAPACITY = 1000,
    LABELLED_SINCE = 33
};

struct endpoints {
    struct backend_source source;
    struct cache *cache;
};

struct member {
    const struct backend *backend;
    json_t *address;
    bool ready;
};

struct members {
    struct member items[CAPACITY];
    size_t count;
    bool truncated;
};

static void add_members(struct members *members, const json_t *service,
                        const struct backends *backends, bool ready)
{
    const char *family = js_str(json_array_get(js_get(service, "spec.ipFamilies"), 0), "");
    bool publishes_all = js_bool(service, "spec.publishNotReadyAddresses");

    for (size_t i = 0; i < backends->count; i++) {
        const struct backend *backend = &backends->items[i];
        const char *ip = backend_address(backend, family);

        if (!ip || (backend->terminating && !publishes_all) ||
            (backend->ready || publishes_all) != ready)
            continue;
        if (members->count == CAPACITY) {
            members->truncated = true;
            return;
        }

        json_t *address = json_pack("{ss}", "ip", ip);
        backend_identify(backend, address);
        members->items[members->count++] = (struct member){backend, address, ready};
    }
}

static json_t *new_subset(const struct members *members, const json_t *indexes)
{
    json_t *subset = json_object();

    JS_EACH (index, indexes) {
        const struct member *member = &members->items[json_integer_value(index)];

        js_append(subset, member->ready ? "addresses" : "notReadyAddresses", member->address);
    }
    return subset;
}

/* Number -> the indexes of the members that serve one of the Service's ports there. */
static json_t *split_by_number(const struct members *members, size_t port_index)
{
    json_t *split = json_object();

    for (size_t i = 0; i < members->count; i++) {
        int64_t number = members->items[i].backend->ports[port_index];

        if (number)
            js_append(split, scratch_printf("%d", (int)number), json_integer((json_int_t)i));
    }
    return split;
}

/* Ports that the same members serve share a subset. */
static json_t *pack_subsets(const struct members *members, const json_t *service)
{
    json_t *by_members = json_object(), *subsets = json_array();

    JS_EACH (port, js_get(service, "spec.ports")) {
        JS_EACH_KEY (number, indexes, split_by_number(members, port_index)) {
            const struct member *first = &members->items[js_int(json_array_get(indexes, 0), "")];
            const char *id = js_dump(indexes);

            if (!json_object_get(by_members, id)) {
                json_object_set(by_members, id, new_subset(members, indexes));
                json_array_append(subsets, json_object_get(by_members, id));
            }
            js_append(json_object_get(by_members, id), "ports",
                      backend_port(port, first->backend->ports[port_index]));
        }
    }
    if (!js_len(service, "spec.ports") && members->count) {
        json_t *all = json_array();

        for (size_t i = 0; i < members->count; i++)
            json_array_append(all, json_integer((json_int_t)i));
        json_array_append(subsets, new_subset(members, all));
    }
    return subsets;
}

static int compare_ports(const json_t *a, const json_t *b, void *arg UNUSED)
{
    SCRATCH;

    return strcmp(js_dump(js_get(a, "ports")), js_dump(js_get(b, "ports")));
}

static void sort_addresses(json_t *addresses)
{
    JS_EACH (address, addresses)
        js_del(address, "targetRef.resourceVersion");
    js_sort_by(addresses, "targetRef.uid");
    js_sort_by(addresses, "ip");
}

static json_t *in_order(json_t *subsets)
{
    JS_EACH (subset, subsets) {
        sort_addresses(js_get(subset, "addresses"));
        sort_addresses(js_get(subset, "notReadyAddresses"));
        js_sort_by(js_get(subset, "ports"), "name");
    }
    js_sort(subsets, compare_ports, NULL);
    return subsets;
}

static void plan_selected(struct plan *plan, const struct endpoints *self, const json_t *service,
                          const json_t *current)
{
    struct backends backends = backends_of(&self->source, service);
    struct members *members = scratch_alloc(sizeof *members);
    json_t *desired = obj_new(&RES_ENDPOINTS, obj_namespace(service), obj_name(service));

    add_members(members, service, &backends, true);
    add_members(members, service, &backends, false);
    js_set(desired, "subsets", in_order(pack_subsets(members, service)));
    js_set(desired, "metadata.labels", service_endpoint_labels(service));
    if (discovery_minor(cache_cluster(self->cache)->discovery) >= LABELLED_SINCE ||
        obj_label(current, LABEL_MANAGED_BY))
        obj_set_label(desired, LABEL_MANAGED_BY, MANAGER);
    js_set(desired, "metadata.annotations", js_copy(js_get(current, "metadata.annotations")));
    obj_set_annotation(desired, OVER_CAPACITY, members->truncated ? "truncated" : NULL);

    if (current &&
        diff_equal(in_order(js_copy(js_get(current, "subsets"))), js_get(desired, "subsets")))
        js_copy_fields(desired, current, "subsets");
    else
        obj_set_annotation(desired, TRIGGER_TIME, clock_format(backends.changed_at));

    if (current)
        plan_update(plan, self->cache, current, desired, .subject = service,
                    .owned = "metadata.labels metadata.annotations subsets",
                    .reason = "FailedToUpdateEndpoint");
    else
        plan_create(plan, self->cache, desired, .subject = service,
                    .owned = "metadata.labels subsets", .reason = "FailedToCreateEndpoint");
}

/* Hand-written Endpoints may come before their Service, so only its deletion takes them along. */
static bool is_computed(struct span endpoints)
{
    struct span metadata = scan_get(endpoints, "metadata");

    return scan_field(scan_get(metadata, "labels"), LABEL_MANAGED_BY).len ||
           scan_field(scan_get(metadata, "annotations"), TRIGGER_TIME).len;
}

static void plan_endpoints(struct plan *plan, void *context, const char *key)
{
    const struct endpoints *self = context;
    const json_t *service = cache_get(self->source.services, key);
    const json_t *current = cache_get(self->cache, key);

    if (service_selects_pods(service)) {
        plan_selected(plan, self, service, current);
    } else if (!service && current &&
               (is_computed(cache_peek(self->cache, key)) ||
                cache_get_deleted(self->source.services, key))) {
        plan_confirm_gone(plan, self->source.services, key, NULL);
        plan_delete(plan, self->cache, current);
    }
}

static void on_endpoints(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct endpoints *self = context;

    if (cache_has(self->source.services, event->key) || is_computed(event->after))
        reconciler_enqueue(reconciler, event->key);
}

void endpoints_start(const struct controllers *controllers)
{
    struct endpoints *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, MANAGER, plan_endpoints, self);

    *self = (struct endpoints){backend_source_of(controllers->tenant),
                               cluster_cache(controllers->tenant, &RES_ENDPOINTS)};
    cache_remember_deleted(self->source.services);
    reconciler_watch(reconciler, self->source.services, NULL);
    reconciler_watch(reconciler, self->source.pods, backends_on_pod);
    reconciler_watch(reconciler, self->cache, on_endpoints);
}
