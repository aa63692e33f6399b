/* Topology-aware routing: shares a Service's endpoints among the zones, by their nodes' CPU. */
#pragma once

#include "base/json.h"
#include "kube/cache.h"

/* "" if it has none. */
const char *zones_of_node(struct span node);
/* Whether a change of a Node changes the zones' shares. */
bool zones_are_changed_by(const struct cache_event *event);
/* Whether the Service has `topology-mode: Auto`, or its older form. */
bool zones_are_asked_for(const json_t *service);

/* `homes` lists the zone of each ready endpoint. Returns the zone that each is to serve, or NULL
 * and `why` if hints would overload some. */
json_t *zones_assign(const struct cache *nodes, const json_t *homes, const char **why);
