apiVersion: v2
name: manager
description: The sublet operator, which makes a tenant for each VirtualCluster
type: application
version: 0.1.0
appVersion: 0.1.0
