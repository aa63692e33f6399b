/* The names of a tenant's own objects on the host, where it runs as a pod. */
#pragma once

#include "contract/names.h"

/* Of the StatefulSet, its container, claim, ConfigMap, Service and the rest. */
#define OWN_NAME "sublet"
#define OWN_POD OWN_NAME "-0"
#define OWN_DNS OWN_NAME "-dns" /* a number follows */
#define OWN_HOLDER OWN_NAME "-holder"
/* An empty ConfigMap that exists unless the tenant is paused, and owns its pods on the host. */
#define OWN_RUNNING OWN_NAME "-running"
/* Another, which owns the claims of those pods and is retained with them. */
#define OWN_VOLUMES OWN_NAME "-volumes"
/* Cluster-wide, and shared by all tenants. */
#define OWN_PRIORITY_CLASS OWN_NAME "-control-plane"
/* In the ConfigMap OWN_NAME, which the pod has in this folder. */
#define OWN_FOLDER "/etc/sublet"
#define OWN_SETTINGS_KEY "settings.json"
#define OWN_CONFIG_KEY "config.yaml"
