/* A tenant's pod as the host is to run it. It is edited as plain JSON, so unknown fields survive.
 */
#pragma once

#include "sync/syncer.h"

#define ANNOTATION_OWNER_KIND NAMES_DOMAIN "/owner-kind"

/* The Node's labels that a binding puts on a pod. */
#define TOPOLOGY_LABELS "topology.kubernetes.io/region topology.kubernetes.io/zone"

/* With its ephemeral containers, which a create must leave out. */
json_t *pod_to_host(const struct syncer *syncer, const json_t *pod);

/* Its steps, each of which edits `copy`. */
void pod_translate_identity(const struct syncer *syncer, json_t *copy, const json_t *pod);
void pod_translate_network(const struct syncer *syncer, json_t *copy, const json_t *pod);
void pod_translate_scheduling(const struct syncer *syncer, json_t *copy, const json_t *pod);
void pod_translate_for_autoscalers(const json_t *config, json_t *copy, const json_t *pod);

/* For a create. A mesh injects only then, so these are never added to a pod that exists. */
void pod_opt_out_of_meshes(const json_t *config, json_t *copy);
