#pragma once

#include "sync/syncer.h"

/* A message of the host's about `subject`, with the host's names for it, its namespace and whatever
 * it refers to replaced by the tenant's. It depends on nothing else, so it never changes by itself.
 */
const char *message_to_tenant(const struct syncer *syncer, const char *message,
                              const json_t *subject);
