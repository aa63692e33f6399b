/* The CustomResourceDefinition of a kind that is synced. It may come to either side at any time. */
#pragma once

#include "sync/syncer.h"

struct definition {
    const struct resource *resource;
    /* Being able to read this host cache shows that the host has the kind. */
    struct cache *evidence;
    /* The tenant gets the host's definition, or one that takes any fields if that cannot be read.
     * One that the tenant made is left alone, and none is ever deleted. */
    bool copied;
    bool has_status; /* as a subresource */
    /* For a kind whose versions need no conversion. The tenant gets all of the host's, or else
     * these, which are separated by spaces. The first is the stored one. */
    const char *versions;
    struct cache *older; /* the same evidence in an older version, or NULL */
};

/* Call it once the kind's caches exist: they are told when the definition arrives. */
void definition_start(struct syncer *syncer, struct definition definition);
