/* Copies the EndpointSlices that no selector accounts for. Hand-made Endpoints arrive as the slices
 * that the tenant mirrors from them. An address goes down only while the host says that one of the
 * tenant's pods has it: the tenant can write its pods' status, so that proves nothing. */
#include "admission/admission.h"
#include "net/address.h"
#include "net/cidr.h"
#include "sync/to_host/service/front.h"
#include "sync/to_host/service/internal.h"

#include "kube/well_known.h"
#include "model/endpoint_labels.h"
#include "sync/copy_plan.h"

#define SLICE_CONTENT "endpoints ports"
#define NOT_FROM_CONTROLLERS                                                                       \
    "!request.userInfo.username.startsWith('system:serviceaccount:kube-system:endpoint')"

struct endpoints {
    const struct services *services;
    struct pair slices;
    struct cache_index *pods, *by_service, *hand_made, *copies;
};

static const char *canonical(const char *ip)
{
    struct address address;

    return address_from_ip(&address, ip, 0) ? address_ip(&address) : ip;
}

static void add_addresses(json_t *values, const json_t *object, const char *pattern)
{
    JS_EACH (ip, js_select(object, pattern))
        js_add_str(values, canonical(js_str(ip, "")));
}

/* A finished pod still shows the address that it has given back. */
static void index_pod_addresses(const json_t *pod, json_t *values)
{
    if (!js_bool(pod, "spec.hostNetwork") &&
        !text_among(js_str(pod, "status.phase"), "Succeeded Failed"))
        add_addresses(values, pod, "status.podIPs[].ip");
}

static bool follows_selector(const json_t *slice)
{
    return text_eq(obj_label(slice, LABEL_SLICE_MANAGER), SLICE_CONTROLLER);
}

static void index_slice_addresses(const json_t *slice, json_t *values)
{
    if (!follows_selector(slice))
        add_addresses(values, slice, "endpoints[].addresses[]");
}

static const char *service_key(const json_t *slice)
{
    const char *name = obj_label(slice, LABEL_SERVICE_NAME);

    return name && *name ? key_join(obj_namespace(slice), name) : "";
}

static void index_by_service(const json_t *slice, json_t *values)
{
    js_add_str(values, service_key(slice));
}

static json_t *own_pod_at(const struct endpoints *endpoints, const char *ip)
{
    const struct syncer *syncer = endpoints->services->syncer;

    JS_EACH (key, cache_index_keys(endpoints->pods, canonical(ip))) {
        json_t *pod = cache_get_fields(syncer->pods.host, js_str(key, ""), "metadata");

        if (copy_origin(syncer, pod))
            return pod;
    }
    return NULL;
}

/* Why `address` may not be an endpoint on the host, or NULL. */
static const char *objection(const struct endpoints *endpoints, const char *address)
{
    const json_t *config = endpoints->services->syncer->config;
    bool is_name = !address_from_ip(&(struct address){0}, address, 0);

    if (is_name ? js_bool(config, "isolation.externalNames")
                : own_pod_at(endpoints, address) ||
                      cidr_list_contains(js_get(config, "isolation.endpointRanges"), address))
        return NULL;
    return scratch_printf("%s is not the address of one of this cluster's pods; an administrator "
                          "can allow it with isolation.%s",
                          text_cut(address, 253), is_name ? "externalNames" : "endpointRanges");
}

static json_t *endpoint_to_host(const struct endpoints *endpoints, const json_t *endpoint,
                                const char **refused)
{
    json_t *result = js_copy(endpoint), *addresses = json_array();

    JS_EACH (address, js_get(endpoint, "addresses")) {
        const char *why = objection(endpoints, js_str(address, ""));

        if (why) {
            *refused = why;
            return NULL;
        }
        js_add_str(addresses, canonical(js_str(address, "")));
    }
    js_set(result, "addresses", addresses);
    js_del_fields(result, "targetRef deprecatedTopology");

    const json_t *pod = own_pod_at(endpoints, js_str(json_array_get(addresses, 0), ""));
    if (pod && js_get(endpoint, "targetRef"))
        js_set(result, "targetRef",
               json_pack("{ss ss ss ss}", "kind", "Pod", "namespace", obj_namespace(pod), "name",
                         obj_name(pod), "uid", obj_uid(pod)));
    return result;
}

static json_t *slice_to_host(struct plan *plan, const struct endpoints *endpoints,
                             const json_t *slice, const json_t *service)
{
    const struct syncer *syncer = endpoints->services->syncer;
    json_t *wanted = copy_new(syncer, &RES_ENDPOINT_SLICES, slice);
    const char *refused = NULL;

    obj_set_label(wanted, LABEL_SERVICE_NAME, syncer_host_name(syncer, obj_key(service)));
    obj_set_label(wanted, LABEL_SLICE_MANAGER, NAMES_DOMAIN);
    js_copy_fields(wanted, slice, "addressType ports");
    JS_EACH (endpoint, js_get(slice, "endpoints")) {
        json_t *allowed = endpoint_to_host(endpoints, endpoint, &refused);

        if (allowed)
            js_append(wanted, "endpoints", allowed);
    }
    /* The clients of a headless Service dial its addresses themselves, and need no copy. */
    if (refused && !service_is_headless(service))
        plan_warn(plan, service, "Forbidden", "endpoints[].addresses: %s", refused);
    return js_len(wanted, "endpoints") ? wanted : NULL;
}

