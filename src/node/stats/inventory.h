/* All that a node's statistics are about, as one tree that a thread can work on.
 *
 *   name, started, cgroupMount, dataDir, cgroupRoot
 *   tiers[]    {id}: kubepods, and then its classes. An `id` is the path of a cgroup.
 *   pods[]     those that have a sandbox: {id, namespace, pod, uid, started}, and
 *     sandbox        {runtimeID, started}
 *     containers[]   those that run: {runtimeID, container, image, started, logs}
 *     volumes[]      {name, path, isOwn}, with `claim` if it is one
 */
#pragma once

#include "node/node.h"

json_t *inventory_of(const struct node *node);
