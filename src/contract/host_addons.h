/* The names by which a host's node autoscalers, meshes and OpenShift are told about a pod. */
#pragma once

#define AUTOSCALER_PREFIX "cluster-autoscaler.kubernetes.io/"
#define AUTOSCALER_SAFE AUTOSCALER_PREFIX "safe-to-evict"
#define AUTOSCALER_SAFE_VOLUMES AUTOSCALER_PREFIX "safe-to-evict-local-volumes"
#define AUTOSCALER_DAEMON AUTOSCALER_PREFIX "daemonset-pod"

#define ISTIO_INJECT_LABEL "sidecar.istio.io/inject"
#define LINKERD_INJECT_ANNOTATION "linkerd.io/inject"

/* A host that serves this gives each namespace a range of user ids, and admits no others. */
#define OPENSHIFT_SECURITY_PATH "/apis/security.openshift.io/v1"
