/* A stand-in Node in the tenant for each host node that its pods run on. */
#pragma once

#include "sync/syncer.h"

/* Where the API server believes that a stand-in's kubelet listens, at the Node's name. */
enum {
    NODES_KUBELET_PORT = 10250
};

void nodes_start(struct syncer *syncer);
/* Whether the tenant may know of that host node, by the host's word. */
bool nodes_is_shown(const struct syncer *syncer, const char *name);
