/* Shows the Gateways of isolation.gateways in the tenant, under the names that the host has. */
#pragma once

#include "sync/syncer.h"

void gateways_start(struct syncer *syncer);
/* Whether the tenant made a Gateway of its own at `key`. */
bool gateways_is_tenants(const struct syncer *syncer, const char *key);
