#include "sync/to_host/policy/exposed.h"

#include "model/endpoint_labels.h"
#include "sync/copy.h"
#include "sync/to_host/route/routes.h"
#include "sync/to_host/route/translate.h"

static struct cache *host_services(const struct syncer *syncer)
{
    return cluster_cache(syncer->host, &RES_SERVICES);
}

/* NULL once the administrator has said where the ingress controller is. */
static struct cache *host_ingresses(const struct syncer *syncer)
{
    return js_bool(syncer->config, "sync.ingresses") &&
                   !js_len(syncer->config, "isolation.network.ingressFrom")
               ? cluster_cache(syncer->host, &RES_INGRESSES)
               : NULL;
}

/* Likewise. It ends with NULL. */
static struct cache **host_routes(const struct syncer *syncer)
{
    static struct cache *none;

    return js_len(syncer->config, "isolation.network.ingressFrom") ? &none : routes_on_host(syncer);
}

/* Of an Ingress or a route, each with a `name` and a `port`. */
static json_t *backends_of(const json_t *object)
{
    return js_select_all(object, "spec.rules[].http.paths[].backend.service "
                                 "spec.defaultBackend.service " ROUTE_BACKENDS);
}

static const char *backend_key(const char *service, const json_t *port)
{
    return scratch_printf("%s/%s", service, js_dump(port));
}

static void index_by_backend(const json_t *object, json_t *values)
{
    json_t *once = json_object();

    JS_EACH (backend, backends_of(object)) {
        const json_t *port =
            json_array_get(js_select_all(backend, "port.number port.name port"), 0);

        if (port)
            json_object_set(once, backend_key(js_str(backend, "name"), port), backend);
    }
    json_array_extend(values, js_keys(once));
}

static bool leads_to(struct cache *cache, const json_t *service, const json_t *port)
{
    const struct cache_index *backends = cache_index(cache, index_by_backend);

    return cache_index_count(backends, backend_key(obj_name(service), js_get(port, "port"))) ||
           cache_index_count(backends, backend_key(obj_name(service), js_get(port, "name")));
}

static bool is_exposed(const struct syncer *syncer, const json_t *service, const json_t *port)
{
    if (text_among(js_str(service, "spec.type"), "NodePort LoadBalancer") ||
        js_len(service, "spec.externalIPs"))
        return true;
    if (!js_is(port, "protocol", "TCP"))
        return false;
    for (struct cache **routes = host_routes(syncer); *routes; routes++)
        if (leads_to(*routes, service, port))
            return true;
    return host_ingresses(syncer) && leads_to(host_ingresses(syncer), service, port);
}

static json_t *policy_port(const json_t *protocol, const json_t *port)
{
    return json_pack("{sO* sO*}", "protocol", protocol, "port", port);
}

static void add_once(json_t *ports, json_t *port)
{
    JS_EACH (other, ports)
        if (json_equal(other, port))
            return;
    json_array_append(ports, port);
}

static json_t *exposed_service_ports(const struct syncer *syncer, const json_t *service)
{
    json_t *ports = json_array();

    if (js_len(service, "spec.selector") && copy_origin(syncer, service))
        JS_EACH (port, js_get(service, "spec.ports"))
            if (js_get(port, "targetPort") && is_exposed(syncer, service, port))
                json_array_append(ports, port);
    return ports;
}

json_t *exposed_ports(const struct syncer *syncer, const json_t *service)
{
    json_t *ports = json_array();

    JS_EACH (port, exposed_service_ports(syncer, service))
        add_once(ports, policy_port(js_get(port, "protocol"), js_get(port, "targetPort")));
    return ports;
}

static struct cache *tenant_slices(const struct syncer *syncer)
{
    return cluster_cache(syncer->tenant, &RES_ENDPOINT_SLICES);
}

