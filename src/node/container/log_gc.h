/* Rotates containers' logs, and clears away the logs and folders of pods that are gone. */
#pragma once

#include "node/node.h"

bool janitor_start(struct node *node, struct err *err);
void janitor_stop(struct node *node);
/* After each survey of the machine. */
void janitor_check(struct node *node);
