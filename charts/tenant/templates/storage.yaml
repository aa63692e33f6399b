# With the ConfigMap and the claim "sublet", it owns the tenant's claims and volume snapshots.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tenant.metadata" (list . "sublet-volumes") | nindent 2 }}
  {{- with include "tenant.retention" . }}
  annotations:
    {{- . | nindent 4 }}
  {{- end }}
{{- if include "tenant.hasClaim" . }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
  annotations:
    sublet.dev/kube-version: {{ include "tenant.version" . | quote }}
    {{- include "tenant.retention" . | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ toJson .Values.storage.size }}
{{- end }}
