#include "tenant/egress/tunnel.h"

#include "kube/streams/exchange.h"
#include "kube/streams/portforward.h"
#include "net/cidr.h"
#include "net/lookup.h"
#include "net/loop.h"

#include <errno.h>
#include <ifaddrs.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
    CONNECT_SECONDS = 5
};

const struct tunnel_rule TUNNEL_CLUSTER = {false, "isolation.egress.cluster",
                                           "is no pod or Service port of this cluster"},
                         TUNNEL_URLS = {true, "isolation.egress.urls",
                                        "is not a public address outside the host"};

struct tunnels {
    const json_t *config;
    const struct syncer *syncer;
    const struct tenant_addresses *tenant_addresses;
    bool forwards_ports;
    bool (*is_client)(void *arg, const char *ip); /* only with private nodes */
    void *arg;
    LIST_HEAD(, tunnel) all;
    unsigned count, lookups;
};

struct tunnel {
    LIST_ENTRY(tunnel) link;
    struct tunnels *tunnels;
    const struct tunnel_rule *rule;
    struct http_call *call; /* until it is answered */
    struct lookup_result candidates;
    size_t tried;

    /* At most one at a time. */
    struct lookup *lookup;
    struct bufferevent *connecting;
    struct kube_exchange *exchange;
    struct relay *relay;
};

static bool forwards_ports(const json_t *config)
{
    /* Outside the host, a pod's address may lead nowhere, or to some other machine. */
    if (js_is(config, "streams.route", "auto"))
        return !getenv("KUBERNETES_SERVICE_HOST");
    return js_is(config, "streams.route", "portForward");
}

bool tunnel_rule_allows(const struct tunnel_rule *rule, const json_t *config,
                        const struct address *address)
{
    const char *ip = address_ip(address);

    return cidr_list_contains(js_get(config, rule->ranges), ip) ||
           (rule->public_addresses && cidr_is_public(ip));
}

static void end(struct tunnel *tunnel, int status, const char *text)
{
    if (tunnel->call)
        http_refuse_tunnel(tunnel->call, status, text);
    if (tunnel->connecting)
        bufferevent_free(tunnel->connecting);
    lookup_abandon(tunnel->lookup);
    kube_exchange_cancel(tunnel->exchange);
    relay_free(tunnel->relay);
    LIST_REMOVE(tunnel, link);
    tunnel->tunnels->count--;
    free(tunnel);
}

static void abandon(struct tunnel *tunnel)
{
    end(tunnel, 503, "sublet is stopping");
}

static void on_relayed(void *arg)
{
    struct tunnel *tunnel = arg;

    tunnel->relay = NULL;
    abandon(tunnel);
}

static void establish(struct tunnel *tunnel, struct bufferevent *far,
                      const struct relay_options *options)
{
    struct bufferevent *client = http_call_take(tunnel->call);

    tunnel->call = NULL;
    if (!client) {
        bufferevent_free(far);
        abandon(tunnel);
        return;
    }
    bufferevent_write(client, TUNNEL_ACCEPTED, strlen(TUNNEL_ACCEPTED));
    tunnel->relay = relay_start_with(client, far, options, on_relayed, tunnel);
}

static void on_forwarded(void *arg, const struct kube_answer *answer)
{
    struct tunnel *tunnel = arg;

    tunnel->exchange = NULL;
    if (answer->status == 101) {
        struct relay_options options =
            portforward_relay_options(bufferevent_get_output(answer->bytes));

        establish(tunnel, answer->bytes, &options);
        return;
    }
    if (answer->bytes)
        bufferevent_free(answer->bytes);
    /* The host's own words would name the pod as the host does. */
    end(tunnel, 502,
        answer->status
            ? scratch_printf("the host answers pods/portforward with status %d", answer->status)
            : scratch_printf("cannot reach the host: %s", answer->failure));
}

