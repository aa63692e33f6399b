/* Carries out the FolderOrders of one node (contract/folder_order.h). */
#pragma once

#include "reconcile/reconciler.h"

struct folders_options {
    struct executor *executor;
    struct cluster *cluster;
    struct cache *node_cache;
    const char *node_name;
    const char *root; /* the absolute path of the folder that holds them all; it is copied */
};

/* It ends with the executor. In a cluster that has no such orders it does nothing. */
void folders_start(const struct folders_options *options);
