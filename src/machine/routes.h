/* One node's part of the pod network: plain routes to the other nodes, which must share a link with
 * it, and the node's address for whatever leaves the pods' range. */
#pragma once

#include "kube/cache.h"

/* {podRange, ownRange, routes: {RANGE: ADDRESS}}, or NULL while this node has no range. Nothing in
 * it is anything but an IPv4 address or range. */
json_t *routes_wanted(const struct cache *nodes, const char *own_name, const char *pod_range);
/* The commands that lead there from `present`, as `ip -json route show` prints it. */
json_t *routes_plan(const json_t *wanted, const json_t *present);
/* Changes only what differs, and does all it can before it fails. Keep it off the loop.
 * Without `cni_dir`, the runtime is not told of the network yet. */
bool routes_apply(const json_t *wanted, const char *cni_dir, struct err *err);
/* A boot empties the kernel's rules, so the runtime must start no pod until they are back. */
void routes_withdraw_after_boot(const char *cni_dir);