static void forward_port(struct tunnel *tunnel, const struct address *address)
{
    const struct cluster *host = tunnel->tunnels->syncer->host;
    uint16_t port;
    const char *pod =
        tenant_addresses_pod_behind(tunnel->tunnels->tenant_addresses, address, &port);

    if (!pod) {
        end(tunnel, 503, "the Service has no ready pod");
        return;
    }

    const char *path = resource_path(&RES_PODS, key_namespace(pod), key_name(pod), "portforward");
    tunnel->exchange = kube_exchange_start(
        host->client,
        &(struct kube_exchange_request){"GET", scratch_printf("%s?ports=%u", path, port),
                                        portforward_headers(), on_forwarded, tunnel});
}

static void try_next(struct tunnel *tunnel, int status, const char *failure);

static void on_connected(struct bufferevent *far, short what, void *arg)
{
    struct tunnel *tunnel = arg;
    int error = what & BEV_EVENT_TIMEOUT ? ETIMEDOUT : errno;
    SCRATCH;

    tunnel->connecting = NULL;
    if (what & BEV_EVENT_CONNECTED) {
        address_tune_connection(bufferevent_getfd(far));
        establish(tunnel, far, &(struct relay_options){0});
    } else {
        bufferevent_free(far);
        try_next(tunnel, 502, strerror(error));
    }
}

