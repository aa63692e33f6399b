/* Runs `sublet backups --now` on the schedule of the configuration. That is a child process, so a
 * sleeping tenant neither wakes nor grows, and this process never reads the bucket's Secret. */
#pragma once

#include "tenant/tenant.h"

/* In the data folder, what the child is to do: {backup, host: {kubeconfig, context, server}}. The
 * first is that part of the configuration. */
#define BACKUP_ORDER "run/backup.json"
/* Held by whoever takes a backup. */
#define BACKUP_LOCK "run/backup.lock"
/* How backups to `url` have gone `since` they were turned on. It has the `error` of the last try,
 * and in milliseconds when one was last `tried`, when the bucket last had the tenant's state
 * (`stored`), when it had its volumes too (`good`), and the time of that backup (`newest`). */
#define BACKUP_RECORD "backup.json"

/* Steps. The first only checks, and the second comes between the publisher's two. */
bool backup_schedule_check(struct tenant *tenant, struct err *err);
bool backup_schedule_prepare(struct tenant *tenant, struct err *err);
bool backup_schedule_start(struct tenant *tenant, struct err *err);
void backup_schedule_stop(struct tenant *tenant);

/* Before and after the tenant's configuration is replaced. */
bool backup_schedule_accepts(const struct tenant *tenant, const json_t *config, struct err *err);
void backup_schedule_reconfigure(struct tenant *tenant);

/* Both take in a backup that was made by hand. The first gives {lastGood, next, error}, or NULL. */
json_t *backup_schedule_status(struct tenant *tenant);
void backup_schedule_measure(struct tenant *tenant);
