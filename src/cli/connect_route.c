#include "cli/connect_route.h"

#include "net/url.h"
#include "spec/objects.h"

#include <inttypes.h>

static const char *url_at(const char *host, int64_t port)
{
    return *host && port
               ? scratch_printf("https://%s", url_host_port(host, scratch_printf("%" PRId64, port)))
               : NULL;
}

static const char *balancer_url(const json_t *service, const json_t *port)
{
    const json_t *ingress = json_array_get(js_get(service, "status.loadBalancer.ingress"), 0);

    return url_at(js_str(ingress, js_get(ingress, "hostname") ? "hostname" : "ip"),
                  js_int(port, "port"));
}

/* The pod's own node serves the port under any traffic policy. Nodes may not be readable. */
static const char *node_address(struct session *session, const json_t *pod)
{
    struct err ignored;
    const json_t *node =
        session_get(session, &RES_NODES, NULL, js_str(pod, "spec.nodeName"), &ignored);
    const json_t *external = js_find(js_get(node, "status.addresses"), "type", "ExternalIP");

    return external ? js_str(external, "address") : js_str(pod, "status.hostIP");
}

bool connect_route(struct session *session, const struct tenant_lookup *found, struct route *route,
                   struct err *err)
{
    json_t *service, *pod;

    *route = (struct route){settings_url(found->settings)};
    if (route->server)
        return true;
    if (!session_find(session, &RES_SERVICES, found->namespace, OWN_NAME, &service, err))
        return false;

    const json_t *port = js_find(js_get(service, "spec.ports"), "name", "https");
    *route = (struct route){balancer_url(service, port), ROUTE_TLS_NAME};
    if (!route->server && js_is(service, "spec.type", "LoadBalancer"))
        session_progress("the load balancer has no address yet");
    if (!js_is(service, "spec.type", "NodePort"))
        return true;
    if (!(pod = session_get(session, &RES_PODS, found->namespace, tenant_lookup_pod(session, found),
                            err)))
        return false;
    route->server = url_at(node_address(session, pod), js_int(port, "nodePort"));
    return true;
}
