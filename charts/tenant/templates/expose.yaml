{{- $service := .Values.expose.service -}}
{{- $ingress := .Values.expose.ingress -}}
{{- $annotations := deepCopy ($service.annotations | default dict) -}}
{{- with dig "router" "domain" "" .Values.expose }}{{ $_ := set $annotations "sublet.dev/router-domain" . }}{{ end -}}
{{- if and $service.nodePort (eq $service.type "ClusterIP") -}}
  {{- fail "expose.service.nodePort needs the type NodePort or LoadBalancer" -}}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $service.type }}
  selector: {{ include "tenant.ownPod" . }}
  {{- if eq (int .Values.replicas) 1 }}
  # The gate holds clients until the tenant is ready.
  publishNotReadyAddresses: true
  {{- end }}
  ports:
    - name: https
      protocol: TCP
      port: 443
      targetPort: https
      {{- with $service.nodePort }}
      nodePort: {{ toJson . }}
      {{- end }}
{{- if $ingress.host }}
---
{{- $passthrough := dict "nginx.ingress.kubernetes.io/ssl-passthrough" "true" "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS" }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
  annotations: {{ mergeOverwrite $passthrough $ingress.annotations | toJson }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: sublet, port: {name: https}}
{{- end }}
{{- $route := .Values.expose.tlsRoute | default dict }}
{{- if $route.host }}
{{- if not (regexMatch "^[^/]+/[^/]+$" ($route.gateway | default "")) }}
  {{- fail "expose.tlsRoute.host needs expose.tlsRoute.gateway, as NAMESPACE/NAME" }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata:
  {{- include "tenant.metadata" (list . "sublet") | nindent 2 }}
spec:
  hostnames: [{{ quote $route.host }}]
  parentRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      namespace: {{ dir $route.gateway | quote }}
      name: {{ base $route.gateway | quote }}
      {{- with $route.sectionName }}
      sectionName: {{ quote . }}
      {{- end }}
  rules:
    - backendRefs:
        - {group: "", kind: Service, name: sublet, port: 443, weight: 1}
{{- end }}
