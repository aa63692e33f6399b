/* Follows a rotation of the authorities of the tenant that the node has joined. It gets new
 * certificates during the overlap, and from then on trusts only the new authority. */
#pragma once

#include "node/node.h"

/* After `cert_rotation_start`. Its reconciler belongs to the node's executor. */
bool authority_start(struct node *node, struct err *err);
