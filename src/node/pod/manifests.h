/* Keeps a record for each pod in the folder of static pods. A file that cannot be read is reported,
 * and leaves what ran from it as it is. */
#pragma once

#include "node/node.h"

void manifests_start(struct node *node);
void manifests_stop(struct node *node);

/* `path` may be NULL. */
bool manifests_is_broken(const struct node *node, const char *path);
void manifests_read_soon(struct node *node);
