/* Compares a snapshot with what the host has of its tenant. */
#pragma once

#include "kube/session.h"
#include "tenant/state/snapshot.h"

/* Lines of text, in scratch memory. */
struct restore_report {
    json_t *kept; /* data that the snapshot does not know */
    json_t *lost; /* claims of the snapshot whose data is gone */
    /* The claims of a backup: filled from it, still on the host, and neither. */
    json_t *restored, *unchanged, *without_snapshot;
};

/* Changes nothing, and refuses a snapshot with which the tenant would not start. `config` is
 * serve's. What the session may not read goes unchecked. */
bool restore_host_check(struct session *session, const char *namespace, const json_t *config,
                        const struct snapshot_summary *snapshot, struct restore_report *report,
                        struct err *err);
/* Without the host: from the `uids` of the replaced state, which may be NULL. */
struct restore_report restore_host_infer(const json_t *config, const json_t *replaced_uids,
                                         const struct snapshot_summary *snapshot);
void restore_host_print(const struct restore_report *report);
