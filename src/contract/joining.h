/* What a tenant with private nodes, `join-command` and those nodes agree on. */
#pragma once

#include "kube/well_known.h"

/* Holders of a token from `join-command` are in this group. */
#define JOIN_GROUP "system:bootstrappers:sublet:nodes"
#define JOIN_TOKEN_TYPE "bootstrap.kubernetes.io/token"
#define JOIN_TOKEN_PREFIX "bootstrap-token-"

/* ConfigMaps in one namespace. The first is as kubeadm's. The second has podRange, dnsAddress,
 * dnsZone, and nodeCA, which signs the nodes' serving certificates. */
#define JOIN_NAMESPACE KUBE_PUBLIC
#define JOIN_CLUSTER_INFO "cluster-info"
#define JOIN_SETTINGS "sublet-nodes"

enum {
    JOIN_DNS_OFFSET = 10 /* in the range of Services, by custom */
};
