#include "kube/resource.h"

#include "base/buf.h"
#include "base/text.h"
#include "kube/well_known.h"

#include <string.h>

const struct resource
    RES_CONFIG_MAPS = {"v1", "ConfigMap", "configmaps", true},
    RES_ENDPOINTS = {"v1", "Endpoints", "endpoints", true},
    RES_EVENTS = {"v1", "Event", "events", true},
    RES_LIMIT_RANGES = {"v1", "LimitRange", "limitranges", true},
    RES_NAMESPACES = {"v1", "Namespace", "namespaces", false},
    RES_NODES = {"v1", "Node", "nodes", false},
    RES_CLAIMS = {"v1", "PersistentVolumeClaim", "persistentvolumeclaims", true},
    RES_VOLUMES = {"v1", "PersistentVolume", "persistentvolumes", false},
    RES_PODS = {"v1", "Pod", "pods", true},
    RES_REPLICATION_CONTROLLERS = {"v1", "ReplicationController", "replicationcontrollers", true},
    RES_RESOURCE_QUOTAS = {"v1", "ResourceQuota", "resourcequotas", true},
    RES_SECRETS = {"v1", "Secret", "secrets", true},
    RES_SERVICES = {"v1", "Service", "services", true},
    RES_SERVICE_ACCOUNTS = {"v1", "ServiceAccount", "serviceaccounts", true},
    RES_CONTROLLER_REVISIONS = {"apps/v1", "ControllerRevision", "controllerrevisions", true},
    RES_DAEMON_SETS = {"apps/v1", "DaemonSet", "daemonsets", true},
    RES_DEPLOYMENTS = {"apps/v1", "Deployment", "deployments", true},
    RES_REPLICA_SETS = {"apps/v1", "ReplicaSet", "replicasets", true},
    RES_STATEFUL_SETS = {"apps/v1", "StatefulSet", "statefulsets", true},
    RES_CRON_JOBS = {"batch/v1", "CronJob", "cronjobs", true},
    RES_JOBS = {"batch/v1", "Job", "jobs", true},
    RES_ENDPOINT_SLICES = {"discovery.k8s.io/v1", "EndpointSlice", "endpointslices", true},
    RES_DISRUPTION_BUDGETS = {"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true},
    RES_ROLES = {"rbac.authorization.k8s.io/v1", "Role", "roles", true},
    RES_ROLE_BINDINGS = {"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true},
    RES_CLUSTER_ROLES = {"rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", false},
    RES_CLUSTER_ROLE_BINDINGS = {"rbac.authorization.k8s.io/v1", "ClusterRoleBinding",
                                 "clusterrolebindings", false},
    RES_PRIORITY_CLASSES = {"scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", false},
    RES_RUNTIME_CLASSES = {"node.k8s.io/v1", "RuntimeClass", "runtimeclasses", false},
    RES_VALIDATING_POLICIES = {ADMISSION_API, "ValidatingAdmissionPolicy",
                               "validatingadmissionpolicies", false},
    RES_SIGNING_REQUESTS = {"certificates.k8s.io/v1", "CertificateSigningRequest",
                            "certificatesigningrequests", false},
    RES_LEASES = {"coordination.k8s.io/v1", "Lease", "leases", true},
    RES_INGRESSES = {"networking.k8s.io/v1", "Ingress", "ingresses", true},
    RES_NETWORK_POLICIES = {"networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", true},
    RES_CRDS = {"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"},
    RES_API_SERVICES = {"apiregistration.k8s.io/v1", "APIService", "apiservices", false};

#define SNAPSHOT_API "snapshot.storage.k8s.io/v1"

const struct resource RES_STORAGE_CLASSES = {"storage.k8s.io/v1", "StorageClass", "storageclasses",
                                             false},
                      RES_SNAPSHOTS = {SNAPSHOT_API, "VolumeSnapshot", "volumesnapshots", true},
                      RES_SNAPSHOT_CONTENTS = {SNAPSHOT_API, "VolumeSnapshotContent",
                                               "volumesnapshotcontents"},
                      RES_SNAPSHOT_CLASSES = {SNAPSHOT_API, "VolumeSnapshotClass",
                                              "volumesnapshotclasses"};

static void add_segment(struct buf *path, const char *segment)
{
    if (segment && *segment) {
        buf_add_char(path, '/');
        buf_add_str(path, text_url_escape(segment));
    }
}

const char *resource_group_path(const char *api_version)
{
    AUTO_BUF struct buf path = {0};

    buf_add_str(&path, strchr(api_version, '/') ? "/apis" : "/api");
    for (const char *segment; (segment = text_next(&api_version, '/'));)
        add_segment(&path, segment);
    return buf_scratch(&path);
}

const char *resource_path(const struct resource *resource, const char *namespace, const char *name,
                          const char *subresource)
{
    AUTO_BUF struct buf path = {0};

    buf_add_str(&path, resource_group_path(resource->api_version));
    if (resource->namespaced && namespace && *namespace) {
        add_segment(&path, "namespaces");
        add_segment(&path, namespace);
    }
    add_segment(&path, resource->plural);
    add_segment(&path, name);
    add_segment(&path, subresource);
    return buf_scratch(&path);
}

bool resource_equal(const struct resource *a, const struct resource *b)
{
    return text_eq(a->api_version, b->api_version) && text_eq(a->kind, b->kind) &&
           text_eq(a->plural, b->plural) && a->namespaced == b->namespaced;
}

bool resource_is_builtin(const struct resource *resource)
{
    /* The group of a custom resource must contain a dot. */
    return !strchr(resource->api_version, '.');
}

const char *resource_guess_plural(const char *kind)
{
    const char *word = text_lower(kind);
    size_t len = strlen(word);

    if (len > 1 && word[len - 1] == 'y' && !strchr("aeiou", word[len - 2]))
        return scratch_printf("%.*sies", (int)len - 1, word);
    return scratch_printf("%s%s", word, text_ends(word, "s") || text_ends(word, "x") ? "es" : "s");
}
