/* Replicas share their authorities and keys through one host Secret. Each makes its own first, and
 * the first to store them wins. */
#pragma once

#include "tenant/tenant.h"

/* A step. Those that make keys come before it, and again after it. */
bool shared_keys_exchange(struct tenant *tenant, struct err *err);
/* Once there are workers: the leader puts the Secret back if it is deleted. */
bool shared_keys_keep(struct tenant *tenant, struct err *err);
