kubeVersion: "1.33"
storage: {size: 1Gi}
expose: {url: "https://blue.example", names: [a.example]}
pod: {tolerations: [{key: a, operator: Exists}]}
config: {dns: {zone: a}}
