#include "tenant/egress/egress.h"

#include "net/listener.h"
#include "net/loop.h"
#include "tenant/egress/backends.h"

#include <unistd.h>

#define CONFIG_FILE "run/egress.json"

enum {
    MAX_CONNECT_HEAD = 4096
};

struct selection {
    const char *name;
    void (*route)(struct tenant *tenant, struct http_call *call, const char *host, uint16_t port);
};

struct endpoint {
    struct tenant *tenant;
    const struct selection *selection;
    struct listener *listener;
    struct http_server *server;
};

static const struct selection selections[] = {
    {"cluster", backends_route_cluster},
    {"controlplane", backends_route_control_plane},
};

struct egress {
    struct endpoint endpoints[COUNT(selections)];
};

static void on_connect(void *arg, struct http_call *call, const struct http_head *head,
                       const char *body UNUSED, size_t len UNUSED)
{
    const struct endpoint *endpoint = arg;
    const char *host;
    uint16_t port;

    if (text_eq(head->method, "CONNECT") && address_split(head->target, &host, &port))
        endpoint->selection->route(endpoint->tenant, call, host, port);
    else
        http_refuse_tunnel(call, 400, "expected CONNECT with a host and a port");
}

static void on_accept(void *arg, int client)
{
    const struct endpoint *endpoint = arg;
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (!getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid())
        http_server_adopt(endpoint->server,
                          bufferevent_socket_new(loop_base(), client, BEV_OPT_CLOSE_ON_FREE));
    else
        close(client);
}

static const char *socket_path(const struct tenant *tenant, const struct selection *selection)
{
    return datadir_socket_path(&tenant->dir, scratch_printf("%s.sock", selection->name));
}

const char *egress_config_path(const struct tenant *tenant)
{
    return datadir_path(&tenant->dir, CONFIG_FILE);
}

bool egress_write_config(struct tenant *tenant, struct err *err)
{
    json_t *config = json_pack("{ss ss}", "apiVersion", "apiserver.k8s.io/v1beta1", "kind",
                               "EgressSelectorConfiguration");

    for (size_t i = 0; i < COUNT(selections); i++) {
        json_t *entry = json_pack("{ss}", "name", selections[i].name);

        js_set_str(entry, "connection.proxyProtocol", "HTTPConnect");
        js_set_str(entry, "connection.transport.uds.udsName", socket_path(tenant, &selections[i]));
        js_append(config, "egressSelections", entry);
    }
    return datadir_write(&tenant->dir, CONFIG_FILE, js_dump(config), err);
}

bool egress_start(struct tenant *tenant, struct err *err)
{
    tenant->egress = tenant_alloc(tenant, sizeof *tenant->egress);
    for (size_t i = 0; i < COUNT(selections); i++) {
        struct endpoint *endpoint = &tenant->egress->endpoints[i];
        int fd = address_listen_unix(socket_path(tenant, &selections[i]), err);

        if (fd < 0)
            return false;
        *endpoint = (struct endpoint){
            tenant, &selections[i], listener_new(fd, on_accept, endpoint),
            http_server_new(&(struct http_service){MAX_CONNECT_HEAD, 0, on_connect, endpoint})};
    }
    return true;
}

void egress_stop(struct tenant *tenant)
{
    for (size_t i = 0; i < COUNT(selections); i++) {
        listener_free(tenant->egress->endpoints[i].listener);
        http_server_free(tenant->egress->endpoints[i].server);
        unlink(socket_path(tenant, &selections[i]));
    }
}
