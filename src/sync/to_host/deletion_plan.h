/* Deletes the copy whose original was seen being deleted (deletion.h), or keeps it for its
 * stand-in. */
#pragma once

#include "sync/to_host/kind.h"

/* Carries out the deletion that was seen at `key`, if any. True if the plan should end there. */
bool deletion_plan(struct plan *plan, struct to_host *to_host, const char *key,
                   const json_t *original);
