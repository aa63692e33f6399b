/* The controllers that keep a cluster in order. */
#pragma once

#include "controllers/lib/all_caches.h"

void endpoints_start(const struct controllers *controllers);
void endpoint_slices_start(const struct controllers *controllers);
void endpoint_mirror_start(const struct controllers *controllers);
void ephemeral_volume_start(const struct controllers *controllers);
void pod_gc_start(const struct controllers *controllers);
void role_aggregation_start(const struct controllers *controllers);
void signing_request_start(const struct controllers *controllers);
void token_secret_start(const struct controllers *controllers);
void root_ca_start(const struct controllers *controllers);
void service_account_start(const struct controllers *controllers);

/* These deal with kinds that only discovery can name. */
void garbage_start(const struct controllers *controllers, struct all_caches *caches);
void namespace_start(const struct controllers *controllers, struct all_caches *caches);
void quota_start(const struct controllers *controllers, struct all_caches *caches);
void service_cidr_start(const struct controllers *controllers, struct all_caches *caches);
void storage_protection_start(const struct controllers *controllers, struct all_caches *caches);
