/* Replicas share their authorities and keys through one host Secret. Each makes its own first, and
 * the first to store them wins. Without --replicated none of this does anything. */
#pragma once

#include "tenant/tenant.h"

/* Steps, in this order. They follow those that make keys, and the third does those again. */
bool shared_keys_read(struct tenant *tenant, struct err *err);
void shared_keys_free(struct tenant *tenant);
void shared_keys_exchange(struct tenant *tenant, tenant_done done);
bool shared_keys_adopt(struct tenant *tenant, struct err *err);
/* Once there are workers: the leader puts the Secret back if it is deleted. */
bool shared_keys_keep(struct tenant *tenant, struct err *err);
