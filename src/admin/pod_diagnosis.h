/* Why a tenant's own pod does not come up. */
#pragma once

#include "admin/lifecycle.h"

#define DIAGNOSIS_IMAGE "ImageUnavailable"
#define DIAGNOSIS_MEMORY "OutOfMemory"
#define DIAGNOSIS_PLACEMENT "Unschedulable"

/* `pod` may be NULL. */
struct diagnosis diagnosis_of_pod(const json_t *pod);
