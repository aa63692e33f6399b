#include "controllers/lib/all_caches.h"

#include "net/loop.h"

#define LOADING_TIMEOUT (30 * SECOND)

/* They are many, change often and own nothing. */
#define UNWATCHED "events events.events.k8s.io"
/* Kinds outside the oldest groups that a controller reads whole. */
#define WHOLE                                                                                      \
    "certificatesigningrequests.certificates.k8s.io clusterroles.rbac.authorization.k8s.io "       \
    "clustertrustbundles.certificates.k8s.io deviceclasses.resource.k8s.io "                       \
    "endpointslices.discovery.k8s.io resourceclaims.resource.k8s.io "                              \
    "resourceclaimtemplates.resource.k8s.io runtimeclasses.node.k8s.io "                           \
    "servicecidrs.networking.k8s.io storageversionmigrations.storagemigration.k8s.io "             \
    "validatingadmissionpolicies.admissionregistration.k8s.io"

enum {
    FEW_KINDS = 16
};

struct all_caches {
    struct cluster *cluster;
    struct catalog *catalog;
    struct map by_kind;
    struct all_caches_user *users;
    size_t user_count;
    struct timer announcement;
    int64_t announce_at;
};

static void announce(void *arg)
{
    const struct all_caches *caches = arg;

    for (size_t i = 0; i < caches->user_count; i++)
        if (caches->users[i].on_kinds)
            caches->users[i].on_kinds(caches->users[i].arg);
}

/* Hundreds of caches may sync one after another, and each announcement walks all owned objects. */
static void announce_soon(struct all_caches *caches, size_t loading)
{
    int64_t delay = loading > FEW_KINDS ? SECOND : SECOND / 20;

    if (!timer_pending(&caches->announcement) || clock_monotonic() + delay < caches->announce_at) {
        caches->announce_at = clock_monotonic() + delay;
        timer_start(&caches->announcement, delay);
    }
}

/* Lists take turns, so one that has yet to end is not to blame while others do. */
static void on_state(void *arg)
{
    struct all_caches *caches = ((struct kind_cache *)arg)->caches;
    int64_t now = clock_now();
    size_t loading = 0;

    MAP_EACH (slot, &caches->by_kind) {
        struct kind_cache *kind_cache = slot->value;

        if (kind_cache_is_loading(kind_cache, now)) {
            kind_cache->waiting_since = now;
            loading++;
        }
    }
    announce_soon(caches, loading);
}

static void on_change(void *arg, struct cache_event *event)
{
    const struct kind_cache *kind_cache = arg;
    const struct all_caches *caches = kind_cache->caches;

    for (size_t i = 0; i < caches->user_count; i++)
        caches->users[i].on_object(caches->users[i].arg, kind_cache, event);
}

static struct cache *choose_cache(struct cluster *cluster, const struct kind *kind)
{
    /* Others drop their caches of custom kinds when they please, so those are not borrowed. */
    struct cache *shared =
        resource_is_builtin(&kind->resource) ? cluster_find_cache(cluster, &kind->resource) : NULL;

    if (shared)
        return shared;
    if (text_among(kind->id, WHOLE))
        return cluster_cache(cluster, &kind->resource);
    return cluster_cache_with(
        cluster, &kind->resource,
        (struct cache_options){.skeleton = true,
                               .background = !resource_is_builtin(&kind->resource)});
}

static void open_cache(struct all_caches *caches, const struct kind *kind)
{
    struct map_entry *slot = map_entry(&caches->by_kind, kind->id);
    struct kind_cache *kind_cache = slot->value = NEW_WITH(
        struct kind_cache, slot->key, choose_cache(caches->cluster, kind), caches, clock_now());

    cache_subscribe(kind_cache->cache, (struct cache_listener){on_change, on_state, kind_cache});
}

static void free_cache(void *arg)
{
    struct kind_cache *kind_cache = arg;

    cache_unsubscribe(kind_cache->cache, kind_cache);
    free(kind_cache);
}

