/* What several reconcilers know about pods. */
#pragma once

#include "base/json.h"

/* Succeeded or Failed. */
bool pod_is_finished(const json_t *pod);
bool pod_is_ready(const json_t *pod);
/* Its init, ordinary and ephemeral containers, not copied. */
json_t *pod_containers(const json_t *pod);
/* Whether one of `tolerations` covers `taint`. */
bool pod_tolerates(const json_t *tolerations, const json_t *taint);

#define REQUIRED_NODES "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"

/* Whether the nodeSelector and required affinity of a pod's `spec` allow that node. */
bool pod_selects_node(const json_t *spec, const char *name, const json_t *labels);
