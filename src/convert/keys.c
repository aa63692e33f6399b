#include "convert/keys.h"

#include "base/buf.h"
#include "convert/translators.h"

#include <string.h>

#define ON "true \"true\" \"auto\""
#define OFF "false \"false\" \"auto\""

#define RULE(...) buf_add(rules, &(struct key_rule){__VA_ARGS__}, sizeof(struct key_rule))
#define COPY(under, name, to) RULE(under, name, translate_copy, to)
#define SWITCH(under, name, to) RULE(under, name, translate_switch, to)
/* With these values it needs no setting, and with any other it has no equal. */
#define USUAL(under, names, values) RULE(under, names, .usual = values)
#define FEATURE(...) RULE(__VA_ARGS__, .is_feature = true)
#define NO_EQUAL(under, names, text) RULE(under, names, .advice = text)

static void add_programs(struct buf *rules)
{
    const char *k8s = "controlPlane.distro.k8s";

    USUAL(k8s, "enabled", "true false");
    USUAL(k8s, "apiServer.enabled controllerManager.enabled", ON);
    RULE(k8s, "version image.tag", translate_version, "kubeVersion");
    NO_EQUAL(k8s, "image.registry image.repository",
             "set apiServerImage to a kube-apiserver image");
    RULE(k8s, "apiServer.extraArgs", translate_args, "config.apiServer.extraArgs");
    NO_EQUAL(k8s, "controllerManager.extraArgs", "sublet has controllers of its own");
    SWITCH("controlPlane", "distro.k8s.scheduler.enabled advanced.virtualScheduler.enabled",
           "config.scheduler.enabled");
    RULE(k8s, "scheduler.extraArgs", translate_args, "config.scheduler.extraArgs");
    FEATURE("sync.toHost.pods", "hybridScheduling");
    RULE("sync.toHost.pods", "hybridScheduling.hostSchedulers", translate_items,
         "config.isolation.pods.schedulers");
    FEATURE("controlPlane.distro", "k3s k0s eks", .advice = "a tenant runs upstream's API server");
    USUAL("controlPlane.coredns", "enabled", ON);
    USUAL("controlPlane.coredns", "embedded", "true false");
    NO_EQUAL("controlPlane.coredns",
             "deployment overwriteConfig overwriteManifests service security",
             "sublet has its own DNS; see config.dns");
    RULE("logging", "encoding", translate_log_encoding, "logFormat");
    FEATURE("logging", "file", .advice = "use sublet logs");
    USUAL("telemetry", "enabled", OFF);
}

static void add_state(struct buf *rules)
{
    const char *store = "controlPlane.backingStore";
    const char *claim = "controlPlane.statefulSet.persistence.volumeClaim";

    USUAL(store, "database.embedded.enabled", "true false");
    FEATURE(store, "database.external", .advice = "the state is in the built-in store, or in etcd");
    FEATURE(store, "etcd.embedded etcd.deploy",
            .advice = "the built-in store is used, unless you name an etcd in etcd.servers");
    FEATURE(store, "etcd.external");
    RULE(store, "etcd.external.endpoint", translate_etcd_endpoint, "etcd.servers");
    NO_EQUAL(store, "etcd.external.tls", "put those files in a Secret, and set etcd.secretName");
    RULE("controlPlane.statefulSet.highAvailability", "replicas", translate_replicas, "replicas",
         .usual = "1");
    USUAL(claim, "enabled", ON);
    USUAL(claim, "accessModes", "[\"ReadWriteOnce\"]");
    COPY(claim, "size", "storage.size");
    COPY(claim, "storageClass", "storage.className");
    COPY(claim, "retentionPolicy", "deletionPolicy");
}

