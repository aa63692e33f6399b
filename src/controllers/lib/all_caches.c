#include "controllers/lib/all_caches.h"

#include "net/loop.h"

#define PATIENCE (30 * SECOND)

/* They are many, change often and own nothing. */
#define UNWATCHED "events events.events.k8s.io"
/* Kinds outside the oldest groups that a controller reads whole. */
#define WHOLE                                                                                      \
    "certificatesigningrequests.certificates.k8s.io clusterroles.rbac.authorization.k8s.io "       \
    "endpointslices.discovery.k8s.io servicecidrs.networking.k8s.io"

enum {
    FEW_KINDS = 16
};

struct inventory {
    struct cluster *cluster;
    struct catalog *catalog;
    struct map stocks;
    struct inventory_user *users;
    size_t user_count;
    struct timer announcement;
    int64_t announce_at;
};

static void announce(void *arg)
{
    const struct inventory *inventory = arg;

    for (size_t i = 0; i < inventory->user_count; i++)
        if (inventory->users[i].on_kinds)
            inventory->users[i].on_kinds(inventory->users[i].arg);
}

/* Hundreds of caches may sync one after another, and each announcement walks all owned objects. */
static void announce_soon(struct inventory *inventory, size_t loading)
{
    int64_t delay = loading > FEW_KINDS ? SECOND : SECOND / 20;

    if (!timer_pending(&inventory->announcement) ||
        clock_monotonic() + delay < inventory->announce_at) {
        inventory->announce_at = clock_monotonic() + delay;
        timer_start(&inventory->announcement, delay);
    }
}

/* Lists take turns, so one that has yet to end is not to blame while others do. */
static void on_state(void *arg)
{
    struct inventory *inventory = ((struct stock *)arg)->inventory;
    int64_t now = clock_now();
    size_t loading = 0;

    MAP_EACH (slot, &inventory->stocks) {
        struct stock *stock = slot->value;

        if (stock_is_loading(stock, now)) {
            stock->waiting_since = now;
            loading++;
        }
    }
    announce_soon(inventory, loading);
}

static void on_change(void *arg, struct cache_event *event)
{
    const struct stock *stock = arg;
    const struct inventory *inventory = stock->inventory;

    for (size_t i = 0; i < inventory->user_count; i++)
        inventory->users[i].on_object(inventory->users[i].arg, stock, event);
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

static void open_stock(struct inventory *inventory, const struct kind *kind)
{
    struct map_entry *slot = map_entry(&inventory->stocks, kind->id);
    struct stock *stock = slot->value = NEW(struct stock);

    *stock =
        (struct stock){slot->key, choose_cache(inventory->cluster, kind), inventory, clock_now()};
    cache_subscribe(stock->cache, (struct cache_listener){on_change, on_state, stock});
}

static void free_stock(void *arg)
{
    struct stock *stock = arg;

    cache_unsubscribe(stock->cache, stock);
    free(stock);
}

static void close_stock(struct inventory *inventory, struct stock *stock)
{
    struct cache *cache = stock->cache;
    bool is_ours = cache != cluster_find_cache(inventory->cluster, cache_resource(cache)) &&
                   !catalog_reads(inventory->catalog, cache);

    stock->is_closing = true;
    JS_EACH (key, cache_keys(cache, NULL)) {
        SCRATCH;
        const char *name = js_str(key, "");

        on_change(stock, &(struct cache_event){cache, name, .before = cache_peek(cache, name)});
    }
    free_stock(map_remove(&inventory->stocks, stock->id));
    if (!is_ours)
        return;
    for (size_t i = 0; i < inventory->user_count; i++)
        reconciler_unwatch(inventory->users[i].reconciler, cache);
    cluster_drop_cache(inventory->cluster, cache);
}

static bool is_watched(const struct kind *kind)
{
    return kind && kind->can_watch && !text_among(kind->id, UNWATCHED);
}

static void on_catalog(void *arg)
{
    struct inventory *inventory = arg;

    MAP_EACH (slot, &inventory->stocks) {
        struct stock *stock = slot->value;
        const struct kind *kind = catalog_get(inventory->catalog, stock->id);

        if (is_watched(kind) && resource_equal(&kind->resource, cache_resource(stock->cache)))
            cache_retry(stock->cache);
        else
            close_stock(inventory, stock);
    }
    for (const struct kind *kind = catalog_kinds(inventory->catalog); kind; kind = kind->next)
        if (is_watched(kind) && !inventory_get(inventory, kind->id))
            open_stock(inventory, kind);
    announce_soon(inventory, 0);
}

static void inventory_free(void *arg)
{
    struct inventory *inventory = arg;

    timer_stop(&inventory->announcement);
    map_clear(&inventory->stocks, free_stock);
    catalog_free(inventory->catalog);
    free(inventory->users);
}

struct inventory *inventory_start(const struct controllers *controllers)
{
    struct inventory *inventory = executor_alloc(controllers->executor, sizeof *inventory);

    inventory->cluster = controllers->tenant;
    inventory->announcement = (struct timer){announce, inventory};
    inventory->catalog = catalog_new(controllers->tenant, on_catalog, inventory);
    executor_on_free(controllers->executor, inventory_free, inventory);
    return inventory;
}

void inventory_join(struct inventory *inventory, struct inventory_user user)
{
    inventory->users = xrealloc(inventory->users, (inventory->user_count + 1) * sizeof user);
    inventory->users[inventory->user_count++] = user;
}

struct catalog *inventory_catalog(const struct inventory *inventory)
{
    return inventory->catalog;
}

const struct stock *inventory_get(const struct inventory *inventory, const char *id)
{
    return map_get(&inventory->stocks, id);
}

struct cache *inventory_synced(const struct inventory *inventory, const char *id)
{
    const struct stock *stock = inventory_get(inventory, id);

    return stock && cache_state(stock->cache) == CACHE_SYNCED ? stock->cache : NULL;
}

bool stock_is_loading(const struct stock *stock, int64_t now)
{
    return cache_state(stock->cache) == CACHE_LOADING && now - stock->waiting_since < PATIENCE;
}

bool inventory_is_loading(const struct inventory *inventory, int64_t now)
{
    MAP_EACH (slot, &inventory->stocks)
        if (stock_is_loading(slot->value, now))
            return true;
    return !catalog_is_current(inventory->catalog);
}

json_t *stock_get(const struct stock *stock, const char *key)
{
    struct span bytes = cache_peek(stock->cache, key);

    if (!bytes.len)
        return NULL;

    json_t *object = obj_new(cache_resource(stock->cache), key_namespace(key), key_name(key));
    json_object_update(js_get(object, "metadata"), scan_tree(bytes, "metadata"));
    return object;
}
