/* What other controllers know about Jobs. */
#pragma once

#include "reconcile/plan.h"

/* Keeps a pod until its Job has counted it. */
#define JOB_TRACKING "batch.kubernetes.io/job-tracking"

/* "Complete", "Failed", or NULL while it runs. */
const char *job_outcome(const json_t *job);
/* Whether `spec.managedBy` names another controller. */
bool job_is_foreign(const json_t *job);

/* Of a pod's `metadata`, as bytes. */
bool job_tracks(struct span metadata);
/* Plans to take JOB_TRACKING off a pod, as the `nth` of those that go at once. */
void job_untrack(struct plan *plan, struct cache *pods, const char *key, size_t nth, bool optional);
