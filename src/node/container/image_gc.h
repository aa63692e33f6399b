/* Removes images that no container uses, least recently used first, when their disk fills. */
#pragma once

#include "node/node.h"

bool image_gc_start(struct node *node, struct err *err);
void image_gc_stop(struct node *node);
/* After each reading of the machine's stats. */
void image_gc_check(struct node *node);

/* Under disk pressure: removes all that it can. True while that may still spare a pod. */
bool image_gc_reclaim(struct node *node);
/* As in a Node's status, or NULL if they have not been listed yet. */
json_t *image_gc_list(const struct node *node);

/* The IDs to remove from `images`, in order, to free `bytes`. `last_used` has a time for each ID;
 * an image that was used after `cutoff` stays, and so does `sandbox_image`. */
json_t *image_gc_choose(const json_t *images, const json_t *last_used, int64_t cutoff,
                        const char *sandbox_image, int64_t bytes);
