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
void dns_clients_free(struct dns_clients *clients);
/* `notify` is called when a pod's addresses have changed. NULL ends that. */
void dns_clients_watch(struct dns_clients *clients, void (*notify)(void *arg), void *arg);

bool dns_clients_has(struct dns_clients *clients, const char *ip);
/* The last word on an address that is still unknown after DNS_CLIENT_WAIT. A kubelet reports a
 * pod's address only after it has pulled every image and run every postStart hook. So while a pod
 * is known to run without one, an address that was not refused lately counts as that pod's. */
bool dns_clients_adopt(struct dns_clients *clients, const char *ip);