static void add_pod(struct buf *rules)
{
    const char *set = "controlPlane.statefulSet", *advanced = "controlPlane.advanced";

    NO_EQUAL(set, "image", "set image to sublet's");
    COPY(set, "resources.requests", "pod.resources.requests");
    COPY(set, "resources.limits", "pod.resources.limits");
    COPY(set, "pods.labels", "pod.labels");
    COPY(set, "pods.annotations", "pod.annotations");
    COPY(set, "labels", "labels");
    COPY(set, "scheduling.nodeSelector", "pod.nodeSelector");
    COPY(set, "scheduling.tolerations", "pod.tolerations");
    COPY(set, "scheduling.priorityClassName", "pod.priorityClassName");
    USUAL(set, "scheduling.podManagementPolicy", "\"Parallel\"");
    RULE(set, "security.podSecurityContext.runAsUser security.containerSecurityContext.runAsUser",
         translate_copy, "pod.user", .usual = "0");
    USUAL(set,
          "security.podSecurityContext.runAsNonRoot security.containerSecurityContext.runAsNonRoot",
          ON);
    USUAL(set, "security.containerSecurityContext.allowPrivilegeEscalation", OFF);
    COPY(advanced, "defaultImageRegistry", "registry");
    USUAL(advanced, "serviceAccount.enabled workloadServiceAccount.enabled", ON);
    RULE(advanced, "serviceAccount.imagePullSecrets", translate_names, "imagePullSecrets");
    RULE(advanced, "workloadServiceAccount.name", translate_copy,
         "config.pods.defaultServiceAccount",
         "make that ServiceAccount in the tenant's host namespace");
    NO_EQUAL(advanced, "workloadServiceAccount.imagePullSecrets workloadServiceAccount.annotations",
             "make a ServiceAccount on the host, and set config.pods.defaultServiceAccount");
    FEATURE(advanced, "registry kubeVip podDisruptionBudget");
    FEATURE("controlPlane", "hostPathMapper");
    FEATURE("controlPlane", "standalone", .advice = "use sublet serve --private-nodes");
    FEATURE("controlPlane", "serviceMonitor", .advice = "set monitoring.podMonitor in a chart");
    USUAL("rbac", "role.enabled", ON);
    SWITCH("rbac", "clusterRole.enabled", "clusterRole.enabled");
}

static void add_access(struct buf *rules)
{
    const char *plane = "controlPlane", *export = "exportKubeConfig";

    RULE(plane, "proxy.extraSANs", translate_items, "expose.names");
    USUAL(plane, "service.enabled", ON);
    COPY(plane, "service.spec.type", "expose.service.type");
    COPY(plane, "service.annotations", "expose.service.annotations");
    RULE(plane, "service.httpsNodePort", translate_copy, "expose.service.nodePort", .usual = "0");
    USUAL(plane, "service.kubeletNodePort", "0");
    FEATURE(plane, "ingress");
    COPY(plane, "ingress.host", "expose.ingress.host");
    COPY(plane, "ingress.annotations", "expose.ingress.annotations");
    COPY(plane, "ingress.spec.ingressClassName", "expose.ingress.className");
    USUAL(plane, "ingress.pathType", "\"ImplementationSpecific\" \"Prefix\"");
    FEATURE(plane, "tlsRoute", .opens = open_tls_route, .to = "expose.tlsRoute.gateway");
    COPY(plane, "tlsRoute.host", "expose.tlsRoute.host");
    RULE(plane, "tlsRoute.parentRefs", translate_parent_refs, "expose.tlsRoute.sectionName");
    USUAL(plane, "tlsRoute.apiVersion", "\"gateway.networking.k8s.io/v1\"");
    COPY(export, "server", "expose.url");
    USUAL(export, "insecure", OFF);
    NO_EQUAL(export, "context", "use connect --as-context");
    NO_EQUAL(export, "serviceAccount", "use connect --role");
    RULE(export, "secret", translate_secret, "publish.secrets");
    RULE(export, "additionalSecrets", translate_additional_secrets, "publish.secrets");
}

