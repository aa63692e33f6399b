/* Keeps the client and serving certificates of a node that has joined. Each is replaced at 70 to
 * 90% of its life, and used from then on without a restart. */
#pragma once

#include "node/node.h"

bool cert_rotation_start(struct node *node, struct err *err);
void cert_rotation_stop(struct node *node);
/* Before it is due. `file` is JOINING_CLIENT or JOINING_SERVER. */
void cert_rotation_renew(struct node *node, const char *file);
