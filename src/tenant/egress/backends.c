#include "tenant/egress/backends.h"

#include "admission/webhooks.h"
#include "gateway/kubelet.h"
#include "gateway/kubelet_reports.h"
#include "gateway/metrics_api.h"
#include "sync/from_host/nodes.h"
#include "tenant/control/workers_state.h"
#include "tenant/egress/tls_server.h"
#include "tenant/egress/tunnel.h"
#include "tenant/lifecycle.h"
#include "tenant/network/gate.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define NOT_RUNNING "sublet is starting or stopping"

enum {
    MAX_HEAD = 256 << 10,
    /* An object and its old state, which grow on their way from protobuf to JSON. */
    MAX_REVIEW = 16 << 20,
};

struct backends {
    struct tls_server webhook_endpoint, kubelet_endpoint, metrics_api_endpoint;
    struct tunnels *tunnels;

    /* Only while the workers run. */
    struct admission *admission;
    struct kubelet *kubelet;
    struct kubelet_reports *reports;
    struct metrics_api *metrics_api;
    bool webhooks_are_in_force;
};

static void send_review(void *call, const json_t *review)
{
    if (review)
        http_reply(call, 200, "application/json", js_dump(review));
    else
        http_reply_text(call, 503, NOT_RUNNING);
}

static void on_review(void *arg, struct http_call *call, const struct http_head *head,
                      const char *body, size_t len)
{
    const struct backends *backends = arg;
    const char *path = http_target_path(head->target);

    if (!backends->admission)
        http_reply_text(call, 503, NOT_RUNNING);
    else if (!text_eq(head->method, "POST") || *path != '/' ||
             !admission_review(backends->admission, path + 1, body, len, send_review, call))
        http_reply_text(call, 400, "expected an AdmissionReview");
}

static void on_kubelet(void *arg, struct http_call *call, const struct http_head *head,
                       const char *body UNUSED, size_t len UNUSED)
{
    const struct backends *backends = arg;

    if (!backends->kubelet)
        http_reply_text(call, 503, NOT_RUNNING);
    else if (!kubelet_reports_serve(backends->reports, call, head, tls_server_dialled(call)))
        kubelet_serve(backends->kubelet, call, head);
}

static void on_metrics_api(void *backends, struct http_call *call, const struct http_head *head,
                           const char *body UNUSED, size_t len UNUSED)
{
    metrics_api_serve(((struct backends *)backends)->metrics_api, call, head);
}

bool backends_prepare(struct tenant *tenant, struct err *err UNUSED)
{
    struct backends *self = tenant->backends = tenant_alloc(tenant, sizeof *self);
    const struct pki_pair authority = {tenant->private_ca_pem, tenant->private_ca_key_pem};
    const struct http_service webhook = {MAX_HEAD, MAX_REVIEW, on_review, self};
    const struct http_service kubelet = {KUBELET_MAX_HEAD, 0, on_kubelet, self};
    const struct http_service metrics_api = {MAX_HEAD, 0, on_metrics_api, self};

    *self = (struct backends){
        /* The API server shows webhooks no certificate, but only it can reach the socket. */
        .webhook_endpoint = {http_server_new(&webhook), authority},
        .kubelet_endpoint = {http_server_new(&kubelet), authority, tenant->private_ca_pem},
        .metrics_api_endpoint = {http_server_new(&metrics_api), authority,
                                 tenant->front_proxy_ca_pem},
        .tunnels = tunnels_new(tenant->config),
    };
    return true;
}

void backends_free(struct tenant *tenant)
{
    struct backends *backends = tenant->backends;

    tunnels_free(backends->tunnels);
    tls_server_close(&backends->webhook_endpoint);
    tls_server_close(&backends->kubelet_endpoint);
    tls_server_close(&backends->metrics_api_endpoint);
}

static void on_in_force(void *backends)
{
    ((struct backends *)backends)->webhooks_are_in_force = true;
}

