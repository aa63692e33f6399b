/* How the host's pods reach this process, and what the tenant must know of the host's network. */
#pragma once

#include "sync/to_host/service/network.h"
#include "tenant/tenant.h"

struct network {
    struct host_network host;
    const json_t *saved;        /* what the last run learned; see `network_save` */
    const char *unreachable;    /* why pods cannot reach it, or NULL */
    int api_fd;                 /* a second port for the gate, or -1 */
    int dns_udp_fd, dns_tcp_fd; /* -1 if pods cannot reach it */
};

/* Steps. The first chooses the address and binds the ports, the same as last time if it can. */
bool network_prepare(struct tenant *tenant, struct err *err);
void network_close(struct tenant *tenant);
/* With private nodes, in place of front_service.h's step: the ranges are the tenant's own. */
bool network_choose_ranges(struct tenant *tenant, struct err *err);
/* After either: sets `service_range`, and keeps what was learned. */
bool network_save(struct tenant *tenant, struct err *err);
/* Waits for the syncer to give the tenant's Service `kubernetes` its address. */
bool network_await(struct tenant *tenant, struct err *err);
/* Lets pods in, if they come by another address than clients. */
void network_open_api_port(struct tenant *tenant);
/* Sets `dns_pod_labels` from the configuration. */
void network_choose_dns_pod(struct tenant *tenant);
