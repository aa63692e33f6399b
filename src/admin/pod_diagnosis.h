/* Why a tenant's own pod does not come up. The words stay the same while the cause does. */
#pragma once

#include "base/json.h"

#define DIAGNOSIS_IMAGE "ImageUnavailable"
#define DIAGNOSIS_MEMORY "OutOfMemory"
#define DIAGNOSIS_PLACEMENT "Unschedulable"

struct pod_diagnosis {
    const char *reason, *message; /* NULL if nothing is wrong */
    bool is_lasting;              /* someone must act */
};

struct pod_diagnosis diagnosis_of_container(const json_t *pod, const json_t *status);
/* `pod` may be NULL. */
struct pod_diagnosis diagnosis_of_pod(const json_t *pod);
