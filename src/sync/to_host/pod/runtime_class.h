/* A pod's RuntimeClass is the tenant's. Its copy gets the host's granted class with that handler.
 */
#pragma once

#include "sync/syncer.h"

/* Shows the granted classes in the tenant. After pods.h has started. */
void runtime_class_start(struct syncer *syncer);

/* Before a create: gives `copy` its class and its overhead. False if it has to wait. */
bool runtime_class_prepare(struct plan *plan, const struct syncer *syncer, json_t *copy,
                           const json_t *pod);
/* For admission: why a pod with this `spec` would never start, or NULL. */
const char *runtime_class_warning(const struct syncer *syncer, const json_t *spec);
