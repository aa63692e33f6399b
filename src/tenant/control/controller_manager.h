/* Upstream's kube-controller-manager, for --controllers=upstream. With any other, no-ops. */
#pragma once

#include "tenant/tenant.h"

/* Done once pods can be created in the namespace `default`. */
bool controller_manager_prepare(struct tenant *tenant, struct err *err);
void controller_manager_free(struct tenant *tenant);
void controller_manager_start(struct tenant *tenant, tenant_done done);
void controller_manager_stop(struct tenant *tenant, tenant_done done);