/* What the target port is in the Service's pods. */
static json_t *numbers_of(const struct syncer *syncer, const char *key, const json_t *port)
{
    json_t *numbers = json_array();

    if (json_is_integer(js_get(port, "targetPort")))
        return js_select(port, "targetPort");
    JS_EACH (slice_key, cache_keys(tenant_slices(syncer), key_namespace(key))) {
        const json_t *slice =
            cache_get_fields(tenant_slices(syncer), js_str(slice_key, ""), "metadata.labels ports");

        if (text_eq(obj_label(slice, LABEL_SERVICE_NAME), key_name(key)))
            json_array_extend(
                numbers,
                js_select(js_find(js_get(slice, "ports"), "name", js_str(port, "name")), "port"));
    }
    return numbers;
}

/* Adds what one port of the Service at `key` and one of a rule have in common. */
static void add_common(const struct syncer *syncer, json_t *common, const char *key,
                       const json_t *port, const json_t *allowed)
{
    const json_t *protocol = js_get(port, "protocol"), *target = js_get(port, "targetPort");
    const json_t *first = js_get(allowed, "port");

    if (!json_equal(protocol, js_get(allowed, "protocol")))
        return;
    if (!first || json_equal(first, target))
        add_once(common, policy_port(protocol, target));
    /* Only the pods know which number the rule's name has, so the rule is followed. */
    else if (json_is_string(first) && json_is_integer(target))
        add_once(common, policy_port(protocol, first));
    else if (json_is_integer(first))
        JS_EACH (number, numbers_of(syncer, key, port))
            if (js_int(number, "") >= js_int(first, "") &&
                js_int(number, "") <= js_int_or(allowed, "endPort", js_int(first, "")))
                add_once(common, policy_port(protocol, number));
}

static void index_by_namespace(const json_t *service, json_t *values)
{
    if (obj_label(service, LABEL_NAMESPACE))
        json_array_append(values, js_string(obj_label(service, LABEL_NAMESPACE)));
}

json_t *exposed_ports_of_rule(const struct syncer *syncer, const char *namespace,
                              const json_t *rule)
{
    json_t *common = json_array();

    JS_EACH (service,
             cache_index_list(cache_index(host_services(syncer), index_by_namespace), namespace))
        JS_EACH (port, exposed_service_ports(syncer, service)) {
            if (!js_len(rule, "ports"))
                add_once(common, policy_port(js_get(port, "protocol"), js_get(port, "targetPort")));
            JS_EACH (allowed, js_get(rule, "ports"))
                add_common(syncer, common, copy_origin(syncer, service), port, allowed);
        }
    return common;
}

void exposed_watch(struct reconciler *reconciler, const struct syncer *syncer, trigger_fn *trigger)
{
    reconciler_watch(reconciler, host_services(syncer), trigger);
    reconciler_watch(reconciler, tenant_slices(syncer), trigger);
    if (host_ingresses(syncer))
        reconciler_watch_optional(reconciler, host_ingresses(syncer), trigger);
    for (struct cache **routes = host_routes(syncer); *routes; routes++)
        reconciler_watch_optional(reconciler, *routes, trigger);
}

static void add_origin(const struct syncer *syncer, json_t *keys, const json_t *service)
{
    const char *key = copy_origin(syncer, service);

    if (key)
        json_array_append(keys, js_string(key));
}

json_t *exposed_changes(const struct syncer *syncer, struct cache_event *event)
{
    json_t *keys = json_array();

    if (event->cache == tenant_slices(syncer)) {
        const char *name = cache_event_changed(event, "ports")
                               ? obj_label(cache_event_object(event), LABEL_SERVICE_NAME)
                               : NULL;

        if (name)
            json_array_append(keys, js_string(key_join(key_namespace(event->key), name)));
    } else if (event->cache == host_services(syncer)) {
        add_origin(syncer, keys, cache_event_object(event));
    } else if (cache_event_changed(event, "spec")) {
        json_t *backends = backends_of(cache_event_before(event));

        json_array_extend(backends, backends_of(cache_event_after(event)));
        JS_EACH (backend, backends)
            add_origin(syncer, keys,
                       cache_get_fields(host_services(syncer),
                                        key_join(syncer->host->namespace, js_str(backend, "name")),
                                        "metadata"));
    }
    return keys;
}
