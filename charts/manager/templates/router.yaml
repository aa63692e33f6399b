{{- $router := include "manager.router" . | fromJson -}}
{{- if $router.domain -}}
{{- $service := $router.service -}}
{{- $selector := dict "app.kubernetes.io/name" "sublet-router" -}}
{{- $shared := dict "name" "sublet-router" "labels" (merge (dict "app.kubernetes.io/instance" .Release.Name) $selector) -}}
{{- $local := merge (dict "namespace" .Release.Namespace) $shared -}}
{{- if and (eq $service.type "NodePort") (not $service.nodePort) -}}
  {{- fail "router.service.type NodePort needs router.service.nodePort, which goes in the tenants' kubeconfigs" -}}
{{- else if and (eq $service.type "ClusterIP") $service.nodePort -}}
  {{- fail "router.service.nodePort needs the type NodePort or LoadBalancer" -}}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $local }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $shared }}
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [sublet]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $shared }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sublet-router}
subjects:
  - {kind: ServiceAccount, name: sublet-router, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: v1
kind: Service
metadata: {{ merge (ternary (dict "annotations" $service.annotations) dict (not (empty $service.annotations))) $local | toJson }}
spec:
  type: {{ $service.type }}
  selector: {{ toJson $selector }}
  ports:
    - name: tls
      port: {{ toJson $service.port }}
      targetPort: tls
      {{- with $service.nodePort }}
      nodePort: {{ toJson . }}
      {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $local }}
spec:
  replicas: {{ toJson $router.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (deepCopy $selector) .Values.pod.labels | toJson }}
      annotations: {{ toJson .Values.pod.annotations }}
    spec:
      serviceAccountName: sublet-router
      {{- include "manager.podSpec" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ toJson $selector }}
      containers:
        - name: router
          image: {{ include "manager.image" . | quote }}
          command: [/sublet/sublet, router]
          args:
            - {{ print "--domain=" $router.domain | quote }}
            - --max-per-tenant={{ toJson $router.maxPerTenant }}
            - --shutdown-delay=15s
            - --health-listen=:8080
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
          ports:
            - {name: tls, containerPort: 8443}
            - {name: health, containerPort: 8080}
          {{- include "manager.container" . | nindent 10 }}
{{- if .Capabilities.APIVersions.Has "policy/v1" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ toJson $local }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- end }}
