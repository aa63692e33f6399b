/* Every kind that a server stores, from aggregated discovery. It is read again when a CRD or an
 * APIService changes, and while a group is broken; never otherwise. */
#pragma once

#include "kube/cluster.h"

/* Passes a second before /readyz, whose two last checks wait that long and then only make sure of
 * the built-in roles and priority classes. */
#define PATH_IS_USABLE                                                                             \
    "/readyz?exclude=poststarthook/rbac/bootstrap-roles"                                           \
    "&exclude=poststarthook/scheduling/bootstrap-system-priority-classes"

struct catalog;

/* A kind that can be listed and deleted, in its preferred version. */
struct kind {
    const struct kind *next;
    struct resource resource;
    const char *id; /* "pods", "deployments.apps" */
    bool can_watch, can_delete_collection;
};

/* `on_change` is called when the kinds or the broken groups change. Both last until then. */
struct catalog *catalog_new(struct cluster *cluster, void (*on_change)(void *arg), void *arg);
void catalog_free(struct catalog *catalog);

/* The first of the list. The kinds of a group that has broken stay in it. */
const struct kind *catalog_kinds(const struct catalog *catalog);
const struct kind *catalog_get(const struct catalog *catalog, const char *id);
/* As an owner reference names it; any version of the group will do. */
const struct kind *catalog_find(const struct catalog *catalog, const char *api_version,
                                const char *kind);
/* The group versions that cannot be read, sorted. They may hold kinds that are not listed. */
const json_t *catalog_broken(const struct catalog *catalog);

/* Reads again soon, and until then is not current. */
void catalog_refresh(struct catalog *catalog);
bool catalog_is_current(const struct catalog *catalog);

/* Whether it is one of the skeleton caches, of CRDs and APIServices, that the catalog follows. */
bool catalog_reads(const struct catalog *catalog, const struct cache *cache);
