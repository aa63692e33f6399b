/* Carries snapshots to and from a tenant's volume, by running sublet there: in the tenant's pod if
 * that is ready, and otherwise in a pod made for the purpose. */
#pragma once

#include "admin/tenant_lookup.h"
#include "cli/session_flags.h"

#define BACK_FLAG(flag)                                                                            \
    {                                                                                              \
        "back", "N", "With --" flag ": before the last N restores (default: 1)"                    \
    }

/* One of the snapshots that a tenant keeps. Zeroed, it means none of them. */
struct kept_snapshot {
    bool before_upgrade;
    int64_t restores_back;
};

/* From --before-upgrade, the flag named `before_restore`, and BACK_FLAG. */
bool transfer_read_kept(const struct args *args, const char *before_restore,
                        struct kept_snapshot *kept, struct err *err);
bool transfer_is_kept(struct kept_snapshot kept);

/* That one, or else a new one. `file` appears whole or not at all. */
bool transfer_download(struct session *session, const struct tenant_lookup *found,
                       struct kept_snapshot kept, const char *file, struct err *err);
/* The tenant restores it when it next starts. */
bool transfer_upload(struct session *session, const struct tenant_lookup *found, const char *file,
                     struct err *err);
/* Whether a tenant that serves has a snapshot of what the last restore replaced. */
bool transfer_can_undo(struct session *session, const struct tenant_lookup *found);
/* Refuses settings with another release, if the tenant serves and has no room for the snapshot that
 * it would take first. */
bool transfer_check_upgrade(struct session *session, const struct tenant_lookup *found,
                            const json_t *settings, struct err *err);
