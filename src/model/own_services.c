#include "model/own_services.h"

#include "kube/object.h"
#include "model/endpoint_labels.h"

#include <string.h>

static json_t *port(const char *name, const char *protocol, int number)
{
    return json_pack("{ss ss si}", "name", name, "protocol", protocol, "port", number);
}

json_t *own_policy_port(const char *protocol, int number)
{
    return json_pack("{ss si}", "protocol", protocol, "port", number);
}

json_t *own_api_ports(int number)
{
    return json_pack("[o]", port("https", "TCP", number));
}

json_t *own_dns_ports(int number)
{
    return json_pack("[oo]", port("dns", "UDP", number), port("dns-tcp", "TCP", number));
}

static json_t *new_service(const char *key, const char *ip, json_t *ports, int target_port)
{
    json_t *service = obj_new(&RES_SERVICES, key_namespace(key), key_name(key));

    JS_EACH (each, target_port ? ports : NULL)
        js_set_int(each, "targetPort", target_port);
    js_set(service, "spec",
           json_pack("{ss ss* so}", "type", "ClusterIP", "clusterIP", ip, "ports", ports));
    return service;
}

json_t *own_api_service(const char *ip, int target_port)
{
    json_t *service = new_service(API_SERVICE, ip, own_api_ports(API_SERVICE_PORT), target_port);

    obj_set_label(service, "component", "apiserver");
    obj_set_label(service, "provider", "kubernetes");
    return service;
}

json_t *own_dns_service(const char *ip, int target_port)
{
    json_t *service =
        new_service("kube-system/kube-dns", ip, own_dns_ports(DNS_SERVICE_PORT), target_port);

    obj_set_label(service, "k8s-app", "kube-dns");
    return service;
}

json_t *own_endpoints(const char *key, const json_t *addresses, json_t *ports)
{
    json_t *endpoints = obj_new(&RES_ENDPOINTS, key_namespace(key), key_name(key));
    json_t *subset = json_pack("{so}", "ports", ports);

    JS_EACH (address, addresses)
        js_append(subset, "addresses", json_pack("{so}", "ip", address));
    obj_set_label(endpoints, LABEL_SKIP_MIRROR, "true");
    js_append(endpoints, "subsets", subset);
    return endpoints;
}

json_t *own_slice(json_t *slice, const json_t *addresses, json_t *ports)
{
    obj_set_label(slice, LABEL_SERVICE_NAME, obj_name(slice));
    js_set_str(slice, "addressType",
               strchr(js_str(json_array_get(addresses, 0), ""), ':') ? "IPv6" : "IPv4");
    JS_EACH (address, addresses)
        js_append(slice, "endpoints",
                  json_pack("{s[o] s{sb}}", "addresses", address, "conditions", "ready", true));
    js_set(slice, "ports", ports);
    return slice;
}