static bool goes_down(const json_t *slice, const json_t *service)
{
    return slice && service && !service_is_external(service) &&
           !text_eq(obj_key(service), API_SERVICE) &&
           !(follows_selector(slice) && js_len(service, "spec.selector"));
}

static void plan_slice(struct plan *plan, void *context, const char *key)
{
    const struct endpoints *endpoints = context;
    const struct syncer *syncer = endpoints->services->syncer;
    const json_t *head = cache_get_fields(endpoints->slices.tenant, key, "metadata");
    const json_t *service = cache_get(endpoints->services->pair.tenant, service_key(head));
    const json_t *slice =
        goes_down(head, service) ? cache_get(endpoints->slices.tenant, key) : NULL;
    const json_t *copy = cache_get(endpoints->slices.host, syncer_host_key(syncer, key));
    json_t *wanted = slice ? slice_to_host(plan, endpoints, slice, service) : NULL;

    if (copy && !head)
        plan_confirm_gone(plan, endpoints->slices.tenant, key, NULL);
    if (copy && !js_is(copy, "addressType", js_str(wanted, "addressType")))
        wanted = NULL;
    /* Whichever datastore it came from, it would go on naming addresses that nobody checks. */
    if (copy_origin(syncer, copy) && !wanted && !obj_deleting(copy))
        plan_delete(plan, endpoints->slices.host, copy, .subject = slice);
    else
        copy_plan(plan, syncer, endpoints->slices.host, copy, wanted, SLICE_CONTENT, slice);
}

static void on_service(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (cache_event_changed(event, "spec"))
        reconciler_enqueue_all(
            reconciler, cache_index_keys(((struct endpoints *)context)->by_service, event->key));
}

static void on_copy(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    copy_enqueue_origin(reconciler, ((struct endpoints *)context)->services->syncer, event);
}

static void on_host_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct endpoints *endpoints = context;
    json_t *addresses = json_array();

    if (!cache_event_changed(event, "status.podIPs") && !cache_event_changed(event, "status.phase"))
        return;
    add_addresses(addresses, scan_tree(event->before, "status.podIPs"), "[].ip");
    add_addresses(addresses, scan_tree(event->after, "status.podIPs"), "[].ip");
    JS_EACH (ip, addresses) {
        reconciler_enqueue_all(reconciler, cache_index_keys(endpoints->hand_made, js_str(ip, "")));
        JS_EACH (copy, cache_index_list(endpoints->copies, js_str(ip, ""))) {
            const char *key = copy_origin(endpoints->services->syncer, copy);

            if (key)
                reconciler_enqueue(reconciler, key);
        }
    }
}

/* Only a warning: the address stays in the tenant, and the host may be about to report its pod.
 * There is none without a Service, which may be yet to come, and be headless. */
static void admit(void *arg, struct admission_call *call, const json_t *review)
{
    const struct endpoints *endpoints = arg;
    const json_t *object = js_get(review, "object");
    bool is_slice = js_is(object, "kind", "EndpointSlice");
    const char *field = is_slice ? "endpoints[].addresses[]" : "subsets[].addresses[].ip";
    const char *name = is_slice ? obj_label(object, LABEL_SERVICE_NAME) : obj_name(object);
    const char *key = key_join(js_str(review, "namespace"), name ? name : "");
    const json_t *service = cache_get(endpoints->services->pair.tenant, key);
    const json_t *known = js_select(js_get(review, "oldObject"), field);

    if (!goes_down(object, service) || service_is_headless(service) ||
        cache_state(endpoints->services->syncer->pods.host) != CACHE_SYNCED)
        return;
    JS_EACH (address, js_select(object, field)) {
        const char *why = objection(endpoints, js_str(address, ""));

        if (why && !js_find(known, "", js_str(address, ""))) {
            admission_warn(call,
                           scratch_printf("%s: %s; until then it gets no traffic", field, why));
            return;
        }
    }
}

void service_slices_start(struct services *services)
{
    struct syncer *syncer = services->syncer;
    struct endpoints *endpoints = executor_alloc(syncer->executor, sizeof *endpoints);
    struct reconciler *reconciler =
        reconciler_new(syncer->executor, "sublet/endpoint-slices", plan_slice, endpoints);
    struct pair slices = {cluster_cache(syncer->tenant, &RES_ENDPOINT_SLICES),
                          front_host_slices(syncer)};
    struct admission_hook hook = {.name = "endpoints",
                                  .resources = "endpoints",
                                  .condition = NOT_FROM_CONTROLLERS,
                                  .handler = admit,
                                  .arg = endpoints};

    *endpoints = (struct endpoints){services,
                                    slices,
                                    cache_index(syncer->pods.host, index_pod_addresses),
                                    cache_index(slices.tenant, index_by_service),
                                    cache_index(slices.tenant, index_slice_addresses),
                                    cache_index(slices.host, index_slice_addresses)};
    reconciler_watch(reconciler, slices.tenant, NULL);
    reconciler_watch(reconciler, slices.host, on_copy);
    reconciler_watch(reconciler, services->pair.tenant, on_service);
    reconciler_watch(reconciler, syncer->pods.host, on_host_pod);
    admission_register(syncer->admission, &hook);
    hook.name = hook.resources = "endpointslices";
    hook.group = "discovery.k8s.io";
    admission_register(syncer->admission, &hook);
}
