/* Upstream's kube-controller-manager, for --controllers=upstream. With any other, no-ops. */
#pragma once

#include "tenant/tenant.h"

/* Done once pods can be created in the namespace `default`. */
void controller_manager_start(struct tenant *tenant, tenant_done done);
void controller_manager_stop(struct tenant *tenant, tenant_done done);
