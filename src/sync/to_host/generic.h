/* One planner for every kind whose spec goes down to the host and whose status comes back up. */
#pragma once

#include "sync/syncer.h"

struct admission_call;
struct down;

/* An object on its way to the host. */
struct passage {
    const struct syncer *syncer;
    const struct down_kind *kind;
    const json_t *original;
    const json_t *stored; /* its copy as the host has it, or NULL */
    json_t *copy;         /* starts with the metadata and the original's spec */

    /* A translator may set these. */
    const char *owned;       /* the paths of `copy` that are the tenant's; "spec" at first */
    const char *field, *why; /* see `passage_refuse` */
    const char *notice;      /* what the host does differently, for one Event */
    bool lacks_grant;        /* that refusal is only a warning at admission */
    bool withdrawn;          /* that refusal removes even a precious copy */
    bool stays;              /* it is not meant for the host */
    bool waits;              /* leave the host as it is for now */
    bool lags;               /* set by the planner: the host has refused the newest spec */

    const struct down *down;
};

struct down_kind {
    const struct resource *resource;
    /* Pure. It also judges requests at admission, where there is no `stored`. */
    void (*translate)(struct passage *passage);
    /* Brings up what the host says in `stored`. May be NULL. */
    void (*reflect)(struct plan *plan, const struct down *down, const struct passage *passage);
    /* Its copy may hold data, so only a deletion that was seen deletes it (deletion.h). */
    bool precious;
    /* For kinds that bind to storage. An original that was bound, and has no copy, gets no empty
     * one: it gets the status that `lost` returns. */
    bool (*was_bound)(const struct syncer *syncer, const json_t *original);
    json_t *(*lost)(const json_t *original);
    const char *hook;    /* the name of its admission hook, or NULL if it has no rules */
    const json_t *rules; /* for the translator */
    /* In place of `down_plan_create`, which it calls if the copy can be made yet. May be NULL. */
    void (*create)(struct plan *plan, const struct passage *passage);
};

struct down {
    struct syncer *syncer;
    struct down_kind kind;
    struct pair pair;
    struct reconciler *reconciler;
    struct stand_ins *stand_ins; /* or NULL */
    struct map departed;         /* key -> the UID that was seen being deleted there */
    cache_index_with_fn *references;
};

struct down *down_start(struct syncer *syncer, struct down_kind kind);
/* The copy of this very object, or NULL. */
json_t *down_copy_of(const struct down *down, const json_t *original);
json_t *down_find_copy(const struct syncer *syncer, struct cache *host, const char *key,
                       const char *uid);
/* The very object that `copy` is of, or NULL. */
json_t *down_original_of(const struct down *down, const json_t *copy);
void down_plan_create(struct plan *plan, const struct passage *passage);
/* Copies the Secrets and ConfigMaps that `references` finds (see mounted.h), before their users.
 * It is given `down`. */
void down_add_references(struct down *down, cache_index_with_fn *references);

/* The first refusal stands. */
void passage_refuse(struct passage *passage, const char *field, const char *fmt, ...)
    PRINTF_LIKE(3, 4);
/* Gives the host's name to each name that `pattern` reaches in the copy. */
void passage_rename(struct passage *passage, const char *pattern);
/* Refuses unless the list `isolation.LIST` has `name` or "*". A NULL `name` is the host's default.
 */
void passage_check_class(struct passage *passage, const char *field, const char *name,
                         const char *list);
/* `claims` are from model/hostnames.h. Any other refusal stands before this one. */
void passage_check_hostnames(struct passage *passage, const json_t *claims);
/* Likewise for a custom resource, and for the references that its rules do not list. */
void passage_check_custom(struct passage *passage);
/* Tells the client what the host will not get. */
void passage_warn(const struct passage *passage, struct admission_call *call);
/* Refuses a field that is set, unless `isolation.SETTING` is true. */
void passage_check_unset(struct passage *passage, const char *field, const char *setting);

/* The original with the status of its copy, whose messages are put in the tenant's names. */
json_t *passage_with_status(const struct passage *passage);
