#include "tenant/network/dns.h"

#include "base/digest.h"
#include "base/log.h"
#include "contract/joining.h"
#include "contract/pod_contract.h"
#include "dns/feed.h"
#include "dns/searches.h"
#include "dns/server.h"
#include "net/cidr.h"
#include "spec/objects.h"
#include "tenant/control/workers_state.h"
#include "tenant/network/dns_pod.h"
#include "tenant/network/network.h"

enum {
    TOKEN_LENGTH = 40
};

struct tenant_dns {
    const json_t *exported; /* what `settings` is made from */
    struct dns_settings settings;
    struct dns_table table;
    struct dns_feed *feed;
    struct dns_clients *clients;
    struct dns_server *server;

    /* Where the tenant is a pod that has settings. */
    const char *token;
    const json_t *template;
    struct dns_primary *primary;
    struct dns_pod pod;
};

const char *tenant_dns_ip(const struct tenant *tenant)
{
    return tenant->options.mode == MODE_PRIVATE
               ? cidr_address(tenant->service_range, JOIN_DNS_OFFSET)
               : tenant->service_ip;
}

static const json_t *exported_settings(const struct tenant *tenant)
{
    return dns_settings_export(tenant->config, tenant->network->host.ranges, tenant_dns_ip(tenant));
}

static void configure(struct tenant *tenant)
{
    SCRATCH_IN(&tenant->arena);
    struct tenant_dns *service = tenant->tenant_dns;
    struct host_network *network = &tenant->network->host;
    const char *resolv_conf = dns_read_resolv_conf();

    service->exported = exported_settings(tenant);
    service->settings = dns_settings_import(service->exported, resolv_conf);
    network->searches = dns_searches(&service->settings, tenant->config, resolv_conf);
    service->pod.wanted = network->dns_pod_labels ? service->template : NULL;
    if (network->address && !service->settings.resolver_count &&
        !js_get(tenant->config, "dns.resolvers"))
        log_warn("/etc/resolv.conf names no resolver, so pods can look up only the tenant's own "
                 "names; list some under dns.resolvers in --config");
}

bool tenant_dns_prepare(struct tenant *tenant, struct err *err UNUSED)
{
    struct tenant_dns *service = tenant->tenant_dns = tenant_alloc(tenant, sizeof *service);
    const struct tenant_options *options = &tenant->options;

    if (options->settings_path) {
        const json_t *settings = settings_complete(datadir_read_json(options->settings_path));

        /* The same for each replica, and after a restart. */
        service->token =
            tenant_strdup(tenant, digest_text(TOKEN_LENGTH, "dns", tenant->account_key_pem, NULL));
        service->template =
            tenant_copy(tenant, objects_dns_pod(options->name, tenant->host_namespace, settings,
                                                digest_sha256(service->token)));
    }
    configure(tenant);
    return true;
}

static void start_server(struct tenant *tenant)
{
    struct tenant_dns *service = tenant->tenant_dns;

    service->server = dns_server_new(&service->table, &service->settings, service->clients,
                                     tenant->network->dns_udp_fd, tenant->network->dns_tcp_fd);
}

void tenant_dns_reconfigure(struct tenant *tenant)
{
    struct tenant_dns *service = tenant->tenant_dns;

    if (json_equal(service->exported, exported_settings(tenant)))
        return;
    dns_server_free(service->server);
    network_choose_dns_pod(tenant);
    configure(tenant);
    if (!service->server)
        return;
    start_server(tenant);
    dns_primary_set_settings(service->primary, service->exported);
    dns_pod_changed(&service->pod);
}

void tenant_dns_free(struct tenant *tenant)
{
    struct tenant_dns *service = tenant->tenant_dns;

    dns_server_free(service->server);
    dns_clients_free(service->clients);
    dns_table_clear(&service->table);
}

static struct dns_clients *new_clients(struct tenant *tenant)
{
    const struct syncer *syncer = &tenant->workers->syncer;
    const char *own_ips = tenant->network->host.address;

    if (tenant->options.pod_name)
        own_ips = tenant_strdup(tenant, dns_clients_own_ips_of_pod(own_ips));
    if (tenant->host)
        return dns_clients_new(syncer->name, own_ips, syncer->host, syncer->host_nodes);
    return dns_clients_new_private(own_ips, js_str(tenant->config, "privateNodes.podRange"),
                                   cluster_cache(syncer->tenant, &RES_NODES));
}

static bool supply(void *primary, const json_t *details, struct err *err UNUSED)
{
    dns_primary_supply(primary, js_get(details, "pods"));
    if (js_bool(details, "evicted"))
        dns_primary_announce_successor(primary);
    return true;
}

static enum dns_secondary_state state_of(void *primary, const char *uid)
{
    return dns_primary_state_of(primary, uid);
}

static void on_secondary(void *pod)
{
    dns_pod_changed(pod);
}

static void free_primary(void *primary)
{
    dns_primary_free(primary);
}

/* With the publisher's executor, which also runs while the tenant sleeps. */
static void keep_pod(struct tenant *tenant)
{
    static const struct operation operation = {"supply the DNS pod", supply};
    struct tenant_dns *service = tenant->tenant_dns;
    const struct host_network *network = &tenant->network->host;

    service->primary = dns_primary_new(&(struct dns_primary_options){
        &service->table, service->clients, service->exported, service->token, POD_DNS_SUPPLY_PORT,
        on_secondary, &service->pod});
    executor_on_free(tenant->publishing, free_primary, service->primary);
    service->pod = (struct dns_pod){tenant->workers->host,
                                    tenant->options.name,
                                    tenant->options.pod_name,
                                    tenant->options.pod_uid,
                                    network->address,
                                    service->pod.wanted,
                                    &operation,
                                    state_of,
                                    service->primary};
    dns_pod_start(&service->pod, tenant->publishing);
}

static void on_filled(void *arg)
{
    struct tenant *tenant = arg;
    struct tenant_dns *service = tenant->tenant_dns;

    if (service->server)
        return;
    service->clients = new_clients(tenant);
    start_server(tenant);
    if (service->token)
        keep_pod(tenant);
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
