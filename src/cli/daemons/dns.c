#include "base/metrics.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "contract/pod_contract.h"
#include "dns/clients.h"
#include "dns/secondary.h"
#include "dns/settings.h"
#include "net/loop.h"
#include "net/monitor.h"

static const struct flag flags[] = {
    {"pod-ip", "IP", "The address of the pod that this process runs in", .required = true},
    {"pod-uid", "UID", "That pod's UID", .required = true},
    {"token-digest", "SHA256", "Of the token that the tenant's pod shows", .required = true},
    MONITORING_FLAGS,
    {0},
};

static void on_termination(void *secondary)
{
    dns_secondary_drain(secondary, loop_stop);
}

static int open_port(const char *ip, uint16_t port, int (*open)(struct address *, struct err *),
                     struct err *err)
{
    struct address address;

    address_from_ip(&address, ip, port);
    return err->kind == ERR_NONE ? open(&address, err) : -1;
}

static bool run(const struct args *args, struct err *err)
{
    const char *ip = flags_get(args, "pod-ip");
    struct address health;

    if (!monitoring_apply(args, &health, err))
        return false;
    if (!address_from_ip(&(struct address){0}, ip, 0))
        return flags_reject(args, "pod-ip", "one IP address", err);
    if (!address_port(&health))
        address_from_ip(&health, ip, POD_HEALTH_PORT);

    const struct dns_secondary_options options = {
        flags_get(args, "pod-uid"),
        flags_get(args, "token-digest"),
        dns_read_resolv_conf(),
        dns_clients_own_ips_of_pod(ip),
        open_port(ip, POD_DNS_PORT, address_bind_udp, err),
        open_port(ip, POD_DNS_PORT, address_listen, err),
        open_port(ip, POD_DNS_SUPPLY_PORT, address_listen, err),
    };
    struct monitor *monitor =
        err->kind == ERR_NONE ? monitor_new(&health, (struct monitor_options){"dns"}, err) : NULL;
    if (!monitor)
        return false;

    struct dns_secondary *secondary = dns_secondary_new(&options);
    loop_on_termination(on_termination, secondary);
    loop_run();
    loop_on_termination(NULL, NULL);
    dns_secondary_free(secondary);
    monitor_free(monitor);
    metrics_reset();
    return true;
}

const struct command dns_command = {
    .name = "dns",
    .summary = "Answer a tenant's DNS queries, as the pod that a tenant starts for that does",
    .flags = flags,
    .example = "sublet dns --pod-ip $POD_IP --pod-uid $POD_UID --token-digest $DIGEST",
    .run = run,
};
