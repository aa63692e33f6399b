/* Which of the host's service addresses the tenant's API server will take. */
#pragma once

#include "sync/syncer.h"

#define RANGES_KEY "ranges"

extern const struct resource RES_SERVICE_CIDRS;

/* Gives the tenant a ServiceCIDR for each range of the host that it lacks, if it has that kind. */
void ranges_start(struct syncer *syncer);
bool ranges_are_in_place(const struct syncer *syncer);

/* Makes a reconciler wait until the next two can be used. */
void ranges_need(struct reconciler *reconciler, const struct syncer *syncer);
bool ranges_admit(const struct syncer *syncer, const json_t *service);
/* Gives `service` an address that both sides have in range, and that depends only on `salt`. */
void ranges_pick(const struct syncer *syncer, json_t *service, const char *salt);
