{{- $ns := .Release.Namespace }}
{{- $group := printf "%s.example.com" $ns }}
{{- $host := printf "greeter.%s.svc" $ns }}
{{- $cert := genSelfSignedCertWithKey $host nil (list $host) 30 (genPrivateKey "ecdsa") }}
{{- $ca := b64enc $cert.Cert }}
{{- $schema := "{openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}" }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: greetings.{{ $group }}}
spec:
  group: {{ $group }}
  scope: Namespaced
  names: {kind: Greeting, plural: greetings}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {{ $schema }}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: delays.{{ $group }}}
spec:
  group: {{ $group }}
  # So that a dead webhook cannot hold up the deletion of namespaces.
  scope: Cluster
  names: {kind: Delay, plural: delays}
  versions:
    - {name: v1, served: true, storage: false, schema: {{ $schema }}}
    - {name: v2, served: true, storage: true, schema: {{ $schema }}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        caBundle: {{ $ca }}
        service: {namespace: {{ $ns }}, name: greeter, path: /convert}
{{- range $kind, $path := dict "Validating" "validate" "Mutating" "mutate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata: {name: {{ $group }}}
webhooks:
  - name: {{ $path }}.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    rules:
      - {apiGroups: [{{ $group }}], apiVersions: [v1], resources: [greetings], operations: [CREATE]}
    clientConfig:
      caBundle: {{ $ca }}
      service: {namespace: {{ $ns }}, name: greeter, path: /{{ $path }}}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: greeter}
type: kubernetes.io/tls
data:
  tls.crt: {{ $ca }}
  tls.key: {{ b64enc $cert.Key }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: greeter}
data:
  greeter.py: {{ .Files.Get "greeter.py" | quote }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: greeter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: greeter}
rules:
  - {apiGroups: [{{ $group }}], resources: [greetings, greetings/status], verbs: [watch, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: greeter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: greeter}
subjects: [{kind: ServiceAccount, name: greeter, namespace: {{ $ns }}}]
---
apiVersion: v1
kind: Service
metadata: {name: greeter}
spec:
  selector: {app: greeter}
  ports: [{port: 443, targetPort: https}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: greeter}
spec:
  selector: {matchLabels: {app: greeter}}
  template:
    metadata: {labels: {app: greeter}}
    spec:
      serviceAccountName: greeter
      terminationGracePeriodSeconds: 1
      containers:
        - name: greeter
          image: lab.local/python:1
          command: [python3, /code/greeter.py]
          ports: [{name: https, containerPort: 8443}]
          readinessProbe: {tcpSocket: {port: https}, periodSeconds: 2}
          volumeMounts: [{name: code, mountPath: /code}, {name: tls, mountPath: /tls}]
      volumes:
        - {name: code, configMap: {name: greeter}}
        - {name: tls, secret: {secretName: greeter}}
