/* The host's NetworkPolicies for the pods that no policy of the tenant selects. */
#pragma once

#include "sync/syncer.h"

bool fence_is_on(const struct syncer *syncer);
void fence_start(struct syncer *syncer);
