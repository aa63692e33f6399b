/* Lists the steps that start and stop a tenant's parts, none of which includes this. */
#pragma once

#include "base/err.h"
#include "tenant/options.h"

/* Serves until SIGTERM or SIGINT, or returns false with the reason why it cannot. */
bool tenant_run(const struct tenant_options *options, struct err *err);
