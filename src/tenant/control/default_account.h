/* A step that waits for the account `default`, so that a client's first pod is not refused. */
#pragma once

#include "tenant/tenant.h"

void default_account_await(struct tenant *tenant, tenant_done done);
void default_account_stop(struct tenant *tenant);
