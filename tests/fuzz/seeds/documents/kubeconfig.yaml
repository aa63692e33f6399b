current-context: a
contexts: [{name: a, context: {cluster: a, user: a, namespace: n}}]
clusters:
- name: a
  cluster: {server: "https://192.0.2.1:6443", certificate-authority-data: YQ==, tls-server-name: a}
users:
- name: a
  user:
    as-groups: [a]
    as: b
    exec: {apiVersion: client.authentication.k8s.io/v1, command: a, args: [b], env: [{name: A, value: b}]}
