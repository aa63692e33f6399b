/* The tenant's annotations that reach the host under their own keys, for its controllers to obey
 * (docs/reference/kinds.md). */
#pragma once

#include "sync/syncer.h"

/* Puts the permitted annotations of `original` on `copy`, with the names in their values
 * translated. Each dropped key that a host controller might obey gets one Event, unless `plan` is
 * NULL. */
void annotations_to_host(struct plan *plan, const struct syncer *syncer, json_t *copy,
                         const json_t *original);

/* For `mounted_add_users`: the Secrets that the annotations of an original or a copy name. */
void annotations_index_references(const json_t *object, json_t *values);

/* Whether `isolation.hostnames` lets the tenant claim this DNS name, which may be a wildcard. */
bool annotations_allow_hostname(const struct syncer *syncer, const char *hostname);
