/* What each of a pod's volumes should be on disk. Nothing here does I/O.
 *
 * Each has `name`, and perhaps `group` (the fsGroup). With `path` it is a place on the machine,
 * with `hostType`, `readOnly`, `isBlock` and `lazyGroup`. One with `csi` (a use, as in
 * csi/requests.h) becomes that once its driver has published it. Otherwise it is a folder of the
 * pod's own, with `memory` (the size of a tmpfs) and `files` (as atomic_writer.h takes them). */
#pragma once

#include "node/pod/facts.h"

/* NULL, with the words for a FailedMount Event, while something that it needs is missing. */
json_t *volume_desired(const struct pod_facts *facts, const json_t *volume, struct err *err);

/* The sources of its files, each as in a projected volume; NULL if it is no such volume. */
json_t *volume_projections(const json_t *volume);
/* Names a `serviceAccountToken` source by its file, below the pod's volumes. */
const char *volume_token_key(const json_t *volume, const json_t *token_source);
/* Those that a container mounts; the others are never made. The runtime mounts images. */
json_t *volumes_in_use(const json_t *pod);

/* NULL, or why this node cannot run a pod with such volumes, or with such a PersistentVolume. */
const char *volumes_unsupported(const json_t *pod);
const char *volume_bound_unsupported(const json_t *persistent_volume);
/* NULL, or why that PersistentVolume is out of this Node's reach. */
const char *volume_bound_elsewhere(const json_t *persistent_volume, const json_t *node);
