{{- with include "manager.priorityClass" . }}
# Tenants outlive the manager, and their pods cannot be replaced without it.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ quote . }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
value: 1000000
preemptionPolicy: Never
description: The control planes and DNS servers of sublet's tenants.
{{- end }}
