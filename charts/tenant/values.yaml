# Written by scripts/charts.
# The settings of `sublet create -f`; see docs/reference/settings.md.

# The tenant's name. By default the release's.
name: ''

# Several replicas need no claim, but the chart cannot see whether the state has left it. Turn
# this off once the tenant has been ready on etcd, or for one that starts there. To move a
# tenant to etcd, follow docs/how-to/run-replicas.md.
keepClaim: true

# The tenant's Kubernetes, such as "1.36". It is required, so that a newer chart does not
# upgrade the tenant.
kubeVersion: ''

# sublet's image. By default localhost/sublet:APP_VERSION. Set it, so that a newer chart does
# not replace the pod.
image: ''

# The API server's image. If its tag is a version, that is the tenant's version. The default
# is `registry.k8s.io/kube-apiserver:vVERSION`.
apiServerImage: ''

# The image for `config.scheduler.enabled`. The default is the `kube-scheduler` beside a
# tagged `kube-apiserver` image, or else the official one.
schedulerImage: ''

# Any image with a shell for the helper, or `none`. The default is sublet's own image, unless
# that needs pull secrets or one architecture.
helperImage: ''

# Replaces the registry in each of these images, as in `mirror.example.com/k8s`. The
# workloads' images do not change.
registry: ''

# Names of Secrets in the host namespace, for the tenant's pod.
imagePullSecrets: []

# Whether the tenant is paused.
paused: false

# The idle time before the tenant sleeps. `0` means never.
sleepAfter: 10m

# The age at which the tenant is deleted. `0` means never. A manager does the deleting, so
# `create` and `upgrade` refuse to set this while none runs, unless you pass `--force`. The
# chart can only warn.
ttl: '0'

# With `Retain`, deleting the tenant keeps its state and data. One of Delete, Retain.
deletionPolicy: Delete

# The least severe messages that are logged. One of debug, info, warn, error.
logLevel: info

# The format of the log. One of text, json.
logFormat: text

# Whom to ask about the tenant. It grants nothing. For a VirtualCluster, the default is its
# namespace.
owner: ''

# The labels by which `list` and `upgrade` select the tenant. The flag `--labels` changes
# single ones.
labels: {}

storage:
  # The class of the tenant's own volume. It cannot change later. By default the host chooses.
  className: ''
  # The size of the tenant's own volume. It can grow, if the class allows.
  size: 2Gi

# The number of replicas, up to 9. More than one needs etcd.
replicas: 1

etcd:
  # The URLs of an etcd that holds the state, in place of the built-in store.
  servers: []
  # A Secret in the host namespace with `ca.crt`, `tls.crt` and `tls.key` for that etcd.
  secretName: ''
  # The start of the tenant's keys in etcd. The default is `/sublet/HOST-NAMESPACE/NAME`.
  prefix: ''

pod:
  resources:
    # Requests for sublet and the API server together.
    requests:
      cpu: 50m
      memory: 256Mi
    # Limits for sublet and the API server together.
    limits:
      cpu: '2'
      memory: 2Gi
  requestsAsleep:
    # The pod's request for CPU while it sleeps.
    cpu: 5m
    # Likewise for memory.
    memory: 16Mi
  # The pod's node selector.
  nodeSelector: {}
  # The pod's tolerations.
  tolerations: []
  # The pod's PriorityClass. A new tenant of `create` or of the manager gets one.
  priorityClassName: ''
  # The pod's annotations.
  annotations: {}
  # The pod's labels.
  labels: {}
  # The pod's user and group. `0` lets the host choose them, and is the default on OpenShift.
  # user: 65532

expose:
  # The server's address in kubeconfigs. Its host name goes in the certificate. The default is
  # the address of the Ingress, or else of the TLSRoute, or else of the router.
  url: ''
  # Further DNS names and IP addresses for the certificate.
  names: []
  service:
    # The type of the tenant's Service. One of ClusterIP, NodePort, LoadBalancer.
    type: ClusterIP
    # The Service's node port. `0` lets the host choose it.
    nodePort: 0
    # The Service's annotations.
    annotations: {}
  ingress:
    # Makes an Ingress with this name. The controller must pass TLS through.
    host: ''
    # The Ingress's class.
    className: ''
    # Further annotations for the Ingress.
    annotations: {}
  tlsRoute:
    # Makes a TLSRoute with this name. The host needs Gateway API 1.5 or later.
    host: ''
    # The route's Gateway, as `NAMESPACE/NAME`. It needs a listener that passes TLS through.
    gateway: ''
    # That listener's name. By default the route attaches to each one that fits.
    sectionName: ''
  router:
    # Lets the router of this domain serve the API, under the name `HOST-NAMESPACE.DOMAIN`.
    domain: ''
    # The port at which clients reach that router.
    port: 443

publish:
  # Further published kubeconfigs.
  secrets: []

clusterRole:
  # Lets sublet read the host's classes, Nodes and kubelet metrics, to show them in the tenant.
  # `create` goes on without them if you may not grant that. The chart then needs `false`.
  enabled: true

quota:
  # Gives the host namespace a ResourceQuota. The quota also counts the tenant's own pod, its
  # DNS pod, its claim and two Services.
  enabled: true
  # The limits of the quota. Each kind in `config.toHost.customResources` also gets a count of
  # 1,000, unless it is named here.
  hard:
    configmaps: '2000'
    count/endpointslices.discovery.k8s.io: '2000'
    count/grpcroutes.gateway.networking.k8s.io: '1000'
    count/httproutes.gateway.networking.k8s.io: '1000'
    count/ingresses.networking.k8s.io: '500'
    count/networkpolicies.networking.k8s.io: '1000'
    count/poddisruptionbudgets.policy: '500'
    count/resourceclaims.resource.k8s.io: '1000'
    count/tlsroutes.gateway.networking.k8s.io: '1000'
    count/volumesnapshots.snapshot.storage.k8s.io: '1000'
    persistentvolumeclaims: '100'
    pods: '250'
    requests.cpu: '32'
    requests.memory: 128Gi
    requests.storage: 500Gi
    secrets: '2000'
    services: '250'
    services.loadbalancers: '10'
    services.nodeports: '50'

limitRange:
  # Gives the host namespace a LimitRange for containers.
  enabled: true
  # The requests of a container that names none.
  defaultRequest:
    cpu: 10m
    memory: 16Mi
  # The limits of a container that names none.
  default: {}
  # The largest limits that a container may have.
  max: {}

networkPolicy:
  # Other pods reach only the API port of the tenant's pod, and the workloads are fenced.
  enabled: true
  # The host namespace whose pods may read the tenant's metrics.
  monitoringNamespace: ''

# The tenant's configuration, except for `expose`, `publish` and `dns.port`. The flag
# `--hostnames` sets `config.isolation.hostnames`.
config: {}
