/* The planner: from a cluster's pods, namespaces and NetworkPolicies to one node's nftables rules.
 *
 * A packet is judged after a Service's address was rewritten, and before it is masqueraded. Egress
 * and ingress have base chains of their own, so it must pass both. What the node itself sends meets
 * neither. A base chain hands an isolated pod's packet to the chain of its namespace. That tries
 * the chain of each policy that selects the pod, and then drops.
 *
 * Policies open DNS by port 53 or by the labels of its pods, and sublet's has neither. So what is
 * sent to its Service is judged before the rewriting, as if such a pod had the Service's address.
 */
#pragma once

#include "base/json.h"

struct ruleset_input {
    const char *node;
    const json_t *ranges;     /* from which this node's pods get their addresses */
    const json_t *pods;       /* from `policy_pods_resolve` */
    const json_t *namespaces; /* {NAME: labels} */
    const json_t *policies;
    const char *dns_address; /* of the Service that leads to sublet's DNS, or NULL */
};

struct ruleset {
    json_t *commands; /* that fill an empty table; equal input gives equal commands */
    /* The keys of policies that isolate their pods but allow less than they say, because older
     * policies and they have used up what their namespace may cost. */
    json_t *over_budget;
};

struct ruleset ruleset_plan(const struct ruleset_input *input);
