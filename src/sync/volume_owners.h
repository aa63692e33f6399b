/* The host deletes an object once all of its owners are gone. So claims and volume snapshots have
 * several of the tenant's own objects as owners, and the loss of one erases nothing. */
#pragma once

#include "sync/syncer.h"

/* Gives a claim or a volume snapshot each of those owners that the host has. */
void volume_owners_add(struct cluster *host, json_t *copy);
/* Does so for the stored ones too, whenever an owner is made again. */
void volume_owners_start(struct syncer *syncer);
