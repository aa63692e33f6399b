#include "sync/volume_owners.h"

#include "contract/own_objects.h"
#include "contract/synced_kinds.h"
#include "kube/well_known.h"

/* A retained tenant leaves the first and the last behind. One with replicas may lack the last. */
static const struct {
    const struct resource *resource;
    const char *name;
} owners[] = {
    {&RES_CONFIG_MAPS, OWN_VOLUMES}, {&RES_CONFIG_MAPS, OWN_NAME}, {&RES_CLAIMS, OWN_NAME}};

struct owned_kind {
    const struct syncer *syncer;
    struct cache *cache;
};

void volume_owners_add(struct cluster *host, json_t *copy)
{
    for (size_t i = 0; i < COUNT(owners); i++) {
        struct span owner = cache_peek(cluster_cache(host, owners[i].resource),
                                       key_join(host->namespace, owners[i].name));
        const char *uid = scan_str(owner, "metadata.uid");

        if (*uid && !*scan_str(owner, "metadata.deletionTimestamp") &&
            !js_find(js_get(copy, OWNER_REFERENCES), "uid", uid))
            js_append(copy, OWNER_REFERENCES,
                      json_pack("{ss ss ss ss}", "apiVersion", "v1", "kind",
                                owners[i].resource->kind, "name", owners[i].name, "uid", uid));
    }
}

static void plan_owners(struct plan *plan, void *context, const char *key)
{
    const struct owned_kind *kind = context;
    const json_t *stored = cache_get(kind->cache, key);
    json_t *desired = js_copy(stored);

    /* An object without owners outlives the tenant, and must not lose that. */
    if (!names_origin(kind->syncer->name, stored) || obj_deleting(stored) ||
        !js_len(stored, OWNER_REFERENCES))
        return;
    volume_owners_add(kind->syncer->host, desired);
    plan_update(plan, kind->cache, stored, desired, .owned = OWNER_REFERENCES);
}

static void on_owner(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct owned_kind *kind = context;

    if (text_among(key_name(event->key), OWN_NAME " " OWN_VOLUMES))
        reconciler_enqueue_all(reconciler, cache_keys(kind->cache, NULL));
    else if (event->cache == kind->cache)
        reconciler_enqueue(reconciler, event->key);
}

static void start_kind(struct syncer *syncer, const struct resource *resource)
{
    struct owned_kind *kind = executor_alloc(syncer->executor, sizeof *kind);
    struct reconciler *reconciler =
        reconciler_new(syncer->executor, "sublet/volume-owners", plan_owners, kind);

    *kind = (struct owned_kind){syncer, cluster_cache(syncer->host, resource)};
    reconciler_watch(reconciler, cluster_cache(syncer->host, &RES_CONFIG_MAPS), on_owner);
    reconciler_watch_optional(reconciler, cluster_cache(syncer->host, &RES_CLAIMS), on_owner);
    if (resource != &RES_CLAIMS)
        reconciler_watch_optional(reconciler, kind->cache, on_owner);
}

void volume_owners_start(struct syncer *syncer)
{
    SYNCED_KINDS_EACH (kind)
        if (kind->holds_data)
            start_kind(syncer, kind->resource);
}
