/* PodDisruptionBudgets hold back the host's evictions, within isolation.drains. */
#pragma once

#include "sync/to_host/generic.h"

/* The spec that the host is to have for one of the tenant's budgets. */
json_t *budget_to_host(const struct syncer *syncer, const json_t *budget, bool *is_loosened);

/* Whether a sleeping tenant must wake for this change of a host's Node. */
bool budgets_mind_node(const struct cluster *host, struct cache_event *event);

/* budget_size.c: how many pods a budget covers once its workloads are whole, which a count of the
 * pods would miss between an eviction and the replacement. 0 if a pod's controller is of a kind
 * that does not say. */
int64_t budget_size(const struct syncer *syncer, const json_t *budget);
/* Watches what that reads. */
void budget_size_watch(const struct syncer *syncer, struct reconciler *reconciler,
                       trigger_fn *trigger);

/* budget_expiry.c: for how long budgets have held each pod. It sets `syncer->budget_expiry`. */
void budget_expiry_start(const struct to_host *budgets);
/* Whether the host has the ConfigMap that keeps those times across a restart. */
bool budget_expiry_has_record(const struct cluster *host);
/* False until the first count, which then queues every budget. */
bool budget_expiry_is_known(const struct budget_expiry *expiry);
/* Whether the tenant's budget at `key` holds a pod beyond isolation.drains.maxHold. */
bool budget_has_expired(const struct budget_expiry *expiry, const char *key);
