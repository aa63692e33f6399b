/* What follows from a pod object alone. */
#pragma once

#include "kube/object.h"

#define ANNOTATION_SOURCE "kubernetes.io/config.source"
#define ANNOTATION_HASH "kubernetes.io/config.hash"
#define ANNOTATION_MIRROR "kubernetes.io/config.mirror"
#define ANNOTATION_MANIFEST "sublet.dev/manifest"

bool pod_is_static(const json_t *pod);
/* Static, or of a system priority: it is never evicted. */
bool pod_is_critical(const json_t *pod);
/* As messages name a pod: "NAME_NAMESPACE(UID)". */
const char *pod_label(const json_t *pod);
/* Its init containers, and then its ordinary ones; not copied. */
json_t *pod_sized_containers(const json_t *pod);
/* Those of its ordinary containers and sidecars; not copied. */
json_t *pod_ports(const json_t *pod);
