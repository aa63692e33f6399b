/* Runs the tenant's DNS server. It outlasts the caches that feed it. */
#pragma once

#include "tenant/tenant.h"

/* Steps. The first comes after `network_save`, and reads the machine's resolv.conf. */
bool tenant_dns_prepare(struct tenant *tenant, struct err *err);
void tenant_dns_free(struct tenant *tenant);
/* While the workers run. Queries wait in the kernel until the table is first filled. */
bool tenant_dns_follow(struct tenant *tenant, struct err *err);
void tenant_dns_unfollow(struct tenant *tenant);

/* The address at which pods ask. It may be in scratch memory. */
const char *tenant_dns_ip(const struct tenant *tenant);
/* After a change of the configuration of a tenant that runs as a pod. */
void tenant_dns_reconfigure(struct tenant *tenant);
