/* The pods of this node, by UID: the API server's and the static ones. Mirrors are not among them.
 * Trees are in scratch memory. */
#pragma once

#include "node/node.h"

/* NULL if unknown. A pod whose source has dropped it stays, as one that is being deleted, until
 * nothing is left of it. */
json_t *pods_get(const struct node *node, const char *uid);
json_t *pods_find(const struct node *node, const char *namespace, const char *name);
/* Of every pod that is known, or that the runtime holds. */
json_t *pods_uids(const struct node *node);
/* Those that were admitted and may still run. */
json_t *pods_active(const struct node *node);
/* Until the API server, the manifests and the runtime have all been read, absence proves nothing.
 */
bool pods_all_read(const struct node *node);

void pods_enqueue(struct node *node, const char *uid);
void pods_enqueue_all(struct node *node);
