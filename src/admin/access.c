#include "admin/access.h"

#include "admin/login.h"
#include "admin/rollout.h"
#include "base/yaml.h"
#include "contract/pod_contract.h"
#include "net/url.h"
#include "spec/objects.h"

#include <inttypes.h>
#include <string.h>

/* In every tenant's certificate, unlike an address that the host hands out. */
#define ROUTE_TLS_NAME "kubernetes.default.svc"

enum {
    MAX_IN_FLIGHT = 8
};

static const char *pem_at(const json_t *kubeconfig, const char *pattern)
{
    const char *pem =
        text_unbase64(js_str(json_array_get(js_select(kubeconfig, pattern), 0), ""), NULL);

    return pem ? pem : "";
}

static bool read_credentials(struct admin *admin, struct err *err)
{
    const struct tenant_lookup *found = &admin->found;
    const json_t *secret =
        session_get(&admin->host, &RES_SECRETS, found->namespace, POD_ADMIN_SECRET, err);
    const char *text = secret_text(secret, POD_ADMIN_SECRET);
    struct yaml_tree tree;

    if (!secret && err->kind != ERR_NOT_FOUND)
        return false;

    const json_t *kubeconfig =
        text && yaml_parse(&tree, text, strlen(text), err) ? tree.root : NULL;
    admin->ca_pem = pem_at(kubeconfig, "clusters[].cluster.certificate-authority-data");
    admin->cert_pem = pem_at(kubeconfig, "users[].user.client-certificate-data");
    admin->key_pem = pem_at(kubeconfig, "users[].user.client-key-data");
    return (*admin->ca_pem && *admin->cert_pem && *admin->key_pem) ||
           err_set(err, ERR_FAILED,
                   "tenant %s has not published its Secret " POD_ADMIN_SECRET
                   "; see kubectl -n %s logs " OWN_POD,
                   found->name, found->namespace);
}

static bool log_in(struct admin *admin, struct err *err)
{
    struct login login;
    struct err later;

    if (login_obtain(&admin->host, admin->found.namespace, &login, err)) {
        admin->ca_pem = login.ca_pem;
        admin->cert_pem = login.cert_pem;
        admin->key_pem = login.key_pem;
        return true;
    }
    admin->is_personal = false;
    if (!login.is_withheld || !read_credentials(admin, &later))
        return false;
    session_progress("using the administrator's shared certificate: %s", err->text);
    return true;
}

bool admin_find(struct admin *admin, const char *name, struct err *err)
{
    struct tenant_lookup *found = &admin->found;

    if (!tenant_lookup_require(&admin->host, name, found, err))
        return false;
    if (js_bool(found->settings, "paused"))
        return err_set(err, ERR_FAILED, "tenant %s is paused; run sublet resume %s%s", found->name,
                       found->name, tenant_lookup_flag(found));
    return rollout_await(&admin->host, found, false, err) &&
           (admin->is_personal ? log_in(admin, err) : read_credentials(admin, err));
}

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
    const json_t *node =
        session_get(session, &RES_NODES, NULL, js_str(pod, "spec.nodeName"), &(struct err){0});
    const json_t *external = js_find(js_get(node, "status.addresses"), "type", "ExternalIP");

    return external ? js_str(external, "address") : js_str(pod, "status.hostIP");
}

bool admin_route(struct admin *admin, struct err *err)
{
    struct session *session = &admin->host;
    const struct tenant_lookup *found = &admin->found;
    struct route *route = &admin->route;
    json_t *service, *pod;

    *route = (struct route){settings_url(found->settings, found->namespace)};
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

bool admin_forward(struct admin *admin, struct address *local, struct err *err)
{
    const char *pod =
        key_join(admin->found.namespace, tenant_lookup_pod(&admin->host, &admin->found));

    admin->forwarder = forwarder_new(admin->host.client, pod, POD_API_PORT, local, err);
    admin->route = (struct route){scratch_printf("https://%s", address_text(local))};
    return admin->forwarder != NULL;
}

bool admin_reach(struct admin *admin, struct err *err)
{
    const struct poll poll = session_poll(&admin->host);
    struct kubeconfig config = {
        .server = admin->route.server,
        .tls_server_name = admin->route.tls_name,
        .ca_pem = admin->ca_pem,
        .cert_pem = admin->cert_pem,
        .key_pem = admin->key_pem,
    };

    admin->tenant = (struct session){
        .client = kube_client_new("tenant", &config, MAX_IN_FLIGHT, err), .peer = "tenant"};
    if (!admin->tenant.client)
        return false;
    while (!session_send(&admin->tenant, (struct kube_request){.path = "/version"}, err)) {
        if (!admin->forwarder)
            return err_set(err, err->kind, "%s; try --port-forward", err->text);
        if (forwarder_failure(admin->forwarder))
            return err_set(err, ERR_FAILED, "port-forward to tenant %s: %s", admin->found.name,
                           forwarder_failure(admin->forwarder));
        if (err->kind != ERR_RETRY || !session_pause(&poll))
            return false;
    }
    return true;
}

void admin_close(struct admin *admin)
{
    session_close(&admin->tenant);
    forwarder_free(admin->forwarder);
    session_close(&admin->host);
}
