/* The planners that share the pods' records. Their context is the node. */
#pragma once

#include "node/pod/pods.h"

/* admit.c. It has one key. */
void admit_plan(struct plan *plan, void *context, const char *key);
/* The pod fails for this {reason, message}. */
void admit_reject(struct pod_record *record, const json_t *objection);

/* worker.c, by UID. */
void worker_plan(struct plan *plan, void *context, const char *uid);

/* report.c. By UID: writes a pod's status, and ends its deletion once nothing is left of it. */
void report_plan(struct plan *plan, void *context, const char *uid);
/* By a pod's key: keeps the mirror of the static pod with that name, and removes any other. */
void report_plan_mirror(struct plan *plan, void *context, const char *key);
