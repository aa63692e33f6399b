/* One of several processes that serve a tenant (docs/how-to/run-replicas.md). While its API server
 * is well it stands for the lead, and keeps itself among the members of
 * sync/to_host/service/members.h. */
#pragma once

#include "reconcile/reconciler.h"
#include "tenant/tenant.h"

/* Steps, in this order. `replica_stand` needs the API server; `replica_join` follows the opening
 * of the gate. `replica_leave` undoes both. */
bool replica_prepare(struct tenant *tenant, struct err *err);
void replica_free(struct tenant *tenant);
bool replica_stand(struct tenant *tenant, struct err *err);
bool replica_join(struct tenant *tenant, struct err *err);
void replica_leave(struct tenant *tenant);

/* Lets `executor` of a replica write only while it leads. After `replica_prepare`. It must
 * last until `replica_leave` is done, or be released. */
void replica_govern(struct tenant *tenant, struct executor *executor);
void replica_release(struct tenant *tenant, const struct executor *executor);
/* {leads, leader}, or NULL. */
json_t *replica_status(const struct tenant *tenant);
