/* `restore` for a tenant that runs as a pod. */
#pragma once

#include "backup/transfer.h"
#include "backup/volume_restore.h"
#include "spec/settle.h"

/* The caller fills in the first six fields. */
struct pod_restore {
    const char *file; /* or NULL for `kept` */
    struct kept_snapshot kept;
    bool is_clone, without_volumes;
    struct settings_choice choice;
    struct session session;

    struct tenant_lookup found;
    struct snapshot_summary snapshot;
    struct restore_report report;
    struct volume_restore volumes;
};

bool restore_pod(struct pod_restore *restore, const char *name, struct err *err);