static bool dial(struct tunnel *tunnel, const struct address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    if (connect(fd, &address->any, address_size(address)) && errno != EINPROGRESS) {
        int error = errno;

        close(fd);
        errno = error;
        return false;
    }
    tunnel->connecting = bufferevent_socket_new(loop_base(), fd, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(tunnel->connecting, NULL, NULL, on_connected, tunnel);
    bufferevent_set_timeouts(tunnel->connecting, NULL, &(struct timeval){CONNECT_SECONDS, 0});
    /* Without an address, this waits for the attempt above. */
    bufferevent_socket_connect(tunnel->connecting, NULL, 0);
    return true;
}

static const char *explain(const struct tunnel_rule *rule, const char *host)
{
    return scratch_printf("%s %s, and is not listed in %s", host, rule->refusal, rule->ranges);
}

enum route {
    ROUTE_NONE,
    ROUTE_DIRECT,
    ROUTE_THROUGH_NODE
};

static bool may_dial_kubelet(const struct tunnels *tunnels, const struct address *address)
{
    const char *ip = address_ip(address);

    return cidr_is_public(ip) ||
           (!address_is_loopback(address) && tunnels->is_client(tunnels->arg, ip));
}

/* A connection from the machine to itself passes its firewall. True in doubt. */
static bool is_this_machine(const struct address *address)
{
    struct ifaddrs *interfaces;
    bool found = false;

    if (getifaddrs(&interfaces))
        return true;
    for (const struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next) {
        struct address own = {0};

        if (!each->ifa_addr || each->ifa_addr->sa_family != address->any.sa_family)
            continue;
        memcpy(&own, each->ifa_addr, address_size(address));
        found = text_eq(address_ip(&own), address_ip(address));
    }
    freeifaddrs(interfaces);
    return found;
}

static bool is_allowed_by_rule(const struct tunnel *tunnel, const struct address *address)
{
    const struct tunnels *tunnels = tunnel->tunnels;

    if (cidr_list_contains(js_get(tunnels->config, tunnel->rule->ranges), address_ip(address)))
        return true;
    return tunnel_rule_allows(tunnel->rule, tunnels->config, address) &&
           !(tunnels->tenant_addresses &&
             tenant_addresses_is_hosts(tunnels->tenant_addresses, address)) &&
           !is_this_machine(address);
}

static enum route choose_route(const struct tunnel *tunnel, const struct address *address)
{
    const struct tunnels *tunnels = tunnel->tunnels;
    bool is_allowed = is_allowed_by_rule(tunnel, address);

    if (tunnels->is_client && is_allowed)
        return ROUTE_DIRECT;
    if (tunnels->is_client && tunnels->tenant_addresses &&
        tenant_addresses_is_kubelet(tunnels->tenant_addresses, address))
        return may_dial_kubelet(tunnels, address) ? ROUTE_DIRECT : ROUTE_NONE;
    if (tunnels->tenant_addresses && tenant_addresses_is_own(tunnels->tenant_addresses, address))
        return tunnels->forwards_ports ? ROUTE_THROUGH_NODE : ROUTE_DIRECT;
    return is_allowed ? ROUTE_DIRECT : ROUTE_NONE;
}

/* Each address is judged just before it is dialled, so a name cannot change in between. */
static void try_next(struct tunnel *tunnel, int status, const char *failure)
{
    while (tunnel->tried < tunnel->candidates.count) {
        const struct address *address = &tunnel->candidates.addresses[tunnel->tried++];
        enum route route = choose_route(tunnel, address);

        if (route == ROUTE_THROUGH_NODE) {
            forward_port(tunnel, address);
            return;
        }
        if (route == ROUTE_DIRECT) {
            if (dial(tunnel, address))
                return;
            status = 502;
            failure = strerror(errno);
        }
    }
    end(tunnel, status, failure);
}

static void on_found(void *arg, const struct lookup_result *result)
{
    struct tunnel *tunnel = arg;

    tunnel->lookup = NULL;
    tunnel->tunnels->lookups--;
    tunnel->candidates = *result;
    if (result->count)
        try_next(tunnel, 403, explain(tunnel->rule, "the address of that name"));
    else
        end(tunnel, 502, result->failure);
}

void tunnel_open(struct tunnels *tunnels, const struct tunnel_rule *rule, struct http_call *call,
                 const char *host, uint16_t port)
{
    struct tunnel *tunnel = NEW(struct tunnel);

    *tunnel = (struct tunnel){.tunnels = tunnels, .rule = rule, .call = call};
    LIST_INSERT_HEAD(&tunnels->all, tunnel, link);
    if (++tunnels->count > TUNNELS_MAX) {
        end(tunnel, 503, scratch_printf("the limit of %d connections is reached", TUNNELS_MAX));
    } else if (address_from_ip(tunnel->candidates.addresses, host, port)) {
        tunnel->candidates.count = 1;
        try_next(tunnel, 403, explain(rule, host));
    } else if (!rule->public_addresses && !js_len(tunnels->config, rule->ranges)) {
        end(tunnel, 403, explain(rule, host));
    } else if (tunnels->lookups == TUNNELS_MAX_LOOKUPS) {
        end(tunnel, 503, "too many names are being looked up");
    } else {
        tunnels->lookups++;
        tunnel->lookup = lookup_start(host, port, on_found, tunnel);
    }
}

bool tunnels_is_own(const struct tunnels *tunnels, const char *host, uint16_t port)
{
    struct address address;

    return tunnels->tenant_addresses && address_from_ip(&address, host, port) &&
           tenant_addresses_is_own(tunnels->tenant_addresses, &address);
}

void tunnels_set_syncer(struct tunnels *tunnels, const struct syncer *syncer)
{
    tunnels->syncer = syncer;
    tunnels->tenant_addresses =
        syncer ? tenant_addresses_start(syncer, tunnels->forwards_ports) : NULL;
}

void tunnels_set_config(struct tunnels *tunnels, const json_t *config)
{
    tunnels->config = config;
    tunnels->forwards_ports = forwards_ports(config);
}

struct tunnels *tunnels_new(const json_t *config)
{
    struct tunnels *tunnels = NEW(struct tunnels);

    *tunnels = (struct tunnels){config, .forwards_ports = forwards_ports(config)};
    return tunnels;
}

void tunnels_reach_nodes(struct tunnels *tunnels, bool (*is_client)(void *arg, const char *ip),
                         void *arg)
{
    tunnels->is_client = is_client;
    tunnels->arg = arg;
    tunnels->forwards_ports = true;
}

void tunnels_free(struct tunnels *tunnels)
{
    if (!tunnels)
        return;
    for (struct tunnel *tunnel = LIST_FIRST(&tunnels->all), *next; tunnel; tunnel = next) {
        next = LIST_NEXT(tunnel, link);
        abandon(tunnel);
    }
    free(tunnels);
}
