/* The operations on a pod's containers. */
#pragma once

#include "node/pod/job.h"

/* Each is a `perform` whose target is a `struct pod_scene`. */
bool operate_start(void *target, const json_t *step, struct err *err);
bool operate_pre_stop(void *target, const json_t *step, struct err *err);
bool operate_stop(void *target, const json_t *step, struct err *err);
bool operate_resize(void *target, const json_t *step, struct err *err);
bool operate_remove(void *target, const json_t *step, struct err *err);
