#include "model/host_nodes.h"

#define UNREAD                                                                                     \
    "status.images metadata.annotations status.volumesAttached status.volumesInUse "               \
    "status.runtimeHandlers status.features status.config"

struct cache *host_nodes_cache(struct cluster *host)
{
    return cluster_cache_with(host, &RES_NODES, (struct cache_options){.without = UNREAD});
}
