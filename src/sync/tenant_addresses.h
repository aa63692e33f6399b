/* Which addresses are the tenant's. Only the host's objects count, since a tenant's administrator
 * can write any address into the tenant's. With private nodes its word is all there is, so connect
 * only through a pod's node. */
#pragma once

#include "net/address.h"
#include "sync/syncer.h"

struct tenant_addresses;

/* `finds_backends` also watches what `tenant_addresses_pod_behind` needs. It belongs to the
 * executor. */
struct tenant_addresses *tenant_addresses_start(const struct syncer *syncer, bool finds_backends);

/* Whether it is one of the tenant's pods, or a port of one of its Services. */
bool tenant_addresses_is_own(const struct tenant_addresses *addresses,
                             const struct address *address);
/* The host key of the pod that would answer there, and its port. NULL if there is none. */
const char *tenant_addresses_pod_behind(const struct tenant_addresses *addresses,
                                        const struct address *address, uint16_t *port);
/* Whether the address is in the host's network, as far as sublet can see that: its service ranges,
 * its nodes and their pods' ranges, or isolation.network.blocked. These may be public. */
bool tenant_addresses_is_hosts(const struct tenant_addresses *addresses,
                               const struct address *address);
/* Whether a private node says that its kubelet listens there. */
bool tenant_addresses_is_kubelet(const struct tenant_addresses *addresses,
                                 const struct address *address);
