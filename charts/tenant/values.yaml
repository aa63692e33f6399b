# The settings of `sublet create -f`; docs/reference/settings.md describes each.

# The tenant's name. By default the release's.
name: ""

kubeVersion: "1.34"
# By default localhost/sublet:APP_VERSION. Set it, so that a newer chart does not replace the pod.
image: ""
apiServerImage: ""
helperImage: ""
# Replaces the registry of all three.
registry: ""
imagePullSecrets: []

paused: false
sleepAfter: 10m
# Takes effect where a manager runs.
ttl: "0"
# With Retain, state and claims survive an uninstall, and the next install adopts them.
deletionPolicy: Delete
logLevel: info
logFormat: text

storage:
  className: ""
  size: 2Gi

# More than one needs etcd. To move a tenant there, follow docs/how-to/run-replicas.md.
replicas: 1
# Several replicas need no claim, but the chart cannot see whether the state has left it. Turn this
# off once the tenant has been ready on etcd, or for one that starts there.
keepClaim: true
etcd:
  servers: []
  # With ca.crt, tls.crt and tls.key.
  secretName: ""
  prefix: ""

pod:
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {cpu: "2", memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  annotations: {}
  labels: {}
  # With 0 the host chooses.
  user: 65532

expose:
  url: ""
  names: []
  service:
    type: ClusterIP
    nodePort: 0
    annotations: {}
  ingress:
    host: ""
    className: ""
    annotations: {}

publish:
  # Such as {name: blue, namespace: argocd, format: argocd}.
  secrets: []

quota:
  enabled: true
  hard:
    pods: "250"
    requests.cpu: "32"
    requests.memory: 128Gi
    requests.storage: 500Gi
    persistentvolumeclaims: "100"
    services: "250"
    services.loadbalancers: "10"
    services.nodeports: "50"
    configmaps: "2000"
    secrets: "2000"
    count/endpointslices.discovery.k8s.io: "2000"
    count/ingresses.networking.k8s.io: "500"
    count/networkpolicies.networking.k8s.io: "1000"
    count/poddisruptionbudgets.policy: "500"
    count/volumesnapshots.snapshot.storage.k8s.io: "1000"
    # Each kind of config.toHost.customResources gets "1000", unless it is named here.

limitRange:
  enabled: true
  defaultRequest: {cpu: 10m, memory: 16Mi}
  default: {}
  max: {}

networkPolicy:
  enabled: true
  # The namespace whose pods may read /metrics.
  monitoringNamespace: ""

# The configuration file of `sublet serve`; see docs/reference/configuration.md.
config: {}
