/* Plans for a tenant whose objects are in place (lifecycle.h): how far its pods have come. */
#pragma once

#include "admin/lifecycle.h"

#define PROGRESS_NO_CLASS "StorageClassNotFound"

/* Done once each pod of the StatefulSet's present template is ready. */
void *progress_plan(struct host_survey *survey, const void *lifecycle);
/* Done once the pod OWN_HOLDER is ready. */
void *progress_plan_holder(struct host_survey *survey, const void *lifecycle);
