/* What happens to the state of a tenant that runs as a pod between one start and the next, while
 * nothing else can write to it: a restore that was asked for, a move to etcd, and a snapshot before
 * an upgrade. */
#pragma once

#include "tenant/state/snapshot.h"
#include "tenant/tenant.h"

/* Keeps a snapshot for the next start, if all of it is sound and there is room to restore it. */
bool migrate_stage(const char *data_dir, const char *file, struct err *err);
/* The path of the snapshot from before the last upgrade. `settings_path`, which may be NULL, has
 * what the tenant is meant to run now. */
const char *migrate_last_snapshot(const char *data_dir, const char *settings_path, struct err *err);
/* Gives the state before the last `back` restores, of which one may still wait for the next start.
 * `file` may be NULL. */
bool migrate_copy_replaced(const char *data_dir, int64_t back, const char *file,
                           struct snapshot_summary *summary, struct err *err);

/* Steps of run.c, which do nothing without --settings. Before the folder is opened: */
bool migrate_restore(struct tenant *tenant, struct err *err);
/* Once the programs are known, and before the store is opened: */
bool migrate_snapshot(struct tenant *tenant, struct err *err);
/* Once the API server has served: */
bool migrate_record(struct tenant *tenant, struct err *err);
/* After that step, for settings that come without a restart. */
bool migrate_record_settings(const struct tenant *tenant, const json_t *settings, struct err *err);
