/* A cache for each kind that the tenant serves, for the controllers that deal with all kinds. It is
 * the shared cache where there is one anyway, and otherwise a skeleton. */
#pragma once

#include "controllers/controllers.h"
#include "kube/catalog.h"

struct all_caches;

struct kind_cache {
    const char *id; /* the kind's */
    struct cache *cache;
    struct all_caches *caches;
    int64_t waiting_since; /* when it was opened, or another list last ended */
    /* Its objects are being reported as removed only because the kind is no longer watched. */
    bool is_closing;
};

struct all_caches_user {
    /* Its plans may use any of the caches. */
    struct reconciler *reconciler;
    void (*on_object)(void *arg, const struct kind_cache *kind_cache, struct cache_event *event);
    /* The catalog, or the state of a cache, has changed. May be NULL. */
    void (*on_kinds)(void *arg);
    void *arg;
};

/* It belongs to the executor. Users join before the loop runs again. */
struct all_caches *all_caches_start(const struct controllers *controllers);
void all_caches_join(struct all_caches *caches, struct all_caches_user user);

struct catalog *all_caches_catalog(const struct all_caches *caches);
/* NULL for Events, and for a kind that is unknown or cannot be watched. */
const struct kind_cache *all_caches_get(const struct all_caches *caches, const char *id);
/* Its cache, but only once that is synced. */
struct cache *all_caches_synced(const struct all_caches *caches, const char *id);

/* Whether it is worth waiting for the first list; one broken kind must not stop the others. */
bool kind_cache_is_loading(const struct kind_cache *kind_cache, int64_t now);
/* Likewise for any kind, and for the catalog. */
bool all_caches_is_loading(const struct all_caches *caches, int64_t now);

/* The object with nothing but its metadata, or NULL. */
json_t *kind_cache_get(const struct kind_cache *kind_cache, const char *key);
