/* The life of a VirtualCluster: its finalizer, its namespace, and its end. */
#pragma once

#include "manager/caches.h"

void virtual_clusters_start(struct caches *caches);
