/* A tenant's state and keys in one archive. docs/storage.md gives the format. */
#pragma once

#include "base/json.h"

#define SNAPSHOT_MANIFEST "manifest.json"
#define SNAPSHOT_PKI "pki/"
#define SNAPSHOT_STATE "state/"

enum {
    SNAPSHOT_FORMAT = 1
};

struct snapshot_summary {
    const char *name; /* the tenant's, in scratch memory */
    size_t keys;
};

/* snapshot.c. The tenant may be serving. `etcd_servers` is NULL for those that it last used. */
bool snapshot_take(const char *data_dir, const char *etcd_servers, const char *file,
                   struct snapshot_summary *summary, struct err *err);

/* Strings that were not given are NULL. */
struct restore_options {
    const char *file, *data_dir;
    const char *clone_name; /* makes it a clone */
    const char *host_namespace;
    const char *etcd_servers;
    const json_t *config;
    bool overwrite; /* keys in etcd that are not this folder's */
};

/* restore.c. The tenant must be stopped. */
bool snapshot_restore(const struct restore_options *options, struct snapshot_summary *summary,
                      struct err *err);
