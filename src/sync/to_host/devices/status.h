/* Shows on a ResourceClaim what the host has allocated, and for which of the tenant's pods. */
#pragma once

#include "sync/to_host/kind.h"

/* A `reflect` for kind.h. */
void device_status_plan(struct plan *plan, const struct to_host *to_host,
                        const struct translation *translation);
