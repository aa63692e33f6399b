/* Rotates containers' logs, and clears away the logs and folders of pods that are gone. */
#pragma once

#include "node/node.h"

bool log_gc_start(struct node *node, struct err *err);
void log_gc_stop(struct node *node);
/* After each reading of the machine's stats. */
void log_gc_check(struct node *node);
