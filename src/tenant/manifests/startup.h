/* A tenant's manifests: they hold its first readiness back, and the host is told how they fare. */
#pragma once

#include "tenant/tenant.h"

/* With each new executor of the workers. */
void startup_manifests_apply(struct tenant *tenant);
/* A step. It follows the opening of the gate, since a webhook among them needs the API. */
bool startup_manifests_await(struct tenant *tenant, struct err *err);
bool startup_manifests_are_awaited(const struct tenant *tenant);
