/* The built-in kinds that sublet copies to the host. Their keys in the configuration, the rights of
 * a tenant and of the manager, the default quota and what `delete` removes all come from here. */
#pragma once

#include "kube/resource.h"

#include <stddef.h>

struct synced_kind {
    const struct resource *resource;
    int max_copies; /* the default of isolation.copies.PLURAL */
    int quota;      /* its count in the default of quota.hard */
    /* The key that turns it off. `serve` starts without the rights for a kind that has one. */
    const char *config_key;
    bool holds_data; /* so the policy Retain keeps its copies */
};

/* In the order of removal: what uses an object goes before it. Ends with a row of zeros. */
extern const struct synced_kind synced_kinds[];

#define SYNCED_KINDS_EACH(row)                                                                     \
    for (const struct synced_kind *row = synced_kinds; row->resource; row++)

/* For any other kind, the row of zeros. */
const struct synced_kind *synced_kind_named(const char *kind);
/* In scratch memory, and ending with NULL. */
const struct resource *const *synced_kinds_resources(void);
