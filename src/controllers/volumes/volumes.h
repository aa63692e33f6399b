/* Storage for a tenant with nodes of its own (docs/reference/volumes.md). */
#pragma once

#include "controllers/controllers.h"

/* What upstream's persistentvolume-binder does. */
void volume_binder_start(const struct controllers *controllers);
/* Volumes and snapshots that are folders on the nodes. It works with either binder. */
void local_storage_start(const struct controllers *controllers);
/* The definitions, classes and rights that those need. */
void local_storage_install(const struct controllers *controllers);
