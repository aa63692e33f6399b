/* A stand-in Node in the tenant for each host node that its pods run on, or may run on. */
#pragma once

#include "sync/syncer.h"

/* Where the API server believes that a stand-in's kubelet listens, at the Node's name. */
enum {
    NODES_KUBELET_PORT = 10250
};

void nodes_start(struct syncer *syncer);
/* Whether the tenant may know of that host node, by the host's word. */
bool nodes_is_shown(const struct syncer *syncer, const char *name);

/* For sleep: whether the tenant has work that another node would start, and whether a change of a
 * host's Node might. */
bool nodes_are_awaited(const struct syncer *syncer);
bool nodes_offer_changed(const json_t *config, const struct cache_event *event);
