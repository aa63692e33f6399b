/* Gateway API's routes, for the host's Gateways to serve (docs/reference/kinds.md#routes). */
#pragma once

#include "sync/syncer.h"

/* The host's caches of the routes that are synced. In scratch memory, and ending with NULL. */
struct cache **routes_on_host(const struct syncer *syncer);
