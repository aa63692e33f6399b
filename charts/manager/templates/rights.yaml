apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "manager.localMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "manager.metadata" . | nindent 2 }}
rules:
  - apiGroups: [tenancy.x-k8s.io]
    resources: [virtualclusters]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [tenancy.x-k8s.io]
    resources: [virtualclusters/status]
    verbs: [patch, update]
  - apiGroups: [tenancy.x-k8s.io]
    resources: [clusterversions]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]

  # What a tenant is made of, what it leaves behind, and what its ClusterRole grants.
  {{- .Files.Get "files/rules.yaml" | trim | nindent 2 }}

  # A tenant's Role covers the custom resources that its settings name, which are not known here.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    verbs: [bind, escalate]
  # A namespace is deleted only if it holds nothing of others', of whatever kind.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
  {{- if .Values.installCRDs }}

  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [clusterversions.tenancy.x-k8s.io, virtualclusters.tenancy.x-k8s.io]
    verbs: [get, list, watch, patch, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "manager.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sublet-manager}
subjects:
  - {kind: ServiceAccount, name: sublet-manager, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "manager.localMetadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [sublet-manager]
    verbs: [get, update]
  # The spares of its pools.
  - apiGroups: [tenancy.x-k8s.io]
    resources: [virtualclusters]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "manager.localMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sublet-manager}
subjects:
  - {kind: ServiceAccount, name: sublet-manager, namespace: {{ quote .Release.Namespace }}}
