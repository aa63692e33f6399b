/* `restore` for a tenant that runs as a pod. */
#pragma once

#include "backup/restore_host.h"
#include "backup/transfer.h"
#include "spec/settle.h"

/* The caller fills in the first five fields. */
struct pod_restore {
    const char *file; /* or NULL for `kept` */
    struct kept_snapshot kept;
    bool is_clone;
    struct settings_choice choice;
    struct session session;

    struct tenant_lookup found;
    struct snapshot_summary snapshot;
    struct restore_report report;
};

bool restore_pod(struct pod_restore *restore, const char *name, struct err *err);
