apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
  annotations:
    sublet.dev/format: "1"
data:
  settings.json: {{ include "tenant.settings" . | toJson }}
  config.yaml: {{ include "tenant.config" . | toJson }}
  sleepAfter: {{ toString .Values.sleepAfter | quote }}
  logLevel: {{ .Values.logLevel }}
  logFormat: {{ .Values.logFormat }}
{{- if not .Values.paused }}
---
# It owns the tenant's pods on the host, so they go with it.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tenant.metadata" (list . "sublet-running") | nindent 2 }}
{{- end }}
