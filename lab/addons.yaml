# The add-ons of lab/multinode, which fills in the words between at signs. The programs are mounted
# into the lab's busybox image, so that no node has to unpack them.
apiVersion: v1
kind: Namespace
metadata: {name: traefik}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: traefik, namespace: traefik}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lab-addons}
rules:
- apiGroups: ["", discovery.k8s.io, networking.k8s.io, gateway.networking.k8s.io]
  resources: ["*"]
  verbs: [get, list, watch]
- apiGroups: [networking.k8s.io, gateway.networking.k8s.io]
  resources: ["*/status"]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lab-addons}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lab-addons}
subjects:
- {kind: ServiceAccount, name: coredns, namespace: kube-system}
- {kind: ServiceAccount, name: traefik, namespace: traefik}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    .:53 {
      errors
      ready
      health {
        lameduck 5s
      }
      kubernetes cluster.local in-addr.arpa
    }
    outside.test:53 {
      hosts {
        192.0.2.1 outside.test
      }
    }
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  clusterIP: "@CLUSTER_DNS@"
  selector: {k8s-app: kube-dns}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      serviceAccountName: coredns
      dnsPolicy: Default
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {k8s-app: kube-dns}}}
      containers:
      - name: coredns
        image: lab.local/busybox:1
        command: [/programs/coredns, -conf, /config/Corefile]
        readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 3, timeoutSeconds: 10}
        volumeMounts:
        - {name: programs, mountPath: /programs, readOnly: true}
        - {name: config, mountPath: /config}
      volumes:
      - {name: programs, hostPath: {path: "@PROGRAMS@"}}
      - {name: config, configMap: {name: coredns}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: coredns, namespace: kube-system}
spec: {minAvailable: 1, selector: {matchLabels: {k8s-app: kube-dns}}}
---
apiVersion: v1
kind: Service
metadata: {name: traefik, namespace: traefik}
spec:
  type: LoadBalancer
  selector: {app: traefik}
  ports: [{name: web, port: 80}, {name: websecure, port: 443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik, namespace: traefik}
spec:
  replicas: 2
  selector: {matchLabels: {app: traefik}}
  template:
    metadata: {labels: {app: traefik}}
    spec:
      serviceAccountName: traefik
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: traefik}}}
      containers:
      - name: traefik
        image: lab.local/busybox:1
        command:
        - /programs/traefik
        - --global.checknewversion=false
        - --global.sendanonymoususage=false
        - --log.level=INFO
        - --ping
        - --entrypoints.web.address=:80
        - --entrypoints.websecure.address=:443
        - --providers.providersthrottleduration=100ms
        - --providers.kubernetesingress.ingressendpoint.publishedservice=traefik/traefik
        - --providers.kubernetesgateway.statusaddress.service.namespace=traefik
        - --providers.kubernetesgateway.statusaddress.service.name=traefik
        # Traefik answers pings before it has read its routes.
        readinessProbe:
          {httpGet: {path: /ping, port: 8080}, initialDelaySeconds: 10, periodSeconds: 3, timeoutSeconds: 10}
        # It serves on until each kube-proxy has heard that it is leaving.
        lifecycle: {preStop: {exec: {command: [sleep, "8"]}}}
        volumeMounts:
        - {name: programs, mountPath: /programs, readOnly: true}
        - {name: loader, mountPath: "@LOADER@", readOnly: true}
      volumes:
      - {name: programs, hostPath: {path: "@PROGRAMS@"}}
      - {name: loader, hostPath: {path: "@LOADER@"}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: traefik, namespace: traefik}
spec: {minAvailable: 1, selector: {matchLabels: {app: traefik}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: lab}
spec: {controllerName: traefik.io/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: public, namespace: traefik}
spec:
  gatewayClassName: lab
  listeners:
  - {name: web, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
  - {name: tls, port: 443, protocol: TLS, tls: {mode: Passthrough}, allowedRoutes: {namespaces: {from: All}}}
