/* A pod's service-account tokens: minted by the tenant, bound to the pod, and kept in a host Secret
 * of the pod's own. That is made once the pod has a node. */
#pragma once

#include "sync/syncer.h"

void tokens_start(struct syncer *syncer);

/* Turns each projected token of `copy`, the pod's copy, into a file from that Secret. */
void tokens_mount(const struct syncer *syncer, json_t *copy, const json_t *pod);
/* Goes on once the Secret exists, if the pod needs one and it can be made yet. */
void tokens_await(struct plan *plan, const struct syncer *syncer, const json_t *pod);
/* The claim `iat` of the pod's newest token; 0 if it has none. */
int64_t tokens_issued_at(const struct syncer *syncer, const char *pod_key, const char *uid);
/* Whether the host's Event only says that a kubelet looked for the Secret before it was made. */
bool tokens_are_missed_in(const struct syncer *syncer, const json_t *event, const json_t *pod);
