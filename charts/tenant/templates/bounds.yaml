{{- if .Values.quota.enabled }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
spec:
  hard: {{ toJson .Values.quota.hard }}
{{- end }}
{{- if .Values.limitRange.enabled }}
---
apiVersion: v1
kind: LimitRange
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
spec:
  limits:
    - type: Container
      {{- range $key, $amounts := omit .Values.limitRange "enabled" }}
      {{- with $amounts }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
# For the tenant's own pod. sublet fences the workloads, since only it knows their policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ include "tenant.ownPod" . }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {protocol: TCP, port: 8443}
    - from:
        - podSelector:
            matchLabels:
              sublet.dev/tenant: {{ include "tenant.name" . | quote }}
      ports:
        - {protocol: UDP, port: 1053}
        - {protocol: TCP, port: 1053}
    {{- with .Values.networkPolicy.monitoringNamespace }}
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote . }}
      ports:
        - {protocol: TCP, port: 8080}
    {{- end }}
{{- end }}
