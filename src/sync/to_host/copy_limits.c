/* isolation.copies: how much of the host's etcd a tenant may fill. */
#include "config/config.h"
#include "reconcile/crd.h"
#include "reconcile/limits.h"
#include "sync/kinds.h"
#include "sync/to_host/service/front.h"

#define SETTINGS "isolation.copies"

static void limit_count(const struct syncer *syncer, struct cache *cache, const char *key)
{
    SCRATCH_IN(executor_arena(syncer->executor));
    const char *setting = scratch_printf(SETTINGS ".%s", key);

    limits_add(syncer->executor, cache, (struct limit){js_int(syncer->config, setting), setting});
}

/* Not by `syncer->pairs`, in which two groups' kinds of one name are one. */
static bool is_custom(const struct syncer *syncer, const struct resource *resource)
{
    JS_EACH (rules, js_get(syncer->config, "toHost.customResources"))
        if (js_is(rules, "apiVersion", resource->api_version) &&
            js_is(rules, "kind", resource->kind))
            return true;
    return false;
}

void copy_limits_start(const struct syncer *syncer)
{
    limits_start(
        syncer->executor, syncer->name,
        (struct limit){config_bytes(syncer->config, SETTINGS ".bytes"), SETTINGS ".bytes"});
    limit_count(syncer, front_host_slices(syncer), RES_ENDPOINT_SLICES.plural);
    MAP_EACH (slot, &syncer->host->caches) {
        const struct resource *resource = cache_resource(slot->value);
        const struct pair *pair = map_get(&syncer->pairs, resource->kind);

        if (slot->value != cluster_find_cache(syncer->host, resource))
            continue;
        if (is_custom(syncer, resource))
            limit_count(syncer, slot->value, "customResources");
        else if (pair && text_eq(crd_name(cache_resource(pair->host)), crd_name(resource)))
            limit_count(syncer, slot->value, resource->plural);
    }
}
