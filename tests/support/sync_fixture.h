/* A syncer for tenant "blue" in the simulated world, with namespace "ns" and the API's Service. */
#pragma once

#include "support/world.h"
#include "sync/syncer.h"

extern struct syncer syncer;
/* For the next start. */
extern bool sync_has_owners, sync_is_hibernating;
extern int64_t sync_hibernated_until;

/* `config` is merged over the defaults, and may be NULL. It must last until `world_end`. */
void sync_begin(uint64_t seed, const json_t *config);

/* The host's key for, and its copy of, an object of namespace "ns". */
const char *sync_host_key(const char *name);
json_t *sync_copy(const struct resource *resource, const char *name);
/* Puts an object in "ns". `fields` is written as for J, and merged over its name. */
json_t *sync_put(const struct resource *resource, const char *name, const char *fields);
/* Likewise a pod with one container, "app". */
json_t *sync_put_pod(const char *name, const char *fields);
/* `world_take_writes`, with each host key shortened to the readable part of its name. */
const char *sync_take_writes(void);
