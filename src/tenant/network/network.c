#include "tenant/network/network.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/log.h"
#include "contract/pod_contract.h"
#include "net/cidr.h"
#include "net/url.h"
#include "sync/to_host/service/front.h"
#include "tenant/control/workers_state.h"
#include "tenant/lifecycle.h"
#include "tenant/network/gate.h"

#include <netdb.h>
#include <string.h>
#include <unistd.h>

#define SAVED_FILE "network.json"
#define WAIT_LIMIT (30 * SECOND)

enum {
    /* Above the ports that Linux gives to outgoing connections, so that they stay free. */
    FIRST_PORT = 61000,
    PORT_TRIES = 50,
    SERVICE_CIDRS_SINCE = 33,
    /* The largest ranges that an API server without ServiceCIDRs can use. */
    OLD_IPV4_BITS = 12,
    OLD_IPV6_BITS = 112,
    IPV6_BITS = 64,
};

/* The host refuses these as endpoints. */
static bool is_routable(const struct address *address)
{
    return !address_is_wildcard(address) && !address_is_loopback(address) &&
           !cidr_contains("169.254.0.0/16", address_ip(address)) &&
           !cidr_contains("fe80::/10", address_ip(address));
}

/* Connecting a UDP socket sends nothing: it only asks the kernel for the route. */
static bool find_route(const char *server, struct address *local)
{
    struct addrinfo hints = {.ai_socktype = SOCK_DGRAM}, *found;
    struct url url;
    bool routed = false;

    if (!url_parse(server, &url) || getaddrinfo(url.host, url.port, &hints, &found))
        return false;
    for (const struct addrinfo *each = found; each && !routed; each = each->ai_next) {
        AUTO_FD int fd = socket(each->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

        routed = fd >= 0 && !connect(fd, each->ai_addr, each->ai_addrlen) &&
                 !getsockname(fd, &local->any, &(socklen_t){sizeof *local}) && is_routable(local);
    }
    freeaddrinfo(found);
    return routed;
}

static const char *choose_address(const struct tenant *tenant)
{
    struct address address = tenant->options.listen;

    if (tenant->options.advertise_address)
        address_from_ip(&address, tenant->options.advertise_address, 0);
    else if (!is_routable(&address) && !(tenant->host && find_route(tenant->host_server, &address)))
        return NULL;
    return is_routable(&address) ? address_ip(&address) : NULL;
}

static bool is_local(const char *ip)
{
    struct address address;
    int fd = address_from_ip(&address, ip, 0) ? address_bind_udp(&address, &(struct err){0}) : -1;

    return fd >= 0 && !close(fd);
}

/* Tries `port` first, unless it is 0. `udp_fd` may be NULL. Returns the port, or 0. */
static uint16_t bind_port(const char *ip, int64_t port, int tries, int *tcp_fd, int *udp_fd,
                          struct err *err)
{
    for (; tries > 0; tries--, port = 0) {
        struct address address;

        if (port <= 0 || port > UINT16_MAX)
            port = FIRST_PORT + (int64_t)random_below(UINT16_MAX - FIRST_PORT);
        address_from_ip(&address, ip, (uint16_t)port);
        if ((*tcp_fd = address_listen(&address, err)) < 0)
            continue;
        if (!udp_fd || (*udp_fd = address_bind_udp(&address, err)) >= 0)
            return (uint16_t)port;
        close(*tcp_fd);
        *tcp_fd = -1;
    }
    return 0;
}

static bool gate_hears(const struct address *listen, const char *ip)
{
    return address_is_wildcard(listen) ? listen->any.sa_family == AF_INET6 || !strchr(ip, ':')
                                       : text_eq(address_ip(listen), ip);
}

/* Or 0 for any. A pod has its ports to itself, and its NetworkPolicy names them. */
static int64_t fixed_dns_port(const struct tenant *tenant)
{
    int64_t port = js_int(tenant->config, "dns.port");

    return !port && tenant->options.pod_name ? POD_DNS_PORT : port;
}

static bool bind_ports(struct tenant *tenant, struct err *err)
{
    struct network *network = tenant->network;
    const struct address *listen = &tenant->options.listen;
    int64_t fixed_port = fixed_dns_port(tenant);
    /* An address that is not this machine's is translated on the way, to where clients come in. */
    const char *ip = is_local(network->host.address) ? network->host.address : address_ip(listen);

    if (address_is_loopback(listen) && text_eq(ip, address_ip(listen))) {
        network->unreachable =
            "--advertise-address is not this machine's, and --listen is loopback";
        return true;
    }
    network->host.api_port = address_port(listen);
    if (!gate_hears(listen, ip))
        network->host.api_port =
            bind_port(ip, js_int_or(network->saved, "apiPort", address_port(listen)), PORT_TRIES,
                      &network->api_fd, NULL, err);
    if (!network->host.api_port)
        return err_set(err, err->kind, "%s; check --advertise-address", err->text);
    network->host.dns_port =
        bind_port(ip, fixed_port ? fixed_port : js_int(network->saved, "dnsPort"),
                  fixed_port ? 1 : PORT_TRIES, &network->dns_tcp_fd, &network->dns_udp_fd, err);
    return network->host.dns_port ||
           err_set(err, err->kind, "DNS: %s; choose another dns.port in --config", err->text);
}

void network_choose_dns_pod(struct tenant *tenant)
{
    SCRATCH_IN(&tenant->arena);

    tenant->network->host.dns_pod_labels =
        tenant->options.settings_path && js_bool(tenant->config, "dns.separatePod")
            ? json_pack("{ss}", LABEL_DNS, tenant->options.name)
            : NULL;
}

bool network_prepare(struct tenant *tenant, struct err *err)
{
    struct network *network = tenant->network = tenant_alloc(tenant, sizeof *network);
    SCRATCH_IN(&tenant->arena);

    network->api_fd = network->dns_udp_fd = network->dns_tcp_fd = -1;
    network->saved = datadir_read_json(datadir_path(&tenant->dir, SAVED_FILE));
    network->host.api_port = address_port(&tenant->options.listen);
    network->host.has_replicas = tenant->options.replicated;
    network->host.can_add_ranges = tenant->programs.version.minor >= SERVICE_CIDRS_SINCE;
    if (tenant->options.pod_name)
        network->host.pod_labels = json_pack("{ss}", LABEL_CONTROL_PLANE, tenant->options.name);
    network_choose_dns_pod(tenant);
    network->host.address = choose_address(tenant);
    if (network->host.address)
        return bind_ports(tenant, err);
    network->unreachable = tenant->host ? "it has only a loopback address towards the host"
                                        : "it has no address but loopback";
    return true;
}

static void close_socket(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void network_close(struct tenant *tenant)
{
    close_socket(&tenant->network->api_fd);
    close_socket(&tenant->network->dns_udp_fd);
    close_socket(&tenant->network->dns_tcp_fd);
}

bool network_choose_ranges(struct tenant *tenant, struct err *err)
{
    struct network *network = tenant->network;
    SCRATCH_IN(&tenant->arena);
    const char *services = js_str(tenant->config, "privateNodes.serviceRange");
    const char *pods = js_str(tenant->config, "privateNodes.podRange");
    const char *before = js_str(network->saved, "serviceIP");
    struct cidr parsed;

    network->host.ranges = json_pack("[s]", services);
    tenant->service_ip = cidr_address(services, 1);
    if (cidr_contains(services, pods) || cidr_contains(pods, services))
        return err_set(err, ERR_INVALID,
                       "privateNodes.serviceRange and privateNodes.podRange overlap; change one");
    if (cidr_parse(pods, &parsed) &&
        parsed.bits > js_int(tenant->config, "privateNodes.nodePrefix"))
        return err_set(err, ERR_INVALID,
                       "privateNodes.podRange is smaller than one node's share; widen it, or raise "
                       "privateNodes.nodePrefix");
    return !*before || text_eq(before, tenant->service_ip) ||
           err_set(err, ERR_INVALID,
                   "the tenant's Services began at %s, which its pods rely on; put "
                   "privateNodes.serviceRange back",
                   before);
}

static const char *flag_range(const struct network *network, const char *range, const char *around)
{
    unsigned widest = cidr_is_v6(range) ? IPV6_BITS : 0;

    if (!network->host.can_add_ranges)
        widest = cidr_is_v6(range) ? OLD_IPV6_BITS : OLD_IPV4_BITS;
    return cidr_narrow(range, widest, around);
}

/* The flag takes one range of each family. The first must hold the Service `kubernetes`. */
static void choose_flag_ranges(struct tenant *tenant)
{
    struct network *network = tenant->network;
    const char *first = NULL, *second = NULL;

    JS_EACH (each, network->host.ranges) {
        const char *range = js_str(each, "");

        if (!first && cidr_contains(range, tenant->service_ip))
            first = flag_range(network, range, tenant->service_ip);
        else if (!second && cidr_is_v6(range) != cidr_is_v6(tenant->service_ip))
            second = flag_range(network, range, NULL);
    }
    network->host.flag_ranges = json_pack("[ss*]", first, second);
    tenant->service_range = second ? scratch_printf("%s,%s", first, second) : first;
}

bool network_save(struct tenant *tenant, struct err *err)
{
    struct network *network = tenant->network;
    SCRATCH_IN(&tenant->arena);
    json_t *learned = json_pack("{ss sO si}", "serviceIP", tenant->service_ip, "ranges",
                                network->host.ranges, "dnsPort", network->host.dns_port);

    choose_flag_ranges(tenant);
    if (!network->unreachable &&
        cidr_is_v6(network->host.address) != cidr_is_v6(tenant->service_ip))
        network->unreachable = "its address is of another IP family than the host's Services";
    if (network->unreachable) {
        log_warn("pods cannot reach sublet, since %s: they get their node's DNS and no API; give "
                 "an --advertise-address that they can reach",
                 network->unreachable);
        network->host.address = NULL;
        network_close(tenant);
    }
    if (network->api_fd >= 0)
        js_set_int(learned, "apiPort", network->host.api_port);
    if (js_len(tenant->config, "services.ranges"))
        js_del(learned, "ranges");

    const char *text = js_dump(learned);
    return text_eq(text, js_dump(network->saved)) ||
           datadir_write(&tenant->dir, SAVED_FILE, text, err);
}

void network_open_api_port(struct tenant *tenant)
{
    if (tenant->network->api_fd >= 0)
        gate_listen_also(tenant->gate, tenant->network->api_fd);
    tenant->network->api_fd = -1;
}

static bool is_in_place(const struct tenant *tenant)
{
    return front_is_in_place(&tenant->workers->syncer);
}

/* What stands in the way may be the tenant's own policy, which only its clients can remove. */
bool network_await(struct tenant *tenant, struct err *err UNUSED)
{
    network_open_api_port(tenant);
    if (!lifecycle_wait_for(tenant, is_in_place, WAIT_LIMIT) && !tenant->stopping)
        log_warn("the Service default/kubernetes or its endpoints are not in place yet; look for a "
                 "refusal above");
    return true;
}
