{{- $pod := .Values.pod -}}
{{- $hash := dict "sublet.dev/config-hash" (include "manager.defaults" . | sha256sum) -}}
{{- $nodes := merge (deepCopy ($pod.nodeSelector | default dict)) (dict "kubernetes.io/os" "linux") -}}
{{- $user := dig "user" (ternary 0 65532 (.Capabilities.APIVersions.Has "security.openshift.io/v1")) $pod -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "manager.localMetadata" . | nindent 2 }}
data:
  defaults.yaml: {{ include "manager.defaults" . | toJson }}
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
      containers:
        - name: manager
          image: {{ include "manager.image" . | quote }}
          command: [/sublet/sublet, manager]
          args:
            - --defaults=/etc/sublet/defaults.yaml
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
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 30
            timeoutSeconds: 10
          resources: {{ toJson $pod.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: defaults, mountPath: /etc/sublet, readOnly: true}
      volumes:
        - {name: defaults, configMap: {name: sublet-manager}}
