/* Renews a tenant's certificates before they expire. */
#pragma once

#include "tenant/tenant.h"

/* Steps. */
bool cert_renewal_start(struct tenant *tenant, struct err *err);
void cert_renewal_stop(struct tenant *tenant);

/* While it is, a thread reads the configuration. */
bool cert_renewal_is_running(const struct tenant *tenant);
/* After a change of the names in the configuration, while it is not running. */
void cert_renewal_hasten(struct tenant *tenant);
