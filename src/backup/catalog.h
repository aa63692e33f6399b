/* The backups in a bucket. Each is one object, whose name says all that a listing needs, so there
 * is no index that could disagree with them. The names are a stored format
 * (docs/reference/backups.md).
 *
 * A backup here is {url, size, time, tenantUID, digest, contents, encrypted}. */
#pragma once

#include "backup/s3.h"

/* Values of `contents`. */
#define CONTENTS_STATE "state"
#define CONTENTS_VOLUMES "volumes"
#define CONTENTS_PARTIAL "partial" /* some volume is missing */

/* Of the names of backups' VolumeSnapshots. */
#define BACKUP_PREFIX "backup-"

enum {
    CATALOG_DIGEST_LEN = 12
};

/* A tenant's folder under `url`, with a final slash. */
const char *catalog_folder(const char *url, const char *namespace, const char *name);
/* `identity` is the UID of the tenant's kube-system namespace. */
json_t *catalog_entry(const char *folder, int64_t time, const char *identity, const char *digest,
                      const char *contents, bool encrypted);
/* NULL for an object that is no backup. */
json_t *catalog_parse(const char *url);

/* All below `url`, oldest first. */
json_t *catalog_list(const struct s3_access *access, const char *url, struct err *err);
/* Those that are in the folder of `backup`, and of the same tenant rather than a namesake. */
json_t *catalog_series(const json_t *backups, const json_t *backup);
/* Those of a series that are neither among the newest `keep`, nor from after `since`. A partial
 * backup never takes the place of a whole one. */
json_t *catalog_expired(const json_t *series, int64_t keep, int64_t since);
/* Why the next backup of a series must count as partial, or NULL. `lost_claim` may be NULL. */
const char *catalog_shortfall(const json_t *series, const char *lost_claim);
/* The newest whole one, if all are of one series. `url` is where they were listed. */
const json_t *catalog_newest(const json_t *backups, const char *url, struct err *err);

/* The name of the VolumeSnapshot that a backup takes of the host's claim. */
const char *catalog_snapshot_name(const json_t *backup, const char *claim);
/* Whether that name is of a series among `backups`, which has moved on and lacks its backup. */
bool catalog_snapshot_is_expired(const json_t *backups, const char *name);
