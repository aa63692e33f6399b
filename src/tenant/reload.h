/* Applies new settings to a tenant that runs as a pod, while its API server and its clients'
 * connections go on (docs/internals/pod.md). */
#pragma once

#include "tenant/tenant.h"

/* A step, before the workers start: the mounted settings may be a minute behind. */
bool reload_start(struct tenant *tenant, struct err *err);
void reload_stop(struct tenant *tenant);
