/* A cache for each kind that the tenant serves, for the controllers that deal with all kinds. It is
 * the shared cache where there is one anyway, and otherwise a skeleton. */
#pragma once

#include "controllers/controllers.h"
#include "kube/catalog.h"

struct inventory;

struct stock {
    const char *id; /* the kind's */
    struct cache *cache;
    struct inventory *inventory;
    int64_t waiting_since; /* when it was opened, or another list last ended */
    /* Its objects are being reported as removed only because the kind is no longer watched. */
    bool is_closing;
};

struct inventory_user {
    /* Its plans may use any of the caches. */
    struct reconciler *reconciler;
    void (*on_object)(void *arg, const struct stock *stock, struct cache_event *event);
    /* The catalog, or the state of a cache, has changed. May be NULL. */
    void (*on_kinds)(void *arg);
    void *arg;
};

/* It belongs to the executor. Users join before the loop runs again. */
struct inventory *inventory_start(const struct controllers *controllers);
void inventory_join(struct inventory *inventory, struct inventory_user user);

struct catalog *inventory_catalog(const struct inventory *inventory);
/* NULL for Events, and for a kind that is unknown or cannot be watched. */
const struct stock *inventory_get(const struct inventory *inventory, const char *id);
/* Its cache, but only once that is synced. */
struct cache *inventory_synced(const struct inventory *inventory, const char *id);

/* Whether it is worth waiting for the first list; one broken kind must not stop the others. */
bool stock_is_loading(const struct stock *stock, int64_t now);
/* Likewise for any kind, and for the catalog. */
bool inventory_is_loading(const struct inventory *inventory, int64_t now);

/* The object with nothing but its metadata, or NULL. */
json_t *stock_get(const struct stock *stock, const char *key);
