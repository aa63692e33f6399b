/* One planner for every kind whose spec goes down to the host and whose status comes back up. */
#pragma once

#include "sync/syncer.h"

struct admission_call;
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

struct to_host *to_host_start(struct syncer *syncer, struct to_host_kind kind);
/* The copy of this very object, or NULL. */
json_t *to_host_copy_of(const struct to_host *to_host, const json_t *original);
json_t *to_host_find_copy(const struct syncer *syncer, struct cache *host, const char *key,
                          const char *uid);
/* The very object that `copy` is of, or NULL. */
json_t *to_host_original_of(const struct to_host *to_host, const json_t *copy);
void to_host_plan_create(struct plan *plan, const struct translation *translation);
/* Copies the Secrets and ConfigMaps that `references` finds (see mounted.h), before their users.
 * It is given `down`. */
void to_host_add_references(struct to_host *to_host, cache_index_with_fn *references);

/* The first refusal stands. */
void translation_refuse(struct translation *translation, const char *field, const char *fmt, ...)
    PRINTF_LIKE(3, 4);
/* Gives the host's name to each name that `pattern` reaches in the copy. */
void translation_rename(struct translation *translation, const char *pattern);
/* Refuses unless the list `isolation.LIST` has `name` or "*". A NULL `name` is the host's default.
 */
void translation_check_class(struct translation *translation, const char *field, const char *name,
                             const char *list);
/* `claims` are from model/hostnames.h. Any other refusal stands before this one. */
void translation_check_hostnames(struct translation *translation, const json_t *claims);
/* Likewise for a custom resource, and for the references that its rules do not list. */
void translation_check_custom(struct translation *translation);
/* Tells the client what the host will not get. */
void translation_warn(const struct translation *translation, struct admission_call *call);
/* Refuses a field that is set, unless `isolation.SETTING` is true. */
void translation_check_unset(struct translation *translation, const char *field,
                             const char *setting);

/* The original with the status of its copy, whose messages are put in the tenant's names. */
json_t *translation_with_status(const struct translation *translation);
