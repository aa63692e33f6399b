apiVersion: v1
kind: Pod
metadata: {name: fixed, namespace: ns}
spec:
  volumes: [{name: v, hostPath: {path: /v}}]
  containers:
  - name: main
    image: app:1
    ports: [{containerPort: 80}]
    resources: {limits: {cpu: 1}}
    volumeMounts: [{name: v, mountPath: /v}]
    livenessProbe: {httpGet: {port: 80}}
