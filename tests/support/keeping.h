/* What the tests of the housekeeping controllers add to the simulated world. */
#pragma once

#include "controllers/lib/all_caches.h"
#include "controllers/registry.h"
#include "support/world.h"

#define KEEPING_CA "the CA"
#define KEEPING_SEEDS 25

extern const struct resource RES_WIDGETS, RES_GLOBES; /* custom; the second is cluster-wide */

/* What discovery says of the custom kinds' group. */
enum custom_group {
    CUSTOM_SERVED,
    CUSTOM_ABSENT,
    CUSTOM_BROKEN
};

/* Like `world_begin`, with a tenant that answers discovery. `hook` may be NULL. */
void keeping_begin(uint64_t seed, void (*start)(void), void (*hook)(struct world_request *));
/* Also changes a CRD, so that sublet hears of it. */
void keeping_set_custom_group(enum custom_group state);
struct controllers keeping_controllers(void);

/* Puts the object at `key`, with `fields` as for J. Its UID is its name unless they give one. */
json_t *keeping_put(const struct resource *resource, const char *key, const char *fields, ...)
    PRINTF_LIKE(3, 4);
/* The names of the stored objects, separated by spaces. */
const char *keeping_names(const struct resource *resource);
/* Settles and returns the writes. */
const char *keeping_writes(void);
