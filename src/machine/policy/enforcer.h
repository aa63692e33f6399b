/* Keeps a node's nftables rules in step with the cluster's NetworkPolicies. It changes nothing
 * until every cache has listed, and the rules stay when it stops. */
#pragma once

#include "kube/cluster.h"

struct enforcer;

/* Borrows all. `on_enforcing` is called once, when the kernel first holds current rules. */
struct enforcer *enforcer_start(struct cluster *cluster, const char *node,
                                void (*on_enforcing)(void *arg), void *arg);
bool enforcer_is_enforcing(const struct enforcer *enforcer);
/* Before its cluster. NULL is fine. */
void enforcer_free(struct enforcer *enforcer);

/* Makes the kernel show the rules what passes between the ports of a bridge. */
bool enforcer_filter_bridges(struct err *err);
