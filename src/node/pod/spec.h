/* What follows from a pod object alone. */
#pragma once

#include "kube/object.h"

#define SYSTEM_PRIORITY 2000000000

#define ANNOTATION_SOURCE "kubernetes.io/config.source"
#define ANNOTATION_HASH "kubernetes.io/config.hash"
#define ANNOTATION_MIRROR "kubernetes.io/config.mirror"
#define ANNOTATION_MANIFEST "sublet.dev/manifest"

bool pod_is_static(const json_t *pod);
/* Static, or of a system priority: it is never evicted. */
bool pod_is_critical(const json_t *pod);
bool pod_has_user_namespace(const json_t *pod);
/* The `image` of the volume that one of its containers' mounts names, or NULL. */
json_t *pod_image_volume(const json_t *pod, const json_t *mount);
/* {image, policy} of each that a container needs: those of its volumes, and then its own. */
json_t *pod_images_of(const json_t *pod, const json_t *container);
/* The `mountPath`, which may be written without its first slash. */
const char *pod_mount_path(const json_t *mount);
/* As messages name a pod: "NAME_NAMESPACE(UID)". */
const char *pod_label(const json_t *pod);
/* Those of its ordinary containers and sidecars; not copied. */
json_t *pod_ports(const json_t *pod);
const char *pod_log_folder(const char *log_dir, const json_t *pod);
/* Sets "podIP" or "hostIP" in a status, and the list beside it. */
void pod_set_addresses(json_t *status, const char *field, const json_t *addresses);
