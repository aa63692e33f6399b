/* Stops a tenant's workloads when nobody uses it, and starts them again for a person's request
 * (docs/reference/sleep.md). */
#pragma once

#include "tenant/tenant.h"

/* Steps. The first comes before the workers start, and the second after `sleep_start`. */
bool hibernation_prepare(struct tenant *tenant, struct err *err);
bool hibernation_start(struct tenant *tenant, struct err *err);
void hibernation_stop(struct tenant *tenant);

void hibernation_reconfigure(struct tenant *tenant);
