/* Carries out rotations. Keys change only while a tenant starts, so one that runs starts again: for
 * a request, for another replica's rotation, and at the end of an overlap (docs/internals/keys.md).
 */
#pragma once

#include "tenant/tenant.h"

/* Steps. The first is off the loop, and comes between `certs_prepare_keys` and `certs_prepare`. */
bool rotation_apply(struct tenant *tenant, struct err *err);
bool rotation_start(struct tenant *tenant, struct err *err);
void rotation_stop(struct tenant *tenant);

/* Looks for a request, in the data folder and in the configuration. */
void rotation_check(struct tenant *tenant);
/* For each kind whose old keys still count, until when. NULL if there is none. */
json_t *rotation_overlaps(const struct tenant *tenant);
