/* From a pod's volume to what its CSI driver is told. Nothing here does I/O.
 *
 * A use is one pod's use of one volume: {name, source, readOnly, isBlock, accessModes,
 * mountOptions, group, claim, revision}. `source` is as a PersistentVolume's `spec.csi`, and `name`
 * is that volume's. An inline volume has no `claim`, and its name in the pod. `revision` changes
 * with the pod's annotations.
 *
 * A place is {path, top}: where a driver mounts, and the highest folder that is there only for it.
 */
#pragma once

#include "base/json.h"

enum csi_capability {
    CSI_STAGES = 1,
    CSI_EXPANDS = 3,
    CSI_COUNTS_WRITERS = 5,
    CSI_SETS_GROUP = 6,
};

struct csi_facts {
    const json_t *pod, *use;
    const json_t *driver;     /* as in plugin/watcher.h */
    const json_t *policy;     /* the spec of its CSIDriver, or NULL */
    const json_t *context;    /* the attachment's metadata, or NULL */
    const char *staging_path; /* "" if it is not staged */
    const char *path;
};

/* `persistent_volume` is NULL for an inline volume. */
json_t *csi_use(const json_t *pod, const json_t *volume, const json_t *persistent_volume);
/* "DRIVER^HANDLE". */
const char *csi_use_key(const json_t *use);

/* The kubelet's own paths, since drivers read the pod and the volume from them. */
json_t *csi_staging_place(const char *kubelet_dir, const json_t *use);
json_t *csi_target_place(const char *kubelet_dir, const json_t *use, const char *uid);

bool csi_driver_can(const json_t *driver, enum csi_capability capability);
/* NULL, or why the CSIDriver does not allow it. */
const char *csi_objection(const struct csi_facts *facts);
bool csi_needs_attachment(const struct csi_facts *facts);
bool csi_needs_staging(const struct csi_facts *facts);
/* Whether the node must give its files to the pod's fsGroup. */
bool csi_needs_group(const struct csi_facts *facts);

/* Messages of plugin.proto, without their secrets and tokens. */
json_t *csi_stage_request(const struct csi_facts *facts);
json_t *csi_publish_request(const struct csi_facts *facts);
json_t *csi_expand_request(const struct csi_facts *facts, int64_t bytes);
