/* The operation that gets a container's image. */
#pragma once

#include "node/pod/job.h"

/* A `perform` whose target is a `struct pod_scene`. */
bool operate_pull(void *target, const json_t *step, struct err *err);
