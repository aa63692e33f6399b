/* Names that Kubernetes fixes, and that several folders use. */
#pragma once

#define ADMISSION_API "admissionregistration.k8s.io/v1"
#define CORDON_TAINT "node.kubernetes.io/unschedulable"
#define DISRUPTION_TARGET "DisruptionTarget"
#define HOSTS_FILE "/etc/hosts"
#define KUBE_NODE_LEASE "kube-node-lease"
#define KUBE_PUBLIC "kube-public"
#define KUBE_SYSTEM "kube-system"
#define METADATA_API "meta.k8s.io/v1"
#define OWNER_REFERENCES "metadata.ownerReferences"
#define RBAC_GROUP "rbac.authorization.k8s.io"
#define SLICE_CONTROLLER "endpointslice-controller.k8s.io"
#define TOKEN_SECRET_TYPE "kubernetes.io/service-account-token"
