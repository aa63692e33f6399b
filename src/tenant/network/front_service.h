/* Finds or makes the host Service in front of this process, and learns the host's service ranges.
 * A restart only reads. */
#pragma once

#include "tenant/tenant.h"

/* A step, after `network_prepare`. Sets `service_ip`, and the network's ranges, which hold it. */
bool front_service_ensure(struct tenant *tenant, struct err *err);
