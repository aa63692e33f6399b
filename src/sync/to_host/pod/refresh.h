/* A kubelet reads a pod's ConfigMaps and Secrets anew when the pod's metadata changes, and people
 * annotate pods for that. Most annotations never reach the host. So if the mounted objects have
 * changed too, the copy gets another value in an annotation of sublet's own. */
#pragma once

#include "sync/syncer.h"

#define ANNOTATION_MOUNTED NAMES_DOMAIN "/mounted"

void pod_refresh_start(struct syncer *syncer);

/* Records on `copy` which versions of those objects the pod mounts now. */
void pod_record_mounted(const struct syncer *syncer, json_t *copy, const json_t *pod);
