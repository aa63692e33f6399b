/* Why a tenant's own pod does not come up. The words stay the same while the cause does. */
#pragma once

#include "base/json.h"

#define TROUBLE_IMAGE "ImageUnavailable"
#define TROUBLE_MEMORY "OutOfMemory"
#define TROUBLE_PLACEMENT "Unschedulable"

struct trouble {
    const char *reason, *message; /* NULL if there is no trouble */
    bool is_lasting;              /* someone must act */
};

struct trouble diagnosis_of_container(const json_t *pod, const json_t *status);
/* `pod` may be NULL. */
struct trouble diagnosis_of_pod(const json_t *pod);
