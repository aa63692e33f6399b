{{- $pod := .Values.pod -}}
{{- $templates := .Values.templates | default dict | toJson -}}
{{- $hash := dict "sublet.dev/config-hash" (print (include "manager.defaults" .) $templates | sha256sum) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "manager.localMetadata" . | nindent 2 }}
data:
  defaults.yaml: {{ include "manager.defaults" . | toJson }}
  templates.yaml: {{ toJson $templates }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "manager.localMetadata" . | nindent 2 }}
spec:
  replicas: {{ toJson .Values.replicas }}
  selector:
    matchLabels:
      {{- include "manager.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "manager.selector" . | fromYaml) $pod.labels | toJson }}
      annotations: {{ merge $hash $pod.annotations | toJson }}
    spec:
      serviceAccountName: sublet-manager
      {{- include "manager.podSpec" . | nindent 6 }}
      containers:
        - name: manager
          image: {{ include "manager.image" . | quote }}
          command: [/sublet/sublet, manager]
          args:
            - --defaults=/etc/sublet/defaults.yaml
            {{- if .Values.templates }}
            - --templates=/etc/sublet/templates.yaml
            {{- end }}
            - --health-listen=:8080
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- if .Values.installCRDs }}
            - --install-crds
            {{- end }}
            {{- with .Values.allow }}
            - {{ print "--allow=" (join "," .) | quote }}
            {{- end }}
            {{- with .Values.namespaceLabels }}
            {{- $pairs := list }}
            {{- range $key, $value := . }}{{ $pairs = append $pairs (print $key "=" $value) }}{{ end }}
            - {{ print "--namespace-labels=" (join "," $pairs) | quote }}
            {{- end }}
          ports:
            - {name: health, containerPort: 8080}
          {{- include "manager.container" . | nindent 10 }}
          volumeMounts:
            - {name: defaults, mountPath: /etc/sublet, readOnly: true}
      volumes:
        - {name: defaults, configMap: {name: sublet-manager}}
