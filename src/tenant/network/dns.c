#include "tenant/network/dns.h"

#include "base/file.h"
#include "base/log.h"
#include "contract/joining.h"
#include "dns/feed.h"
#include "dns/searches.h"
#include "dns/server.h"
#include "net/cidr.h"
#include "tenant/control/workers_state.h"
#include "tenant/network/network.h"

#define RESOLV_CONF "/etc/resolv.conf"

enum {
    MAX_RESOLV_CONF = 64 * 1024,
    MAX_ROUTES = 64 * 1024,
};

struct tenant_dns {
    struct dns_settings settings;
    struct dns_table table;
    struct dns_feed *feed;
    struct dns_clients *clients; /* NULL if dns.clients decides */
    struct dns_server *server;
};

const char *tenant_dns_ip(const struct tenant *tenant)
{
    return tenant->options.mode == MODE_PRIVATE
               ? cidr_address(tenant->service_range, JOIN_DNS_OFFSET)
               : tenant->service_ip;
}

bool tenant_dns_prepare(struct tenant *tenant, struct err *err UNUSED)
{
    struct tenant_dns *service = tenant->tenant_dns = tenant_alloc(tenant, sizeof *service);
    SCRATCH_IN(&tenant->arena);
    AUTO_BUF struct buf resolv_conf = {0};

    file_read(RESOLV_CONF, MAX_RESOLV_CONF, &resolv_conf, &(struct err){0});
    service->settings = dns_settings_from(tenant->config, buf_str(&resolv_conf),
                                          tenant->network->host.ranges, tenant_dns_ip(tenant));
    tenant->network->host.searches =
        dns_searches(&service->settings, tenant->config, buf_str(&resolv_conf));
    if (tenant->network->host.address && !service->settings.resolver_count &&
        !js_get(tenant->config, "dns.resolvers"))
        log_warn(RESOLV_CONF " names no resolver, so pods can look up only the tenant's own "
                             "names; list some under dns.resolvers in --config");
    return true;
}

void tenant_dns_free(struct tenant *tenant)
{
    struct tenant_dns *service = tenant->tenant_dns;

    dns_server_free(service->server);
    dns_clients_free(service->clients);
    dns_table_clear(&service->table);
}

/* What a node masquerades towards one of its own pods comes from that pod's gateway, whatever the
 * size of the node's range. */
static const char *own_addresses(struct tenant *tenant)
{
    SCRATCH_IN(&tenant->arena);
    AUTO_BUF struct buf routes = {0};

    if (tenant->options.pod_name)
        file_read("/proc/net/route", MAX_ROUTES, &routes, &(struct err){0});
    return scratch_printf("%s %s", tenant->network->host.address,
                          address_default_gateway(buf_str(&routes)));
}

static struct dns_clients *new_clients(struct tenant *tenant)
{
    const struct syncer *syncer = &tenant->workers->syncer;
    const char *own_ips = own_addresses(tenant);

    if (tenant->host)
        return dns_clients_new(syncer->name, own_ips, syncer->host, syncer->host_nodes);
    return dns_clients_new_private(own_ips, js_str(tenant->config, "privateNodes.podRange"),
                                   cluster_cache(syncer->tenant, &RES_NODES));
}

static void on_filled(void *arg)
{
    struct tenant *tenant = arg;
    struct tenant_dns *service = tenant->tenant_dns;
    struct network *network = tenant->network;

    if (service->server)
        return;
    if (!json_array_size(service->settings.clients))
        service->clients = new_clients(tenant);
    service->server = dns_server_new(&service->table, &service->settings, service->clients,
                                     network->dns_udp_fd, network->dns_tcp_fd);
    network->dns_udp_fd = network->dns_tcp_fd = -1;
}

bool tenant_dns_follow(struct tenant *tenant, struct err *err UNUSED)
{
    struct tenant_dns *service = tenant->tenant_dns;

    if (tenant->network->host.address)
        service->feed =
            dns_feed_new(&service->table, tenant->workers->syncer.tenant, on_filled, tenant);
    return true;
}

void tenant_dns_unfollow(struct tenant *tenant)
{
    struct tenant_dns *service = tenant->tenant_dns;

    dns_feed_free(service->feed);
    service->feed = NULL;
    /* With private nodes this is the end, and the cache of Nodes goes next. */
    if (!tenant->host) {
        dns_server_free(service->server);
        service->server = NULL;
    }
}
