/* Events about what happened outside a plan. Each subject's go in order, and delay no pod. */
#pragma once

#include "node/node.h"

bool node_events_start(struct node *node, struct err *err);

/* `type` is Normal or Warning. `container` names one of the pod's, or is NULL. */
void events_add(struct node *node, const json_t *subject, const char *container, const char *type,
                const char *reason, const char *fmt, ...) PRINTF_LIKE(6, 7);
