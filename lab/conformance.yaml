# The configuration with which a tenant passes Kubernetes' conformance suite. It lets the tenant's
# pods into the host's nodes, so give it only to a tenant that you trust with them.
scheduler:
  enabled: true
isolation:
  pods:
    hostNamespaces: true
    hostPorts: true
    privileged: true
    probeHosts: true
    volumeTypes: [csi, hostPath]
  network:
    fence: false
