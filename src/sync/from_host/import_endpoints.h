/* A shown Service that is headless has no address for the host's network to deliver to, so its
 * EndpointSlices are shown too, and DNS answers from them. */
#pragma once

#include "sync/from_host/mirror.h"

struct import_endpoints;

/* With no Service added it only removes what an earlier configuration showed. */
struct import_endpoints *import_endpoints_start(struct syncer *syncer);
/* `on_host` is the cache that holds that Service. */
void import_endpoints_add(struct import_endpoints *self, struct mirror_source service,
                          struct cache *on_host);
