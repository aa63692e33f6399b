/* The VolumeSnapshots that backups take of a tenant's claims on the host.
 *
 * A backup's manifest lists them under `volumes`, each as {snapshot, content, claim}: two names,
 * and as much of the host's claim as it takes to make that again. */
#pragma once

#include "contract/names.h"
#include "kube/session.h"

#define LABEL_BACKUP NAMES_DOMAIN "/backup"
/* Before the name of a backup's VolumeSnapshot, in that of one which a restore makes of its data.
 */
#define RESTORED_PREFIX "restored-"
/* On such a one: the name of the backup's content. */
#define ANNOTATION_CONTENT NAMES_DOMAIN "/content"

struct volume_source {
    struct session *session;
    const char *name, *namespace, *identity; /* the tenant's */
    const char *class;                       /* "" for the host's default */
};

/* The claims with data. Empty on a host without VolumeSnapshots. `uids` are those of the
 * state (store/contents.h). */
json_t *volume_snapshots_claims(const struct volume_source *source, const json_t *uids,
                                struct err *err);
/* Returns `volumes`. If a claim is missing there, `*problem` is set to tell of it. */
json_t *volume_snapshots_take(const struct volume_source *source, const json_t *claims,
                              const json_t *backup, const char **problem);
/* For a backup that did not reach the bucket. */
void volume_snapshots_discard(const struct volume_source *source, const json_t *claims,
                              const json_t *backup);
/* Lets their data outlast the host namespace, if the session may change contents. */
bool volume_snapshots_retain(const struct volume_source *source, const json_t *volumes,
                             struct err *err);

/* Deletes those whose backups have expired. `backups` is the listing of a folder. Their contents
 * go too, unless the session may not list those and they are not `required`. */
bool volume_snapshots_prune(struct session *session, const char *namespace, const json_t *backups,
                            bool required, struct err *err);
/* How many would go with the host namespace, as far as the session can tell. */
size_t volume_snapshots_unretained(struct session *session, const char *namespace);
