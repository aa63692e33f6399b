/* Services and their endpoints. Addresses and node ports are the host's
 * (docs/reference/networking.md). */
#pragma once

#include "model/own_services.h"
#include "sync/syncer.h"

void services_start(struct syncer *syncer);
