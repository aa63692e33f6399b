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

{{- define "manager.defaults" -}}
{{- $own := dict "image" (include "manager.subletImage" .) "registry" .Values.registry -}}
{{- merge (deepCopy .Values.defaults) $own | toJson -}}
{{- end -}}
