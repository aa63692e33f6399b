{{/* A binding that outlasted the namespace would serve whoever made that name next. Those who
may not grant the ClusterRole may not be able to look the namespace up either. */}}
{{- define "tenant.owners" -}}
{{- if (.Values.clusterRole | default dict).enabled }}
{{- with lookup "v1" "Namespace" "" .Release.Namespace }}
ownerReferences:
  - {apiVersion: v1, kind: Namespace, name: {{ quote .metadata.name }}, uid: {{ quote .metadata.uid }}}
{{- end }}
{{- end }}
{{- end -}}

{{/* With --create-namespace, Helm renders before the owner exists. Without a host it finds nothing.
With --reuse-values an older release has no such key, and stays as it is. */}}
{{- define "tenant.hasClusterRole" -}}
{{- if (.Values.clusterRole | default dict).enabled -}}
{{- if or (include "tenant.owners" .) (not (lookup "v1" "Namespace" "" "kube-system")) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* Takes (list ROOT NAME NAMESPACE RULES). */}}
{{- define "tenant.grant" -}}
{{- $metadata := include "tenant.metadata" (initial .) -}}
{{- if ne (index . 2) (first .).Release.Namespace -}}
  {{- $metadata = print $metadata (include "tenant.owners" (first .)) -}}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- last . | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ index . 1 | quote }}}
subjects:
  - {kind: ServiceAccount, name: sublet, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end -}}

{{- define "tenant.plural" -}}
{{- $kind := lower .kind -}}
{{- if .plural -}}{{ .plural }}
{{- else if regexMatch "[sx]$" $kind -}}{{ $kind }}es
{{- else if regexMatch "[^aeiou]y$" $kind -}}{{ trimSuffix "y" $kind }}ies
{{- else -}}{{ $kind }}s
{{- end -}}
{{- end -}}

{{- $rules := (.Files.Get "files/facts.json" | fromJson).rules -}}
{{- $read := list "get" "list" "watch" -}}
{{- range $way := list "toHost" "fromHost" -}}
  {{- $verbs := ternary (concat $read (list "create" "patch" "delete")) $read (eq $way "toHost") -}}
  {{- range dig $way "customResources" list $.Values.config -}}
    {{- $group := .apiVersion | splitList "/" | first -}}
    {{- $rules = append $rules (dict "apiGroups" (list $group) "resources" (list (include "tenant.plural" .)) "verbs" $verbs) -}}
  {{- end -}}
{{- end -}}
{{- if .Values.etcd.servers -}}
  {{- $verbs := concat $read (list "create" "update" "delete") -}}
  {{- $rules = append $rules (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" $verbs) -}}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
---
{{ include "tenant.grant" (list . "sublet" .Release.Namespace $rules) }}
{{- if include "tenant.hasClusterRole" . }}
{{- $name := print "sublet:" .Release.Namespace }}
{{- $metadata := omit (print (include "tenant.metadata" (list . $name)) (include "tenant.owners" .) | fromYaml) "namespace" }}
---
# With rights in one namespace only, set clusterRole.enabled=false.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- (.Files.Get "files/facts.json" | fromJson).clusterRules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: sublet, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- range .Values.publish.secrets }}
{{- if and .namespace (ne .namespace $.Release.Namespace) }}
---
# The tenant may fill this one Secret of the other namespace, and nothing else there.
apiVersion: v1
kind: Secret
metadata:
  {{- include "tenant.metadata" (list $ .name .namespace) | nindent 2 }}
---
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list .name) "verbs" (append $read "patch") }}
{{ include "tenant.grant" (list $ (print "sublet-publish-" .name) .namespace (list $rule)) }}
{{- end }}
{{- end }}
{{- range dig "isolation" "gateways" list .Values.config }}
---
# The tenant may read this one Gateway, to show it.
{{- $rule := dict "apiGroups" (list "gateway.networking.k8s.io") "resources" (list "gateways") "resourceNames" (list (base .)) "verbs" $read }}
{{ include "tenant.grant" (list $ (printf "sublet:%s:gateway:%s" $.Release.Namespace (base .)) (dir .) (list $rule)) }}
{{- end }}
{{- $bucket := dig "backup" "secret" "" .Values.config }}
{{- if contains "/" $bucket }}
---
# The tenant's pod may read this one Secret, to reach the bucket of its backups.
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list (base $bucket)) "verbs" (list "get") }}
{{ include "tenant.grant" (list . (printf "sublet:%s:backup" .Release.Namespace) (dir $bucket) (list $rule)) }}
{{- end }}
