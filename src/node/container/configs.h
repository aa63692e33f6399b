/* From a pod's spec to the runtime's SandboxConfig and ContainerConfig. */
#pragma once

#include "node/container/setup.h"
#include "node/pod/job.h"

/* NULL if the pod cannot have one. */
json_t *config_of_sandbox(const struct pod_context *context, int64_t attempt, struct err *err);
/* `step` is the "start" step, and `image` the note on its image. NULL if it may not run. */
json_t *config_of_container(const struct pod_context *context, const json_t *step,
                            const json_t *image, const struct container_setup *setup,
                            struct err *err);
/* Its Resources. */
json_t *config_of_resources(const struct pod_context *context, const json_t *container);
