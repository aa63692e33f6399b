#pragma once

#include "sync/syncer.h"

/* Makes the pod's copy, after everything that it mounts. */
void pod_plan_create(struct plan *plan, const struct syncer *syncer, const json_t *pod);
