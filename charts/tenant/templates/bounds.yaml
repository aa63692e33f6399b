{{- if .Values.quota.enabled }}
{{- $hard := dict }}
{{- range dig "toHost" "customResources" list .Values.config }}
  {{- $_ := set $hard (printf "count/%s.%s" (include "tenant.plural" .) (.apiVersion | splitList "/" | first)) "1000" }}
{{- end }}
{{- range $key, $limit := .Values.quota.hard }}{{ $_ := set $hard $key $limit }}{{ end }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
spec:
  hard: {{ toJson $hard }}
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
