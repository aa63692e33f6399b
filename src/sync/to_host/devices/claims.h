/* ResourceClaims go to the host, whose scheduler allocates them. The tenant's controller makes the
 * claims of a template, so the host needs no copy of that. */
#pragma once

#include "sync/to_host/kind.h"

void device_claims_start(struct syncer *syncer);

/* Why the claim cannot go to the host, or NULL. */
const char *device_claims_refusal(const struct syncer *syncer, const json_t *claim);
