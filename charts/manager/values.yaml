# docs/reference/manager.md describes these.

# The manager's image, and that of new tenants. By default localhost/sublet:APP_VERSION.
image: ""
# Replaces the registry of every image, the tenants' too.
registry: ""
imagePullSecrets: []

# One leads, and the others stand by.
replicas: 1
# Helm installs the definitions once and never updates them, so the manager does.
installCRDs: true
logLevel: info
logFormat: text

# Settings that new tenants start from, as in the tenant chart.
defaults: {}
# Further settings that a VirtualCluster may hold: KEY, or NAMESPACE/KEY.
allow: []
# Named sets of settings, each with what an author may change and the size of its pool.
templates: {}
# For the namespaces that the manager makes.
namespaceLabels: {}

# docs/reference/router.md describes these. With a domain, a router runs and new tenants use it.
router:
  domain: ""
  replicas: 2
  maxPerTenant: 1024
  service:
    type: LoadBalancer
    port: 443
    nodePort: 0
    annotations: {}

# The pods of the manager and of the router.
pod:
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  annotations: {}
  labels: {}
  # With 0 the host chooses. The default is 0 on OpenShift, and 65532 elsewhere.
  # user: 65532

# docs/how-to/monitor.md describes these. The first two need the Prometheus Operator.
monitoring:
  podMonitor: false
  alerts: false
  dashboard: false
  labels: {}
