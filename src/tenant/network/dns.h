/* Runs the tenant's DNS server. It outlasts the caches that feed it. */
#pragma once

#include "tenant/tenant.h"

/* Steps. The first comes after `network_save`, and reads the machine's resolv.conf. */
bool name_service_prepare(struct tenant *tenant, struct err *err);
void name_service_free(struct tenant *tenant);
/* While the workers run. Queries wait in the kernel until the table is first filled. */
bool name_service_follow(struct tenant *tenant, struct err *err);
void name_service_unfollow(struct tenant *tenant);

/* The address at which pods ask. It may be in scratch memory. */
const char *name_service_ip(const struct tenant *tenant);
