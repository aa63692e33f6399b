/* Which addresses are the tenant's, by what the host says of its pods. It reads only the host's
 * caches, so it goes on while the tenant sleeps.
 *
 * A masqueraded pod asks from an address of its node, and so does any other pod there. Nothing in
 * a query tells them apart: it is each tenant's fence that keeps its pods from another's DNS. */
#pragma once

#include "base/clock.h"
#include "kube/cluster.h"

/* For the host to report a new pod's address. Resolvers ask again after 2.5 to 5 seconds. */
#define DNS_CLIENT_WAIT (2 * SECOND)

struct dns_clients;

/* Borrows all. `own_ips`, separated by spaces, are always answered. */
struct dns_clients *dns_clients_new(const char *tenant, const char *own_ips, struct cluster *host,
                                    struct cache *nodes);
/* For a tenant with private nodes: all of its Nodes, and the range of their pods. */
struct dns_clients *dns_clients_new_private(const char *own_ips, const char *pod_range,
                                            struct cache *nodes);
/* For a secondary, which is told. The two are as `dns_clients_has` and `dns_clients_adopt`. */
struct dns_judge {
    bool (*has)(void *arg, const char *ip);
    bool (*adopt)(void *arg, const char *ip);
    void *arg;
};
struct dns_clients *dns_clients_new_told(const char *own_ips, struct dns_judge judge);
/* The `own_ips` of a pod with this address, in scratch memory. */
const char *dns_clients_own_ips_of_pod(const char *ip);
void dns_clients_free(struct dns_clients *clients);
/* `notify` is called when a pod's addresses have changed. NULL ends that. */
void dns_clients_watch(struct dns_clients *clients, void (*notify)(void *arg), void *arg);
void dns_clients_notify(const struct dns_clients *clients);

bool dns_clients_has(struct dns_clients *clients, const char *ip);
/* The last word on an address that is still unknown after DNS_CLIENT_WAIT. A kubelet reports a
 * pod's address only after it has pulled every image and run every postStart hook. So while a pod
 * is known to run without one, an address that was not refused lately counts as that pod's. */
bool dns_clients_adopt(struct dns_clients *clients, const char *ip);

/* The rest are only for those of `dns_clients_new`. */
struct cache *dns_clients_pods(const struct dns_clients *clients);
/* The addresses that are answered for this pod's sake. It may be NULL. */
json_t *dns_clients_addresses(const struct dns_clients *clients, const json_t *pod);
/* Whether a pod has a node, but no address yet. */
bool dns_clients_expects_more(const struct dns_clients *clients);