static void close_cache(struct all_caches *caches, struct kind_cache *kind_cache)
{
    struct cache *cache = kind_cache->cache;
    bool is_ours = cache != cluster_find_cache(caches->cluster, cache_resource(cache)) &&
                   !catalog_reads(caches->catalog, cache);

    kind_cache->is_closing = true;
    JS_EACH (key, cache_keys(cache, NULL)) {
        SCRATCH;
        const char *name = js_str(key, "");

        on_change(kind_cache,
                  &(struct cache_event){cache, name, .before = cache_peek(cache, name)});
    }
    free_cache(map_remove(&caches->by_kind, kind_cache->id));
    if (!is_ours)
        return;
    for (size_t i = 0; i < caches->user_count; i++)
        reconciler_unwatch(caches->users[i].reconciler, cache);
    cluster_drop_cache(caches->cluster, cache);
}

static bool is_watched(const struct kind *kind)
{
    return kind && kind->can_watch && !text_among(kind->id, UNWATCHED);
}

static void on_catalog(void *arg)
{
    struct all_caches *caches = arg;

    MAP_EACH (slot, &caches->by_kind) {
        struct kind_cache *kind_cache = slot->value;
        const struct kind *kind = catalog_get(caches->catalog, kind_cache->id);

        if (is_watched(kind) && resource_equal(&kind->resource, cache_resource(kind_cache->cache)))
            cache_retry(kind_cache->cache);
        else
            close_cache(caches, kind_cache);
    }
    for (const struct kind *kind = catalog_kinds(caches->catalog); kind; kind = kind->next)
        if (is_watched(kind) && !all_caches_get(caches, kind->id))
            open_cache(caches, kind);
    announce_soon(caches, 0);
}

static void all_caches_free(void *arg)
{
    struct all_caches *caches = arg;

    timer_stop(&caches->announcement);
    map_clear(&caches->by_kind, free_cache);
    catalog_free(caches->catalog);
    free(caches->users);
}

struct all_caches *all_caches_start(const struct controllers *controllers)
{
    struct all_caches *caches = executor_alloc(controllers->executor, sizeof *caches);

    caches->cluster = controllers->tenant;
    caches->announcement = (struct timer){announce, caches};
    caches->catalog = catalog_new(controllers->tenant, on_catalog, caches);
    executor_on_free(controllers->executor, all_caches_free, caches);
    return caches;
}

void all_caches_join(struct all_caches *caches, struct all_caches_user user)
{
    caches->users = xrealloc(caches->users, (caches->user_count + 1) * sizeof user);
    caches->users[caches->user_count++] = user;
}

struct catalog *all_caches_catalog(const struct all_caches *caches)
{
    return caches->catalog;
}

const struct kind_cache *all_caches_get(const struct all_caches *caches, const char *id)
{
    return map_get(&caches->by_kind, id);
}

struct cache *all_caches_synced(const struct all_caches *caches, const char *id)
{
    const struct kind_cache *kind_cache = all_caches_get(caches, id);

    return kind_cache && cache_state(kind_cache->cache) == CACHE_SYNCED ? kind_cache->cache : NULL;
}

bool kind_cache_is_loading(const struct kind_cache *kind_cache, int64_t now)
{
    return cache_state(kind_cache->cache) == CACHE_LOADING &&
           now - kind_cache->waiting_since < LOADING_TIMEOUT;
}

bool all_caches_is_loading(const struct all_caches *caches, int64_t now)
{
    MAP_EACH (slot, &caches->by_kind)
        if (kind_cache_is_loading(slot->value, now))
            return true;
    return !catalog_is_current(caches->catalog);
}

json_t *kind_cache_get(const struct kind_cache *kind_cache, const char *key)
{
    struct span bytes = cache_peek(kind_cache->cache, key);

    if (!bytes.len)
        return NULL;

    json_t *object = obj_new(cache_resource(kind_cache->cache), key_namespace(key), key_name(key));
    json_object_update(js_get(object, "metadata"), scan_tree(bytes, "metadata"));
    return object;
}
