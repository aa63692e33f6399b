/* Makes the host's claims of a backup again, from its VolumeSnapshots. They bear the marks of
 * copies, so the tenant adopts them when it starts. A claim that the host still has is left alone.
 */
#pragma once

#include "backup/restore_host.h"

/* The caller fills in the first five fields. */
struct volume_restore {
    struct session *session;
    const char *name, *namespace; /* of the tenant that is restored */
    const struct snapshot_summary *snapshot;
    bool is_clone;

    json_t *steps; /* each {claim}, with {content, snapshot} if those are to be made first */
};

/* Changes nothing, and adds to `report` what will happen. */
bool volume_restore_plan(struct volume_restore *restore, struct restore_report *report,
                         struct err *err);
/* After a failure it can be planned and run again. It does nothing without a plan. */
bool volume_restore_run(const struct volume_restore *restore, struct err *err);
