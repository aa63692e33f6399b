#include "dns/feed.h"

struct dns_feed {
    struct dns_table *table;
    struct cache *services, *slices;
    bool is_filled;
    void (*on_filled)(void *arg);
    void *arg;
};

static void on_change(void *arg, struct cache_event *event)
{
    const struct dns_feed *feed = arg;
    bool is_service = event->cache == feed->services;

    if (!feed->is_filled)
        return;
    /* A slice may have moved to another Service. */
    if (!is_service && event->before.len &&
        (!event->after.len || cache_event_changed(event, "metadata.labels")))
        dns_table_remove_slice(feed->table, cache_event_before(event));
    if (!is_service && event->after.len)
        dns_table_put_slice(feed->table, cache_event_after(event));
    if (is_service && !event->after.len)
        dns_table_remove_service(feed->table, cache_event_before(event));
    else if (is_service && cache_event_changed(event, "spec"))
        dns_table_put_service(feed->table, cache_event_after(event));
}

static void fill_from(struct dns_table *table, const struct cache *cache,
                      void (*put)(struct dns_table *, const json_t *))
{
    JS_EACH (key, cache_keys(cache, NULL)) {
        SCRATCH;

        put(table, cache_get(cache, js_str(key, "")));
    }
}

static void on_state(void *arg)
{
    struct dns_feed *feed = arg;
    SCRATCH;

    if (feed->is_filled || cache_state(feed->services) != CACHE_SYNCED ||
        cache_state(feed->slices) != CACHE_SYNCED)
        return;
    dns_table_clear(feed->table);
    fill_from(feed->table, feed->services, dns_table_put_service);
    fill_from(feed->table, feed->slices, dns_table_put_slice);
    feed->is_filled = true;
    feed->on_filled(feed->arg);
}

struct dns_feed *dns_feed_new(struct dns_table *table, struct cluster *tenant,
                              void (*on_filled)(void *arg), void *arg)
{
    struct dns_feed *feed = NEW(struct dns_feed);
    struct cache_listener listener = {on_change, on_state, feed};

    *feed = (struct dns_feed){table, cluster_cache(tenant, &RES_SERVICES),
                              cluster_cache(tenant, &RES_ENDPOINT_SLICES), .on_filled = on_filled,
                              .arg = arg};
    cache_subscribe(feed->services, listener);
    cache_subscribe(feed->slices, listener);
    on_state(feed);
    return feed;
}

void dns_feed_free(struct dns_feed *feed)
{
    if (!feed)
        return;
    cache_unsubscribe(feed->services, feed);
    cache_unsubscribe(feed->slices, feed);
    free(feed);
}
