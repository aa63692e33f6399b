{{- $pod := .Values.pod -}}
{{- $name := include "tenant.name" . -}}
{{- $apiServer := .Values.apiServerImage | default (print "registry.k8s.io/kube-apiserver:v" (include "tenant.version" .)) -}}
{{- $labels := dict "app.kubernetes.io/name" "sublet" "app.kubernetes.io/instance" $name "sublet.dev/control-plane" $name -}}
{{- /* What serve reads only when it starts. */ -}}
{{- $config := .Values.config -}}
{{- $fixed := list $config.apiServer $config.scheduler (dig "dns" "zone" nil $config) (dig "services" "ranges" nil $config) (dig "store" "quota" nil $config) (regexMatch "[1-9]" (toString .Values.sleepAfter)) -}}
{{- $hash := dict "sublet.dev/config-hash" (toJson $fixed | sha256sum) -}}
{{- /* A pod always reserves what its largest init container requests. */ -}}
{{- $initResources := deepCopy $pod.resources -}}
{{- $requests := $pod.resources.requests | default dict -}}
{{- $limits := $pod.resources.limits | default dict -}}
{{- if or (ne (toString $requests.cpu) (toString $limits.cpu)) (ne (toString $requests.memory) (toString $limits.memory)) -}}
  {{- $asleep := merge (deepCopy ($pod.requestsAsleep | default dict)) (dict "cpu" "5m" "memory" "16Mi") $requests -}}
  {{- $_ := set $initResources "requests" $asleep -}}
{{- end -}}
{{- $etcd := .Values.etcd -}}
{{- $replicas := int .Values.replicas -}}
{{- $nodes := merge (deepCopy ($pod.nodeSelector | default dict)) (dict "kubernetes.io/os" "linux") -}}
{{- $anyArch := not (hasKey $nodes "kubernetes.io/arch") -}}
{{- $addonLabels := dict "sidecar.istio.io/inject" "false" -}}
{{- $addonAnnotations := dict "linkerd.io/inject" "disabled" "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" (ternary "tmp,sublet" "data,tmp,sublet" (eq $replicas 1)) -}}
{{- if or (lt $replicas 1) (gt $replicas 9) -}}
  {{- fail "replicas must be from 1 to 9" -}}
{{- else if and (not $etcd.servers) (or (gt $replicas 1) $etcd.secretName $etcd.prefix) -}}
  {{- fail "replicas and the other keys of etcd need etcd.servers" -}}
{{- else if and $etcd.servers $config.hibernation -}}
  {{- fail "a tenant on etcd cannot hibernate; remove config.hibernation" -}}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
  {{- if regexMatch "[1-9]" (toString .Values.ttl) }}
  annotations:
    sublet.dev/ttl: {{ quote .Values.ttl }}
  {{- end }}
spec:
  replicas: {{ ternary 0 $replicas .Values.paused }}
  serviceName: sublet
  # Under the ordered policy, a pod that never becomes ready is never replaced.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ include "tenant.ownPod" . }}
  template:
    metadata:
      labels: {{ merge $labels $pod.labels $addonLabels | toJson }}
      annotations: {{ merge $hash $pod.annotations $addonAnnotations | toJson }}
    spec:
      serviceAccountName: sublet
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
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
      {{- if or $anyArch (gt $replicas 1) }}
      affinity:
      {{- end }}
      {{- if $anyArch }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
      {{- end }}
      {{- if gt $replicas 1 }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{ include "tenant.ownPod" . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- with (include "tenant.user" . | int64) }}
        runAsUser: {{ toJson . }}
        runAsGroup: {{ toJson . }}
        fsGroup: {{ toJson . }}
        {{- end }}
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: install
          image: {{ include "tenant.inRegistry" (list . (include "tenant.subletImage" .)) | quote }}
          command: [/sublet/sublet, install, /volume]
          resources: {{ toJson $initResources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sublet, mountPath: /volume}
        {{- if dig "scheduler" "enabled" false .Values.config }}
        - name: install-scheduler
          image: {{ include "tenant.inRegistry" (list . (include "tenant.schedulerImage" .)) | quote }}
          command: [/sublet/sublet, install, --program=/usr/local/bin/kube-scheduler, /sublet]
          resources: {{ toJson $initResources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sublet, mountPath: /sublet}
        {{- end }}
      containers:
        - name: sublet
          image: {{ include "tenant.inRegistry" (list . $apiServer) | quote }}
          command: [/sublet/sublet, serve]
          args:
            - --name={{ $name }}
            - --data-dir=/data/tenant
            - --host-namespace=$(POD_NAMESPACE)
            - --kube-bin=/usr/local/bin
            - --advertise-address=$(POD_IP)
            - --config=/etc/sublet/config.yaml
            - --settings=/etc/sublet/settings.json
            - --pod-name=$(POD_NAME)
            - --pod-uid=$(POD_UID)
            - --sleep-after=$(SLEEP_AFTER)
            - --log-level=$(LOG_LEVEL)
            - --log-format=$(LOG_FORMAT)
            {{- with .Values.helperImage }}
            - {{ print "--helper-image=" (ternary . (include "tenant.inRegistry" (list $ .)) (eq . "none")) | quote }}
            {{- end }}
            {{- with $etcd.servers }}
            - --replicated
            - {{ print "--etcd-servers=" (join "," .) | quote }}
            {{- end }}
            {{- with $etcd.prefix }}
            - {{ print "--etcd-prefix=" . | quote }}
            {{- end }}
            {{- if $etcd.secretName }}
            - --etcd-cafile=/etc/etcd/ca.crt
            - --etcd-certfile=/etc/etcd/tls.crt
            - --etcd-keyfile=/etc/etcd/tls.key
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}}
            - {name: POD_UID, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.uid}}}
            - {name: POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
            - {name: SLEEP_AFTER, valueFrom: {configMapKeyRef: {name: sublet, key: sleepAfter}}}
            - {name: LOG_LEVEL, valueFrom: {configMapKeyRef: {name: sublet, key: logLevel}}}
            - {name: LOG_FORMAT, valueFrom: {configMapKeyRef: {name: sublet, key: logFormat}}}
          ports:
            - {name: https, protocol: TCP, containerPort: 8443}
            - {name: health, protocol: TCP, containerPort: 8080}
            - {name: dns, protocol: UDP, containerPort: 1053}
            - {name: dns-tcp, protocol: TCP, containerPort: 1053}
          startupProbe:
            httpGet: {path: /readyz, port: health, scheme: HTTP}
            periodSeconds: 1
            timeoutSeconds: 1
            successThreshold: 1
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /readyz, port: health, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
            successThreshold: 1
            failureThreshold: 3
          livenessProbe:
            httpGet: {path: /healthz, port: health, scheme: HTTP}
            periodSeconds: 30
            timeoutSeconds: 10
            successThreshold: 1
            failureThreshold: 4
          resources: {{ toJson $pod.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # Upstream's program may carry this as a file capability, and then cannot start without.
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
          volumeMounts:
            - {name: sublet, mountPath: /sublet, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/sublet, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $etcd.secretName }}
            - {name: etcd, mountPath: /etc/etcd, readOnly: true}
            {{- end }}
      volumes:
        {{- if eq $replicas 1 }}
        - {name: data, persistentVolumeClaim: {claimName: sublet}}
        {{- else }}
        - {name: data, emptyDir: {}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        - {name: sublet, emptyDir: {}}
        - {name: config, configMap: {name: sublet}}
        {{- with $etcd.secretName }}
        - {name: etcd, secret: {secretName: {{ quote . }}}}
        {{- end }}
