/* The host Service in front of sublet, which gives pods their API and DNS address, and the tenant's
 * Service `kubernetes`, which has that same address. */
#pragma once

#include "sync/syncer.h"

void front_start(struct syncer *syncer);
/* Whether both sides hold what pods and clients expect to find. */
bool front_is_in_place(const struct syncer *syncer);

/* For start-up, which makes it before there is a syncer. `ip` may be NULL. */
json_t *front_host_service(const char *tenant, const char *host_namespace, const char *ip,
                           const struct host_network *network);
/* The tenant's, as it should be. */
json_t *front_api_service(const struct syncer *syncer);

/* The host's EndpointSlices that sublet made. */
struct cache *front_host_slices(const struct syncer *syncer);
struct cache *front_slices_of(struct cluster *host);

/* Where the tenant has a DNS pod, this EndpointSlice leads queries to `pods`, which own it. */
json_t *front_dns_slice(const char *tenant, const char *host_namespace, const json_t *pods);
const char *front_dns_slice_key(const char *tenant, const char *host_namespace);
