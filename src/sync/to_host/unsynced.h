/* What is left of a kind whose sync has been turned off. */
#pragma once

#include "sync/syncer.h"

/* For a kind that holds no data. */
void unsynced_remove_copies(struct syncer *syncer, const struct resource *resource);
/* Likewise, but it watches only if it finds a copy: for a kind that most tenants never had. */
void unsynced_remove_any_copies(struct syncer *syncer, const struct resource *resource);
/* For one that may. Its copies stay, and sublet's finalizer holds up no deletion in the tenant. */
void unsynced_keep_copies(struct syncer *syncer, const struct resource *resource);
/* Does that for each custom kind that an earlier run synced, and `synced` lacks. It lists their
 * {apiVersion, kind, plural}, and must last as long as the executor. */
void unsynced_track_custom(struct syncer *syncer, const json_t *synced);
