/* A tenant's whole state in either store, read or replaced a page at a time. These calls wait, and
 * those for etcd run the loop: they are for commands, not for a tenant that is serving. */
#pragma once

#include "base/err.h"
#include "store/keys.h"
#include "store/snapshot.pb-c.h"

enum {
    STATE_PAGE_KEYS = 64
};

struct state {
    const struct state_ops *ops;
    int64_t revision; /* when it was opened; every read is as of then */
};

struct state_ops {
    /* The first keys of the range, in scratch memory. */
    Snapshot__Page *(*read)(struct state *state, struct key_range range, struct err *err);
    /* Removes the range, and moves on to a revision of at least `revision` where it can. */
    bool (*reset)(struct state *state, struct key_range range, int64_t revision, struct err *err);
    bool (*write)(struct state *state, const Snapshot__Page *page, struct err *err);
    void (*close)(struct state *state);
};

struct etcd_access {
    const char *servers;                        /* comma-separated URLs */
    const char *ca_file, *cert_file, *key_file; /* or NULL */
    const char *prefix;                         /* etcd may let this client read nothing else */
};

/* Any may be serving meanwhile, if it is only read. Only an empty file can be reset. */
struct state *state_open_file(const char *path, struct err *err);
struct state *state_open_etcd(const struct etcd_access *access, struct err *err);
/* Takes NULL. */
void state_close(struct state *state);

/* All in scratch memory. */
struct key_range state_keys_under(const char *prefix);
/* Its entries have no expiry yet. */
NEVER_NULL Snapshot__Page *state_page(Etcd__KeyValue **kvs, size_t len);
