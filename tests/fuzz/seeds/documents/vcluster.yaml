controlPlane:
  distro: {k8s: {version: v1.34.1, apiServer: {extraArgs: [--event-ttl=5m]}}}
  backingStore: {etcd: {external: {enabled: true, endpoint: "etcd:2379"}}}
  tlsRoute: {enabled: true, host: a.test, parentRefs: [{namespace: g, name: p}]}
exportKubeConfig:
  additionalSecrets: [{name: a, namespace: b}]
policies:
  resourceQuota: {quota: {pods: 9, limits.cpu: 8}}
snapshots:
  auto:
    schedule: 0 3 * * *
    storage: {type: s3, s3: {url: "s3://b/p", credential: {secretName: s}}}
sync:
  fromHost:
    secrets: {enabled: true, mappings: {byName: {/a: n/a}}}
