/* Renews a tenant's certificates before they expire. */
#pragma once

#include "tenant/tenant.h"

/* Steps. */
bool cert_renewal_start(struct tenant *tenant, struct err *err);
void cert_renewal_stop(struct tenant *tenant);
