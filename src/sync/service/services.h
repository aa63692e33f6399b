/* Services and their endpoints. Addresses and node ports are the host's (docs/networking.md). */
#pragma once

#include "sync/syncer.h"

#define API_SERVICE "default/kubernetes"

void services_start(struct syncer *syncer);
