/* When each kind last changed in the store, in all and in each namespace, and the Leases as they
 * were last written. A kind is known by its plural alone, so two that share one seem to change
 * together. What is not known counts as changed. */
#pragma once

#include "base/map.h"
#include "gate/lease_log.h"

struct db_history;

struct changes {
    char *prefix;
    int64_t revision; /* the store's */
    /* Nothing is known of changes up to this revision, which was made by this time. */
    int64_t horizon, horizon_at;
    unsigned run; /* counts the API server's stops */
    struct map scopes, leases;
    struct lease_log lease_log;
};

/* `namespace` is NULL for all. */
struct scope {
    const char *plural, *namespace;
};

/* `prefix` is the API server's --etcd-prefix. Times are monotonic. */
void changes_start(struct changes *changes, const char *prefix, int64_t revision);
void changes_free(struct changes *changes);
/* Takes a commit that ended at `revision`. False if it only wrote Leases. */
bool changes_take(struct changes *changes, const struct db_history *history, int64_t revision,
                  int64_t now);
/* The next API server will know no revision from before its start. */
void changes_end_run(struct changes *changes);

int64_t changes_last_time(const struct changes *changes, struct scope scope);
/* The newest revision up to which the scope is known to be as it was at `revision`. */
int64_t changes_same_until(const struct changes *changes, struct scope scope, int64_t revision);
/* Whether it is still as it was then. */
bool changes_none_since(const struct changes *changes, struct scope scope, int64_t revision);

/* Its key in the store, in scratch memory. */
const char *changes_lease_key(const struct changes *changes, const char *namespace,
                              const char *name);
/* Lent until the next commit. Empty if it is not known. */
struct lease changes_lease(const struct changes *changes, const char *key);
