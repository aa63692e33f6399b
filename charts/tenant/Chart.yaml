apiVersion: v2
name: tenant
description: One sublet tenant, a virtual Kubernetes cluster, in the release's namespace
type: application
version: 0.1.0
appVersion: 0.1.0
