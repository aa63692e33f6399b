{{- define "manager.selector" -}}
app.kubernetes.io/name: sublet-manager
{{- end -}}

{{/* The name is fixed, so a host cannot be given two managers that share no Lease. */}}
{{- define "manager.metadata" -}}
name: sublet-manager
labels:
  {{- include "manager.selector" . | nindent 2 }}
  app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end -}}

{{- define "manager.localMetadata" -}}
{{ include "manager.metadata" . }}
namespace: {{ quote .Release.Namespace }}
{{- end -}}

{{- define "manager.subletImage" -}}
{{- .Values.image | default (printf "localhost/sublet:%s" .Chart.AppVersion) -}}
{{- end -}}

{{/* The first part of a name is a registry only if it looks like a host. */}}
{{- define "manager.image" -}}
{{- $image := include "manager.subletImage" . -}}
{{- $registry := printf "%s/" (.Values.registry | trimSuffix "/") -}}
{{- if or (eq $registry "/") (hasPrefix $registry $image) -}}
  {{- $image -}}
{{- else -}}
  {{- $registry }}{{ regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $image "" -}}
{{- end -}}
{{- end -}}

{{/* Empty if the defaults choose for themselves. It outlives the release, so it bears its name. */}}
{{- define "manager.priorityClass" -}}
{{- if not (hasKey (.Values.defaults.pod | default dict) "priorityClassName") -}}
sublet-control-plane.{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end -}}
{{- end -}}

{{- define "manager.defaults" -}}
{{- $own := dict "image" (include "manager.subletImage" .) "registry" .Values.registry -}}
{{- $router := include "manager.router" . | fromJson -}}
{{- if and $router.domain (not (hasKey (dig "expose" "router" dict .Values.defaults) "domain")) -}}
  {{- $port := ternary $router.service.nodePort $router.service.port (eq $router.service.type "NodePort") -}}
  {{- $_ := set $own "expose" (dict "router" (dict "domain" $router.domain "port" $port)) -}}
{{- end -}}
{{- with include "manager.priorityClass" . }}{{ $_ := set $own "pod" (dict "priorityClassName" .) }}{{ end -}}
{{- merge (deepCopy .Values.defaults) $own | toJson -}}
{{- end -}}

{{/* With --reuse-values, a release from before the router has none of its defaults. */}}
{{- define "manager.router" -}}
{{- $usual := dict "replicas" 2 "maxPerTenant" 1024 "service" (dict "type" "LoadBalancer" "port" 443) -}}
{{- mergeOverwrite $usual (.Values.router | default dict) | toJson -}}
{{- end -}}

{{/* These two are what the pods of the manager and of the router share. */}}
{{- define "manager.podSpec" -}}
{{- $pod := .Values.pod -}}
{{- $nodes := merge (deepCopy ($pod.nodeSelector | default dict)) (dict "kubernetes.io/os" "linux") -}}
{{- $user := dig "user" (ternary 0 65532 (.Capabilities.APIVersions.Has "security.openshift.io/v1")) $pod -}}
enableServiceLinks: false
{{- if not (hasKey $nodes "kubernetes.io/arch") }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
{{- end }}
nodeSelector: {{ toJson $nodes }}
{{- range $key, $value := pick $pod "tolerations" "priorityClassName" }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  {{- with $user }}
  runAsUser: {{ toJson . }}
  runAsGroup: {{ toJson . }}
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "manager.container" -}}
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 2
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 30
  timeoutSeconds: 10
resources: {{ toJson .Values.pod.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}
