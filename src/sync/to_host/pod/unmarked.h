/* Copies of pods that have lost their marks (sync/marks.h). */
#pragma once

#include "sync/syncer.h"

/* Like `marks_fit`, with what a pod's status tells. */
bool pod_fits_unmarked(const json_t *copy, const json_t *pod);
/* Ends those whose pod is gone. They name no pod, so the pods' own planner never meets them. */
void pod_unmarked_start(struct syncer *syncer);
