#include "kube/compact.h"

#include "kube/cache_internal.h"
#include "kube/reflector.h"

void cluster_compact(struct cluster *cluster)
{
    MAP_EACH (slot, &cluster->caches) {
        struct cache *cache = slot->value;

        reflector_restart_watch(cache->reflector);
        cache_compact(cache);
    }
}
