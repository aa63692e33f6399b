dns: {zone: blue.internal, resolvers: ["192.0.2.1:53"], port: 53}
isolation:
  endpointRanges: &ranges [192.0.2.0/24]
  externalIPRanges: *ranges
pods: {nodeSelector: {<<: {a: b}, c: "d"}}
toHost: {customResources: [{apiVersion: a.example/v1, kind: A, names: ["spec.refs[].name"]}]}
verticalPodAutoscaler: {enabled: yes, interval: 1m}
