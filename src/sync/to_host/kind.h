/* A kind that generic.h syncs, and how its originals and copies find each other. */
#pragma once

#include "sync/syncer.h"

struct to_host;

/* An object on its way to the host. */
struct translation {
    const struct syncer *syncer;
    const struct to_host_kind *kind;
    const json_t *original;
    const json_t *stored; /* its copy as the host has it, or NULL */
    json_t *copy;         /* starts with the metadata and the original's spec */

    /* A translator may set these. */
    const char *owned;       /* the paths of `copy` that are the tenant's; "spec" at first */
    const char *field, *why; /* see `translation_refuse` */
    const char *notice;      /* what the host does differently, for one Event */
    bool lacks_grant;        /* that refusal is only a warning at admission */
    bool withdrawn;          /* that refusal removes even a precious copy */
    bool stays;              /* it is not meant for the host */
    bool waits;              /* leave the host as it is for now */
    bool lags;               /* set by the planner: the host has refused the newest spec */

    const struct to_host *to_host;
};

struct to_host_kind {
    const struct resource *resource;
    /* Pure. It also judges requests at admission, where there is no `stored`. */
    void (*translate)(struct translation *translation);
    /* Brings up what the host says in `stored`. May be NULL. */
    void (*reflect)(struct plan *plan, const struct to_host *to_host,
                    const struct translation *translation);
    bool reflects_always; /* also for an original that has no copy, or is losing it */
    /* Its copy may hold data, so only a deletion that was seen deletes it (deletion.h). */
    bool precious;
    /* For kinds that bind to storage. An original that was bound, and has no copy, gets no empty
     * one: it gets the status that `lost` returns. */
    bool (*was_bound)(const struct syncer *syncer, const json_t *original);
    json_t *(*lost)(const json_t *original);
    const char *hook;    /* the name of its admission hook, or NULL if it has no rules */
    const json_t *rules; /* for the translator */
    /* In place of `to_host_plan_create`, which it calls if the copy can be made yet. May be NULL.
     */
    void (*create)(struct plan *plan, const struct translation *translation);
};

struct to_host {
    struct syncer *syncer;
    struct to_host_kind kind;
    struct pair pair;
    struct reconciler *reconciler;
    struct stand_ins *stand_ins; /* or NULL */
    struct map departed;         /* key -> the UID that was seen being deleted there */
    cache_index_with_fn *references;
};

/* By their originals' UIDs. */
struct cache_index *to_host_copies_by_uid(struct cache *host);
/* The copy of this very object, or NULL. */
json_t *to_host_copy_of(const struct to_host *to_host, const json_t *original);
json_t *to_host_find_copy(const struct syncer *syncer, struct cache *host, const char *key,
                          const char *uid);
/* The very object that `copy` is of, or NULL. */
json_t *to_host_original_of(const struct to_host *to_host, const json_t *copy);
