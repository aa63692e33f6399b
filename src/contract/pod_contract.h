/* What a tenant that runs as a pod, and those who make and find it, agree on
 * (docs/internals/pod.md). A tenant keeps its own image, so a later release must still understand
 * all of it. */
#pragma once

#include "contract/names.h"

/* On the tenant's own pod, which must never have LABEL_TENANT: workloads' selectors match that. */
#define LABEL_CONTROL_PLANE NAMES_DOMAIN "/control-plane"
/* Likewise on its DNS pod. */
#define LABEL_DNS NAMES_DOMAIN "/dns"
/* On the settings of a tenant from a pool, which has another name than its VirtualCluster. */
#define LABEL_TAKEN_BY NAMES_DOMAIN "/taken-by"
/* With LABEL_TENANT, on what `serve` publishes. */
#define LABEL_PUBLISHED NAMES_DOMAIN "/published"

/* sublet and all that it needs: in its image, and again in the API server's container. */
#define POD_KIT "/sublet"
#define POD_PROGRAM POD_KIT "/sublet"
/* The init container that runs sublet's image. */
#define POD_INSTALLER "install"
/* For --helper-image, whose default in a pod is that image. */
#define POD_NO_HELPER "none"
#define POD_KUBE_BIN "/usr/local/bin"
#define POD_DATA_DIR "/data/tenant"
/* In the data folder: the state before the last change of Kubernetes or of the sublet image. */
#define POD_UPGRADE_SNAPSHOT "before-upgrade.tar.zst"

/* The name of the Secret, and of its one key. */
#define POD_ADMIN_SECRET "admin-kubeconfig"
/* A ConfigMap with `state` (awake, asleep or hibernating), `kubeVersion` and `subletVersion`. It
 * may have `lastBackup`, a time, and `backupError`. */
#define POD_STATUS "sublet-status"
/* Its key for the SHA-256 of the settings that `serve` has seen last. 0.1.0 writes none, and reads
 * its settings only when it starts. */
#define POD_STATUS_SETTINGS "settings"
/* Its keys for the digest of the manifests that were last applied, and for what failed in that. */
#define POD_STATUS_MANIFESTS "manifests"
#define POD_STATUS_MANIFESTS_ERROR "manifestsError"

enum {
    POD_API_PORT = 8443,
    POD_HEALTH_PORT = 8080,
    POD_DNS_PORT = 1053,
    POD_DNS_SUPPLY_PORT = 1054, /* of the DNS pod */
};
