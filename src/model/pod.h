/* What several reconcilers know about pods. */
#pragma once

#include "base/json.h"

/* Succeeded or Failed. */
bool pod_is_finished(const json_t *pod);
bool pod_is_ready(const json_t *pod);
/* Its init and ordinary containers. Like the next two, they are not copied. */
json_t *pod_sized_containers(const json_t *pod);
/* Those, and then the ephemeral ones. */
json_t *pod_containers(const json_t *pod);
/* Its ordinary containers, and then its sidecars. */
json_t *pod_lasting_containers(const json_t *pod);
/* Of a container of any kind, in a pod's `status`. */
json_t *pod_container_status(const json_t *status, const char *name);
/* The name of the claim that one of its volumes uses, also an ephemeral one; or "". */
const char *pod_volume_claim(const json_t *pod, const json_t *volume);
/* An {operator, values}, as in a restart rule or a Job's failure policy. */
bool pod_exit_code_matches(const json_t *requirement, int64_t exit_code);
/* Whether one of `tolerations` covers `taint`. */
bool pod_tolerates(const json_t *tolerations, const json_t *taint);

#define REQUIRED_NODES "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"

/* Whether the nodeSelector and required affinity of a pod's `spec` allow that node. */
bool pod_selects_node(const json_t *spec, const char *name, const json_t *labels);
