/* Names that Kubernetes fixes, and that several folders use. */
#pragma once

#define ADMISSION_API "admissionregistration.k8s.io/v1"
#define CORDON_TAINT "node.kubernetes.io/unschedulable"
#define HOSTS_FILE "/etc/hosts"
#define TOKEN_SECRET_TYPE "kubernetes.io/service-account-token"
