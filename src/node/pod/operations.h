/* The table of what a plan can do to a pod. */
#pragma once

#include "node/pod/job.h"

/* `step` names the operation in "do". */
void operations_plan(struct plan *plan, struct pod_scene *scene, const json_t *step);
/* Cancels the jobs and probes of a `struct pod_record`, and frees it. */
void operations_forget(void *record);
