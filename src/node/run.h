/* Starts and stops the parts of a node, and connects those that must not know each other. */
#pragma once

#include "node/node.h"

/* Until SIGTERM or SIGINT. Containers keep running. */
bool node_run(const struct node_options *options, struct err *err);
