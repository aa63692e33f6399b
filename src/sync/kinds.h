/* The kinds that are synced besides pods and Services (docs/reference/kinds.md). */
#pragma once

#include "sync/syncer.h"

/* Starts those of the following that --config leaves on. */
void kinds_start(struct syncer *syncer);

void claims_start(struct syncer *syncer);
void snapshots_start(struct syncer *syncer);
void ingresses_start(struct syncer *syncer);
void policies_start(struct syncer *syncer);
void budgets_start(struct syncer *syncer);
void routes_start(struct syncer *syncer);
void custom_start(struct syncer *syncer);
void imports_start(struct syncer *syncer);

/* These are always on. The last comes after every kind has started. */
void priority_classes_start(struct syncer *syncer);
void events_start(struct syncer *syncer);
void copy_limits_start(const struct syncer *syncer);

/* Marks the host pod `copy` with the directions in which the tenant's policies govern it. */
void policies_label_pod(const struct syncer *syncer, json_t *copy, const json_t *pod);
/* Whether this Service of the tenant's shows one of the host's, and so must not go down. */
bool imports_has_service(const struct syncer *syncer, const json_t *service);
