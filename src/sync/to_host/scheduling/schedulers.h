/* Pods that a scheduler in the tenant places. Such a pod has no copy until it is bound, and the
 * host's scheduler then only judges whether it fits on that node. */
#pragma once

#include "sync/syncer.h"

bool schedulers_is_tenants(const json_t *config, const json_t *pod);
/* True while the pod waits for its scheduler. */
bool schedulers_plan_wait(struct plan *plan, const struct syncer *syncer, const json_t *pod);
/* Whether any pod waits so; and whether one that uses the claim at `key` does. */
bool schedulers_have_work(const struct syncer *syncer);
bool schedulers_need_claim(const struct syncer *syncer, const char *key);

/* Takes out of `copy` what has been settled in the tenant. */
void schedulers_translate(const struct syncer *syncer, json_t *copy, const json_t *pod);
