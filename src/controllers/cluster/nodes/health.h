/* What the two halves of node lifecycle share: health.c listens to nodes, and taints.c acts. */
#pragma once

#include "controllers/registry.h"

/* Times are by this process's clock, since a node's own may be wrong. */
struct node_health {
    struct cache *nodes, *leases;
    int64_t silence_limit;
    struct map heard;     /* node -> int64_t: when its lease or its status was last renewed */
    int64_t out_of_touch; /* when no node could be heard, as far as is known */
};

int64_t node_health_heard_at(const struct node_health *health, const char *node);
/* "True", "False", "Unknown", or "" for a node that has never said. */
const char *node_health_readiness(const json_t *node);

void node_taints_start(const struct controllers *controllers, struct node_health *health);
