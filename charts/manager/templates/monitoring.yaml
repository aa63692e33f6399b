{{- $monitoring := .Values.monitoring -}}
{{- $labels := merge (include "manager.selector" . | fromYaml) $monitoring.labels -}}
{{- if $monitoring.podMonitor }}
---
# For the manager, the router and every tenant's own pod, however that was made.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sublet
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [sublet, sublet-manager, sublet-router]}
      # A tenant's workload may carry such a label too.
      - {key: sublet.dev/namespace, operator: DoesNotExist}
  podMetricsEndpoints:
    - port: health
      relabelings:
        - sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name]
          separator: /
          targetLabel: instance
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: sublet
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sublet-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  sublet.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
