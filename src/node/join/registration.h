/* The Node object: its creation, labels, status and Lease. The Lease, and a status every five
 * minutes, are all that a node at rest writes. */
#pragma once

#include "node/node.h"

bool registration_start(struct node *node, struct err *err);
void registration_stop(struct node *node);

void registration_enqueue(struct node *node);
/* A runtime that comes back is told the pod address ranges again. */
void registration_forget_runtime(struct node *node);
/* The version that it reports, in scratch memory; NULL until it knows the server's. */
const char *registration_version(const struct node *node);
/* Whether the cluster has it as a Node that is Ready. */
bool registration_is_ready(const struct node *node);