static bool is_client(void *arg, const char *ip)
{
    const struct tenant *tenant = arg;

    return tenant->gate && js_find(gate_clients(tenant->gate), "ip", ip);
}

void backends_attach(struct tenant *tenant)
{
    struct backends *backends = tenant->backends;
    const struct syncer *syncer = &tenant->workers->syncer;

    backends->admission = syncer->admission;
    if (tenant->options.mode == MODE_PRIVATE) {
        tunnels_reach_nodes(backends->tunnels, is_client, tenant);
    } else {
        if (!backends->kubelet)
            backends->kubelet = kubelet_new(syncer);
        backends->reports = kubelet_reports_new(syncer);
        backends->metrics_api = metrics_api_new(syncer);
    }
    backends->webhooks_are_in_force = false;
    tunnels_set_syncer(backends->tunnels, syncer);
    webhooks_start(&(struct webhooks_options){syncer->executor, syncer->tenant, syncer->admission,
                                              tenant->private_ca_pem, on_in_force, backends});
}

bool backends_start(struct tenant *tenant, struct err *err UNUSED)
{
    backends_attach(tenant);
    while (!tenant->backends->webhooks_are_in_force && !tenant->stopping)
        lifecycle_wait(tenant);
    return true;
}

void backends_detach(struct tenant *tenant)
{
    struct backends *backends = tenant->backends;

    tunnels_set_syncer(backends->tunnels, NULL);
    kubelet_reports_free(backends->reports);
    metrics_api_free(backends->metrics_api);
    backends->admission = NULL;
    backends->reports = NULL;
    backends->metrics_api = NULL;
}

void backends_stop(struct tenant *tenant)
{
    kubelet_free(tenant->backends->kubelet);
    tenant->backends->kubelet = NULL;
    backends_detach(tenant);
}

void backends_reconfigure(struct tenant *tenant)
{
    tunnels_set_config(tenant->backends->tunnels, tenant->config);
}

/* TLS needs the socket itself. The client sends nothing until it has the answer, which a new socket
 * always has room for. */
static void answer_here(struct tls_server *endpoint, struct http_call *call, const char *host)
{
    struct bufferevent *plain = http_call_take(call);
    int fd = fcntl(bufferevent_getfd(plain), F_DUPFD_CLOEXEC, 0);

    bufferevent_free(plain);
    if (fd >= 0 && send(fd, TUNNEL_ACCEPTED, strlen(TUNNEL_ACCEPTED), MSG_NOSIGNAL) > 0)
        tls_server_accept(endpoint, fd, host);
    else if (fd >= 0)
        close(fd);
}

/* Whatever name or address a hosted tenant's Node claims, sublet is its kubelet, so a made-up one
 * leads nowhere. */
void backends_route_cluster(struct tenant *tenant, struct http_call *call, const char *host,
                            uint16_t port)
{
    struct backends *backends = tenant->backends;

    if (tenant->options.mode == MODE_PRIVATE)
        tunnel_open(backends->tunnels, &TUNNEL_CLUSTER, call, host, port);
    else if (text_eq(host, METRICS_API_HOST))
        answer_here(&backends->metrics_api_endpoint, call, host);
    else if (port == NODES_KUBELET_PORT && !tunnels_is_own(backends->tunnels, host, port))
        answer_here(&backends->kubelet_endpoint, call, host);
    else
        tunnel_open(backends->tunnels, &TUNNEL_CLUSTER, call, host, port);
}

/* Only here does the API server write each request itself, so the webhook is nowhere else. */
void backends_route_control_plane(struct tenant *tenant, struct http_call *call, const char *host,
                                  uint16_t port)
{
    struct backends *backends = tenant->backends;

    if (text_eq(host, ADMISSION_HOST))
        answer_here(&backends->webhook_endpoint, call, host);
    else
        tunnel_open(backends->tunnels, &TUNNEL_URLS, call, host, port);
}
