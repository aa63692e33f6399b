/* The operations on a pod's sandboxes. */
#pragma once

#include "node/pod/job.h"

/* Each is a `perform` whose target is a `struct pod_scene`. */
bool operate_run_sandbox(void *target, const json_t *step, struct err *err);
bool operate_stop_sandbox(void *target, const json_t *step, struct err *err);
bool operate_remove_sandbox(void *target, const json_t *step, struct err *err);
