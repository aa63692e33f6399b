/* The table of what a plan can do to a pod. */
#pragma once

#include "node/pod/job.h"

/* `step` names the operation in "do". */
void operations_plan(struct plan *plan, struct pod_context *context, const json_t *step);
/* Cancels the jobs and probes of a `struct pod_record`, and frees it. */
void operations_forget(void *record);

/* Those that start a job: in container/jobs.c, container/pull_job.c and sandbox_jobs.c. */
typedef void operate_fn(const struct pod_context *context, const json_t *step);
operate_fn operate_start, operate_pre_stop, operate_stop, operate_resize, operate_remove;
operate_fn operate_pull;
operate_fn operate_run_sandbox, operate_stop_sandbox, operate_remove_sandbox;
