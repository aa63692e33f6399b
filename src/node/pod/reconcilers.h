/* Four reconcilers share the pods' records. Admission decides which pods may run; workers run them
 * and work out their status, and never wait for the API server; reports and mirrors write to it.
 */
#pragma once

#include "node/node.h"

bool pod_reconcilers_start(struct node *node, struct err *err);
void pod_reconcilers_stop(struct node *node);