static void add_to_host(struct buf *rules)
{
    const char *sync = "sync.toHost";
    const char *grants =
        "grant Gateways and host names in config.isolation.gateways and .hostnames";

    USUAL(sync,
          "pods.enabled services.enabled endpoints.enabled endpointSlices.enabled "
          "configMaps.enabled secrets.enabled pods.rewriteHosts.enabled",
          ON);
    USUAL(sync, "configMaps.all secrets.all", OFF);
    USUAL(sync, "pods.useSecretsForSATokens", "true false");
    RULE(sync, "pods.rewriteHosts.initContainer.image", translate_image, "helperImage");
    NO_EQUAL(sync, "pods.enforceTolerations",
             "pods may tolerate the taints in config.isolation.pods.tolerations");
    NO_EQUAL(sync, "pods.priorityClassName", "map classes in config.pods.priorityClasses");
    SWITCH(sync, "persistentVolumeClaims.enabled", "config.sync.claims");
    SWITCH(sync, "volumeSnapshots.enabled", "config.sync.volumeSnapshots");
    RULE(sync, "ingresses.enabled", translate_switch, "config.sync.ingresses",
         "grant their host names in config.isolation.hostnames");
    SWITCH(sync, "podDisruptionBudgets.enabled", "config.sync.disruptionBudgets");
    /* Turning it off would also remove the fence around the workloads. */
    RULE(sync, "networkPolicies.enabled", .usual = ON,
         .advice = "config.sync.networkPolicies turns them off, and the fence with them");
    RULE(sync, "gatewayApi.enabled", translate_nothing, NULL, grants);
    RULE(sync, "gatewayApi.httpRoutes.enabled", translate_switch, "config.sync.httpRoutes", grants);
    RULE(sync, "gatewayApi.tlsRoutes.enabled", translate_switch, "config.sync.tlsRoutes", grants);
    USUAL(sync, "gatewayApi.referenceGrants.enabled", OFF);
    FEATURE(sync, "gatewayApi.gateways", .advice = "grant the host's in config.isolation.gateways");
    FEATURE(sync, "resourceClaims resourceClaimTemplates",
            .advice = "grant devices in config.isolation.deviceClasses");
    FEATURE(sync, "serviceAccounts", .advice = "map accounts in config.pods.serviceAccounts");
    FEATURE(sync, "priorityClasses", .advice = "map classes in config.pods.priorityClasses");
    FEATURE(sync, "namespaces", .advice = "a tenant has one host namespace");
    FEATURE(
        sync,
        "persistentVolumes storageClasses volumeSnapshotContents gatewayApi.backendTLSPolicies");
    NO_EQUAL(sync, "customResources", "describe each kind in config.toHost.customResources");
}

static void add_from_host(struct buf *rules)
{
    const char *sync = "sync.fromHost";

    USUAL(sync, "events.enabled storageClasses.enabled", ON);
    USUAL(sync, "ingressClasses.enabled volumeSnapshotClasses.enabled nodes.clearImageStatus",
          "true false");
    RULE(sync, "nodes.enabled", translate_switch, "config.nodes.all", .usual = ON);
    USUAL(sync,
          "csiDrivers.enabled csiNodes.enabled csiStorageCapacities.enabled "
          "nodes.syncBackChanges",
          OFF);
    COPY(sync, "nodes.selector.labels", "config.pods.nodeSelector");
    SWITCH(sync, "nodes.selector.all", "config.nodes.all");
    FEATURE(sync, "configMaps secrets");
    RULE(sync, "configMaps.mappings.byName", translate_mappings, "config.fromHost.configMaps");
    RULE(sync, "secrets.mappings.byName", translate_mappings, "config.fromHost.secrets");
    FEATURE(sync, "gateways gatewayClasses",
            .advice = "grant Gateways in config.isolation.gateways");
    FEATURE(sync, "runtimeClasses", .advice = "name them in config.isolation.pods.runtimeClasses");
    FEATURE(sync, "deviceClasses", .advice = "name them in config.isolation.deviceClasses");
    FEATURE(sync, "priorityClasses", .advice = "map classes in config.pods.priorityClasses");
    NO_EQUAL(sync, "customResources", "describe each kind in config.fromHost.customResources");
    SWITCH("integrations", "metricsServer.enabled", "config.metrics.enabled");
    USUAL("integrations", "metricsServer.nodes metricsServer.pods", ON);
    FEATURE("integrations", "certManager externalSecrets istio kubeVirt",
            .advice = "describe its kinds in config.toHost.customResources");
}

