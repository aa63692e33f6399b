/* isolation.copies: how much of the host's etcd a tenant may fill. */
#pragma once

#include "sync/syncer.h"

/* After every kind has started. */
void copy_limits_start(const struct syncer *syncer);
