/* Runs published.h's planner on an executor of its own, which also works while the tenant sleeps.
 * A plain process with nothing under `publish` has none, and these calls then do nothing. */
#pragma once

#include "tenant/tenant.h"

/* Steps, after `workers_prepare`. */
bool publisher_prepare(struct tenant *tenant, struct err *err);
bool publisher_start(struct tenant *tenant, struct err *err);
void publisher_free(struct tenant *tenant);

void publisher_set_admin(struct tenant *tenant, const char *cert_pem, const char *key_pem);
void publisher_set_asleep(struct tenant *tenant, bool asleep);
/* `error` may be NULL. */
void publisher_set_manifests(struct tenant *tenant, const char *digest, const char *error);
void publisher_set_hibernating(struct tenant *tenant, bool hibernating);
/* These two are for a tenant that runs as a pod. */
void publisher_set_settings(struct tenant *tenant, const char *digest);
void publisher_reconfigure(struct tenant *tenant);
/* The time of the newest whole backup or 0, and why the last try failed or NULL. */
void publisher_set_backup(struct tenant *tenant, int64_t last, const char *error);
