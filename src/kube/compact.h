/* What a cluster holds was allocated amid work that is now over, so each small piece pins a page of
 * the heap. Allocated again, the pieces fill the gaps in pages that are in use anyway. */
#pragma once

#include "kube/cluster.h"

/* For a cluster that will rest. Its caches keep their objects and miss no change. Its watches end,
 * and resume in the loop's next turn. Each index is built again when it is next used. Not from
 * inside a callback of the cluster. */
void cluster_compact(struct cluster *cluster);