static void add_network_and_policies(struct buf *rules)
{
    const char *policies = "policies";

    COPY("networking", "advanced.clusterDomain", "config.dns.zone");
    USUAL("networking", "advanced.fallbackHostCluster", OFF);
    USUAL("networking", "advanced.proxyKubelets.byHostname advanced.proxyKubelets.byIP", ON);
    RULE("networking", "replicateServices.fromHost", translate_pairs, "config.fromHost.services");
    NO_EQUAL("networking", "podCIDR serviceCIDR", "with private nodes, see config.privateNodes");
    FEATURE("", "privateNodes", .advice = "use sublet serve --private-nodes");
    SWITCH(policies, "resourceQuota.enabled", "quota.enabled");
    RULE(policies, "resourceQuota.quota", translate_quota, "quota.hard");
    SWITCH(policies, "limitRange.enabled", "limitRange.enabled");
    COPY(policies, "limitRange.default", "limitRange.default");
    COPY(policies, "limitRange.defaultRequest", "limitRange.defaultRequest");
    COPY(policies, "limitRange.max", "limitRange.max");
    SWITCH(policies, "networkPolicy.enabled", "networkPolicy.enabled");
    NO_EQUAL(policies,
             "networkPolicy.workload networkPolicy.outgoingConnections "
             "networkPolicy.extraWorkloadRules",
             "see config.isolation.network");
    RULE(policies, "podSecurityStandard", translate_pod_security, .usual = "\"baseline\"");
}

static void add_backups(struct buf *rules)
{
    const char *backups = "snapshots.auto";

    RULE("snapshots", "auto", .opens = open_snapshots, .to = "config.backup.url");
    RULE(backups, "storage.type storage.s3.url timezone", translate_nothing);
    RULE(backups, "storage.s3.credential", translate_credential, "config.backup.secret");
    RULE(backups, "schedule", translate_schedule, "config.backup.schedule");
    COPY(backups, "retention.maxSnapshots", "config.backup.keep");
    RULE(backups, "retention.period", translate_period, "config.backup.keepFor");
}

static void add_lifetime(struct buf *rules)
{
    /* Its sleep stops the workloads. It has had three names. */
    static const char *const sleeps[] = {"sleep.auto", "sleepMode.autoSleep",
                                         "experimental.sleepMode.autoSleep"};

    FEATURE("", "sleepMode experimental.sleepMode");
    RULE("", "sleep.auto.timezone sleepMode.timeZone experimental.sleepMode.timeZone",
         translate_nothing);
    RULE("",
         "sleep.auto.wakeup.schedule sleepMode.autoWakeup.schedule "
         "experimental.sleepMode.autoWakeup.schedule",
         translate_schedule, "config.hibernation.wakeSchedule");
    for (size_t i = 0; i < COUNT(sleeps); i++) {
        COPY(sleeps[i], "afterInactivity", "config.hibernation.after");
        RULE(sleeps[i], "schedule", translate_schedule, "config.hibernation.schedule");
        NO_EQUAL(sleeps[i], "exclude", "hibernation stops all workloads");
    }
    NO_EQUAL("deletion", "auto", "ttl deletes a tenant at an age");
    RULE("deletion", "prevent", .usual = OFF, .advice = "deletionPolicy: Retain keeps the data");
    NO_EQUAL("", "plugins plugin", "sublet has no plugins");
    NO_EQUAL("", "deploy", "install those in the tenant");
    COPY("experimental.deploy.vcluster", "manifests", "config.manifests.vcluster.content");
    NO_EQUAL("experimental.deploy.vcluster", "manifestsTemplate helm",
             "render those, and put the result in config.manifests");
    NO_EQUAL("experimental.deploy", "host", "apply those to the host");
    NO_EQUAL("", "platform external pro", "sublet needs no platform and no licence");
}

const struct key_rule *keys_rules(void)
{
    AUTO_BUF struct buf rules = {0};

    add_programs(&rules);
    add_state(&rules);
    add_pod(&rules);
    add_access(&rules);
    add_to_host(&rules);
    add_from_host(&rules);
    add_network_and_policies(&rules);
    add_backups(&rules);
    add_lifetime(&rules);
    return memcpy(scratch_alloc(rules.len + sizeof(struct key_rule)), buf_str(&rules), rules.len);
}
