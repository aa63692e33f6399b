/* The parts of a Service that a server allocates. */
#include "sync/to_host/service/internal.h"

#include <inttypes.h>

#define ANNOTATION_PENDING NAMES_DOMAIN "/pending"

bool service_is_external(const json_t *service)
{
    return js_is(service, "spec.type", "ExternalName");
}

bool service_is_headless(const json_t *service)
{
    return js_is(service, "spec.clusterIP", "None");
}

bool service_has_node_ports(const json_t *service)
{
    return js_is(service, "spec.type", "NodePort") || js_is(service, "spec.type", "LoadBalancer");
}

bool service_gets_node_ports(const json_t *service)
{
    return js_is(service, "spec.type", "NodePort") ||
           (service_has_node_ports(service) &&
            !json_is_false(js_get(service, "spec.allocateLoadBalancerNodePorts")));
}

bool service_has_health_port(const json_t *service)
{
    return js_is(service, "spec.type", "LoadBalancer") &&
           js_is(service, "spec.externalTrafficPolicy", "Local");
}

json_t *service_find_port(const json_t *service, const json_t *port)
{
    JS_EACH (other, js_get(service, "spec.ports"))
        if (js_int(other, "port") == js_int(port, "port") &&
            text_eq(js_str(other, "protocol"), js_str(port, "protocol")))
            return other;
    return NULL;
}

static bool differ(const json_t *a, const json_t *b)
{
    return json_string_length(a) && json_string_length(b) && !json_equal(a, b);
}

static bool lists_differ(const json_t *a, const json_t *b, const char *path)
{
    JS_EACH (item, js_get(a, path))
        if (differ(item, json_array_get(js_get(b, path), item_index)))
            return true;
    return false;
}

bool service_addresses_clash(const json_t *a, const json_t *b)
{
    return differ(js_get(a, "spec.clusterIP"), js_get(b, "spec.clusterIP")) ||
           lists_differ(a, b, "spec.clusterIPs") || lists_differ(a, b, "spec.ipFamilies");
}

void service_take_addresses(json_t *service, const json_t *from)
{
    js_copy_fields(service, from,
                   service_is_headless(service) ? "spec.ipFamilies" : SERVICE_ADDRESSES);
}

void service_take_node_ports(json_t *service, const json_t *from)
{
    JS_EACH (port, js_get(service, "spec.ports"))
        js_copy_fields(port, service_has_node_ports(service) ? service_find_port(from, port) : NULL,
                       "nodePort");
    js_copy_fields(service, service_has_health_port(service) ? from : NULL,
                   "spec.healthCheckNodePort");
}

void service_ask_for_node_ports(json_t *service)
{
    JS_EACH (port, service_gets_node_ports(service) ? js_get(service, "spec.ports") : NULL)
        js_set_int(port, "nodePort", js_int(port, "nodePort"));
}

bool service_read_pending(const json_t *copy, struct pending *pending)
{
    const char *rest = obj_annotation(copy, ANNOTATION_PENDING);
    const char *since = text_next(&rest, ' '), *version = text_next(&rest, ' ');

    *pending = (struct pending){.request = text_next(&rest, ' ')};
    return pending->request && text_to_int(since, &pending->since) &&
           text_to_int(version, &pending->version);
}

void service_set_pending(json_t *copy, struct pending pending)
{
    obj_set_annotation(copy, ANNOTATION_PENDING,
                       scratch_printf("%" PRId64 " %" PRId64 " %s", pending.since, pending.version,
                                      pending.request));
}
