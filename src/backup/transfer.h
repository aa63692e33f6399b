/* Carries snapshots to and from a tenant's volume, by running sublet there: in the tenant's pod if
 * that is ready, and otherwise in a pod made for the purpose. */
#pragma once

#include "admin/tenant_lookup.h"
#include "backup/exec.h"

/* One of the snapshots that a tenant keeps. Zeroed, it means none of them. */
struct kept_snapshot {
    bool before_upgrade;
    int64_t restores_back;
};

bool transfer_is_kept(struct kept_snapshot kept);

/* Fills in where `exec` runs, and runs it. `own_pod` may be NULL. */
bool transfer_run(struct session *session, const struct tenant_lookup *found, const json_t *own_pod,
                  struct exec exec, struct err *err);

/* That one, or else a new one. `file` appears whole or not at all. */
bool transfer_download(struct session *session, const struct tenant_lookup *found,
                       struct kept_snapshot kept, const char *file, struct err *err);
/* The tenant restores it when it next starts. */
bool transfer_upload(struct session *session, const struct tenant_lookup *found, const char *file,
                     struct err *err);
/* Whether a tenant that serves has a snapshot of what the last restore replaced. */
bool transfer_can_undo(struct session *session, const struct tenant_lookup *found);
/* Whether both settings name the same images. A change of those takes a snapshot. */
bool transfer_is_same_release(const json_t *a, const json_t *b);
/* Refuses settings with another release, if the tenant serves and has no room for the snapshot that
 * it would take first. */
bool transfer_check_upgrade(struct session *session, const struct tenant_lookup *found,
                            const json_t *settings, struct err *err);
