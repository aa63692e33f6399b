/* The ConfigMaps and Secrets that this node's pods use. A node may not list them, so each has a
 * watch of its own, from the first pod that asks for it until the last is released. */
#pragma once

#include "node/node.h"

enum source_state {
    SOURCE_LOADING,
    SOURCE_FOUND,
    SOURCE_MISSING,
    SOURCE_UNREADABLE, /* for a while now: the server refuses, or is away */
};

/* `on_source` is called for each pod that uses one that has changed. */
void sources_start(struct node *node, void (*on_source)(struct node *node, const char *uid));
void sources_stop(struct node *node);

/* One of the pod's namespace. From now on the pod counts as using it. */
enum source_state sources_get(struct node *node, const json_t *pod, const struct resource *resource,
                              const char *name, json_t **object);
/* Puts those of `names` that exist in `found`, by name. ERR_RETRY while one is loading. */
bool sources_gather(struct node *node, const json_t *pod, const struct resource *resource,
                    const json_t *names, json_t *found, struct err *err);
void sources_release(struct node *node, const char *uid);
