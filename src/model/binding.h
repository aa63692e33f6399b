/* How claims, volumes and classes refer to each other. Readers take NULL. */
#pragma once

#include "kube/cache.h"

#define BIND_COMPLETED "pv.kubernetes.io/bind-completed"
#define BOUND_BY_CONTROLLER "pv.kubernetes.io/bound-by-controller"
#define PROVISIONED_BY "pv.kubernetes.io/provisioned-by"
#define WANTED_PROVISIONER "volume.kubernetes.io/storage-provisioner"
#define SELECTED_NODE "volume.kubernetes.io/selected-node"
#define DEFAULT_STORAGE_CLASS "storageclass.kubernetes.io/is-default-class"
#define DEFAULT_SNAPSHOT_CLASS "snapshot.storage.kubernetes.io/is-default-class"

/* Of a volume that is provisioned, before its claim's UID. */
#define VOLUME_PREFIX "pvc-"

#define REQUESTED_SIZE "spec.resources.requests.storage"
#define VOLUME_SIZE "spec.capacity.storage"
/* Of a snapshot. */
#define BOUND_CONTENT "status.boundVolumeSnapshotContentName"

/* Of a claim or a volume. NULL if it names none, which is not the same as "". */
const char *binding_class(const json_t *object);
bool binding_waits_for_consumer(const json_t *class);
/* The newest of `classes` that one of the space-separated annotations marks as the default. */
json_t *binding_default_class(const json_t *classes, const char *marks);

/* The key of the claim in the volume's claimRef, or NULL. */
const char *binding_claim_key(const json_t *volume);
/* Whether the volume is bound to this very claim, or kept for one of its name. */
bool binding_is_for(const json_t *volume, const json_t *claim);

/* Whether they agree on being a file system or a block device. */
bool binding_modes_agree(const json_t *volume, const json_t *claim);
/* Why a claim cannot have the volume that it names, or NULL if it can. */
const char *binding_mismatch(const json_t *volume, const json_t *claim);
/* The volume that is kept for the claim or else, if `any`, the best of those available. */
json_t *binding_choose(const json_t *volumes, const json_t *claim, bool any);
