/* What policies need to know of pods, and which pod has which address. */
#pragma once

#include "base/json.h"
#include "base/jsonscan.h"

/* {namespace, name, uid, created, deleting, node, labels, addresses, ports}, where `ports` has the
 * named ones as {"PROTOCOL/NAME": [NUMBER]}. NULL for a pod that has no network of its own: one
 * that has finished, or uses the node's. */
json_t *policy_pod_summary(struct span object);

/* Copies of those summaries that have an address, with each address left to one pod. A pod's status
 * lags behind, so this node's `attachments` (attachments.h) count for more. */
json_t *policy_pods_resolve(const json_t *summaries, const json_t *attachments);
