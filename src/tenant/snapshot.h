/* A tenant's state and keys in one archive. docs/reference/storage.md gives the format. */
#pragma once

#include "base/json.h"
#include "tenant/options.h"

#define SNAPSHOT_MANIFEST "manifest.json"
#define SNAPSHOT_PKI "pki/"
#define SNAPSHOT_STATE "state/"
/* In the data folder of a tenant that runs as a pod: the settings of its last start. */
#define SNAPSHOT_SETTINGS "settings.json"

enum {
    SNAPSHOT_FORMAT = 1
};

struct snapshot_summary {
    const char *name; /* the tenant's, in scratch memory */
    size_t keys;
    const json_t *manifest; /* from `snapshot_inspect` */
};

struct snapshot_request {
    const char *data_dir, *file;
    const char *etcd_servers;  /* NULL for those that it last used */
    const char *settings_path; /* NULL for SNAPSHOT_SETTINGS */
};

/* snapshot.c. The tenant may be serving. */
bool snapshot_take(const struct snapshot_request *request, struct snapshot_summary *summary,
                   struct err *err);
/* NULL if the file is missing or holds no JSON. */
json_t *snapshot_read_settings(const char *path);

/* Strings that were not given are NULL. */
struct restore_options {
    const char *file, *data_dir;
    const char *clone_name; /* makes it a clone */
    const char *host_namespace;
    const char *etcd_servers;
    struct etcd_options etcd;
    const json_t *config;
    bool overwrite; /* keys in etcd that are not this folder's */
};

/* restore.c. The tenant must be stopped. */
bool snapshot_restore(const struct restore_options *options, struct snapshot_summary *summary,
                      struct err *err);
/* Checks all of the file, and changes nothing. */
bool snapshot_inspect(const char *file, struct snapshot_summary *summary, struct err *err);
