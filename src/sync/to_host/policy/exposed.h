/* The ports of a tenant's pods to which the host sends traffic from outside. That comes from the
 * private address of a node, a load balancer or a proxy, and network plugins differ on which one
 * they see, and on whether a range can match it at all. So these ports are opened to any source.
 * Another tenant's pods are still kept from them, by their own fence. */
#pragma once

#include "sync/syncer.h"

/* The target ports that are open, as a policy's ports, of the host's `service` (may be NULL). */
json_t *exposed_ports(const struct syncer *syncer, const json_t *service);
/* Those in a namespace of the tenant's that are among the ports of a policy's `rule`. */
json_t *exposed_ports_of_rule(const struct syncer *syncer, const char *namespace,
                              const json_t *rule);

/* `trigger` should ask `exposed_changes`. */
void exposed_watch(struct reconciler *reconciler, const struct syncer *syncer, trigger_fn *trigger);
/* The keys of the tenant's Services whose open ports may have changed. */
json_t *exposed_changes(const struct syncer *syncer, struct cache_event *event);
