/* A tenant's state and keys in one archive. docs/reference/storage.md gives the format. */
#pragma once

#include "base/buf.h"
#include "store/contents.h"
#include "tenant/state/datadir.h"

#define SNAPSHOT_MANIFEST "manifest.json"
#define SNAPSHOT_PKI "pki/"
#define SNAPSHOT_STATE "state/"
/* In the data folder of a tenant that runs as a pod: the settings of its last start. */
#define SNAPSHOT_SETTINGS "settings.json"
/* Likewise the image of that start. 0.1.0, which erases claims that it does not know, writes none.
 */
#define SNAPSHOT_IMAGE "image"
/* Also there, from the snapshot before an upgrade, or a restore, until a release has served. No
 * start replaces that snapshot meanwhile. */
#define SNAPSHOT_UPGRADING "upgrading"

enum {
    SNAPSHOT_FORMAT = 1,
    SNAPSHOT_MAX_KEY_FILE_SIZE = 1 << 20,
};

/* In scratch memory. */
struct snapshot_summary {
    const char *name; /* the tenant's */
    struct contents contents;
    int64_t size; /* of the archive */
    /* From `snapshot_inspect`: */
    const json_t *manifest;
    json_t *key_files; /* in base64, by their names under SNAPSHOT_PKI */
};

struct snapshot_request {
    const char *data_dir;
    const char *file;          /* NULL writes nothing, and still gives the summary */
    const char *etcd_servers;  /* NULL for those that it last used */
    const char *settings_path; /* NULL for SNAPSHOT_SETTINGS */
};

/* snapshot.c. The tenant may be serving. */
bool snapshot_take(const struct snapshot_request *request, struct snapshot_summary *summary,
                   struct err *err);

/* Whether the image of these settings is the one in SNAPSHOT_IMAGE. */
bool snapshot_image_keeps_data(const struct datadir *dir, const json_t *settings);

struct snapshot_source {
    const struct datadir *dir;
    const json_t *storage;
    const char *settings_path; /* NULL for SNAPSHOT_SETTINGS */
    const json_t *key_files;   /* NULL for the folder's */
};

/* Like `snapshot_take`. The error is ERR_NOT_FOUND if the store holds nothing. */
bool snapshot_write(const struct snapshot_source *source, const char *file,
                    struct snapshot_summary *summary, struct err *err);
/* Keeps the next start from replacing the snapshot from before the last upgrade, whichever release
 * it runs. */
bool snapshot_keep_way_back(const char *data_dir, struct err *err);
/* Adds the members of `fields` to the manifest of a sound snapshot. */
bool snapshot_annotate(const char *file, const json_t *fields, struct err *err);

/* snapshot_inspect.c. Checks all of the file, and changes nothing. */
bool snapshot_inspect(const char *file, struct snapshot_summary *summary, struct err *err);
/* Likewise for one that `bundle_open` has opened. */
bool snapshot_inspect_bundle(int bundle, struct snapshot_summary *summary, struct err *err);
/* Refuses one that `serve` could not start from. */
bool snapshot_check_servable(const struct snapshot_summary *summary, bool as_clone,
                             struct err *err);
/* The member's entries in scratch memory, or NULL if it has none. */
Snapshot__Page *snapshot_page(const char *name, const struct buf *content);
