/* The host's Nodes, as a tenant keeps them. */
#pragma once

#include "kube/cluster.h"

/* The shared cache. Every tenant holds every Node, even asleep, so it lacks what nobody reads. */
struct cache *host_nodes_cache(struct cluster *host);
