# Written by scripts/charts.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterversions.tenancy.x-k8s.io
spec:
  group: tenancy.x-k8s.io
  names:
    kind: ClusterVersion
    listKind: ClusterVersionList
    plural: clusterversions
    shortNames:
    - cv
    singular: clusterversion
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualclusters.tenancy.x-k8s.io
spec:
  group: tenancy.x-k8s.io
  names:
    kind: VirtualCluster
    listKind: VirtualClusterList
    plural: virtualclusters
    shortNames:
    - vc
    singular: virtualcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.kubeVersion
      name: Version
      type: string
    - jsonPath: .status.clusterNamespace
      name: ClusterNamespace
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.clusterVersionName
      name: ClusterVersion
      priority: 1
      type: string
    - jsonPath: .spec.template
      name: Template
      priority: 1
      type: string
    - jsonPath: .status.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .status.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              apiServerImage:
                type: string
              clusterDomain:
                description: The tenant's DNS zone.
                type: string
              clusterRole:
                properties:
                  enabled:
                    type: boolean
                type: object
              clusterVersionName:
                description: A ClusterVersion's name, or a version such as 1.36.2.
                  Without it, a tenant keeps the version that it runs.
                type: string
              config:
                description: The configuration file of sublet serve.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              deletionPolicy:
                description: Retain keeps state and claims for a later tenant of this
                  name.
                enum:
                - Delete
                - Retain
                type: string
              etcd:
                properties:
                  prefix:
                    type: string
                  secretName:
                    type: string
                  servers:
                    items:
                      type: string
                    type: array
                type: object
              expose:
                description: How clients outside the host reach the API.
                properties:
                  ingress:
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      className:
                        type: string
                      host:
                        type: string
                    type: object
                  names:
                    items:
                      type: string
                    type: array
                  router:
                    properties:
                      domain:
                        type: string
                      port:
                        type: integer
                    type: object
                  service:
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      nodePort:
                        type: integer
                      type:
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                    type: object
                  tlsRoute:
                    properties:
                      gateway:
                        type: string
                      host:
                        type: string
                      sectionName:
                        type: string
                    type: object
                  url:
                    type: string
                type: object
              helperImage:
                type: string
              image:
                description: sublet's image. A tenant keeps the one that it was made
                  with until this is set.
                type: string
              imagePullSecrets:
                items:
                  type: string
                type: array
              labels:
                additionalProperties:
                  type: string
                type: object
              limitRange:
                properties:
                  default:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    type: object
                  defaultRequest:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    type: object
                  enabled:
                    type: boolean
                  max:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
              logFormat:
                enum:
                - text
                - json
                type: string
              logLevel:
                enum:
                - debug
                - info
                - warn
                - error
                type: string
              networkPolicy:
                properties:
                  enabled:
                    type: boolean
                  monitoringNamespace:
                    type: string
                type: object
              opaqueMetaPrefixes:
                description: Has no effect.
                items:
                  type: string
                type: array
              owner:
                type: string
              paused:
                description: Removes the tenant's pods from the host, and keeps its
                  state.
                type: boolean
              pkiExpireDays:
                description: 'Has no effect: certificates are renewed before they
                  end.'
                format: int64
                type: integer
              pod:
                description: Resources and placement of the tenant's own pod.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    type: object
                  priorityClassName:
                    type: string
                  requestsAsleep:
                    properties:
                      cpu:
                        x-kubernetes-int-or-string: true
                      memory:
                        x-kubernetes-int-or-string: true
                    type: object
                  resources:
                    properties:
                      limits:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  tolerations:
                    items:
                      properties:
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          type: string
                        operator:
                          enum:
                          - Equal
                          - Exists
                          type: string
                        tolerationSeconds:
                          type: integer
                        value:
                          type: string
                      type: object
                    type: array
                  user:
                    type: integer
                type: object
              publish:
                description: Further Secrets with credentials, as for Argo CD or Flux.
                properties:
                  secrets:
                    items:
                      properties:
                        certificate:
                          type: boolean
                        format:
                          enum:
                          - kubeconfig
                          - flux
                          - argocd
                          type: string
                        labels:
                          additionalProperties:
                            type: string
                          type: object
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                type: object
              quota:
                properties:
                  enabled:
                    type: boolean
                  hard:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
              registry:
                description: Replaces the registry of every image.
                type: string
              replicas:
                type: integer
              schedulerImage:
                type: string
              serviceCidr:
                description: 'Has no effect: Services get their addresses from the
                  host.'
                type: string
              sleepAfter:
                description: Idle time before the API server is stopped; 0 is never.
                x-kubernetes-int-or-string: true
              storage:
                description: The claim that holds the tenant's state.
                properties:
                  className:
                    type: string
                  size:
                    x-kubernetes-int-or-string: true
                type: object
              template:
                description: One of the manager's named sets of settings. Without
                  it, a tenant keeps its own, and a new one gets the one named default,
                  if any.
                type: string
              transparentMetaPrefixes:
                description: Has no effect.
                items:
                  type: string
                type: array
              ttl:
                description: Time after which the tenant is deleted; 0 is never.
                x-kubernetes-int-or-string: true
            type: object
          status:
            properties:
              clusterNamespace:
                type: string
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  type: object
                type: array
              image:
                type: string
              kubeVersion:
                type: string
              message:
                type: string
              observedGeneration:
                format: int64
                type: integer
              phase:
                type: string
              reason:
                type: string
              tenantName:
                type: string
              url:
                type: string
            required:
            - phase
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
