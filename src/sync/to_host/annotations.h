/* The tenant's annotations that reach the host under their own keys, for its controllers to obey
 * (docs/reference/kinds.md). */
#pragma once

#include "sync/syncer.h"

/* Puts the permitted annotations of `original` on `copy`, with the names in their values
 * translated. Each dropped key that a host controller might obey gets one Event, unless `plan` is
 * NULL. */
void annotations_to_host(struct plan *plan, const struct syncer *syncer, json_t *copy,
                         const json_t *original);

/* The messages of those Events that are about a permitted key's value. */
json_t *annotations_warnings(const struct syncer *syncer, const json_t *original);

/* For `mounted_add_users`: the Secrets that the annotations of an original or a copy name. */
void annotations_index_references(const json_t *object, json_t *values);
